"""Key logs, and what tshark is asked about the TLS records that they open.

It is given whole records, in order, one a frame: loss, reordering, ports and OpenVPN's framing cannot mislead it.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from capture.file import Capture
from capture.tls import CHANGE_CIPHER_SPEC, TLS13, Record, Tls
from capture.tshark import Dissector, ends

UPPER_PDU = 252  # Wireshark's link type for "hand these bytes to that dissector"
# Tags: dissector, source and destination address, port type, source and destination port, end.
PDU = struct.Struct(">HH4s HHI HHI HHI HHI HHI I")
KEY_LINE = re.compile(
    rb"(CLIENT_RANDOM|CLIENT_EARLY_TRAFFIC_SECRET|(?:CLIENT|SERVER)_(?:HANDSHAKE_TRAFFIC_SECRET|TRAFFIC_SECRET_0))"
    rb"[\s,;]+([0-9A-F]{64})[\s,;]+((?:[0-9A-F]{32}){2,4})\b"
)
OPTIONS = [word for step in ("desegment", "dechunk", "decompress") for word in ("-o", f"http.{step}_body:FALSE")]

Keys = dict[bytes, bytes]  # a client's random, and its lines of the key log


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
DISSECTOR = Dissector(UPPER_PDU, FIELDS, OPTIONS, Inside._make)


def read_keys(lines: Iterable[bytes], keys: Keys) -> int:
    """Adds each secret to `keys`, under its client random. Returns how many there were."""
    count = 0
    for line in lines:
        for label, random, secret in KEY_LINE.findall(line.upper()):
            client = bytes.fromhex(random.decode())
            keys[client] = keys.get(client, b"") + b"%s %s %s\n" % (label, random, secret)
            count += 1
    return count


def load_keys(capture: Capture, keylog: Path | None) -> tuple[Keys, int]:
    """The secrets in the key log and in the capture itself, and how many of them the key log gave."""
    keys: Keys = {}
    count = 0
    if keylog:
        with keylog.open("rb") as lines:
            count = read_keys(lines, keys)
    for block in capture.secrets:
        read_keys(block.splitlines(), keys)
    return keys, count


def frames(tls: Tls, number: int, web: bool) -> Iterator[tuple[Record, bytes]]:
    heads = [
        PDU.pack(12, 4, b"tls", 20, 4, source[0], 21, 4, target[0], 24, 4, 2, 25, 4, source[1], 26, 4, target[1], 0)
        for source, target in (ends(number, sender, 443 if web else 1194) for sender in (0, 1))
    ]
    held = [b"", b""]
    for record in tls.records:
        # tshark names a TLS 1.2 Finished only if it shares a frame with its ChangeCipherSpec.
        if record.kind == CHANGE_CIPHER_SPEC and tls.version < TLS13:
            held[record.sender] = record.data
        elif record.data:
            yield record, heads[record.sender] + held[record.sender] + record.data
            held[record.sender] = b""
