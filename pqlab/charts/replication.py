"""Charts for the replication: our ratios beside the published ones, and the steps that polling makes."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from pqlab.analysis import replication
from pqlab.charts import style


def verdicts(table: pd.DataFrame) -> Any:
    """One row a claim, from `replication.judge`. An interval with no end runs to the edge."""
    numbers = table[["published", "ours"]].to_numpy(float)
    edges = [float(np.nanmin(numbers)) / 2, float(np.nanmax(numbers)) * 2]
    rows = table.assign(
        label=table["claim"]
        + "  "
        + table["text"]
        + np.where(table["rests_on"].str.contains("recorded"), " (recorded)", ""),
        **{name: table[name].clip(*edges) for name in ("true_from", "true_to", "ours_low", "ours_high")},
    )
    scale = alt.Scale(type="log", domain=edges, nice=False)
    axis = alt.Axis(values=[0.01, 0.1, 0.5, 1, 2, 10, 100, 1000], format="~g")

    def x(column: str) -> alt.X:
        return alt.X(f"{column}:Q", scale=scale, axis=axis, title="Ratio (log scale)")

    colours = alt.Scale(domain=list(replication.VERDICTS[:3]), range=["#0072b2", style.ALERT, "#e69f00"])
    colour = alt.Color("verdict:N", scale=colours, legend=alt.Legend(title=None, orient="bottom"))
    order = list(rows["label"])
    base = alt.Chart(rows).encode(
        y=alt.Y("label:N", scale=alt.Scale(domain=order), title=None, axis=alt.Axis(labelLimit=480))
    )
    ours = base.transform_filter("isValid(datum.ours)")
    title = alt.Title(
        "Published claims, measured again",
        subtitle="Grey band: where the claim holds. Diamond: published. Dot and line: ours, with its 95% interval.",
    )
    return alt.layer(
        base.mark_bar(color="#e4e4e4", height=14).encode(x=x("true_from"), x2="true_to:Q"),
        base.mark_point(shape="diamond", color=style.INK, size=80, strokeWidth=1.2).encode(x=x("published")),
        ours.mark_rule(strokeWidth=2).encode(x=x("ours_low"), x2="ours_high:Q", color=colour),
        ours.mark_circle(size=45, opacity=1).encode(x=x("ours"), color=colour),
    ).properties(title=title, width=380, height=style.ROW * len(rows))


def steps(samples: pd.DataFrame, medians_ms: pd.Series) -> Any:
    """The reported against the requested length of a sleep, over lines at the published medians."""
    y = alt.Y("process_ms:Q", title="Reported by Python (ms)", axis=alt.Axis(grid=False))
    printed = pd.DataFrame({"process_ms": medians_ms[medians_ms <= samples["sleep_ms"].max()].round().unique()})
    points = alt.Chart(samples[["sleep_ms", "variant", "process_ms"]]).mark_circle(size=35, opacity=0.8)
    return alt.layer(
        alt.Chart(printed).mark_rule(color="#c8c8c8").encode(y=y),
        points.encode(
            x=alt.X("sleep_ms:Q", title="The process slept for (ms)", axis=alt.Axis(grid=False)),
            y=y,
            color=alt.Color("variant:N", title="subprocess.run"),
        ),
    ).properties(
        title=alt.Title(
            "Timing a process from Python", subtitle="Grey lines: medians published by Souvatzidaki and Limniotis"
        )
    )
