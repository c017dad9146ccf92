"""SSH's key exchange, which is in the clear, from tshark's fields."""

import json
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from capture.flows import ACK, TCP
from capture.traffic import CLIENT, KEPT_BYTES, SERVER, SIDES, Row, each_side, ms
from capture.tshark import RAW_IP, Dissector, ends, ip_packet, numbers

BANNER = re.compile(rb"^SSH-(\d\.\d+)-", re.M)
DISCONNECT, KEXINIT, NEWKEYS = 1, 20, 21
METHOD_MESSAGES = range(30, 50)
LARGEST_SEGMENT = 60_000
LISTED_SEGMENTS = 100


class Inside(NamedTuple):
    """What tshark found in a segment. A message is reported in the segment that completes it."""

    messages: str = ""
    lengths: str = ""
    cookie: str = ""
    methods: str = ""
    host_keys: str = ""
    ciphers: str = ""
    client_point: str = ""
    server_point: str = ""
    client_number: str = ""
    server_number: str = ""
    reason: str = ""


FIELDS = Inside(
    messages="ssh.message_code",
    lengths="ssh.packet_length",
    cookie="ssh.cookie",
    methods="ssh.kex_algorithms",
    host_keys="ssh.server_host_key_algorithms",
    ciphers="ssh.encryption_algorithms_client_to_server",
    client_point="ssh.ecdh.q_c_length",
    server_point="ssh.ecdh.q_s_length",
    client_number="len(ssh.dh.e)",
    server_number="len(ssh.dh.f)",
    reason="ssh.disconnect_description",
)
DISSECTOR = Dissector(RAW_IP, FIELDS, [], Inside._make)


@dataclass(slots=True, eq=False)
class Segment:
    sender: int
    time: int  # when it and all before it had been seen
    data: bytes
    inside: Inside = Inside()  # noqa: RUF009


class Message(NamedTuple):
    code: int
    size: int
    segment: Segment


class Ssh:
    """Takes each side's bytes in order."""

    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self.banners: list[Segment | None] = [None, None]
        self.kept = [0, 0]
        self._greeting = [b"", b""]
        self._done = [0, 0]

    def add(self, sender: int, time: int, data: bytes) -> None:
        if self.kept[sender] >= KEPT_BYTES:
            return
        self.kept[sender] += len(data)
        time = self._done[sender] = max(self._done[sender], time)
        if self.banners[sender] is None:  # a server may send other lines first
            data = self._greeting[sender] = self._greeting[sender] + data
            found = BANNER.search(data)
            if not found or not (end := data.find(b"\n", found.start(), found.start() + 256) + 1):
                return
            banner = self.banners[sender] = Segment(sender, time, data[found.start() : end])
            self.segments.append(banner)
            data = data[end:]
        for at in range(0, len(data), LARGEST_SEGMENT):
            self.segments.append(Segment(sender, time, data[at : at + LARGEST_SEGMENT]))

    def frames(self, number: int) -> Iterator[tuple[Segment, bytes]]:
        sent = [1, 1]
        for segment in self.segments:
            sender = segment.sender
            header = struct.pack(">IIBBH4x", sent[sender], sent[1 - sender], 5 << 4, ACK, 0xFFFF)
            yield segment, ip_packet(TCP, ends(number, sender, 22), header + segment.data)
            sent[sender] += len(segment.data)

    def messages(self, sender: int) -> list[Message]:
        """A side's messages in the clear: those up to its NEWKEYS."""
        found = []
        for segment in self.segments:
            if segment.sender == sender:
                for code, length in zip(
                    numbers(segment.inside.messages), numbers(segment.inside.lengths), strict=False
                ):
                    found.append(Message(code, 4 + length, segment))
                    if code == NEWKEYS:
                        return found
        return found

    @property
    def ancient(self) -> bool:
        """Version 1.99 means "1 or 2"."""
        return any(each and not each.data.startswith((b"SSH-2.", b"SSH-1.99-")) for each in self.banners)

    def columns(self, syn: int | None) -> tuple[Row, str]:
        """The columns, and the step that the connection never reached ("" if there is none)."""
        software = [
            each.data.split(b"-", 2)[2].strip().decode(errors="replace") if each else None for each in self.banners
        ]
        row = each_side("software", software)
        sent = [self.messages(CLIENT), self.messages(SERVER)]
        offers, switches = ([_first(messages, code) for messages in sent] for code in (KEXINIT, NEWKEYS))
        row["connect_ms"] = ms(syn, min((each.segment.time for each in offers if each), default=None))
        for step, reached in (("version", self.banners), ("KEXINIT", offers)):
            for side, found in zip(SIDES, reached, strict=True):
                if not found:
                    return row, f"the {side}'s {step}"
        client, server = (each.segment for each in offers if each)
        row |= each_side("hello_bytes", [each.size for each in offers if each])
        row["session"] = client.inside.cookie
        row["group"] = _agreed(client.inside.methods, server.inside.methods)
        row["signature"] = _agreed(client.inside.host_keys, server.inside.host_keys)
        row["cipher"] = _agreed(client.inside.ciphers, server.inside.ciphers)
        for inside in (message.segment.inside for messages in sent for message in messages):
            for size in numbers(inside.client_point or inside.client_number):
                row["client_share_bytes"] = size
            for size in numbers(inside.server_point or inside.server_number):
                row["server_share_bytes"] = size
        for sender in (SERVER, CLIENT):
            if not switches[sender]:
                return row, f"the {SIDES[sender]}'s NEWKEYS"

        last = [each.segment for each in switches if each]
        end = max(each.time for each in last)
        row["handshake_ms"] = ms(min(client.time, server.time), end)
        row["exchange_ms"] = ms(max(client.time, server.time), end)
        # One trip for TCP, one for versions and offers, and one for each answer that the method needs.
        row["round_trips"] = 2 + sum(message.code in METHOD_MESSAGES for message in sent[SERVER])
        for side, banner, messages in zip(SIDES, self.banners, sent, strict=True):
            row[f"{side}_handshake_bytes"] = len(banner.data if banner else b"") + sum(each.size for each in messages)
        row["encrypted"] = self._encrypted(last, syn)
        return row, ""

    def _encrypted(self, last: list[Segment], syn: int | None) -> str:
        """The segments after each side's NEWKEYS, as JSON."""
        switched, listed = [False, False], []
        for segment in self.segments:
            if switched[segment.sender]:
                listed.append([segment.sender, ms(syn, segment.time), len(segment.data)])
            switched[segment.sender] |= segment is last[segment.sender]
        return json.dumps(listed[:LISTED_SEGMENTS])

    def refusal(self, row: Row) -> str:
        """Why the key exchange cannot have succeeded, if the wire says so."""
        for name, words in (("group", "key exchange method"), ("signature", "host key type"), ("cipher", "cipher")):
            if name in row and not row[name]:
                return f"the client and the server have no {words} in common"
        for sender, side in enumerate(SIDES):
            if goodbye := _first(self.messages(sender), DISCONNECT):
                return f"the {side} disconnected: {goodbye.segment.inside.reason or 'it gave no reason'}"
        return ""


def _first(messages: list[Message], code: int) -> Message | None:
    return next((message for message in messages if message.code == code), None)


def _agreed(client: str, server: str) -> str | None:
    """The client's first choice that the server has too (RFC 4253, section 7.1)."""
    known = server.split(",")
    return next((name for name in client.split(",") if name in known), None)
