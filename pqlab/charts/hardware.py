"""Pictures of a table of speed-ups, from `stats.speedups` or `published.speedups`."""

import altair as alt
import numpy as np
import pandas as pd

from pqlab.charts import general, style
from pqlab.stats import arms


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


def speedups(table: pd.DataFrame) -> alt.LayerChart:
    """A dot for each configuration, on a row for each layer and pair of machines."""
    rows = _prepared(table)
    rows["row"] = rows["pair"] + " · " + rows["layer"].astype(str)
    rows["offset"] = rows.groupby("row")["family"].rank(method="first", pct=True)
    data = rows[["row", "offset", "family", "speedup", "speedup_low", "speedup_high"]].replace([0, np.inf], np.nan)
    scale, axis = general.scale_of([1, *data[["speedup", "speedup_low", "speedup_high"]].to_numpy(float).ravel()], True)
    title = "Speed-up (right of 1: the first machine is faster)"
    base = alt.Chart(data).encode(
        y=alt.Y("row:N", title=None, sort=list(rows["row"].unique())),
        yOffset=alt.YOffset("offset:Q", scale=alt.Scale(domain=[-0.2, 1.4])),
        color=style.colour(rows["family"]),
    )
    layers = [
        alt.Chart(pd.DataFrame({"x": [1]})).mark_rule().encode(x=alt.X("x:Q", scale=scale, axis=axis, title=title)),
        base.mark_rule(opacity=0.5).encode(x="speedup_low:Q", x2="speedup_high:Q"),
        base.mark_circle(size=40, opacity=0.9).encode(x="speedup:Q"),
    ]
    heading = _title("Speed-up in each layer", "A dot is one configuration", table)
    return alt.LayerChart(layer=layers, title=heading, width=style.WIDTH, height=70 * max(1, rows["row"].nunique()))


def ranks(table: pd.DataFrame, title: str = "Ranking on each machine") -> alt.LayerChart:
    """Each configuration's place on the two machines, joined by a line. Lines cross where the ranking flips."""
    rows = _prepared(table)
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
        alt.Chart(pd.concat(sides))
        .mark_line(point=True)
        .encode(**position, detail="name:N", color=style.colour(rows["family"])),
        alt.Chart(sides[0]).mark_text(align="right", dx=-8).encode(**position, text="text:N"),
        alt.Chart(sides[1]).mark_text(align="left", dx=8).encode(**position, text="text:N"),
    ]
    heading = _title(title, "Fastest at the top", table)
    return alt.LayerChart(layer=layers, title=heading, width=240, height=alt.Step(style.ROW))
