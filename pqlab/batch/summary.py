"""The headline figure of every configuration that a study measured."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pqlab import results
from pqlab.batch.runner import Outcome
from pqlab.stats import arms, summarize

METRICS = {"primitives": "time_us", "tls": "handshake_ms", "https": "total_ms", "vpn": "establish_ms"}
_FIGURES = ["n", "failures", "timeouts", "unsupported", "median", "median_low", "median_high", "median_bound", "note"]
_ALWAYS = ["algorithm", "operation", "group", "signature"]
_NAMED = ["host", "emulated", *_ALWAYS, "implementation", "link"]
SHOWN_LINES = 8  # of each layer, in the terminal


@dataclass(frozen=True)
class Summary:
    table: pd.DataFrame
    manifests: dict[str, list[dict[str, Any]]]  # by the work's title


def gather(outcome: Outcome) -> Summary:
    """One job is in memory at a time."""
    tables, manifests = [], {}
    for work in outcome.works:
        folders = [outcome.folder.path / task.path for task in work.parts]
        if work.title in outcome.failures or not (runs := [run for each in folders for run in results.find(each)]):
            continue
        samples = results.load(runs)
        manifests[work.title] = results.manifests(samples)
        for layer, rows in samples.groupby("layer", observed=True) if "layer" in samples else []:
            metric = METRICS.get(layer)
            if layer == "tls" and "loss_pct" in rows and rows["loss_pct"].gt(0).any():
                metric = "total_ms"  # a lost SYN counts too
            if metric and metric in rows:
                by = [key for key in _NAMED if key in rows and rows[key].notna().any()]
                table = summarize(rows, metric, by, percentiles=())
                tables.append(
                    table[table.attrs["by"] + _FIGURES].assign(job=work.tasks[0].job.title, layer=layer, metric=metric)
                )
    if not tables:
        return Summary(pd.DataFrame(), manifests)
    table = pd.concat(tables, ignore_index=True)
    keys = [key for key in arms.CONFIGURATION if key in table and key != "layer"]
    return Summary(table[["job", "layer", *keys, "metric", *_FIGURES]], manifests)


def text(table: pd.DataFrame) -> str:
    """A few lines for each layer. An algorithm's operations share a line."""
    lines = []
    for (layer, metric), rows in table.groupby(["layer", "metric"], sort=False) if len(table) else []:
        keys = [key for key in table.columns[: table.columns.get_loc("metric")] if key not in ("operation", "emulated")]
        keys = [key for key in keys if rows[key].nunique() > (key not in _ALWAYS)]
        for key in ("job", "provider", "implementation"):  # named only where the others do not tell two rows apart
            others = [other for other in (*keys, "operation") if other != key and other in rows]
            if key in keys and others and not rows.duplicated(others).any():
                keys.remove(key)
        cases: dict[str, list[str]] = {}
        for row in rows.to_dict("records"):
            cases.setdefault(arms.label({key: row[key] for key in keys}).replace("·", "/"), []).append(_figure(row))
        shown = list(cases.items())[:SHOWN_LINES]
        width = max(len(case) for case, _ in shown)
        lines += [f"{layer}: median {metric}", *(f"  {case:<{width}}  {'  '.join(each)}" for case, each in shown)]
        if len(cases) > len(shown):
            lines.append(f"  and {len(cases) - len(shown)} more in the report")
    return "\n".join(["", *lines, ""])


def _figure(row: dict[str, Any]) -> str:
    value = "-" if pd.isna(row["median"]) else f"{'>=' * bool(row['median_bound'])}{number(row['median'])}"
    notes = [f"{row[key]} {key}" for key in ("failures", "timeouts", "unsupported") if row[key]]
    notes += ["emulated CPU"] if row.get("emulated") is True else []
    operation = f"{row['operation']:<6} " if isinstance(row.get("operation"), str) else ""
    return f"{operation}{value:>7}" + (f" ({', '.join(notes)})" if notes else "")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
