"""Sorts a capture's TCP and UDP packets into flows, in time order and without duplicates.

One pass writes a small index entry for each packet into one of many files, chosen by its flow. Each file is
then sorted alone, so memory does not follow the size of the capture and the order of its packets does not matter.
"""

import os
import socket
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from capture_file import Capture

TCP, UDP = 6, 17
FIN, SYN, RST, ACK = 1, 2, 4, 16
MS = 10**6
BUCKETS = 128
KEY = 38  # protocol, size of an address, then both addresses with their ports
ENTRY = struct.Struct(f">{KEY}sQQIBBIIHIIHI")
FIELDS = struct.Struct(f">{KEY}xQQIBBIIHIIHI")
REBUILT = 1 << 62  # marks a position in the file of datagrams that were rebuilt from fragments

IP_TYPES = (b"\x08\x00", b"\x86\xdd")
VLAN_TYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
# Link type: where its EtherType is, and where its header ends. Ethernet, then Linux cooked v1 and v2.
TYPED_LINKS = {1: (12, 14), 113: (14, 16), 276: (0, 20)}
# Link type: size of the header. BSD loopback and raw IP.
BARE_LINKS = {0: 4, 108: 4, 12: 0, 14: 0, 101: 0, 228: 0, 229: 0}


class Packet(NamedTuple):
    time: int
    position: int  # of the IP header
    interface: int
    side: int  # which of the flow's two ends sent it
    flags: int
    seq: int
    ack: int
    headers: int
    length: int  # of the payload as sent
    captured: int  # of the payload in the file
    ip_id: int
    digest: int


class Flow(NamedTuple):
    protocol: int
    ends: list[tuple[str, int]]
    packets: Iterator[Packet]


class Flows:
    """The flows of a capture. Creating it reads the whole file."""

    def __init__(self, capture: Capture, scratch: Path) -> None:
        self.frames = self.duplicates = self.snapped = self.last_time = 0
        self.unknown_links: Counter[int] = Counter()
        self._fragments: dict[bytes, tuple[int, dict[int, bytes], list[int]]] = {}
        self._paths = [scratch / f"index{number}" for number in range(BUCKETS)]
        self._source = capture.path.open("rb", buffering=0)
        self._rebuilt = (scratch / "rebuilt").open("w+b", buffering=0)
        with ExitStack() as stack:
            self._buckets = [stack.enter_context(path.open("wb", buffering=1 << 16)) for path in self._paths]
            for time, interface, link, position, data in capture.frames():
                self.frames += 1
                if link in TYPED_LINKS:
                    at, start = TYPED_LINKS[link]
                    kind = data[at : at + 2]
                    while kind in VLAN_TYPES:
                        kind, start = data[start + 2 : start + 4], start + 4
                    if kind == b"\x88\x64" and data[start + 6 : start + 8] in (b"\0\x21", b"\0\x57"):  # PPPoE
                        start += 8
                    elif kind not in IP_TYPES:
                        continue
                    if link == 276:  # the `any` device names the real interface in each frame
                        interface = crc32(data[4:8], interface)
                elif link in BARE_LINKS:
                    start = BARE_LINKS[link]
                else:
                    self.unknown_links[link] += 1
                    continue
                try:
                    self._index(time, interface, position + start, data[start:])
                except (struct.error, IndexError):  # cut inside its headers
                    self.snapped += 1

    def _index(self, time: int, interface: int, position: int, ip: bytes) -> None:
        version = ip[0] >> 4
        if version == 4:
            total, ip_id, fragment, protocol = struct.unpack_from(">2xHHHxB", ip)
            at, source, target = (ip[0] & 15) * 4, ip[12:16], ip[16:20]
            total = total or len(ip)  # segmentation offload leaves it zero
            if fragment & 0x3FFF:
                header = b"\x45\0\0\0" + ip[4:6] + b"\0\0" + ip[8:20]
                piece = (fragment & 0x1FFF) * 8, bool(fragment & 0x2000), ip[at:total]
                return self._fragment(time, interface, ip[4:6] + ip[9:10] + ip[12:20], header, *piece)
        elif version == 6:
            total, protocol = struct.unpack_from(">4xHB", ip)
            at, source, target, ip_id = 40, ip[8:24], ip[24:40], 0
            total = total + 40 if total else len(ip)
            while protocol in (0, 43, 60):
                protocol, at = ip[at], at + 8 + ip[at + 1] * 8
            if protocol == 44:
                fragment = ip[at + 2] << 8 | ip[at + 3]
                header = ip[:6] + ip[at : at + 1] + ip[7:40]
                piece = fragment & 0xFFF8, bool(fragment & 1), ip[at + 8 : total]
                return self._fragment(time, interface, ip[at + 4 : at + 8] + ip[8:40], header, *piece)
        else:
            return None
        if protocol == TCP:
            seq, ack, size, flags, window = struct.unpack_from(">IIBBH", ip, at + 4)
            headers, checksum_end = at + (size >> 4) * 4, at + 18
        elif protocol == UDP:
            seq = ack = flags = window = 0
            headers = checksum_end = at + 8
        else:  # ICMP errors end here, with the packets that they quote
            return None
        if headers > total or len(target) < 4 or not 0 <= time < 1 << 63:
            return None
        length, captured = total - headers, max(0, min(total, len(ip)) - headers)
        self.snapped += captured < length
        self.last_time = max(self.last_time, time)
        one, other = source + ip[at : at + 2], target + ip[at + 2 : at + 4]
        side = one > other
        key = bytes((protocol, len(source))) + (other + one if side else one + other)
        digest = crc32(ip[checksum_end:total], window)
        self._buckets[crc32(key) % BUCKETS].write(
            ENTRY.pack(key, time, position, interface, side, flags, seq, ack, headers, length, captured, ip_id, digest)
        )
        return None

    def _fragment(self, time: int, interface: int, key: bytes, header: bytes, at: int, more: bool, data: bytes) -> None:
        """A datagram counts once, at the time of its last fragment."""
        if key in self._fragments and abs(time - self._fragments[key][0]) > 1000 * MS:
            del self._fragments[key]
        _, pieces, end = self._fragments.setdefault(key, (time, {}, []))
        pieces[at] = data
        if not more:
            end[:] = [at + len(data)]
        if end and sum(map(len, pieces.values())) == end[0] < 65516:
            del self._fragments[key]
            field, size = (2, end[0] + 20) if len(header) == 20 else (4, end[0])
            whole = header[:field] + size.to_bytes(2) + header[field + 2 :] + b"".join(map(pieces.pop, sorted(pieces)))
            position = self._rebuilt.tell()
            self._rebuilt.write(whole)
            self._index(time, interface, REBUILT + position, whole)
        elif len(self._fragments) > 4096:
            del self._fragments[next(iter(self._fragments))]

    def read(self, position: int, size: int) -> bytes:
        return os.pread((self._rebuilt if position >= REBUILT else self._source).fileno(), size, position % REBUILT)

    def payload(self, packet: Packet) -> bytes:
        return self.read(packet.position + packet.headers, packet.captured)

    def __iter__(self) -> Iterator[Flow]:
        for path in self._paths:
            with path.open("rb") as file:
                entries = sorted(iter(lambda: file.read(ENTRY.size), b""))
            for key, group in groupby(entries, lambda entry: entry[:KEY]):
                size = key[1]
                if size not in (4, 16):
                    continue
                family = socket.AF_INET if size == 4 else socket.AF_INET6
                ends = [
                    (socket.inet_ntop(family, key[at : at + size]), int.from_bytes(key[at + size : at + size + 2]))
                    for at in (2, size + 4)
                ]
                yield Flow(key[0], ends, self._once(group))

    def _once(self, entries: Iterable[bytes]) -> Iterator[Packet]:
        """Drops second sightings of a packet. A retransmission has another IP id or TCP timestamp, or comes later."""
        seen: dict[tuple[int, ...], Packet] = {}
        limit = 4096
        for entry in entries:
            packet = Packet._make(FIELDS.unpack(entry))
            mark = packet[3:]
            if earlier := seen.get(mark):
                window = 900 if earlier.interface != packet.interface else 100 if packet.ip_id else 2
                if packet.time - earlier.time <= window * MS:
                    self.duplicates += 1
                    continue
            seen[mark] = packet
            if len(seen) > limit:
                seen = {mark: old for mark, old in seen.items() if packet.time - old.time < 900 * MS}
                limit = 4096 + 2 * len(seen)
            yield packet


def sent_after(packet: Packet, other: Packet) -> bool:
    """Tells a retransmission from a packet that was only overtaken, where IP ids count upwards."""
    return not 0 < (other.ip_id - packet.ip_id) % 65536 < 256 or packet.time - other.time > 900 * MS
