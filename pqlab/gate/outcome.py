"""Compares two folders a job at a time, and gathers what to print and why the gate fails."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pqlab import results
from pqlab.errors import InputError
from pqlab.gate import changes, limits, printing, runs


@dataclass(frozen=True)
class Outcome:
    text: str
    regressions: list[str]


def of(old: Path, new: Path, over_pct: float | None, wanted: list[limits.Limit], spread_pct: float | None) -> Outcome:
    jobs = list(runs.matched(*runs.read(old, new)))
    shared = sum(bool(before and after) for _, before, after in jobs)
    if not shared:
        raise InputError(f"{old} and {new} have no measured job in common. Give two runs of one study.")
    old_manifests, new_manifests, tables, notes, regressions = [], [], [], [], []
    unused, has_ratio, levelled = set(wanted), False, False
    for title, before, after in jobs:
        if note := _lack(title, before, after):
            notes.append(note)
        if after is None:
            continue
        if (after.failure and wanted) or (over_pct is not None and (after.failure or (before and before.failure))):
            regressions.append(note)
        if after.failure:
            unused.clear()  # a limit may have been meant for this job
            continue
        old_rows, new_rows = before.load() if before and not before.failure else pd.DataFrame(), after.load()
        old_manifests += results.manifests(old_rows)
        new_manifests += results.manifests(new_rows)
        found = changes.between(old_rows, new_rows, changes.FALSE_ALARMS / shared, spread_pct)
        tables += printing.tables(title, found)
        has_ratio |= any(change.figures for change in found)
        levelled |= any(change.machine for change in found)
        if over_pct is not None:
            regressions += [f"{title}: {reason}" for change in found for reason in change.regressions(over_pct)]
        for limit in wanted:
            for check in limits.check(limit, found):
                unused.discard(limit)
                notes.append(f"Limit {'met' if check.met else 'missed'}: {title}: {check.text}")
                if not check.met:
                    regressions.append(f"{title}: {check.text}")
    if unused:
        raise InputError(f"--limit {unused.pop().text!r} applies to nothing in {new}. Check its column and its unit.")
    if over_pct is not None and not has_ratio and not regressions:
        regressions.append("No configuration works in both runs, so nothing could be judged.")
    if levelled:
        notes.append(
            "`machine` is how many times as long fixed work took in NEW. The ratio beside it is at equal speed."
        )
    notes.append(f"The intervals hold together with {1 - 2 * changes.FALSE_ALARMS:.0%} confidence.")
    facts = printing.facts(runs.facts(old_manifests), runs.facts(new_manifests))
    return Outcome("\n\n".join([facts, *tables, "\n".join(notes)]), regressions)


def _lack(title: str, before: runs.Job | None, after: runs.Job | None) -> str:
    """Why a job cannot be compared, if it cannot."""
    if after is None:
        return f"{title} is not listed in NEW, and is left out."
    if after.failure:
        return f"{title} is not finished in NEW: {after.failure}"
    if before is None:
        return f"{title} is not listed in OLD, so only limits apply to it."
    return f"{title} is not finished in OLD: {before.failure}" if before.failure else ""
