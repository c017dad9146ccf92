"""What changed between two runs of a study."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

from pqlab import results, schema
from pqlab.batch import contents, report, summary
from pqlab.common import wording
from pqlab.errors import InputError
from pqlab.stats import compare, labels

SPREAD_PCT = 3.0  # the standard deviation of a median from run to run, beyond what its own rounds show
LOST = "no longer works"
_Z = NormalDist().inv_cdf(0.975)
_COLUMNS = [
    "job",
    "configuration",
    "metric",
    "old",
    "new",
    "ratio",
    "ratio_low",
    "ratio_high",
    "ratio_bound",
    "verdict",
]


@dataclass(frozen=True)
class Changes:
    facts: dict[str, tuple[str, str]]  # versions and machine: old and new, where they differ
    table: pd.DataFrame
    notes: list[str]  # on what could not be compared
    seen_spread_pct: float  # the spread that would explain these ratios, if nothing had changed


def between(old: Path, new: Path, spread_pct: float = SPREAD_PCT) -> Changes:
    homes = [contents.open_folder(old), contents.open_folder(new)]
    listed = [{job.title: job for job in contents.read(home) if job.parts or job.failure} for home in homes]
    manifests: list[dict[str, list[dict]]] = [{}, {}]
    tables, notes = [], []
    for title in listed[0] | listed[1]:
        before, after = (each.get(title) for each in listed)
        if not before or before.failure or not after:
            lack = "not finished" if after and before else "not listed"
            notes.append(f"{title} is {lack} in {'OLD' if after else 'NEW'}, and is left out.")
        elif after.failure:
            tables.append(pd.DataFrame([{"job": title, "configuration": "the whole job", "verdict": LOST}]))
        else:
            rows = [summary.samples(home, job) for home, job in zip(homes, (before, after), strict=True)]
            for found, each in zip(manifests, rows, strict=True):
                found[title] = results.manifests(each)
            tables += [table.assign(job=title) for table in ratios(*rows)]
    if not tables:
        raise InputError(f"{old} and {new} have no measured job in common. Give two runs of one study.")
    table = pd.concat(tables, ignore_index=True).reindex(columns=_COLUMNS)
    facts = [_facts(home.record, found) for home, found in zip(homes, manifests, strict=True)]
    pairs = {key: (facts[0].get(key, "-"), facts[1].get(key, "-")) for key in facts[0] | facts[1]}
    differing = {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}
    return Changes(differing, judged(table, spread_pct), notes, seen_spread_pct(table))


def _facts(record: dict, manifests: dict[str, list[dict]]) -> dict[str, str]:
    hosts = report.machines(summary.Summary(pd.DataFrame(), manifests))
    found = {"pqlab": record["identity"]["pqlab"], "hosts": ", ".join(hosts)}
    for host, facts in hosts.items():
        found |= {f"{host}: {key}" if len(hosts) > 1 else key: value for key, value in facts.items()}
    for manifest in (each for group in manifests.values() for each in group):
        for stack, sides in manifest.get("notes", {}).get("stacks", {}).items():
            found[f"stack {stack}"] = ", ".join(dict.fromkeys(str(side.get("version")) for side in sides.values()))
    return found


def ratios(old: pd.DataFrame, new: pd.DataFrame) -> list[pd.DataFrame]:
    """For each layer, the ratio of each configuration's medians, with the interval that its rounds alone give."""
    if old.empty or new.empty:
        return []
    both = pd.concat([old.assign(version="old"), new.assign(version="new")], ignore_index=True)
    may_differ = [*schema.settings("machine"), "run", "stack_build"]
    found = []
    for _, metric, rows in summary.layers(both):
        if rows["version"].nunique() < 2:
            continue
        forward, backward = (compare(rows, metric, {"version": side}, pool=may_differ) for side in ("old", "new"))
        gone = backward[(backward["verdict"] == "no baseline") & (backward["n"] > 0)].assign(verdict=LOST, value=np.nan)
        keys = [key for key in forward.attrs["by"] if key != "version"]
        table = pd.concat([forward[~forward["verdict"].isin(["no data", "unsupported"])], gone], ignore_index=True)
        unmatched = table["verdict"].map({LOST: LOST, "no baseline": "only in NEW"})
        shown = dict.fromkeys([*(key for key in keys if key in schema.settings("name")), *labels.naming(table, keys)])
        names = [labels.label(row) for row in table[list(shown)].to_dict("records")]
        table = table.assign(configuration=names, metric=metric, verdict=unmatched)
        found.append(table.rename(columns={"baseline_value": "old", "value": "new"}).filter(_COLUMNS))
    return found


def _errors(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The standard error of each log ratio from its rounds, below and above."""
    with np.errstate(divide="ignore", invalid="ignore"):
        low, ratio, high = (table[name].astype(float).apply(np.log) for name in ("ratio_low", "ratio", "ratio_high"))
    return (ratio - low) / _Z, (high - ratio) / _Z


def judged(table: pd.DataFrame, spread_pct: float) -> pd.DataFrame:
    """Widens the intervals for the spread of both runs, and so that all of them hold at once with 95% confidence."""
    z = NormalDist().inv_cdf(1 - 0.025 / max(int(table["ratio"].count()), 1))
    below, above = (z * (error**2 + 2 * (spread_pct / 100) ** 2) ** 0.5 for error in _errors(table))
    table = table.assign(ratio_low=table["ratio"] / np.exp(below), ratio_high=table["ratio"] * np.exp(above))
    verdicts = np.select(
        [table["ratio_low"] > 1, table["ratio_high"] < 1, table["ratio_low"].isna()],
        ["slower", "faster", "no interval"],
        "no clear change",
    )
    return table.assign(verdict=table["verdict"].astype(object).where(table["verdict"].notna(), verdicts))


def seen_spread_pct(table: pd.DataFrame) -> float:
    below, above = _errors(table)
    excess = table["ratio"].astype(float).apply(np.log) ** 2 - ((below + above) / 2) ** 2
    variance = excess[np.isfinite(excess)].mean()
    return math.nan if pd.isna(variance) else 100 * math.sqrt(max(variance, 0) / 2)


def regressions(table: pd.DataFrame, over_pct: float) -> pd.DataFrame:
    """Those that are clearly slower, and by more than this, and those that no longer work."""
    slower = table["verdict"].eq("slower") & (table["ratio"] > 1 + over_pct / 100)
    return table[slower | table["verdict"].eq(LOST)]


def text(changes: Changes, spread_pct: float) -> str:
    lines = ["Versions and machine:" if changes.facts else "Versions and machine are the same."]
    lines += [f"  {key}: {old} -> {new}" for key, (old, new) in changes.facts.items()]
    for (job, metric), rows in changes.table.fillna({"metric": ""}).groupby(["job", "metric"], sort=False):
        cells = wording.cells(rows.drop(columns=["job", "metric"]).round({"ratio": 2, "ratio_low": 2, "ratio_high": 2}))
        cells = cells.rename(columns={"ratio_low": "low", "ratio_high": "high"})
        lines += ["", f"{job}: median {metric}" if metric else str(job), cells.to_string(index=False)]
    lines += ["", *changes.notes]
    lines.append(f"The intervals hold together with 95% confidence, given a spread of {spread_pct:g}% between runs.")
    if not math.isnan(changes.seen_spread_pct):
        lines.append(
            f"If nothing changed between these two, their spread is {changes.seen_spread_pct:.1f}% (--spread)."
        )
    return "\n".join(lines)
