"""Pictures of a table of speed-ups, from `stats.speedups` or `published.speedups`."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from pqlab import algorithms
from pqlab.analysis import machines
from pqlab.charts import figure, general, style
from pqlab.stats import arms

_LATTICES = ("ML-KEM", "ML-DSA")  # in colour, since they are what the book deploys


def _prepared(table: pd.DataFrame) -> pd.DataFrame:
    rows = table[table["speedup"].notna()].reset_index(drop=True)
    rows["pair"] = rows["machine"].astype(str) + " against " + rows["reference"].astype(str)
    layers = [style.families(each) for _, each in rows.groupby("layer", observed=True)]
    return rows.assign(family=pd.concat(layers) if layers else "other")


def _title(text: str, note: str, table: pd.DataFrame) -> alt.Title:
    notes = [note]
    if arms.flag(table, "published").any():
        text = f"Published: {text[0].lower()}{text[1:]}"
        notes.append(f"Figures of {' and of '.join(table['source'].unique())}, not measured by this lab")
    if timeouts := table["timeouts"].sum():
        notes.append(f"{timeouts:.0f} attempts timed out, and rank as the slowest")
    return alt.Title(text, subtitle=notes)


@figure.chart
def speedups(table: pd.DataFrame) -> Any:
    """A dot for each configuration, on a row for each kind of work, in a panel for each pair of machines."""
    rows = _prepared(table)
    rows["kind"] = machines.kinds(rows)
    rows["offset"] = rows.groupby(["pair", "kind"]).cumcount() % 5
    rows["family"] = rows["kind"].str.removesuffix(" primitives").where(lambda kind: kind.isin(_LATTICES), "other")
    figures = ["speedup", "speedup_low", "speedup_high"]
    rows[figures] = rows[figures].astype(float).replace([0, np.inf], np.nan)
    scale, axis = general.scale_of([1, *rows[figures].to_numpy().ravel()], True)
    x = alt.X("speedup:Q", scale=scale, axis=axis, title="Speed-up (right of 1: the first machine is faster)")
    panels = []
    for pair, part in rows.groupby("pair", sort=False):
        order = list(part.sort_values(["layer", "kind"])["kind"].unique())
        base = alt.Chart(part[["kind", "offset", "family", *figures]]).encode(
            y=alt.Y("kind:N", title=None, sort=order),
            yOffset=alt.YOffset("offset:Q", scale=alt.Scale(domain=[-2, 6])),
            color=style.colour([*_LATTICES, "other"], legend=False),
        )
        layers = [
            alt.Chart(pd.DataFrame({"speedup": [1]})).mark_rule().encode(x=x),
            base.mark_rule(opacity=0.5).encode(x="speedup_low:Q", x2="speedup_high:Q"),
            base.mark_circle(size=36, opacity=0.85).encode(x="speedup:Q"),
        ]
        panels.append(alt.LayerChart(layer=layers, title=str(pair), width=style.WIDTH, height=24 * len(order)))
    return alt.vconcat(*panels, title=_title("Speed-up by kind of work", "A dot is one configuration", table))


def _slopes(rows: pd.DataFrame, title: str, colour: alt.Color) -> alt.LayerChart:
    names = general.labels_of(rows.iloc[:, : list(rows.columns).index("time_ms")])
    sides = [
        pd.DataFrame(
            {
                "machine": rows[who].astype(str),
                "name": names,
                "family": rows["family"],
                "rank": rows[time].rank(method="first"),
                "text": [f"{name}  {value:.3g} ms" for name, value in zip(names, rows[time], strict=True)],
            }
        )
        for who, time in (("reference", "reference_ms"), ("machine", "time_ms"))
    ]
    order = list(pd.concat(sides)["machine"].unique())
    position = {
        "x": alt.X("machine:N", title=None, scale=alt.Scale(domain=order, padding=0), axis=alt.Axis(labelAngle=0)),
        "y": alt.Y("rank:O", axis=None),
    }
    layers = [
        alt.Chart(pd.concat(sides)).mark_line(point=True).encode(**position, detail="name:N", color=colour),
        alt.Chart(sides[0]).mark_text(align="right", dx=-8).encode(**position, text="text:N"),
        alt.Chart(sides[1]).mark_text(align="left", dx=8).encode(**position, text="text:N"),
    ]
    return alt.LayerChart(layer=layers, title=title, width=240, height=alt.Step(style.ROW))


@figure.chart
def ranks(table: pd.DataFrame, title: str = "Ranking on each machine") -> Any:
    """Each configuration's place on the two machines, joined by a line. Lines cross where the ranking flips.

    Only rivals share a panel: one layer, one operation, and either key exchanges or signatures.
    """
    rows = _prepared(table)
    roles = algorithms.catalogue().set_index("name")["role"].map({"group": "KEMs", "signature": "Signatures"})
    keys = rows.reindex(columns=["pair", "layer", "operation", "algorithm"]).astype(object).fillna("")
    keys["algorithm"] = [roles.get(name, "") for name in keys["algorithm"]]
    colour = style.colour(rows["family"], legend=False)  # each line is named
    panels = [
        _slopes(rows.loc[part.index], f"{role}: {operation}" if role else layer, colour)
        for (_, layer, operation, role), part in keys.groupby(list(keys), sort=False)
    ]
    return alt.vconcat(*panels, title=_title(title, "Fastest at the top", table))
