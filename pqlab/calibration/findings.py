"""Whether the lab's verdicts can be trusted: false findings, power, and the spread between separate runs.

Everything is measured with real handshakes. The twin of a configuration is the same configuration with a handicap of
one nanosecond. The slowdown is a busy wait inside the client's timer, and no measured number is scaled.
"""

import contextlib
import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom
from scipy.stats import t as student

import pqlab
from pqlab import hosts
from pqlab.calibration import Figure

GROUP, OTHER_GROUP, SIGNATURE, METRIC = "X25519MLKEM768", "x25519", "Ed25519", "handshake_ms"
N, ROUNDS = 100, 10  # of each arm in one comparison
LONG = 4  # the 80% target for power is stated for this many times N and ROUNDS
REPEATS, REPEATS_A_CALL, SEPARATE_RUNS = 100, 20, 10
SLOWDOWN = 0.05
_TWIN_US = 0.001
# Bursts of copying and idling, 1 to 50 ms each. It stops by itself, should nobody be left to stop it.
_NEIGHBOUR = """
import random, time
block, end = bytes(4 << 20), time.monotonic() + 3600
while time.monotonic() < end:
    until = time.monotonic() + random.uniform(0.001, 0.05)
    while time.monotonic() < until:
        bytearray(block)
    time.sleep(random.uniform(0.001, 0.05))
"""


@contextlib.contextmanager
def _neighbours(host: hosts.Host) -> Iterator[None]:
    """A busy process on the client's core, and another on the server's."""
    with host.pair() as endpoints:
        processes = [endpoint.start(["python3", "-c", _NEIGHBOUR]) for endpoint in endpoints]
        yield
        if any(process.wait(0) is not None for process in processes):
            raise pqlab.LabError("The noisy neighbour stopped before the measurement did. Lower the scale.")


def _calls(host: hosts.Host, handicaps: list[float], repeats: int) -> list[pd.DataFrame]:
    """Enough interleaved rounds for `repeats` comparisons of each handicap with none."""
    counts = [min(REPEATS_A_CALL, repeats - done) for done in range(0, repeats, REPEATS_A_CALL)]
    return [
        pqlab.tls(GROUP, SIGNATURE, n=N * count, rounds=ROUNDS * count, _handicap_us=[0, *handicaps], host=host)
        for count in counts
    ]


def _verdicts(calls: list[pd.DataFrame], handicap_us: float, rounds: int = ROUNDS) -> pd.DataFrame:
    """One comparison for each stretch of `rounds` rounds, so that no two share a sample."""
    table = pd.concat(
        pqlab.compare(rows[rows["handicap_us"].isin([0, handicap_us])], METRIC, {"handicap_us": 0})
        for samples in calls
        for _, rows in samples.groupby(samples["round"] // rounds)
    )
    if table["p"].isna().any():
        raise pqlab.LabError(f"Some comparisons could not be made: {table['note'].max()}. Run `pqlab doctor`.")
    return table


def _false_findings(name: str, twins: pd.DataFrame) -> Figure:
    count = int(twins["different"].sum())
    # From 1 to 10 in 100, as a true level of 5% keeps to 98 times in 100. A shorter look gets the same allowance.
    low, high = binom.ppf([0.01, binom.cdf(10, 100, 0.05) - 1e-9], len(twins), 0.05).tolist()
    note = f"itself against itself at the 5% level, n = {N}; too few would mean intervals that are too wide"
    return Figure(name, count, f"of {len(twins)}", low=low, high=high, note=note)


def _width(twins: pd.DataFrame) -> Figure:
    """A count of rare findings says little of a test that is too timid. The ratios' own scatter says more."""
    ratio, low, high = (np.log(twins[name].to_numpy(float)) for name in ("ratio", "ratio_low", "ratio_high"))
    needed = 2 * student.ppf(0.975, ROUNDS - 1) * math.sqrt(np.mean(ratio**2))
    slack = 1 + 3.5 / math.sqrt(2 * len(twins))  # the scatter is an estimate too
    note = (
        f"of {len(twins)} comparisons of a configuration with itself, over what the scatter of their ratios calls for"
    )
    return Figure("Width of a ratio's interval", float(np.mean(high - low) / needed), "×", 1 / slack, slack, note)


def _spread(host: hosts.Host, runs: int) -> list[Figure]:
    table = pd.concat(
        pqlab.compare(pqlab.tls([OTHER_GROUP, GROUP], SIGNATURE, n=N, host=host), METRIC, OTHER_GROUP)
        for _ in range(runs)
    )
    ratio, low, high = (np.log(table[name].to_numpy(float)) for name in ("ratio", "ratio_low", "ratio_high"))
    centre, note = ratio.mean(), f"{GROUP} ÷ {OTHER_GROUP} in {runs} separate runs, n = {N}"
    reach = f"{note}; from {math.exp(ratio.min()):.3f} to {math.exp(ratio.max()):.3f}"
    covering = int(((low <= centre) & (centre <= high)).sum())
    return [
        Figure("SD of a ratio between runs", 100 * float(ratio.std(ddof=1)), "%", note=reach),
        Figure("Half-width of one run's 95% interval", 100 * float(np.median(high - low)) / 2, "%", note=note),
        Figure(
            "Intervals that hold the mean of all runs", covering, f"of {runs}", low=math.floor(0.8 * runs), note=note
        ),
    ]


def _power(calls: list[pd.DataFrame], handicap_us: float, times: int, least: float | None) -> Figure:
    table = _verdicts(calls, handicap_us, times * ROUNDS)
    found = 100 * float((table["different"] & (table["ratio"] > 1)).mean())
    note = f"{len(table)} repeats of {times * ROUNDS} rounds; a busy wait of {handicap_us} µs inside the timer"
    return Figure(f"A 5% slowdown is found at n = {times * N}", found, "%", low=least, note=note)


def measure(host: Any = None, scale: float = 1.0) -> list[Figure]:
    host, repeats = hosts.get(host), LONG * max(1, round(REPEATS * scale / LONG))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pqlab.LabWarning)  # noise is the point here
        pilot = pqlab.summarize(pqlab.tls(GROUP, SIGNATURE, n=2 * N, host=host), METRIC)
        handicap_us = round(1000 * SLOWDOWN * float(pilot["median"].iloc[0]), 1)
        quiet = _calls(host, [_TWIN_US, handicap_us], repeats)
        spread = _spread(host, max(3, round(SEPARATE_RUNS * min(scale, 1))))
        with _neighbours(host):
            noisy = _calls(host, [_TWIN_US], repeats)
    slowdown = 100 * (float(_verdicts(quiet, handicap_us, LONG * ROUNDS)["ratio"].median()) - 1)
    twins = _verdicts(quiet, _TWIN_US)
    return [
        _false_findings("False findings", twins),
        _width(twins),
        _false_findings("False findings with a noisy neighbour", _verdicts(noisy, _TWIN_US)),
        _power(quiet, handicap_us, 1, None),
        _power(quiet, handicap_us, LONG, 80),
        Figure(
            "That slowdown as measured", slowdown, "%", low=3.5, high=6.5, note="the wait is 5% of a pilot run's median"
        ),
        *spread,
    ]
