"""Finds the IP packet in a frame or in a tunnel."""

import re

IP_TYPES = (b"\x08\x00", b"\x86\xdd")
VLAN_TYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
# Link type: where its EtherType is, and where its header ends. Ethernet, then Linux cooked v1 and v2.
TYPED_LINKS = {1: (12, 14), 113: (14, 16), 276: (0, 20)}
# Link type: size of the header. BSD loopback and raw IP.
BARE_LINKS = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}
# Headers of varying size: PPP in three forms, Cisco HDLC, Apple's PKTAP in two, NFLOG and pflog.
SEARCHED_LINKS = {9, 50, 51, 104, 149, 258, 239, 117}
WIFI_LINKS = {105, 119, 127, 163, 192}
SNAP = re.compile(rb"\xaa\xaa\x03\0\0\0(?:\x08\x00|\x86\xdd)")
# A network's own chatter, which is no flow: ARP, RARP, PPPoE discovery, LLDP, EAPOL, LACP, PTP and loop tests.
CHATTER_TYPES = {0x0806, 0x8035, 0x8863, 0x88CC, 0x888E, 0x8809, 0x88F7, 0x9000}
SMALLEST_TYPE = 0x0600  # anything less is a length, as in spanning tree's frames

# IP in IP, IPv6 in IP, GRE (with ERSPAN and NVGRE), EtherIP, L2TPv3 and MPLS.
TUNNEL_PROTOCOLS = {4, 41, 47, 97, 115, 137}
# L2TP, GTP-U, Teredo, GRE in UDP, VXLAN in three forms, CAPWAP, Geneve, MPLS in UDP and TZSP.
TUNNEL_PORTS = {port.to_bytes(2) for port in (1701, 2152, 3544, 4754, 4789, 4790, 8472, 5247, 6081, 6635, 37008)}
# On other ports: VXLAN, GTP-U and Geneve.
TUNNEL_HEADER = re.compile(rb"\x08\0\0\0...\0|[\x30-\x37]\xff|[\0-\x3f][\0\x40](?:\x65\x58|\x08\0|\x86\xdd)...\0", re.S)

# The start of an IPv4 or IPv6 header with TCP, UDP, ICMP, a tunnel or an extension header behind it.
IP_HEADER = re.compile(
    rb"(?=[\x45-\x4f].(..)..[\0-\x7f]..[\x01\x04\x06\x11\x29\x2f]|[\x60-\x6f]...(..)[\0\x06\x11\x2b\x2c\x2f\x3a\x3c])",
    re.S,
)
DEEPEST = 320  # bytes of headers before the packet
TRAILER = 10  # Ethernet's padding of a bare ACK, and its checksum


def enclosed(data: bytes, start: int, end: int) -> int | None:
    """Where an IP packet begins, whatever headers come first. It shows by running to `end`, or by its checksum."""
    for found in IP_HEADER.finditer(data, start, start + DEEPEST):
        length = int.from_bytes(found[1]) if found[1] else 40 + int.from_bytes(found[2])
        at = found.start()
        if length >= 28 and (0 <= end - at - length <= TRAILER or (found[1] and _sums_up(data[at : at + 20]))):
            return at
    return None


def _sums_up(header: bytes) -> bool:
    """The Internet checksum is a sum modulo 0xFFFF."""
    return len(header) == 20 and int.from_bytes(header) % 0xFFFF == 0


def network(link: int, data: bytes) -> int | str:
    """Where a frame's IP packet begins. If it has none: what it is instead, or "" for a network's own chatter."""
    if link in TYPED_LINKS:
        at, start = TYPED_LINKS[link]
        kind = data[at : at + 2]
        while kind in VLAN_TYPES:
            kind, start = data[start + 2 : start + 4], start + 4
        if kind in IP_TYPES:
            return start
        if kind == b"\x88\x64" and data[start + 6 : start + 8] in (b"\0\x21", b"\0\x57"):  # PPPoE
            return start + 8
        number = int.from_bytes(kind)
        if number in CHATTER_TYPES:
            return ""
        found = enclosed(data, start, len(data))
        return found or ("" if number < SMALLEST_TYPE else f"EtherType {number:#06x}")
    if link in BARE_LINKS:
        return BARE_LINKS[link]
    if link in SEARCHED_LINKS and (found := enclosed(data, 1, len(data))):
        return found
    if link in WIFI_LINKS and (snap := SNAP.search(data, 0, DEEPEST)):
        return snap.end()
    return f"link type {link}"
