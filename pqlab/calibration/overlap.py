"""Whether overlapping stalled handshakes saves time and leaves the distribution as it was.

The sequential arm sleeps through every retransmission timer, so at full size it takes about 15 minutes.
"""

import time
from typing import Any

import pqlab
from pqlab import hosts
from pqlab.calibration import Figure
from pqlab.link import Link

HANDSHAKES = 2000
STALL_MS = 200  # Linux's shortest retransmission timeout


def _arm(host: Any, n: int, sequential: bool) -> dict[str, Any]:
    started = time.perf_counter()
    samples = pqlab.tls(
        "X25519MLKEM768",
        "ML-DSA-65",
        n=n,
        link=Link(loss_pct=10),
        sequential=sequential,
        host=host,
        seed=int(sequential),
    )
    rate = n / (time.perf_counter() - started)
    rows = samples[~samples["warmup"]]
    stalled = (rows["status"] == "timeout") | (rows["total_ms"] >= STALL_MS)
    (summary,) = pqlab.summarize(samples, "total_ms").to_dict("records")
    return summary | {"rate": rate, "stalled": 100 * float(stalled.mean())}


def measure(host: Any = None, scale: float = 1.0) -> list[Figure]:
    n = max(round(HANDSHAKES * scale), 20)
    hosts.get(host).prepare()
    fast, slow = (_arm(host, n, sequential) for sequential in (False, True))

    def both(key: str, unit: str) -> str:
        return f"{fast[key]:.4g} against {slow[key]:.4g} {unit}; {n:,} handshakes each at 10% loss"

    return [
        Figure("Overlapped rate ÷ sequential", fast["rate"] / slow["rate"], "×", low=10, note=both("rate", "a second")),
        Figure("Overlapped lower quartile ÷ sequential", fast["q1"] / slow["q1"], "×", 0.85, 1.15, both("q1", "ms")),
        Figure(
            "Overlapped 95th percentile ÷ sequential", fast["p95"] / slow["p95"], "×", 0.85, 1.15, both("p95", "ms")
        ),
        Figure(
            "Overlapped share stalled − sequential",
            fast["stalled"] - slow["stalled"],
            "points",
            -4,
            4,
            both("stalled", "%"),
        ),
    ]
