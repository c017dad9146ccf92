"""What a timeout says about a duration. It says nothing of bytes, of CPU time, or of a phase that it never reached."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from pqlab import results, schema
from pqlab.stats import columns

# Rows without a `timeout_phase` name it at the start of their error.
_PHASE_IN_ERROR = {
    "connect:": "connect",
    "handshake:": "handshake",
    "request:": "request",
    "waiting for the server's answer:": "response",
    "The client's Finished did not reach": "finished",
}
# A column that nobody declared is taken for a whole attempt's time if its name says so.
_SOUNDS_WHOLE = re.compile(r"(?!.*cpu)(.*_)?(total|handshake|establish|latency)_ms|time_(us|ms)")
_PER_MS = {"ns": 1e6, "µs": 1e3, "ms": 1, "s": 1e-3}


def _declared(metric: str, declared: Mapping[str, schema.Column]) -> schema.Column:
    if metric in declared:
        return declared[metric]
    return schema.duration(metric, metric, schema.PHASES if _SOUNDS_WHOLE.fullmatch(metric) else ())


def _whole(column: schema.Column) -> bool:
    return {schema.PHASES[0], schema.PHASES[-1]} <= set(column.bounded_by)


def cut_short(metric: str) -> bool:
    """Whether some timeouts bound this column."""
    return bool(_declared(metric, schema.COLUMNS).bounded_by)


def phases(timeouts: pd.DataFrame) -> np.ndarray:
    """The phase in which each of these attempts timed out, or "" if that is not known."""
    known = timeouts.reindex(columns=["timeout_phase", "error"]).astype(object).fillna("").astype(str)
    found = known["timeout_phase"].str.strip().to_numpy(object, copy=True)
    for start, phase in _PHASE_IN_ERROR.items():
        found[(found == "") & known["error"].str.startswith(start).to_numpy(bool)] = phase
    return found


class Bounds:
    """The least that a metric can have been, in the attempts that timed out."""

    def __init__(self, samples: pd.DataFrame, metric: str, timed_out: np.ndarray) -> None:
        declared = results.columns(samples)
        column = _declared(metric, declared)
        self._per_ms = _PER_MS.get(column.unit, 1)
        self.applies = np.zeros(len(samples), bool)
        if not (column.bounded_by and timed_out.any()):
            return
        times = [declared[name] for name in samples if name in declared and declared[name].role == "duration"]
        # A table made by hand may have a layer's metric as its only time, which is then the whole attempt's.
        alone = times == [column] and any(metric == layer.metric for layer in schema.LAYERS.values())
        bounding = [*column.bounded_by, ""] if _whole(column) or alone else column.bounded_by
        self.applies[timed_out] = np.isin(phases(samples.filter(["timeout_phase", "error"])[timed_out]), bounding)

        def milliseconds(name: str) -> np.ndarray:
            return columns.numbers(samples[name]) if name in samples else np.full(len(samples), np.nan)

        self._deadline_ms, self._before_ms = milliseconds("timeout_ms"), milliseconds(column.after)
        for earlier in times if column.after else ():
            if earlier.bounded_by == schema.PHASES[:1]:  # where a row does not say, the connect came before
                self._before_ms = np.where(np.isnan(self._before_ms), milliseconds(earlier.name), self._before_ms)

    def least(self, rows: np.ndarray, slowest: float) -> np.ndarray:
        """For the rows of one configuration. Without a deadline, a timeout is as slow as the `slowest` that ended."""
        before_ms = self._before_ms[rows]
        before_ms = np.nan_to_num(before_ms, nan=np.nanmax(before_ms, initial=0))  # if unknown, the longest seen
        left = np.maximum(self._deadline_ms[rows] - before_ms, 0) * self._per_ms
        return np.nan_to_num(left, nan=slowest)
