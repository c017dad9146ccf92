"""Has tshark decrypt TLS records, a bounded piece at a time.

tshark keeps state for every connection that it has seen, so each piece gets a process and a key log of its own.
It is given whole records, in order, one a frame: loss, reordering, ports and OpenVPN's framing cannot mislead it.
"""

import re
import struct
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from capture_file import pcap_header, pcap_packet
from capture_tls import CHANGE_CIPHER_SPEC, Record, Tls

UPPER_PDU = 252  # Wireshark's link type for "hand these bytes to that dissector"
# Tags: dissector, source and destination address, port type, source and destination port, end.
PDU = struct.Struct(">HH4s HHI HHI HHI HHI HHI I")
KEY_LINE = re.compile(
    rb"(CLIENT_RANDOM|CLIENT_EARLY_TRAFFIC_SECRET|(?:CLIENT|SERVER)_(?:HANDSHAKE_TRAFFIC_SECRET|TRAFFIC_SECRET_0))"
    rb"[\s,;]+([0-9A-F]{64})[\s,;]+((?:[0-9A-F]{32}){2,4})\b"
)
OPTIONS = ["http.desegment_body:FALSE", "http.dechunk_body:FALSE", "http.decompress_body:FALSE"]


class Inside(NamedTuple):
    """What tshark found in a record. Several values are joined by commas."""

    opened: str
    messages: str
    alerts: str
    schemes: str
    signed: str
    signed12: str
    method: str
    status: str
    content_length: str
    body_length: str
    h2_method: str
    h2_status: str
    h2_types: str
    h2_flags: str
    h2_streams: str


FIELDS = Inside(
    opened="tls.record.content_type",
    messages="tls.handshake.type",
    alerts="tls.alert_message.desc",
    schemes="tls.handshake.sig_hash_alg",
    signed="tls.handshake.client_cert_vrfy.sig_len",
    signed12="tls.handshake.sig_len",
    method="http.request.method",
    status="http.response.code",
    content_length="http.content_length",
    body_length="len(http.file_data)",
    h2_method="http2.headers.method",
    h2_status="http2.headers.status",
    h2_types="http2.type",
    h2_flags="http2.flags",
    h2_streams="http2.streamid",
)


def read_keys(lines: Iterable[bytes], keys: dict[bytes, bytes]) -> int:
    """Adds each secret to `keys`, under its client random. Returns how many there were."""
    count = 0
    for line in lines:
        for label, random, secret in KEY_LINE.findall(line.upper()):
            client = bytes.fromhex(random.decode())
            keys[client] = keys.get(client, b"") + b"%s %s %s\n" % (label, random, secret)
            count += 1
    return count


class Piece:
    """One run of tshark. It works while the caller prepares the next piece."""

    def __init__(self, sessions: list[tuple[Tls, bool]], keys: dict[bytes, bytes], stem: Path) -> None:
        self.records: list[Record] = []
        self.stem = stem
        packets, log = stem.with_suffix(".pcap"), stem.with_suffix(".keys")
        log.write_bytes(b"".join(keys[random] for random in {tls.random for tls, _ in sessions}))
        with packets.open("wb") as file:
            file.write(pcap_header(UPPER_PDU))
            for number, (tls, web) in enumerate(sessions):
                ends = [(0x0A000002 + number, 50000), (0x0A000001, 443 if web else 1194)]
                heads = [
                    PDU.pack(12, 4, b"tls", 20, 4, a[0], 21, 4, b[0], 24, 4, 2, 25, 4, a[1], 26, 4, b[1], 0)
                    for a, b in (ends, ends[::-1])
                ]
                held = [b"", b""]
                for record in tls.records:
                    # tshark names a TLS 1.2 Finished only if it shares a frame with its ChangeCipherSpec.
                    if record.kind == CHANGE_CIPHER_SPEC and tls.version < 0x0304:
                        held[record.sender] = record.data
                    elif record.data:
                        file.write(pcap_packet(0, heads[record.sender] + held[record.sender] + record.data))
                        held[record.sender] = b""
                        self.records.append(record)
        command = ["tshark", "-n", "-r", str(packets), "-T", "fields", "-o", f"tls.keylog_file:{log}"]
        command += [word for option in OPTIONS for word in ("-o", option)]
        command += [word for field in FIELDS for word in ("-e", field)]
        with stem.with_suffix(".out").open("wb") as out, stem.with_suffix(".err").open("wb") as errors:
            self.process = subprocess.Popen(command, stdout=out, stderr=errors)

    def finish(self) -> None:
        if self.process.wait():
            raise RuntimeError(f"tshark failed: {self.stem.with_suffix('.err').read_text()[-500:]}")
        with self.stem.with_suffix(".out").open(errors="replace", newline="\n") as lines:
            for record, line in zip(self.records, lines, strict=True):
                record.inside = Inside._make(line.rstrip("\n").split("\t"))
