"""Sorts a flow's datagrams into QUIC connections, by the part of their header that is in the clear (RFC 8999).

All that is behind that part is left to tshark: see quic_handshake.py.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from capture.flows import MS, UDP, Flow, Packet
from capture.traffic import CLIENT, KEPT_BYTES, SERVER, Traffic
from capture.tshark import RAW_IP, Dissector, ends, ip_packet, numbers

INITIAL, EARLY, HANDSHAKE, RETRY, SHORT, NEGOTIATION = range(6)
VERSION_2 = (0x6B3343CF, 0x709A50C4)  # final and draft; they number the packet types from Retry
SMALLEST_OPENING = 1200
LONGEST_ID = 20
OPEN_CONNECTIONS = 1000  # on one pair of ports
LARGEST_DATAGRAM = 65_507


class Inside(NamedTuple):
    """What tshark found in a datagram. Several values are joined by commas."""

    forms: str = ""
    types: str = ""
    types_2: str = ""
    lengths: str = ""
    tokens: str = ""
    opened: str = ""
    frames: str = ""
    messages: str = ""
    message_lengths: str = ""
    random: str = ""
    suites: str = ""
    extensions: str = ""
    groups: str = ""
    shares: str = ""
    wanted_group: str = ""
    schemes: str = ""
    signed: str = ""
    error: str = ""
    reason: str = ""
    new_ids: str = ""
    streams: str = ""
    stream_offsets: str = ""
    stream_lengths: str = ""
    stream_data: str = ""
    status: str = ""


FIELDS = Inside(
    forms="quic.header_form",
    types="quic.long.packet_type",
    types_2="quic.long.packet_type_v2",
    lengths="quic.length",
    tokens="quic.token_length",
    opened="quic.packet_number",
    frames="quic.frame_type",
    messages="tls.handshake.type",
    message_lengths="tls.handshake.length",
    random="tls.handshake.random",
    suites="tls.handshake.ciphersuite",
    extensions="tls.handshake.extension.type",
    groups="tls.handshake.extensions_key_share_group",
    shares="tls.handshake.extensions_key_share_key_exchange_length",
    wanted_group="tls.handshake.extensions_key_share_selected_group",
    schemes="tls.handshake.sig_hash_alg",
    signed="tls.handshake.client_cert_vrfy.sig_len",
    error="quic.cc.error_code",
    reason="quic.cc.reason_phrase",
    new_ids="quic.nci.connection_id",
    streams="quic.stream.stream_id",
    stream_offsets="quic.stream.offset",
    stream_lengths="quic.stream.length",
    stream_data="len(quic.stream_data)",
    status="http3.headers.status",
)
DISSECTOR = Dissector(RAW_IP, FIELDS, ["-d", "udp.port==443,quic"], Inside._make)


class Header(NamedTuple):
    kind: int
    version: int
    target: bytes
    source: bytes


def known(version: int) -> bool:
    """Versions 1 and 2, the IETF's drafts, and Meta's."""
    return version in (1, *VERSION_2) or version >> 8 in (0xFF0000, 0xFACEB0)


def long_header(data: bytes) -> Header | None:
    if len(data) < 7 or data[0] < 0x80 or data[5] > LONGEST_ID or len(data) <= (at := 6 + data[5]):
        return None
    version = int.from_bytes(data[1:5])
    kind = data[0] >> 4 & 3
    if version in VERSION_2:
        kind = (kind - 1) % 4
    elif not known(version):
        kind = INITIAL if version else NEGOTIATION
    return Header(kind, version, data[6:at], data[at + 1 : at + 1 + data[at]]) if data[at] <= LONGEST_ID else None


@dataclass(slots=True, eq=False)
class Datagram:
    sender: int
    packet: Packet
    header: Header | None  # of its first packet, if that is a long one
    data: bytes
    abandoned: bool = False  # part of a first try that Retry or Version Negotiation ended
    inside: Inside = Inside()  # noqa: RUF009

    @property
    def time(self) -> int:
        return self.packet.time

    @property
    def kinds(self) -> list[int]:
        """The types of the packets that are coalesced in it."""
        inside = self.inside
        found = numbers(inside.types) + [(kind - 1) % 4 for kind in numbers(inside.types_2)]
        if not found:
            return [self.header.kind if self.header else SHORT]
        return found + [SHORT] * inside.forms.split(",").count("0")


class Quic(Traffic):
    """One connection: its datagrams up to a limit, and counts of them all."""

    layer = "quic"

    def __init__(self, flow: Flow, first: Packet, opening: Header) -> None:
        super().__init__(flow, first)
        self.session = opening.target
        self.opening = opening  # of the current try
        self.datagrams: list[Datagram] = []
        self.ids: list[set[bytes]] = [set(), set()]  # by which each side is addressed
        self.kept, self.seen = [0, 0], [0, 0]  # bytes for tshark, and all datagrams
        self.offered_version = self.negotiated = self.retried = False
        self._retry_ids: set[bytes] = set()
        self._abandoned: set[Header] = set()

    def add(self, packet: Packet, header: Header | None, data: bytes) -> None:
        sender = packet.side ^ self.client
        self.count(sender, packet)
        self.seen[sender] += 1
        if header:
            self.ids[sender].add(header.source)
            self.ids[1 - sender].add(header.target)
            self._follow(sender, header)
        if self.kept[sender] < KEPT_BYTES:
            self.kept[sender] += len(data)
            ends_a_try = header is not None and header.kind in (RETRY, NEGOTIATION)
            self.datagrams.append(Datagram(sender, packet, header, data, ends_a_try or header in self._abandoned))

    def _follow(self, sender: int, header: Header) -> None:
        """Retry and Version Negotiation count once the client acts on them."""
        if sender == SERVER and header.kind == NEGOTIATION:
            self.offered_version = True
        elif sender == SERVER and header.kind == RETRY:
            self._retry_ids.add(header.source)
        elif sender == CLIENT and self.awaits(header):
            self.negotiated = True
            self._start_again(header)
        elif sender == CLIENT and header.kind == INITIAL and header.target in self._retry_ids and not self.retried:
            self.retried = True
            self._start_again(header)

    @property
    def unread(self) -> bool:
        """Its version is unknown, and no server said so."""
        return not known(self.opening.version) and not self.offered_version

    def awaits(self, header: Header) -> bool:
        """Whether this is the client's answer to Version Negotiation."""
        another = header.kind == INITIAL and header.version != self.opening.version
        return another and self.offered_version and not self.negotiated

    def _start_again(self, opening: Header) -> None:
        if opening != self.opening:
            self._abandoned |= {self.opening, self.opening._replace(kind=EARLY)}
        self.opening = opening
        for datagram in self.datagrams:
            datagram.abandoned = True

    def frames(self, number: int, short: bool) -> Iterator[tuple[Datagram, bytes]]:
        """Only the last try, which tshark can read alone. Packets with a short header say nothing without keys."""
        for datagram in self.datagrams:
            if (datagram.header or short) and not datagram.abandoned:
                data = datagram.data[:LARGEST_DATAGRAM]
                between = ends(number, datagram.sender, 443)
                yield datagram, ip_packet(UDP, between, struct.pack(">HH", 8 + len(data), 0) + data)


class Sorter:
    """The connections on one pair of ports, which may follow each other or overlap."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.open: list[Quic] = []
        self._recent: Quic | None = None
        self._by_id: dict[tuple[int, bytes], Quic] = {}  # by the side that sends to it, and the id
        self._sizes: set[int] = set()

    def add(self, packet: Packet, data: bytes) -> bool:
        """Returns whether the datagram belongs to a connection."""
        header = long_header(data)
        owner = self._owner_of_long(packet, header) if header else self._owner_of_short(packet, data)
        if owner is None:
            return False
        owner.add(packet, header, data)
        self._recent = owner
        if header:
            for side, name in ((packet.side, header.target), (1 - packet.side, header.source)):
                if name:
                    self._by_id[side, name] = owner
                    self._sizes.add(len(name))
        return True

    def _owner_of_short(self, packet: Packet, data: bytes) -> Quic | None:
        """Later ids are agreed on under encryption, so an unknown one goes to whichever connection spoke last."""
        owners = (self._by_id.get((packet.side, data[1 : 1 + size])) for size in self._sizes)
        return next(filter(None, owners), self._recent)

    def _owner_of_long(self, packet: Packet, header: Header) -> Quic | None:
        if owner := self._by_id.get((packet.side, header.target)):
            return owner
        recent = self._recent
        if header.kind != INITIAL or not self._may_open(packet, header):
            return self._by_id.get((1 - packet.side, header.source), recent)
        if recent and self._continues(recent, packet, header):
            return recent
        self.open.append(Quic(self.flow, packet, header))
        return self.open[-1]

    def _may_open(self, packet: Packet, header: Header) -> bool:
        """Much that is not QUIC passes for an unknown version of it, so one such guess at a time is enough."""
        if known(header.version):
            return bool(header.target)
        guessing = self._recent is not None and self._recent.unread
        return packet.length >= SMALLEST_OPENING and len(header.target) >= 8 and not guessing

    @staticmethod
    def _continues(recent: Quic, packet: Packet, initial: Header) -> bool:
        """An Initial to an unknown id opens a connection, unless it has a reason not to."""
        unanswered = not recent.packets[SERVER] and packet.time - recent.last < 900 * MS  # or the answer is unseen
        return recent.awaits(initial) or (unanswered and initial.source == recent.opening.source)

    def surplus(self) -> Iterator[Quic]:
        """Gives up the oldest connections, so that memory does not follow their number."""
        while len(self.open) > OPEN_CONNECTIONS:
            oldest = self.open.pop(0)
            for name in oldest.ids[CLIENT] | oldest.ids[SERVER]:
                for side in (0, 1):
                    if self._by_id.get((side, name)) is oldest:
                        del self._by_id[side, name]
            yield oldest
