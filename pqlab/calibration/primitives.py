"""The primitive timer beside `openssl speed` and liboqs's speed programs, taking turns."""

import re
import statistics
import warnings
from collections import defaultdict
from typing import TYPE_CHECKING

from pqlab import hosts
from pqlab.algorithms import resolve
from pqlab.calibration import Figure
from pqlab.errors import HostError, LabWarning
from pqlab.layers.primitives import primitives
from pqlab.layers.schemes import OPERATIONS

if TYPE_CHECKING:
    from pqlab.hosts import Endpoint, Host

# implementation, algorithm, the reference program's name for it
CASES = [
    ("openssl", "MLKEM768", "ML-KEM-768"),
    ("liboqs", "MLKEM768", "ML-KEM-768"),
    ("openssl", "ML-DSA-65", "ML-DSA-65"),
    ("liboqs", "ML-DSA-65", "ML-DSA-65"),
    ("openssl", "x25519", "X25519"),
    ("openssl", "X25519MLKEM768", "X25519MLKEM768"),
    ("openssl", "Ed25519", "ed25519"),
    ("openssl", "ECDSA-P256", "ecdsap256"),
    ("liboqs", "bikel1", "BIKE-L1"),
]
_MESSAGE_BYTES = {"openssl": 32, "liboqs": 50}  # as in the reference programs


def reference(box: "Endpoint", implementation: str, role: str, name: str) -> dict[str, float]:
    """The reference program's mean microseconds for each operation that it times."""
    operations = OPERATIONS[role]
    if implementation == "liboqs":
        text = box.run(["speed_kem" if role == "group" else "speed_sig", "-d", "1", name]).stdout
        means = [float(mean) for mean in re.findall(r"^\w+ +\| +\d+ \| +[\d.]+ \| +([\d.]+) \|", text, re.MULTILINE)]
    else:
        text = box.run(["openssl", "speed", "-mr", "-seconds", "1", name]).stderr
        runs = re.findall(r"^\+R\d+:(\d+):.*:([\d.]+)$", text, re.MULTILINE)
        means = [1e6 * float(seconds) / int(calls) for calls, seconds in runs]
    if len(means) not in (2, 3):  # for curve signatures it times no key generation
        raise HostError(f"The speed program of {implementation} gave no times for {name}. Run it in `pqlab shell`.")
    return dict(zip(operations[-len(means) :], means, strict=True))


def measure(host: "Host | str | None" = None, scale: float = 1.0) -> list[Figure]:
    """Our time over the reference's, as the median of the turns."""
    host = hosts.get(host)
    cases = CASES if scale >= 0.3 else CASES[:4]
    ratios: dict[tuple[str, str, str, str], list[float]] = defaultdict(list)
    with host.single() as box, warnings.catch_warnings():
        warnings.simplefilter("ignore", LabWarning)
        for _ in range(max(1, round(5 * scale))):
            for implementation, algorithm, name in cases:
                theirs = reference(box, implementation, resolve(algorithm).role, name)
                samples = primitives(
                    algorithm, n=2000, rounds=5, budget_s=1, host=host, implementation=implementation,
                    message_bytes=_MESSAGE_BYTES[implementation],
                )  # fmt: skip
                times = samples[~samples.warmup].groupby("operation").time_us
                for operation, mean in theirs.items():
                    for statistic in ("median", "mean") if _skewed(algorithm, operation) else ("median",):
                        ours = times.agg(statistic)[operation]
                        ratios[implementation, algorithm, operation, statistic].append(ours / mean)
    return [_figure(*case, turns) for case, turns in ratios.items()]


def _skewed(algorithm: str, operation: str) -> bool:
    return algorithm.startswith("ML-DSA") and operation == "sign"


def _figure(implementation: str, algorithm: str, operation: str, statistic: str, turns: list[float]) -> Figure:
    program = "`openssl speed`" if implementation == "openssl" else "liboqs's speed program"
    name = f"{algorithm} {operation}: our {statistic} over the mean of {program}"
    note = f"turns: {', '.join(f'{turn:.2f}' for turn in turns)}"
    if statistic == "median" and _skewed(algorithm, operation):
        note += ". No target: signing repeats a random number of times, so its median is below its mean"
        return Figure(name, statistics.median(turns), "×", note=note)
    return Figure(name, statistics.median(turns), "×", 0.9, 1.1, note)
