"""How much later the last byte comes, by path and body size."""

from collections.abc import Mapping

import altair as alt
import pandas as pd

from pqlab.charts import figure, style


@figure.chart
def rise(comparisons: Mapping[str, pd.DataFrame], claims: Mapping[str, float]) -> alt.LayerChart:
    """By path: a table of pqlab.compare over body sizes, and the ratio claimed for its largest body."""
    rows = []
    for path, table in comparisons.items():
        for row in table.sort_values("body_bytes").to_dict("records"):
            percent = {name: 100 * (row[name] - 1) for name in ("ratio", "ratio_low", "ratio_high")}
            largest = row["body_bytes"] == table["body_bytes"].max()
            claim = 100 * (claims[path] - 1) if largest else None
            rows.append({"label": f"{path}, {row['body_bytes'] / 1024:.0f} KiB", "claim": claim, **percent})
    base = alt.Chart(pd.DataFrame(rows)).encode(y=alt.Y("label:N", title=None, sort=None))
    x = "Rise in the median time to the last byte (%)"
    layers = [
        base.mark_bar(color=style.FAMILIES["ML-DSA"], opacity=0.6).encode(x=alt.X("ratio:Q", title=x)),
        base.mark_rule(color=style.INK).encode(x="ratio_low:Q", x2="ratio_high:Q"),
        base.mark_tick(color=style.ALERT, thickness=3, opacity=1).encode(x="claim:Q"),
    ]
    note = "Black lines are 95% intervals. Thick ticks are the published limits"
    title = alt.Title("A larger page dilutes the cost", subtitle=note)
    return alt.LayerChart(layer=layers, title=title, width=style.WIDTH, height=alt.Step(style.ROW))
