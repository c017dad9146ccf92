"""What varies between runs: the machine's spread, and the blocks of time that show it.

A core keeps one speed for longer than a call lasts, so the rounds of a call cannot show how far the next call will be
from it. Following Kalibera and Jones, the variance of that higher level is added to the variance between rounds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pqlab import schema
from pqlab.stats.columns import numbers

APART_S = 20  # the least time from the start of one block to the start of the next
MOST_BLOCKS = 10  # a longer run gets longer blocks, so that slow drift counts in full
# Until a machine has shown its own. These are typical of the shared virtual machines that made the recorded runs.
DEFAULT_RUN_SPREAD_PCT, DEFAULT_PAIR_SPREAD_PCT = 20.0, 2.0
_SHAPING = ("rtt_ms", "jitter_ms", "loss_pct", "bandwidth_mbit_per_s")
# The settings that decide what code runs. A label, a deadline and the calibration's busy wait do not.
_CODE = tuple(name for name in schema.settings() if name not in ("run", "timeout_ms", "handicap_us"))


@dataclass(frozen=True)
class Drift:
    """How the values of one configuration move from run to run. The default is for values that do not."""

    run_spread: float = 0.0  # the relative SD of a factor on computing that all configurations of a run share
    pair_spread: float = 0.0  # the relative SD of each configuration's own factor
    computing: float = math.inf  # at most this much of a value is computing, and the rest is the link's
    steady_rtt_ms: float = 0.0  # the link's round trip, if it neither loses packets nor jitters
    work: tuple[Any, ...] = ()  # configurations that run the same code share their own factor too
    round_times: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))  # in seconds, by round

    def deviation(self, value: float) -> float:
        """The SD of such a value between runs, each with as many blocks as this one."""
        count = effective_count(cut(self.round_times.to_numpy())) if len(self.round_times) else 1
        return self.run_spread * min(abs(value), self.computing) / math.sqrt(count)


def cut(times: np.ndarray) -> np.ndarray:
    """The block that each time falls in, counted from 0. Unknown times share one block."""
    known = np.unique(times[np.isfinite(times)])
    if not len(known):
        return np.zeros(len(times), int)
    length = max(APART_S, (known[-1] - known[0]) / (MOST_BLOCKS - 1))
    starts = [known[0]]
    while (following := np.searchsorted(known, starts[-1] + length)) < len(known):
        starts.append(known[following])
    return np.searchsorted(starts, np.nan_to_num(times, nan=known[0]), side="right") - 1


def effective_count(blocks: np.ndarray) -> float:
    """Kish's effective number of blocks, given the block of each round. Blocks of unequal size count for less."""
    return float(len(blocks) ** 2 / (np.bincount(blocks) ** 2).sum())


def depends_on_speed(metric: str) -> bool:
    return schema.unit(metric) in ("ns", "µs", "ms", "s") or metric in ("cycles", "capacity_per_s")


class Reader:
    """Reads each configuration's Drift from the columns of a table of samples."""

    def __init__(self, samples: pd.DataFrame, metric: str) -> None:
        self._samples, self._metric = samples, metric

    def _column(self, name: str, rows: np.ndarray) -> np.ndarray:
        return numbers(self._samples[name].iloc[rows]) if name in self._samples else np.full(len(rows), np.nan)

    def _typical(self, name: str, rows: np.ndarray) -> float:
        values = self._column(name, rows)
        return float(np.nanmedian(values)) if np.isfinite(values).any() else math.nan

    def drift(self, rows: np.ndarray, rounds: np.ndarray, values: np.ndarray, settings: Mapping[str, Any]) -> Drift:
        """`rows` and `rounds` are those of the configuration's attempts, and `values` are its sorted values."""
        if not (depends_on_speed(self._metric) and len(values)):
            return Drift()
        times = self._column("measured_at_s", rows)
        latest = rows[[np.nan_to_num(times).argmax()]]  # its call had seen most of the machine
        run_pct, pair_pct = (self._typical(name, latest) for name in ("run_spread_pct", "pair_spread_pct"))
        # Only rows that this lab measured name their software. A capture, or a table made by hand, has no machine.
        ours = "software" in self._samples and self._samples["software"].iloc[latest].notna().all()
        return Drift(
            run_spread=np.nan_to_num(run_pct, nan=DEFAULT_RUN_SPREAD_PCT if ours else 0) / 100,
            pair_spread=np.nan_to_num(pair_pct, nan=DEFAULT_PAIR_SPREAD_PCT if ours else 0) / 100,
            computing=self._computing(rows, values, settings.get("client")),
            steady_rtt_ms=self._steady_rtt_ms(rows),
            work=tuple(str(settings[name]) for name in _CODE if name in settings),
            round_times=pd.Series(times).groupby(rounds).min(),
        )

    def _steady_rtt_ms(self, rows: np.ndarray) -> float:
        rough = any(self._typical(name, rows[:1]) > 0 for name in ("loss_pct", "jitter_ms"))
        return 0.0 if rough or schema.unit(self._metric) != "ms" else np.nan_to_num(self._typical("rtt_ms", rows[:1]))

    def _computing(self, rows: np.ndarray, values: np.ndarray, client: Any) -> float:
        """On a shaped link: both sides' CPU time, or else what the quick attempts took beyond their round trips.

        The CPU time of a client program, such as a browser, is mostly spent outside the handshake.
        """
        shaped = any(self._typical(name, rows[:1]) > 0 for name in _SHAPING)
        if not shaped or schema.unit(self._metric) != "ms":
            return math.inf
        cpu_ms = np.nansum([self._typical(f"{side}_cpu_ms", rows) for side in schema.SIDES])
        if cpu_ms and not (isinstance(client, str) and client != "probe"):
            return float(cpu_ms)
        quick_ms, rtt_ms = float(values[len(values) // 4]), np.nan_to_num(self._typical("rtt_ms", rows[:1]))
        if not rtt_ms:
            return quick_ms
        to_the_end = self._metric == "total_ms" and self._typical("total_round_trips", rows) > 0
        counted = self._typical("total_round_trips" if to_the_end else "round_trips", rows)
        trips = min(np.nan_to_num(counted, nan=math.inf), quick_ms // rtt_ms)
        return quick_ms - trips * rtt_ms
