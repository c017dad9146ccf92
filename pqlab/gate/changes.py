"""Judges each pair of configurations: its median, its failures and its timeouts."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import pandas as pd
from scipy.stats import fisher_exact

from pqlab import schema
from pqlab.batch import summary
from pqlab.gate import pairing, speed
from pqlab.gate.pairing import Configuration
from pqlab.stats import compare
from pqlab.stats.columns import flag

# Of all the pairs together, if nothing changed: how often a median seems worse, and how often failures seem to rise.
FALSE_ALARMS = 0.025
_HIGHEST_LEVEL = 0.999  # that `compare` takes
FIGURES = [
    "baseline_value",
    "baseline_value_bound",
    "value",
    "value_bound",
    "ratio",
    "ratio_low",
    "ratio_high",
    "ratio_bound",
]


@dataclass
class Change:
    metric: str
    name: str
    old: Configuration | None
    new: Configuration | None
    figures: dict[str, float] = field(default_factory=dict)  # FIGURES of `compare`
    machine: float | None = None  # how much slower the machine was, if the figures' ratio was taken at equal speed
    verdict: str = ""  # on the median
    worse_by_pct: float = 0.0  # if the median is clearly worse
    faults: list[str] = field(default_factory=list)  # they fail the gate whatever its percentage

    def regressions(self, over_pct: float) -> list[str]:
        by_median = [f"{self.verdict} by {self.worse_by_pct:.0f}%"] if self.worse_by_pct > over_pct else []
        return [f"{self.name}: {reason}" for reason in by_median + self.faults]


def between(
    old: pd.DataFrame, new: pd.DataFrame, alpha: float = FALSE_ALARMS, spread_pct: float | None = None
) -> list[Change]:
    """Every pair in the rows of one job. They share `alpha`. `spread_pct` replaces the spread that the rows carry."""
    sides = [rows.assign(version=name) for name, rows in (("old", old), ("new", new)) if len(rows)]
    changes = []
    for _, metric, rows in summary.layers(pd.concat(sides, ignore_index=True)) if sides else []:
        pairs = pairing.pairs(*pairing.configurations(rows, metric))
        changes += [Change(metric, name, *pair) for name, pair in zip(pairing.names(pairs), pairs, strict=True)]
    compared = sum(bool(change.old and change.new) for change in changes)
    for change in changes:
        _judge(change, alpha / max(compared, 1), spread_pct)
    return changes


def _judge(change: Change, alpha: float, spread_pct: float | None) -> None:
    """`alpha` is this pair's share of the false alarms."""
    old, new = change.old, change.new
    worked, works = bool(old and old.count("ok")), bool(new and new.count("ok"))
    if old and new and worked and works:
        _judge_median(change, pd.concat([old.rows, new.rows]), alpha, spread_pct)
        for word, statuses in (("failures", ("failed", "unsupported")), ("timeouts", ("timeout",))):
            if _rose(old, new, statuses, alpha / 2):
                shares = [100 * each.count(*statuses) / len(each.rows) for each in (old, new)]
                change.faults.append(f"{word} rose from {shares[0]:.3g}% to {shares[1]:.3g}%")
    elif worked:
        change.faults.append("no longer works" if new else "cannot be judged: nothing in NEW is clearly its successor")
    elif old is None:
        change.verdict = "only in NEW"
    elif new is None:
        change.verdict = "only in OLD"
    elif works:
        change.verdict = "works now"
    elif new.count("failed", "timeout"):
        change.faults.append("cannot be judged: it works in neither run")
    else:
        change.verdict = "unsupported"


def _rose(old: Configuration, new: Configuration, statuses: tuple[str, ...], alpha: float) -> bool:
    counts = [[each.count(*statuses), len(each.rows) - each.count(*statuses)] for each in (new, old)]
    return bool(fisher_exact(counts, alternative="greater").pvalue < alpha)


def _judge_median(change: Change, rows: pd.DataFrame, alpha: float, spread_pct: float | None) -> None:
    if flag(rows, "emulated").any():
        change.faults.append("cannot be judged: the times of an emulated CPU are not compared")
        return
    level = min(1 - 2 * alpha, _HIGHEST_LEVEL)

    def compared(samples: pd.DataFrame) -> pd.Series:
        return compare(samples, change.metric, {"version": "old"}, pool=pairing.MAY_DIFFER, level=level).iloc[0]

    found = measured = compared(rows if spread_pct is None else rows.assign(run_spread_pct=spread_pct))
    if spread_pct is None and speed.helps(rows, change.metric):
        scaled, change.machine = speed.levelled(rows, change.metric)
        found = compared(scaled)
    ratio, low, high = (float(found[name]) for name in ("ratio", "ratio_low", "ratio_high"))
    unit = schema.unit(change.metric)
    if unit == "bytes" and math.isnan(low):  # one attempt shows a size
        low = high = ratio
    if level < 1 - 2 * alpha and ratio > 0:  # beyond that level, the interval widens as a normal one would
        stretch = NormalDist().inv_cdf(1 - alpha) / NormalDist().inv_cdf((1 + level) / 2)
        low, high = (ratio * (end / ratio) ** stretch for end in (low, high))
    change.figures = measured[FIGURES].to_dict() | {"ratio": ratio, "ratio_low": low, "ratio_high": high}

    more, less = ("higher", "lower") if unit in ("bytes", "per second") else ("slower", "faster")
    if low > 1:
        change.verdict = more
        change.worse_by_pct = 0 if unit == "per second" else 100 * (ratio - 1)
    elif high < 1:
        change.verdict = less
        change.worse_by_pct = 100 * (1 - ratio) if unit == "per second" else 0
    elif math.isfinite(high) and not math.isnan(low):
        change.verdict = "no clear change"
    else:
        change.faults.append(f"cannot be judged: {found['note'] or 'its ratio has no interval'}")
