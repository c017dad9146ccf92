"""Reads dumpcap's Ethernet captures as (time in ns, IP packet), and writes them again in other shapes."""

import gzip
import struct


def read(path):
    data, at, links, packets = path.read_bytes(), 0, [], []
    if path.suffix == ".gz":
        data = gzip.decompress(data)
    while at < len(data):
        kind, size = struct.unpack_from("<II", data, at)
        if kind == 1:
            links.append(struct.unpack_from("<H", data, at + 8)[0])
        elif kind == 6:
            interface, high, low, length = struct.unpack_from("<IIII", data, at + 8)
            frame = data[at + 28 : at + 28 + length]
            if links[interface] == 1 and frame[12:14] == b"\x08\0":
                packets.append((high << 32 | low, frame[14:]))
        at += size
    return packets


def frame(link, ip, vlans=0):
    kind = b"\x08\0" if ip[0] >> 4 == 4 else b"\x86\xdd"
    if link == 1:
        return (bytes(12) + b"\x81\0\0\7" * vlans + kind + ip).ljust(60, b"\0")
    headers = {
        **{113: bytes(14) + kind, 276: kind + bytes(18), 0: b"\2\0\0\0", 101: b"", 105: bytes(24)},
        9: b"\xff\3\0\x21",  # PPP
        104: b"\x0f\0" + kind,  # Cisco HDLC
        127: b"\0\0\x08\0" + bytes(4) + b"\x08\1" + bytes(22) + b"\xaa\xaa\3\0\0\0" + kind,  # open Wi-Fi
        239: b"\2\0\0\0" + struct.pack("<HH", len(ip) + 4, 9),  # NFLOG
        "tags": bytes(12) + b"\x89\x26" + bytes(4) + b"\x88\x47\0\1\x01\x40",  # Ethernet with a VN-Tag and MPLS
    }
    return headers[link] + ip


def pcap(packets, link=1, order="<", tick=1, vlans=0, snap=262144):
    parts = [struct.pack(order + "IHHiIII", 0xA1B23C4D if tick == 1 else 0xA1B2C3D4, 2, 4, 0, 0, snap, link)]
    for time, ip in packets:
        data = frame(link, ip, vlans)
        parts += [struct.pack(order + "IIII", time // 10**9, time % 10**9 // tick, len(data[:snap]), len(data))]
        parts += [data[:snap]]
    return b"".join(parts)


def pcapng(interfaces, order="<", secrets=b"", dropped=0):
    """`interfaces` is a list of (link type, packets). Each one's packets are written after the one before."""

    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)

    parts = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))]
    for number, (link, packets) in enumerate(interfaces):
        parts.append(block(1, struct.pack(order + "HHIHHB", 1 if link == "tags" else link, 0, 0, 9, 1, 9)))
        for time, ip in packets:
            data = frame(link, ip)
            parts.append(block(6, struct.pack(order + "5I", number, *divmod(time, 2**32), len(data), len(data)) + data))
    if secrets:
        parts.append(block(10, struct.pack(order + "II", 0x544C534B, len(secrets)) + secrets))
    parts.append(block(5, struct.pack(order + "IIIHHQ", 0, 0, 0, 5, 8, dropped)))
    return b"".join(parts)


def ports(ip):
    return struct.unpack_from(">HH", ip, 20)


def payload(ip):
    return ip[28:] if ip[9] == 17 else ip[20 + (ip[32] >> 4) * 4 :]


def with_ports(ip, change):
    return ip[:20] + struct.pack(">HH", *map(change, ports(ip))) + ip[24:]


def with_id(ip, step):
    return ip[:4] + ((int.from_bytes(ip[4:6]) + step) % 65536).to_bytes(2) + ip[6:]


def translated(ip):
    return ip[:12] + b"\xc0\xa8" + ip[14:16] + b"\xc0\xa8" + ip[18:]


def ipv6(ip):
    """With a destination options header before TCP or UDP."""
    addresses = b"".join(b"\xfd" + bytes(11) + ip[at : at + 4] for at in (12, 16))
    return b"\x60\0\0\0" + struct.pack(">HBB", len(ip) - 12, 60, 64) + addresses + ip[9:10] + bytes(7) + ip[20:]


def fragments(ip, size=512):
    for at in range(0, len(ip) - 20, size):
        part = ip[20 + at : 20 + at + size]
        more = 0x2000 if 20 + at + size < len(ip) else 0
        yield ip[:2] + (20 + len(part)).to_bytes(2) + ip[4:6] + (more | at // 8).to_bytes(2) + ip[8:20] + part


def icmp_error(ip):
    body = b"\3\3" + bytes(6) + ip[:548]
    return ip[:2] + (20 + len(body)).to_bytes(2) + ip[4:9] + b"\1\0\0" + ip[16:20] + ip[12:16] + body


def shifted_sequence(ip, steps):
    """`steps` maps a TCP port to what is added to the sequence numbers that it sends."""
    numbers = struct.unpack_from(">II", ip, 24)
    moved = ((number + steps[port]) % 2**32 for number, port in zip(numbers, ports(ip), strict=True))
    return ip[:24] + struct.pack(">II", *moved) + ip[32:]


def with_payload(ip, data):
    """For TCP, the later sequence numbers are the caller's to mend."""
    head = ip[: len(ip) - len(payload(ip))]
    if ip[9] == 17:
        head = head[:24] + (8 + len(data)).to_bytes(2) + head[26:]
    return head[:2] + (len(head) + len(data)).to_bytes(2) + head[4:] + data


def with_checksum(ip):
    head = ip[:10] + bytes(2) + ip[12:20]
    return ip[:10] + (-int.from_bytes(head) % 0xFFFF).to_bytes(2) + ip[12:]


def outer(protocol, data):
    return struct.pack(">BxH4xBB2x", 0x45, 20 + len(data), 64, protocol) + b"\xc0\0\2\1\xc0\0\2\2" + data


def udp(port, data, source=50000):
    return outer(17, struct.pack(">3H2x", source, port, 8 + len(data)) + data)


def vxlan(ip, port=4789):
    return udp(port, b"\x08\0\0\0\0\0\7\0" + frame(1, ip))


TUNNELS = {
    "GTP-U": lambda ip: udp(2152, struct.pack(">BBHI", 0x30, 255, len(ip), 7) + ip),
    "GTP-U for 5G": lambda ip: udp(2152, struct.pack(">BBHI3xB4B", 0x34, 255, len(ip) + 8, 7, 0x85, 1, 0, 9, 0) + ip),
    "VXLAN": vxlan,
    "VXLAN on another port": lambda ip: vxlan(ip, 9999),
    "Geneve": lambda ip: udp(6081, b"\2\0\x65\x58\0\0\7\0" + b"\1\2\x80\1abcd" + frame(1, ip, vlans=1)),
    "GRE": lambda ip: outer(47, b"\x20\0\x08\0\0\0\0\7" + ip),
    "ERSPAN": lambda ip: outer(47, b"\x10\0\x88\xbe" + bytes(4) + b"\x10" + bytes(7) + frame(1, ip)),
    "IP in IP": lambda ip: outer(4, ip),
    "L2TP": lambda ip: udp(1701, b"\0\2\0\1\0\1\xff\3\0\x21" + ip),
    "with a long trailer": lambda ip: vxlan(with_checksum(ip) + bytes(16)),
    "one in another": lambda ip: outer(4, vxlan(ip)),
}
