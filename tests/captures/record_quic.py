"""Records quic.pcapng.gz, quic.keys and quic.csv: aioquic's client and server, in situations that are hard to arrange.

The two ends run in this process on a simulated path and clock, so quic.csv holds what really happened, taken from
the client's own log and not from any reading of the packets. Needs `pip install aioquic`.
"""

import csv
import datetime
import gzip
import heapq
import io
import itertools
import ssl
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from aioquic.buffer import Buffer
from aioquic.quic import events, packet
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.logger import QuicLogger
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

sys.path.insert(0, str(Path(__file__).parents[1]))
import pcaps

V1, V2 = packet.QuicProtocolVersion.VERSION_1, packet.QuicProtocolVersion.VERSION_2
CLIENT, SERVER = 0, 1
STEP_S = 0.0001  # each datagram takes this long to send
EPOCH_S = 1_800_000_000


@dataclass
class Visit:
    name: str
    round_trips: int | None = 1  # None: it fails
    certificate_bytes: int = 10
    client: dict = field(default_factory=dict)
    server: dict = field(default_factory=dict)
    retry: bool = False
    resume: bool = False
    mutual: bool = False
    move: str = ""  # "port" as a NAT does, or "id" with a fresh connection id too
    at: int = CLIENT  # where the capture is made
    rtt_s: float = 0.02
    port: int = 0
    start_s: float = 0
    # By sender and number of the datagram: its extra delay, or None to lose it.
    fate: Callable[[int, int], float | None] = lambda sender, number: 0


def only(*which, delay=None):
    return lambda sender, number: delay if (sender, number) in which else 0


LONG_HELLO = {"alpn_protocols": ["test", *(f"{number}".ljust(200, "x") for number in range(10))]}
VISITS = [
    Visit("plain"),
    Visit("at the server", at=SERVER),
    Visit("retry", 2, retry=True),
    Visit("retry, long hello", 2, retry=True, client=LONG_HELLO),
    Visit("early data", resume=True),
    Visit("version 2", client={"supported_versions": [V2]}),
    Visit("compatible negotiation", client={"original_version": V1, "supported_versions": [V2, V1]}),
    Visit("negotiation", 2, client={"supported_versions": [V2, V1]}, server={"supported_versions": [V1]}),
    Visit("unknown version", 2, client={"supported_versions": [0x1A2A3A4A, V1]}),
    Visit("long hello", client=LONG_HELLO),
    Visit("reordered hello", client=LONG_HELLO, at=SERVER, fate=only((CLIENT, 0), delay=0.001)),
    Visit("reordered answer", 2, certificate_bytes=1500, fate=only((SERVER, 1), delay=0.001)),
    Visit("lost hello", fate=only((CLIENT, 0))),
    Visit("limited", 2, certificate_bytes=7000),
    Visit("limited, at the server", 2, certificate_bytes=7000, at=SERVER),
    Visit("limited, fast link", 2, certificate_bytes=7000, rtt_s=0.00002),
    Visit("freed by a long hello", certificate_bytes=7000, client=LONG_HELLO),
    Visit("retry, large chain", 3, certificate_bytes=7000, retry=True),
    Visit("mutual", mutual=True),
    Visit("new port", move="port"),
    Visit("new port and id", move="id"),
    Visit("one port, first", port=40000, start_s=1000),
    Visit("one port, second", 2, certificate_bytes=7000, port=40000, start_s=1000.015),
    Visit("no protocol in common", None, server={"alpn_protocols": ["other"]}),
    Visit("no version in common", None, client={"supported_versions": [V2]}, server={"supported_versions": [V1]}),
    Visit("distrust", None, client={"verify_mode": ssl.CERT_REQUIRED}),
    Visit("unanswered", None, fate=lambda sender, number: None),
]


def identity(size):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "lab.test")])
    begin = datetime.datetime(2020, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, begin, begin.replace(year=2120))
    filling = x509.UnrecognizedExtension(x509.ObjectIdentifier("2.999.1"), bytes(size))
    return {"certificate": builder.add_extension(filling, False).sign(key, hashes.SHA256()), "private_key": key}


class Exchange:
    """One connection: a request of a few bytes, a response of 2,000, and a close."""

    def __init__(self, visit, port, now, log, tickets):
        self.visit, self.port, self.now, self.tickets = visit, port, now, tickets
        self.start = now
        self.packets, self.flying, self.sent, self.bytes = [], [], [0, 0], [0, 0]
        self.times, self.order = {}, itertools.count()
        common = {"alpn_protocols": ["test"], "verify_mode": ssl.CERT_NONE}
        own = {"secrets_log_file": log, "quic_logger": QuicLogger(), "server_name": "lab.test"}
        own |= identity(1500) if visit.mutual else {}
        own |= {"session_ticket": list(tickets.values())[-1][CLIENT]} if visit.resume else {}
        self.settings = QuicConfiguration(is_client=False, **common | identity(visit.certificate_bytes) | visit.server)
        client = QuicConnection(
            configuration=QuicConfiguration(**common | own | visit.client), session_ticket_handler=self.keep(CLIENT)
        )
        self.ends = [client, None]
        self.trace = client._quic_logger
        client.connect(("10.0.0.2", 4433), now)
        if visit.resume:
            client.send_stream_data(0, b"GET", end_stream=True)

    def keep(self, side):
        return lambda ticket: self.tickets.setdefault(ticket.ticket, {}).update({side: ticket})

    def send(self, sender, data, port, finishes=False):
        delay = self.visit.fate(sender, self.sent[sender])
        self.sent[sender] += 1
        self.now += STEP_S
        if sender == self.visit.at:
            self.record(sender, data, port, finishes)
        if delay is not None:
            arrival = self.now + self.visit.rtt_s / 2 + delay
            heapq.heappush(self.flying, (arrival, next(self.order), sender, data, port, finishes))

    def record(self, sender, data, port, finishes):
        ends = [(b"\x0a\0\0\1", port), (b"\x0a\0\0\2", 4433)]
        (source, one), (target, other) = ends[::-1] if sender else ends
        header = struct.pack(">BxHH2xBB2x", 0x45, 28 + len(data), self.sent[sender] + next(self.order), 64, 17)
        time = EPOCH_S * 10**9 + round(self.now * 1e9)
        self.packets.append((time, header + source + target + struct.pack(">3H2x", one, other, 8 + len(data)) + data))
        self.bytes[sender] += len(data)
        if finishes:
            self.times.setdefault("handshake_ms", (time - self.packets[0][0]) / 1e6)

    def accept(self, data, port):
        """What a server does before it has a connection."""
        header = packet.pull_quic_header(Buffer(data=data), host_cid_length=8)
        ids = {"source_cid": header.destination_cid, "destination_cid": header.source_cid}
        if header.version not in self.settings.supported_versions:
            offer = packet.encode_quic_version_negotiation(**ids, supported_versions=self.settings.supported_versions)
            return self.send(SERVER, offer, port)
        if self.visit.retry and not header.token:
            ids["source_cid"] = struct.pack(">HHI", self.port, self.sent[SERVER], 0x52455452)
            first = {"original_destination_cid": header.destination_cid, "retry_token": header.destination_cid}
            return self.send(SERVER, packet.encode_quic_retry(header.version, **ids, **first), port)
        server = self.ends[SERVER] = QuicConnection(
            configuration=self.settings,
            original_destination_connection_id=header.token or header.destination_cid,
            retry_source_connection_id=header.destination_cid if header.token else None,
            session_ticket_fetcher=lambda label: self.tickets[label][SERVER],
            session_ticket_handler=self.keep(SERVER),
        )
        initialize = server._initialize

        def ask_for_a_certificate(peer):
            initialize(peer)
            server.tls._request_client_certificate = self.visit.mutual

        server._initialize = ask_for_a_certificate
        return None

    def react(self, side, event):
        end = self.ends[side]
        if isinstance(event, events.HandshakeCompleted) and side == CLIENT and not self.visit.resume:
            end.send_stream_data(0, b"GET", end_stream=True)
        elif isinstance(event, events.StreamDataReceived) and event.end_stream and side == SERVER:
            end.send_stream_data(event.stream_id, bytes(2000), end_stream=True)
        elif isinstance(event, events.StreamDataReceived) and event.end_stream:
            if self.visit.move and not event.stream_id:
                self.port += 1000
                if self.visit.move == "id":
                    end.change_connection_id()
                end.send_stream_data(4, b"GET", end_stream=True)
            else:
                end.send_ping(1)
        elif isinstance(event, events.PingAcknowledged):
            end.close()

    def flush(self, side):
        end = self.ends[side]
        while event := end.next_event():
            self.react(side, event)
        logged = len(self.trace._events)
        datagrams = end.datagrams_to_send(self.now)
        last = self.finished_in(list(self.trace._events)[logged:], datagrams) if side == CLIENT else None
        for number, (data, address) in enumerate(datagrams):
            self.send(side, data, address[1] if side == SERVER else self.port, number == last)

    def finished_in(self, logged, datagrams):
        """The datagram with the last of the client's CRYPTO frames in Handshake packets, by the client's own log."""
        limits = list(itertools.accumulate(len(data) for data, _ in datagrams))
        found, at = None, 0
        for sent in (event["data"] for event in logged if event["name"] == "quic:packet_sent"):
            if sent["header"]["packet_type"] == "handshake" and "crypto" in [f["frame_type"] for f in sent["frames"]]:
                found = next(number for number, limit in enumerate(limits) if at < limit)
            at += sent["raw"]["length"]
        return found

    def run(self):
        while self.now < self.start + 3:
            for side, end in enumerate(self.ends):
                if end:
                    self.flush(side)
            timers = [(end.get_timer(), side) for side, end in enumerate(self.ends) if end and end.get_timer()]
            due, side = min(timers, default=(self.start + 3, None))
            if not self.flying or due < self.flying[0][0]:
                self.now = max(self.now + 1e-6, due)
                if side is not None:
                    self.ends[side].handle_timer(self.now)
                continue
            arrival, _, sender, data, port, finishes = heapq.heappop(self.flying)
            self.now = max(self.now, arrival)
            if sender != self.visit.at:
                self.record(sender, data, port, finishes)
            if sender == CLIENT and not self.ends[SERVER]:
                self.accept(data, port)
            if end := self.ends[1 - sender]:
                end.receive_datagram(data, ("10.0.0.2", 4433) if sender else ("10.0.0.1", port), self.now)
        return self


def record(visits, stem):
    log, tickets, packets = io.StringIO(), {}, []
    with stem.with_suffix(".csv").open("w", newline="") as file:
        truth = csv.writer(file, lineterminator="\n")
        truth.writerow(["name", "handshake_ms", "round_trips", "client_bytes", "server_bytes"])
        made = [
            Exchange(visit, visit.port or 20000 + number, visit.start_s or 10.0 * number, log, tickets).run()
            for number, visit in enumerate(visits)
        ]
        for each in sorted(made, key=lambda each: each.start):
            packets += each.packets
            truth.writerow([each.visit.name, each.times.get("handshake_ms"), each.visit.round_trips, *each.bytes])
    stem.with_suffix(".pcapng.gz").write_bytes(gzip.compress(pcaps.pcapng([(1, sorted(packets))]), mtime=0))
    stem.with_suffix(".keys").write_text(log.getvalue())


if __name__ == "__main__":
    record(VISITS, Path(__file__).with_name("quic"))
