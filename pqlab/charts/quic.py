"""TLS over TCP and QUIC, side by side."""

import altair as alt
import numpy as np
import pandas as pd

from pqlab import schema, stats
from pqlab.charts import figure, general, style
from pqlab.stats import labels

PROTOCOLS = {"tls": "TCP and TLS", "quic": "QUIC"}
_STATISTICS = {"median": "median", "p90": "90th percentile", "p95": "95th percentile"}


@figure.chart
def side_by_side(
    samples: pd.DataFrame, statistic: str = "median", title: str = "The whole handshake"
) -> alt.FacetChart:
    """`total_ms` of pqlab.tls and pqlab.quic, with a row for each configuration and a panel for each link."""
    table = stats.summarize(samples, "total_ms", ["link", "group", "signature", "layer"], percentiles=[90, 95])
    apart = ("layer", "server", *schema.settings("link"))
    keys = table[[name for name in table.attrs["by"] if name not in apart]]
    rows = keys.astype(str).drop_duplicates()
    names = dict(zip(rows.itertuples(index=False), labels.distinct(keys.loc[rows.index]), strict=True))
    data = pd.DataFrame(
        {
            "link": table["link"].astype(str),
            "label": [names[row] for row in keys.astype(str).itertuples(index=False)],
            "protocol": table["layer"].astype(str).map(PROTOCOLS),
            **{name: table[statistic + part] for name, part in (("value", ""), ("low", "_low"), ("high", "_high"))},
            "bound": table[f"{statistic}_bound"].eq(True),
        }
    )
    # An interval that reaches the timeouts has no upper end, so it runs to the edge.
    edge = 1.2 * data[["value", "high"]].replace(np.inf, np.nan).max(axis=None)
    data = data.assign(high=data["high"].replace(np.inf, edge), low=data["low"].where(data["low"] > 0, data["value"]))

    scale, axis = general.scale_of(data[["value", "low", "high"]], None)
    across = f"{style.title('total_ms')}, {_STATISTICS[statistic]}"
    x = alt.X("value:Q", scale=scale, axis=axis, title=across)
    look = style.points("protocol", PROTOCOLS.values())
    base = alt.Chart().encode(
        y=alt.Y("label:N", title=None, sort=list(names.values()), scale=alt.Scale(paddingInner=0.35)),
        yOffset=alt.YOffset("protocol:N", sort=list(PROTOCOLS.values())),
        color=look["color"],
    )
    layers = [
        base.mark_rule(strokeWidth=2).encode(x=alt.X("low:Q", title=across), x2="high:Q"),
        base.transform_filter("!datum.bound").mark_point(filled=True, size=55, opacity=1).encode(x, look["shape"]),
        base.transform_filter("datum.bound").mark_point(shape="triangle-right", filled=True, size=110).encode(x=x),
    ]
    note = "Bars are 95% intervals. An arrow is a lower bound, among timeouts"
    return (
        alt.layer(*layers, data=data)
        .properties(width=style.WIDTH, height=alt.Step(9))
        .facet(row=alt.Row("link:N", title=None, sort=list(data["link"].unique())))
        .properties(title=general._heading(title, note, samples))
    )
