"""Cuts a flow into connections, recognises their protocol by content, and puts TCP's bytes in order."""

import heapq
from collections.abc import Iterator

from capture_flows import ACK, FIN, RST, SYN, TCP, Flow, Flows, Packet, sent_after
from capture_https import phases
from capture_tls import CLIENT, SERVER, Row, Tls, begins_hello, ms
from capture_vpn import Vpn, hard_reset, under_way

WRAP = 1 << 32
EARLY_PACKETS = 100  # TLS may follow a proxy's or a mail server's greeting, but not later than this


class Stream:
    """One direction of a TCP connection, from the sequence number `base` on."""

    def __init__(self, base: int) -> None:
        self.base = base
        self.next = self.highest = self.acknowledged = self.retransmissions = 0
        self._newest: Packet | None = None
        self._waiting: list[tuple[int, Packet]] = []

    def place(self, seq: int) -> int:
        return self.highest + (seq - self.base - self.highest + WRAP // 2) % WRAP - WRAP // 2

    def add(self, packet: Packet) -> Iterator[tuple[Packet, int]]:
        """Yields each packet that continues the stream, and how many of its bytes are old."""
        start = self.place(packet.seq + bool(packet.flags & SYN))
        end = start + packet.length
        if end <= 0 or (packet.length == 1 and end == self.highest):  # before TLS began, or a keep-alive
            return
        if self._newest and start < self.highest:
            self.retransmissions += end <= self.next or sent_after(packet, self._newest)
        if end > self.highest:
            self.highest, self._newest = end, packet
        heapq.heappush(self._waiting, (start, packet))
        while self._waiting and self._waiting[0][0] <= self.next:
            start, packet = heapq.heappop(self._waiting)
            if start + packet.length > self.next:
                old, self.next = self.next - start, start + packet.length
                yield packet, old

    @property
    def missed(self) -> bool:
        """The peer has acknowledged bytes that the capture lacks. A FIN takes one sequence number."""
        return self.acknowledged > self.next + 1


class Connection:
    def __init__(self, flows: Flows, flow: Flow, first: Packet) -> None:
        self.flows, self.flow, self.first = flows, flow, first
        self.last = first.time
        self.client = first.side
        self.layer = ""
        self.tls = Tls()
        self.vpn: Vpn | None = None
        self.syn: Packet | None = None
        self.syn_ack: Packet | None = None
        self.closed = ""
        self.snapped = self.spoke = self.midway = False
        self.counts = [[0, 0, 0, 0], [0, 0, 0, 0]]  # packets, payload, IP bytes, repeated SYNs
        self.streams: list[Stream] = []
        self._early: list[Packet] = []
        self._frames = [b"", b""]

    def add_datagram(self, packet: Packet, data: bytes) -> None:
        if self.vpn is None:
            self.layer, self.vpn = "vpn", Vpn(data, packet.time, self.tls)
        sender = packet.side ^ self.client
        if self.vpn.add(sender, packet, data, packet.captured == packet.length):
            self._count(sender, packet)
        elif self.vpn.established is not None:
            self.last = packet.time

    def add_segment(self, packet: Packet) -> None:
        if packet.flags & SYN:
            if packet.flags & ACK:
                self.syn_ack = self.syn_ack or packet
            elif self.syn is None:
                self.syn, self.client = packet, packet.side
        if self.layer:
            self._segment(packet)
        elif len(self._early) < EARLY_PACKETS:
            self._early.append(packet)
            if packet.length:
                self._recognise(packet)

    def _recognise(self, packet: Packet) -> None:
        data = self.flows.payload(packet)
        self.spoke = True
        if begins_hello(data):
            self.layer = "https"
        elif hard_reset(reset := data[2 : 2 + int.from_bytes(data[:2])]):
            self.layer, self.vpn = "vpn", Vpn(reset, packet.time, self.tls)
        else:
            self.midway |= data[:3] in (b"\x17\3\3", b"\x16\3\3") or under_way(data[2:])
            return
        self.client = packet.side
        self.streams = [Stream(packet.seq + bool(packet.flags & SYN)), Stream(packet.ack)]
        for early in self._early:
            self._segment(early)
        self._early = []

    def _segment(self, packet: Packet) -> None:
        if self.vpn and self.vpn.established is not None:
            return
        sender = packet.side ^ self.client
        if packet.flags & (FIN | RST) and not self.closed:
            self.closed = f"the {'server' if sender else 'client'} {'reset' if packet.flags & RST else 'closed'}"
        if packet.flags & SYN:
            self.counts[sender][3] += packet is not self.syn and packet is not self.syn_ack
        if self.streams:
            own, peer = self.streams[sender], self.streams[1 - sender]
            if packet.flags & SYN and sender == SERVER and self.syn and self.syn.length:  # TCP Fast Open
                own.base = packet.seq + 1
            if packet.flags & ACK and not packet.flags & RST:
                peer.acknowledged = max(peer.acknowledged, peer.place(packet.ack))
            if packet.length and not packet.flags & RST:
                if not self.vpn and sender == CLIENT and self.tls.hello_at is None and own.place(packet.seq) >= 0:
                    self.tls.hello_at = packet.time  # whichever part of the ClientHello is seen first
                for ready, old in own.add(packet):
                    self._deliver(sender, ready, self.flows.payload(ready)[old:], packet.time)
        if not self.vpn or self.vpn.established is None:
            self._count(sender, packet)

    def _deliver(self, sender: int, packet: Packet, data: bytes, now: int) -> None:
        if self.vpn is None:
            self.tls.add(sender, packet.time, data)
        elif not self.tls.garbled[sender]:
            data = self._frames[sender] + data
            while self.vpn.established is None and len(data) >= (size := 2 + int.from_bytes(data[:2])):
                self.vpn.add(sender, packet._replace(time=now), data[2:size])
                data, self.last = data[size:], now
            self._frames[sender] = data
        self.tls.garbled[sender] |= packet.captured < packet.length

    def _count(self, sender: int, packet: Packet) -> None:
        counts = self.counts[sender]
        counts[0] += 1
        counts[1] += packet.length
        counts[2] += packet.headers + packet.length
        self.last = packet.time
        self.snapped |= packet.captured < packet.length

    def row(self) -> Row:
        """A connection that never spoke has no layer; it is an attempt if others speak to the same server."""
        syn, syn_ack = self.syn.time if self.syn else None, self.syn_ack.time if self.syn_ack else None
        for packet in self._early:
            self._segment(packet)
        if self.vpn:
            row, missing = self.vpn.columns()
            row["tcp_ms"] = ms(syn, syn_ack)
        elif self.layer:
            row, missing = phases(self.tls, syn, syn_ack)
        else:
            row, missing = {}, "the client's first message" if syn_ack else "the SYN-ACK"
        row = self.tls.columns() | row
        row["status"], row["error"] = self._verdict(missing)
        (client_address, client_port), (server_address, server_port) = self.flow.ends[:: -1 if self.client else 1]
        for sender, name in ((CLIENT, "client"), (SERVER, "server")):
            packets, payload, wire, again = self.counts[sender]
            row |= {f"{name}_packets": packets, f"{name}_bytes": payload, f"{name}_wire_bytes": wire}
            again += self.streams[sender].retransmissions if self.streams else 0
            if not self.vpn or self.vpn.protection != "tls-crypt":
                row[f"{name}_retransmissions"] = again + (self.vpn.retransmissions[sender] if self.vpn else 0)
        return row | {
            "layer": self.layer,
            "transport": "tcp" if self.flow.protocol == TCP else "udp",
            "first_ns": self.first.time,
            "last_ns": self.last,
            "interface": self.first.interface,
            "client_address": client_address,
            "client_port": client_port,
            "server_address": server_address,
            "server_port": server_port,
        }

    def _verdict(self, missing: str) -> tuple[str, str]:
        if not missing:
            return "ok", ""
        if alert := self.tls.alert():
            return "failed", alert
        if self.snapped:
            return "unsupported", f"the capture's snap length cut packets short before {missing}"
        if any(stream.missed for stream in self.streams):
            return "unsupported", f"the capture missed packets before {missing}"
        if any(self.tls.garbled):
            return "failed", f"bytes that are not TLS came before {missing}"
        if self.closed:
            return "failed", f"{self.closed} the connection before {missing}"
        return "timeout", f"the connection stalled, or the capture ended, before {missing}"


def connections(flows: Flows, flow: Flow) -> Iterator[Connection]:
    """Ports are reused: a SYN with a new sequence number, or a hard reset with a new session id, starts afresh."""
    return _tcp(flows, flow) if flow.protocol == TCP else _udp(flows, flow)


def _tcp(flows: Flows, flow: Flow) -> Iterator[Connection]:
    current: Connection | None = None
    for packet in flow.packets:
        if current and packet.flags & (SYN | ACK) == SYN:
            if current.syn:
                same = current.syn.seq == packet.seq and not (current.layer and current.closed)
            else:
                same = current.syn_ack is not None and current.syn_ack.ack == (packet.seq + 1) % WRAP
            if not same:
                yield current
                current = None
        current = current or Connection(flows, flow, packet)
        current.add_segment(packet)
    if current:
        yield current


def _udp(flows: Flows, flow: Flow) -> Iterator[Connection]:
    current: Connection | None = None
    midway = None
    for packet in flow.packets:
        data = flows.payload(packet)
        if hard_reset(data) and not (current and current.vpn and _repeats(current.vpn, packet, data)):
            if current:
                yield current
            current = Connection(flows, flow, packet)
        if current is None:
            if not midway and under_way(data):
                midway = Connection(flows, flow, packet)
                midway.midway = True
        elif current.vpn is None or current.vpn.established is None:
            current.add_datagram(packet, data)
    yield from filter(None, (midway, current))


def _repeats(vpn: Vpn, packet: Packet, reset: bytes) -> bool:
    """A copy of the session's hard reset may straggle in, but not long after the tunnel is up."""
    return reset[1:9] == vpn.session and (vpn.established is None or packet.time - vpn.established < 10**10)
