"""Charts of handshakes on imperfect links."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from pqlab import schema, stats
from pqlab.charts import general, style
from pqlab.stats import arms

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


def against_loss(samples: pd.DataFrame, metric: str = "total_ms") -> alt.VConcatChart:
    """The median, the 95th percentile and the failure rate at each loss rate, with the configurations side by side.

    No line joins the points, because a quantile jumps from one of TCP's timers to the next.
    """
    table = summary(samples, metric)
    table["line"] += np.where(table["unsupported"] == table["attempts"], " (unsupported)", "")
    series = table.drop_duplicates("line")
    scale = style.lines("line", series["line"], series["family"])["color"].to_dict()["scale"]
    channels = {
        "x": alt.X("loss_pct:O", title="Packet loss (%)", axis=alt.Axis(labelAngle=0), scale=alt.Scale(padding=0.3)),
        "xOffset": alt.XOffset("line:N", sort=list(series["line"])),
        "color": alt.Color("line:N", scale=scale, legend=alt.Legend(title=None, symbolOpacity=1)),
    }
    width = max(style.WIDTH, min(1400, 7 * len(table)))
    panels = [
        _quantile_panel(table, name, style.title(metric), channels).properties(title=title, width=width, height=170)
        for name, title in (("median", "Median"), ("p95", "95th percentile"))
    ]
    worst = alt.Scale(domain=[0, max(1, np.nan_to_num(table["failure_pct"].max()))], nice=True)
    failures = alt.Chart(table[["line", "loss_pct", "failure_pct"]], title="Timed out or failed").mark_bar()
    failures = failures.encode(y=alt.Y("failure_pct:Q", title="Attempts (%)", scale=worst), **channels)
    note = "Bars are 95% intervals, and dotted lines TCP's timers. An arrow is a lower bound, among timeouts"
    heading = general._heading("What loss does to a handshake", note, samples)
    return alt.vconcat(*panels, failures.properties(width=width, height=70), title=heading)


def _quantile_panel(
    table: pd.DataFrame, name: str, title: str, channels: dict[str, Any]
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
        base.transform_filter("!datum.bound").mark_circle(size=50, opacity=1).encode(y=y),
        base.transform_filter("datum.bound").mark_point(shape="triangle-up", filled=True, size=110).encode(y=y),
    )


def timers(
    samples: pd.DataFrame, metric: str = "total_ms", marks: Mapping[str, float] = TIMERS_MS
) -> alt.LayerChart | alt.FacetChart:
    """The share of attempts still waiting at each time, with TCP's timers marked."""
    curves = general.ecdf(samples, metric, ["group", "signature"], tail=True, log=True, title="Who is still waiting")
    times = curves.data["value"]
    shown = pd.DataFrame(marks.items(), columns=["timer", "value"])
    base = alt.Chart(shown[shown["value"].between(times.min(), times.max())]).encode(x="value:Q")
    labels = base.mark_text(angle=270, align="left", dx=4, dy=-7, color=style.MUTED).encode(
        y=alt.value(curves.height), text="timer:N"
    )
    return alt.layer(curves, base.mark_rule(color=style.MUTED, strokeDash=[2, 3]), labels)


def window_step(samples: pd.DataFrame, metric: str = "total_ms") -> alt.FacetChart:
    """The median time against the size of the server's flight, in a panel for each initial window."""
    keys = ["initial_window_segments", "group", "signature"]
    done = samples[(samples["status"] == "ok") & ~samples["warmup"]]
    sizes = done.groupby(keys, observed=True)[["server_bytes", "round_trips", "mtu_bytes"]].median().reset_index()
    table = stats.summarize(samples, metric, keys, percentiles=[]).merge(sizes, on=keys)
    table = table.assign(
        window=[f"Initial window of {segments} segments" for segments in table["initial_window_segments"]],
        window_bytes=table["initial_window_segments"] * (table["mtu_bytes"] - 52),  # IP, TCP and its time stamps
        family=style.families(table[["signature"]]),
        text=[
            f"{row.signature} ({row.round_trips:g})" + f", {row.timeouts} timed out" * bool(row.timeouts)
            for row in table.itertuples()
        ],
    )
    data = table[["window", "window_bytes", "family", "text", "server_bytes", "median"]]
    x = alt.X("server_bytes:Q", title="Sent by the server (bytes)", axis=alt.Axis(tickCount=6))
    base = alt.Chart().encode(x=x, y=alt.Y("median:Q", title=f"{style.title(metric)}, median"))
    layers = [
        base.mark_circle(size=80, opacity=1).encode(color=style.colour(data["family"])),
        base.mark_text(angle=90, align="left", dx=8, fontSize=10).encode(text="text:N"),
        alt.Chart().mark_rule(color=style.MUTED, strokeDash=[4, 3]).encode(x="window_bytes:Q"),
    ]
    note = "Round trips are in brackets. The dashed line is the most that the window can hold"
    return (
        alt.layer(*layers, data=data)
        .properties(width=330, height=360)
        .facet(column=alt.Column("window:N", title=None, sort=list(data["window"].unique())))
        .properties(title=general._heading("The step at the initial window", note, samples))
    )
