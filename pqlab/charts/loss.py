"""Charts of handshakes on imperfect links."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from pqlab import schema, stats
from pqlab.charts import figure, general, style
from pqlab.link import TCP_HEADER_BYTES
from pqlab.stats import arms, labels

# Linux's shortest retransmission timeout, and when an unanswered SYN is sent again.
TIMERS_MS = {"shortest timeout": 200, "second SYN": 1000, "third SYN": 3000, "fourth SYN": 7000}
_FOLLOW_LOSS = ("link", "loss_pct", "overlapped")


def summary(samples: pd.DataFrame, metric: str = "total_ms") -> pd.DataFrame:
    """`pqlab.summarize` for each loss rate, with the share that did not complete and a `line` for each series."""
    rest = [name for name in schema.settings("link") if name in samples and name not in _FOLLOW_LOSS]
    by = ["group", "signature", "loss_pct", *(name for name in rest if samples[name].nunique(dropna=False) > 1)]
    table = stats.summarize(samples, metric, by, percentiles=[95], pool="link")
    keys = table[[name for name in table.attrs["by"] if name != "loss_pct"]]
    shown = keys[[name for name in keys if keys[name].nunique(dropna=False) > 1] or ["group"]]
    tried = table["attempts"] - table["unsupported"]
    return table.assign(
        line=[arms.label(row) for row in shown.to_dict("records")],
        family=style.families(keys),
        failure_pct=100 * (table["timeouts"] + table["failures"]) / tried.where(tried > 0),
    )


@figure.chart
def against_loss(samples: pd.DataFrame, metric: str = "total_ms") -> alt.VConcatChart:
    """The median, the 95th percentile and the failure rate at each loss rate, with the configurations side by side.

    No line joins the points, because a quantile jumps from one of TCP's timers to the next.
    """
    table = summary(samples, metric)
    table["line"] += np.where(table["unsupported"] == table["attempts"], " (unsupported)", "")
    series = table.drop_duplicates("line")
    look = style.points("line", series["line"], series["family"])
    channels = {
        "x": alt.X("loss_pct:O", title="Packet loss (%)", axis=alt.Axis(labelAngle=0), scale=alt.Scale(padding=0.3)),
        "xOffset": alt.XOffset("line:N", sort=list(series["line"])),
        "color": look["color"],
    }
    width = max(style.WIDTH, min(1400, 7 * len(table)))
    panels = [
        _quantile_panel(table, name, style.title(metric), channels, look["shape"]).properties(
            title=title, width=width, height=170
        )
        for name, title in (("median", "Median"), ("p95", "95th percentile"))
    ]
    worst = alt.Scale(domain=[0, max(1, np.nan_to_num(table["failure_pct"].max()))], nice=True)
    failures = alt.Chart(table[["line", "loss_pct", "failure_pct"]], title="Timed out or failed").mark_bar()
    failures = failures.encode(y=alt.Y("failure_pct:Q", title="Attempts (%)", scale=worst), **channels)
    note = "Bars are 95% intervals, and dotted lines TCP's timers. An arrow is a lower bound, among timeouts"
    heading = general._heading("What loss does to a handshake", note, samples)
    return alt.vconcat(*panels, failures.properties(width=width, height=70), title=heading)


def _quantile_panel(
    table: pd.DataFrame, name: str, title: str, channels: dict[str, Any], shape: alt.Shape
) -> alt.LayerChart | alt.FacetChart:
    data = table[["line", "loss_pct", name, f"{name}_low", f"{name}_high", f"{name}_bound"]]
    data = data.set_axis(["line", "loss_pct", "value", "low", "high", "bound"], axis=1)
    # An interval that reaches the timeouts has no upper end, so it runs to the top of the panel.
    top = 1.2 * data[["value", "high"]].replace(np.inf, np.nan).max(axis=None)
    data = data.assign(high=data["high"].replace(np.inf, top), low=data["low"].where(data["low"] > 0, data["value"]))
    scale, axis = general.scale_of(data[["value", "low", "high"]], None)
    y = alt.Y("value:Q", scale=scale, axis=axis, title=title)
    base = alt.Chart(data).encode(**channels)
    marks = pd.DataFrame({"value": [ms for ms in TIMERS_MS.values() if data["low"].min() <= ms <= top]})
    return alt.layer(
        alt.Chart(marks).mark_rule(color=style.MUTED, strokeDash=[2, 3]).encode(y=y),
        base.mark_rule(strokeWidth=2).encode(y=alt.Y("low:Q", title=title), y2="high:Q"),
        base.transform_filter("!datum.bound").mark_point(size=55, filled=True, opacity=1).encode(y=y, shape=shape),
        base.transform_filter("datum.bound").mark_point(shape="triangle-up", filled=True, size=110).encode(y=y),
    )


@figure.chart
def timers(
    samples: pd.DataFrame, metric: str = "total_ms", marks: Mapping[str, float] = TIMERS_MS
) -> alt.LayerChart | alt.FacetChart:
    """The share of attempts still waiting at each time, with TCP's timers marked."""
    curves = general.ecdf(samples, metric, ["group", "signature"], tail=True, log=True, title="Who is still waiting")
    times = curves.data["value"]
    shown = pd.DataFrame(marks.items(), columns=["timer", "value"])
    base = alt.Chart(shown[shown["value"].between(times.min(), times.max())]).encode(x="value:Q")
    names = base.mark_text(angle=270, align="left", dx=4, dy=-7, color=style.MUTED).encode(
        y=alt.value("height"), text="timer:N"
    )
    return alt.layer(curves, base.mark_rule(color=style.MUTED, strokeDash=[2, 3]), names)


@figure.chart
def window_step(samples: pd.DataFrame, metric: str = "total_ms") -> alt.VConcatChart:
    """The median time against the size of the server's flight, over the staircase that slow start predicts."""
    keys = ["initial_window_segments", "group", "signature"]
    done = samples[(samples["status"] == "ok") & ~samples["warmup"]]
    sizes = done.groupby(keys, observed=True)[["server_bytes", "mtu_bytes"]].median().reset_index()
    table = stats.summarize(samples, metric, [*keys, "rtt_ms"], percentiles=[]).merge(sizes, on=keys)
    table["label"] = [arms.label(row) for row in table[labels.naming(table, keys[1:])].to_dict("records")]
    table = table.assign(family=style.families(table), kb=table["server_bytes"] / 1000).sort_values("kb")
    series = table.drop_duplicates("label")
    look = style.points("label", series["label"], series["family"])
    right_kb = 1.12 * table["kb"].max()
    x = alt.X("kb:Q", title="Sent by the server (kB)", scale=alt.Scale(domain=[0, right_kb], nice=False))
    y = alt.Y("median:Q", title=style.title(metric), scale=alt.Scale(domain=[0, 1.15 * table["median"].max()]))
    panels = []
    for (segments, rtt_ms), rows in table.groupby(["initial_window_segments", "rtt_ms"]):
        window_kb = segments * (rows["mtu_bytes"].iloc[0] - TCP_HEADER_BYTES) / 1000
        stairs = _stairs(window_kb, right_kb, rtt_ms, first_trips=2 if metric == "total_ms" else 1)
        steps = alt.Chart(stairs).encode(x=x, y=y)
        layers = [
            steps.mark_line(interpolate="step-after", color=style.MUTED, strokeWidth=1.5, clip=True),
            steps.mark_text(align="left", dx=5, dy=12, color=style.MUTED, clip=True).encode(text="text:N"),
            alt.Chart(rows[["label", "kb", "median"]])
            .mark_point(size=90, filled=True, opacity=1)
            .encode(x=x, y=y, **look),
        ]
        panels.append(alt.layer(*layers, title=f"Initial window of {segments} segments", width=style.WIDTH, height=130))
    note = "Points are measured medians. The line is counted: the round trips that each size needs"
    return alt.vconcat(*panels, title=general._heading("The step at the initial window", note, samples))


def _stairs(window_kb: float, right_kb: float, rtt_ms: float, first_trips: int) -> pd.DataFrame:
    """The left end of each step, and the right end of the last. The window doubles each round trip."""
    steps, sent_kb, trips = [], 0.0, first_trips
    while sent_kb < right_kb:
        steps.append((sent_kb, trips * rtt_ms, arms.counted(trips, "round trip")))
        sent_kb, window_kb, trips = sent_kb + window_kb, 2 * window_kb, trips + 1
    return pd.DataFrame([*steps, (right_kb, steps[-1][1], "")], columns=["kb", "median", "text"])
