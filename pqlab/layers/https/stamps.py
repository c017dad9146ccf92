"""One slice of open-loop HTTPS load: what the client's records say of rates, and whether the capture agrees."""

import math
from collections.abc import Sequence

from pqlab import schema
from pqlab.measure.processes import Record

PHASES = schema.LAYERS["https"].parts
SLACK_MS = 0.1  # the client reads two clocks, one after the other
_BULK = 0.9


def rates(
    started_ns: Sequence[int], answered_ns: Sequence[int], rate_per_s: float, unloaded_ns: float = math.inf
) -> dict[str, float]:
    """The rate of arrivals and of complete answers. One attempt has no rate.

    Answers are counted from when the first was due, `unloaded_ns` after its start: an overloaded server does all the
    handshakes first, and then answers in a burst. The slowest tenth, stalled by loss perhaps, cannot lower the rate.
    """
    if len(started_ns) < 2:
        return {"started_per_s": math.nan, "reached_per_s": math.nan}
    started, answered = sorted(started_ns), sorted(answered_ns)
    reached = rate_per_s * len(answered) / len(started)
    if len(answered) > 1:
        due = min(answered[0], started[0] + unloaded_ns)
        ends = (math.ceil(_BULK * len(answered)) - 1, len(answered) - 1)
        reached = min(reached, max(1e9 * end / (answered[end] - due) for end in ends))
    return {"started_per_s": 1e9 * (len(started) - 1) / (started[-1] - started[0]), "reached_per_s": reached}


def client_phases(record: Record) -> dict[str, float]:
    """The phases by the client's own stamps."""
    finished = record["connect_ns"] + record["handshake_ns"]
    marks = [0, record["connect_ns"], record["hello_ns"], finished, record["request_ns"], record["first_byte_ns"]]
    row = {name: (marks[index + 1] - marks[index]) / 1e6 for index, name in enumerate(PHASES)}
    return row | {"total_ms": record["first_byte_ns"] / 1e6, "last_byte_ms": record["last_byte_ns"] / 1e6}


def disagreement(record: Record, seen: Record) -> str | None:
    """A packet leaves after the client sends it, and arrives before the client reads it. Names one that did not."""
    syn = (seen["started_at_s"] - record["started_at_ns"] / 1e9) * 1e3
    syn_ack = syn + seen["tcp_ms"]
    hello = syn_ack + seen["tcp_to_tls_ms"]
    get = hello + seen["handshake_ms"] + seen["tls_to_app_ms"]
    connected, requested, read = (record[key] / 1e6 for key in ("connect_ns", "request_ns", "first_byte_ns"))
    for packet, earlier, later in (
        ("SYN", 0, syn),
        ("SYN-ACK", syn_ack, connected),
        ("ClientHello", connected, hello),
        ("GET", requested, get),
        ("response", syn + seen["total_ms"], read),
    ):
        if not earlier <= later + SLACK_MS:
            return f"The capture's {packet} is {earlier - later:.3f} ms out of step with the client's own stamps."
    return None
