"""Reads pcap and pcapng files as a stream of frames."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# Magic number: byte order, nanoseconds a tick, size of a packet's header.
PCAP = {
    b"\xd4\xc3\xb2\xa1": ("<", 1000, 16),
    b"\xa1\xb2\xc3\xd4": (">", 1000, 16),
    b"\x4d\x3c\xb2\xa1": ("<", 1, 16),
    b"\xa1\xb2\x3c\x4d": (">", 1, 16),
    b"\x34\xcd\xb2\xa1": ("<", 1000, 24),
    b"\xa1\xb2\xcd\x34": (">", 1000, 24),
}
SECTION = b"\n\r\r\n"
LARGEST_BLOCK = 1 << 28
TLS_SECRETS = 0x544C534B

# Time in ns, interface, link type, position in the file, bytes.
Frame = tuple[int, int, int, int, bytes]


class Refused(Exception):
    """The file cannot be analysed. The text follows the file's name in the user's message."""


class Capture:
    """A capture file. What is learned on the way is in the attributes once `frames` is exhausted."""

    def __init__(self, path: Path, scratch: Path) -> None:
        self.path = path
        self.truncated = False
        self.missed = 0
        self.untimed = 0
        self.secrets: list[bytes] = []
        with path.open("rb") as file:
            if file.read(2) == b"\x1f\x8b":
                self._unpack(scratch / "unpacked")

    def _unpack(self, target: Path) -> None:
        with gzip.open(self.path) as source, target.open("wb") as out:
            try:
                while chunk := source.read1(1 << 16):
                    out.write(chunk)
            except (EOFError, zlib.error, gzip.BadGzipFile):
                self.truncated = True
        self.path = target

    def frames(self) -> Iterator[Frame]:
        with self.path.open("rb", buffering=1 << 20) as file:
            magic = file.read(4)
            file.seek(0)
            if magic in PCAP:
                yield from self._pcap(file, *PCAP[magic])
            elif magic == SECTION:
                try:
                    yield from self._pcapng(file)
                except (struct.error, IndexError):
                    self.truncated = True
            elif magic:
                raise Refused(
                    "is not a capture: it does not begin like a pcap or pcapng file. "
                    "Save it from Wireshark or tcpdump in one of those formats, gzipped or not."
                )
            elif self.truncated:
                raise Refused("is a damaged gzip file from which nothing can be unpacked. Copy it again.")
            else:
                raise Refused("is empty. Check that the capture was saved, and copy it again.")

    def _pcap(self, file: BinaryIO, order: str, tick: int, size: int) -> Iterator[Frame]:
        start = file.read(24)
        if len(start) < 24:
            self.truncated = True
            return
        link = struct.unpack_from(order + "I", start, 20)[0] & 0xFFFF
        unpack = struct.Struct(order + "III").unpack_from
        position = 24
        while head := file.read(size):
            seconds, ticks, length = unpack(head) if len(head) == size else (0, 0, LARGEST_BLOCK)
            if length >= LARGEST_BLOCK or len(data := file.read(length)) < length:
                self.truncated = True
                return
            yield seconds * 10**9 + ticks * tick, 0, link, position + size, data
            position += size + length

    def _pcapng(self, file: BinaryIO) -> Iterator[Frame]:
        order, position, first = "<", 0, 0
        interfaces: list[tuple[int, int, int]] = []  # link type, ticks a second, offset in ns
        dropped: dict[int, int] = {}
        while head := file.read(12):
            if head[:4] == SECTION:
                order = "<" if head[8:] == b"\x4d\x3c\x2b\x1a" else ">"
                first = len(interfaces)
            kind, length, word = struct.unpack(order + "III", head)
            body = file.read(length - 12) if 12 <= length < LARGEST_BLOCK else b""
            if len(body) != length - 12 or (body or head)[-4:] != head[4:8]:
                self.truncated = True
                return
            if kind in (6, 2):
                number = first + (word if kind == 6 else struct.unpack_from(order + "H", head, 8)[0])
                link, rate, offset = interfaces[number]
                high, low, size = struct.unpack_from(order + "III", body)
                yield (high << 32 | low) * 10**9 // rate + offset, number, link, position + 28, body[16 : 16 + size]
            elif kind == 1:
                options = _options(body[4:-4], order)
                power = options.get(9, b"\x06")[0]
                offset = struct.unpack(order + "q", options.get(14, bytes(8)))[0] * 10**9
                link = struct.unpack_from(order + "H", head, 8)[0]
                interfaces.append((link, 2 ** (power & 127) if power & 128 else 10**power, offset))
            elif kind == 5:
                dropped[first + word] = struct.unpack(order + "Q", _options(body[8:-4], order).get(5, bytes(8)))[0]
                self.missed = sum(dropped.values())
            elif kind == 3:
                self.untimed += 1
            elif kind == 10 and word == TLS_SECRETS:
                self.secrets.append(body[4 : 4 + struct.unpack_from(order + "I", body)[0]])
            position += length


def _options(data: bytes, order: str) -> dict[int, bytes]:
    options, at = {}, 0
    while at + 4 <= len(data):
        code, length = struct.unpack_from(order + "HH", data, at)
        options[code] = data[at + 4 : at + 4 + length]
        at += 4 + length + -length % 4
    return options


def pcap_header(link: int) -> bytes:
    return struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 262144, link)


def pcap_packet(time: int, data: bytes, length: int = 0) -> bytes:
    return struct.pack("<IIII", *divmod(time, 10**9), len(data), length or len(data)) + data
