"""Has tshark read connections, a bounded piece at a time.

tshark keeps state for every connection that it has seen, so each piece gets a process and a key log of its own.
Each connection is given addresses of its own and its protocol's usual port, so that neither can mislead it.
"""

import struct
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from capture.file import pcap_header, pcap_packet

RAW_IP = 101
SERVER_ADDRESS = 0x0A000001
CLIENT_PORT = 50000


class Part(Protocol):
    """What tshark gets as one frame. Its fields come back in `inside`."""

    inside: Any


class Dissector(NamedTuple):
    link: int
    fields: Sequence[str]
    options: Sequence[str]
    record: Callable[[Iterable[str]], Any]  # makes `inside` of a line's values


def numbers(text: str) -> list[int]:
    """tshark joins a field's values with commas."""
    return [int(word, 0) for word in text.split(",") if word]


def ends(number: int, sender: int, port: int) -> list[tuple[int, int]]:
    """The address and port from which, and to which, a side of a piece's connection sends."""
    both = [(SERVER_ADDRESS + 1 + number, CLIENT_PORT), (SERVER_ADDRESS, port)]
    return both[::-1] if sender else both


def ip_packet(protocol: int, between: list[tuple[int, int]], rest: bytes) -> bytes:
    """`rest` is what follows the two ports."""
    (source, source_port), (target, target_port) = between
    header = (0x45, 24 + len(rest), 64, protocol, source, target, source_port, target_port)
    return struct.pack(">BxH4xBB2xIIHH", *header) + rest


class Piece:
    """One run of tshark. It works while the caller prepares the next piece."""

    def __init__(self, dissector: Dissector, frames: Iterable[tuple[Part, bytes]], secrets: bytes, stem: Path) -> None:
        self.dissector, self.stem = dissector, stem
        self.parts: list[Part] = []
        packets, log = stem.with_suffix(".pcap"), stem.with_suffix(".keys")
        log.write_bytes(secrets)
        with packets.open("wb") as file:
            file.write(pcap_header(dissector.link))
            for part, data in frames:
                file.write(pcap_packet(0, data))
                self.parts.append(part)
        command = ["tshark", "-n", "-r", str(packets), "-T", "fields", "-o", f"tls.keylog_file:{log}"]
        command += [*dissector.options, *(word for field in dissector.fields for word in ("-e", field))]
        with stem.with_suffix(".out").open("wb") as out, stem.with_suffix(".err").open("wb") as errors:
            self.process = subprocess.Popen(command, stdout=out, stderr=errors)

    def finish(self) -> None:
        if self.process.wait():
            raise RuntimeError(f"tshark failed: {self.stem.with_suffix('.err').read_text()[-500:]}")
        with self.stem.with_suffix(".out").open(errors="replace", newline="\n") as lines:
            for part, line in zip(self.parts, lines, strict=True):
                part.inside = self.dissector.record(line.rstrip("\n").split("\t"))
