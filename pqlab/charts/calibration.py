"""A picture of the calibration: how near each figure is to the limit of its target."""

from typing import Any

import altair as alt
import pandas as pd

from pqlab.analysis import targets
from pqlab.charts import figure, style

_EDGE = 1.5  # a figure that is further out is drawn here


@figure.chart
def margins(figures: pd.DataFrame) -> Any:
    """A mark for each figure of `calibration.run` that has a target, on a row for its topic."""
    rows = targets.read(figures).dropna(subset="nearness")
    met = rows["verdict"].eq("met").groupby(rows["topic"])
    rows = rows[["verdict"]].assign(
        label=rows["topic"]
        + " ("
        + met.transform("sum").astype(str)
        + " of "
        + met.transform("size").astype(str)
        + ")",
        nearness=rows["nearness"].clip(upper=_EDGE),
    )
    scale = alt.Scale(domain=[0, _EDGE], nice=False)
    x = alt.X("nearness:Q", scale=scale, axis=alt.Axis(tickCount=6), title="Nearness to the target's limit, which is 1")
    verdicts, legend = ["met", "missed"], alt.Legend(title=None, orient="bottom")
    marks = alt.Chart(rows).mark_point(filled=True, size=60, opacity=0.7)
    marks = marks.encode(
        x=x,
        y=alt.Y("label:N", title=None, sort=list(rows["label"].unique()), axis=alt.Axis(grid=True)),
        color=alt.Color("verdict:N", scale=alt.Scale(domain=verdicts, range=["#0072b2", style.ALERT]), legend=legend),
        shape=alt.Shape("verdict:N", scale=alt.Scale(domain=verdicts, range=["circle", "cross"]), legend=legend),
    )
    limit = alt.Chart(pd.DataFrame({"nearness": [1]})).mark_rule(color=style.INK).encode(x=x)
    note = "A mark is one figure. 0 is the middle of its range, or far from its one limit. In brackets: targets met."
    title = alt.Title("The lab against its targets", subtitle=note)
    return alt.layer(limit, marks).properties(title=title, width=style.WIDTH, height=alt.Step(style.ROW))
