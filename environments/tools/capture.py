"""Reduces a capture to one CSV row a connection, and prints what else it learned as JSON.

Usage: capture.py CAPTURE ROWS.csv [KEYLOG]
"""

import csv
import json
import resource
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from capture_connections import Connection, connections
from capture_file import Capture, Refused
from capture_flows import Flows
from capture_keys import Piece, read_keys

PIECE_CONNECTIONS = 5000
PIECE_BYTES = 96 << 20
PIECE_RECORDS = 300_000
COLUMNS = [
    *("layer", "transport", "status", "error", "first_ns", "last_ns", "interface", "random", "session"),
    *("tls_version", "cipher", "group_code", "signature_code", "signature_bytes", "hello_retry", "decrypted"),
    *("tcp_ms", "tcp_to_tls_ms", "handshake_ms", "tls_to_app_ms", "response_ms", "total_ms", "last_byte_ms"),
    *("http_status", "response_bytes", "establish_ms", "finished_ms", "push_reply_ms", "round_trips"),
    "control_channel",
    *(
        f"{side}_{name}"
        for side in ("client", "server")
        for name in ("address", "port", "packets", "bytes", "wire_bytes", "retransmissions", "round_trips")
    ),
    *("client_hello_bytes", "server_hello_bytes", "client_share_bytes", "server_share_bytes"),
]


def load_keys(capture: Capture, keylog: Path | None) -> tuple[dict[bytes, bytes], int]:
    """The secrets in the key log and in the capture itself, and how many of them the key log gave."""
    keys: dict[bytes, bytes] = {}
    count = 0
    if keylog:
        with keylog.open("rb") as lines:
            count = read_keys(lines, keys)
    for block in capture.secrets:
        read_keys(block.splitlines(), keys)
    return keys, count


def decrypted(flows: Flows, keys: dict[bytes, bytes], scratch: Path, counts: Counter[str]) -> Iterator[Connection]:
    """Every connection worth a row, in no order, after tshark has opened those whose keys are known."""
    running: tuple[Piece, list[Connection]] | None = None
    batch: list[Connection] = []
    size = records = 0

    def hand_over() -> Iterator[Connection]:
        nonlocal running, batch, size, records
        previous = running
        if previous:
            previous[0].finish()
        sessions = [(each.tls, each.layer == "https") for each in batch]
        running = (Piece(sessions, keys, scratch / "piece"), batch) if batch else None
        counts["pieces"] += bool(batch)
        batch, size, records = [], 0, 0
        yield from previous[1] if previous else []

    for flow in flows:
        for connection in connections(flows, flow):
            if connection.tls.random in keys:
                counts["matched"] += 1
                batch.append(connection)
                size += connection.tls.kept
                records += len(connection.tls.records)
                if len(batch) >= PIECE_CONNECTIONS or size >= PIECE_BYTES or records >= PIECE_RECORDS:
                    yield from hand_over()
            elif connection.layer or (connection.syn and not connection.spoke):
                yield connection
            else:
                counts["midway"] += connection.midway
    yield from hand_over()
    yield from hand_over()


def reduce(path: Path, rows: Path, keylog: Path | None, scratch: Path) -> dict[str, Any]:
    capture = Capture(path, scratch)
    flows = Flows(capture, scratch)
    keys, secrets = load_keys(capture, keylog)
    counts = Counter(matched=0, midway=0, pieces=0)
    with rows.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(connection.row() for connection in decrypted(flows, keys, scratch, counts))
    usage = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return {
        **counts,
        "cpu_s": sum(each.ru_utime + each.ru_stime for each in usage),
        "peak_bytes": sum(each.ru_maxrss for each in usage) * 1024,  # only one tshark runs at a time
        "packets": flows.frames,
        "duplicates": flows.duplicates,
        "snapped": flows.snapped,
        "unknown_links": dict(flows.unknown_links),
        "last_ns": flows.last_time,
        "truncated": capture.truncated,
        "missed": capture.missed,
        "untimed": capture.untimed,
        "secrets": secrets,
    }


def main(capture: str, rows: str, keylog: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            report = reduce(Path(capture), Path(rows), Path(keylog) if keylog else None, Path(scratch))
        except Refused as error:
            report = {"refused": str(error)}
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
