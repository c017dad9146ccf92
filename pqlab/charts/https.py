"""Charts of HTTPS samples: phases, effect sizes, dilution by the body, and load."""

import altair as alt
import pandas as pd

from pqlab import stats
from pqlab.analysis import phases
from pqlab.charts import general, style

NAMES = {
    "tcp_ms": "TCP handshake",
    "tcp_to_tls_ms": "TCP to TLS",
    "handshake_ms": "TLS handshake",
    "tls_to_app_ms": "TLS to application",
    "response_ms": "Response",
}
_COLOURS = ["#c9ced3", "#f0b95a", "#b5651d", "#8d99a4", "#dfe6ec"]  # the two cryptographic phases are the warm ones


def _labelled(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Adds a label and a family for each distinct configuration."""
    keys = phases.naming(table, keys)
    distinct = table[keys].drop_duplicates().reset_index(drop=True)
    return table.merge(pd.concat([distinct, general._named(distinct)], axis=1), on=keys, how="left")


def stacked(samples: pd.DataFrame, *, percentile: float = 50) -> alt.LayerChart:
    """One percentile of each phase, end to end, beside the same percentile of the total."""
    table = phases.percentiles(samples, percentile=percentile)
    table = _labelled(table, table.attrs["by"]).sort_values("total_ms")
    table["remark"] = [
        "" if done == tried else f"{done} of {tried} completed" for done, tried in table[["n", "attempts"]].to_numpy()
    ]
    long = table.melt("label", list(NAMES), "phase", "ms")
    long = long.assign(order=long["phase"].map(list(NAMES).index), phase=long["phase"].map(NAMES))
    y = alt.Y("label:N", title=None, scale=alt.Scale(domain=list(table["label"])))
    scale = alt.Scale(domain=list(NAMES.values()), range=_COLOURS)
    bars = (
        alt.Chart(long)
        .mark_bar(stroke="white", strokeWidth=0.5)
        .encode(
            x=alt.X("ms:Q", title="Time since the SYN (ms)"),
            y=y,
            color=alt.Color("phase:N", scale=scale, legend=alt.Legend(title=None, orient="bottom")),
            order="order:Q",
        )
    )
    ends = alt.Chart(table[["label", "total_ms", "remark"]]).encode(y=y)
    total = ends.mark_tick(color=style.INK, thickness=2, opacity=1).encode(x="total_ms:Q")
    note = "The black tick is the same percentile of the total: percentiles do not add"
    title = general._heading(f"Five phases of a request, percentile {percentile:g}", note, samples)
    return general._stack([bars, total, general._beside(ends, "remark", style.ALERT)], title)


def effects(table: pd.DataFrame) -> alt.LayerChart:
    """Glass's delta of each phase, from `phases.effects`."""
    names = NAMES | {"total_ms": "Total"}
    shown = _labelled(table, table.attrs["by"]).dropna(subset="glass_delta")
    shown = shown.assign(phase=shown["phase"].map(names), effect=shown["effect"].astype(str))
    base = alt.Chart(shown[["label", "phase", "glass_delta", "effect"]]).encode(
        x=alt.X("phase:N", title=None, sort=list(names.values()), axis=alt.Axis(labelAngle=0, orient="top")),
        y=alt.Y("label:N", title=None, sort=None),
    )
    scale = alt.Scale(
        domain=["negligible", "small", "medium", "large"], range=["#f3f3f3", "#fde9c4", "#f7c873", "#e8963a"]
    )
    cells = base.mark_rect(stroke="white").encode(color=alt.Color("effect:N", scale=scale, title=None))
    numbers = base.mark_text(color=style.INK).encode(text=alt.Text("glass_delta:Q", format="+.2f"))
    title = alt.Title("Effect sizes", subtitle="Glass's Δ: the difference of means, in SDs of the baseline")
    return alt.LayerChart(layer=[cells, numbers], title=title, width=style.WIDTH + 80, height=alt.Step(26))


def _lines(table: pd.DataFrame, x: alt.X, y: alt.Y) -> alt.LayerChart:
    names = table.drop_duplicates("label")
    look = style.lines("label", names["label"], names["family"])
    base = alt.Chart(table).encode(x=x, y=y)
    return alt.LayerChart(
        layer=[
            base.mark_line().encode(**look),
            base.mark_point(filled=True, opacity=1).encode(color=look["color"].legend(None)),
        ]
    ).resolve_scale(color="independent", strokeDash="independent")


def dilution(samples: pd.DataFrame, baseline: phases.Baseline = "x25519") -> alt.LayerChart:
    """The time that the cryptographic phases add, as a share of the time to the last byte, by body size."""
    table = phases.overhead(samples, baseline)
    keys = [key for key in table.attrs["by"] if key != "body_bytes"]
    if "body_bytes" not in table:
        table["body_bytes"] = samples["body_bytes"].iloc[0]
    table = _labelled(table, keys)[["label", "family", "body_bytes", "share_of_last_byte_pct"]]
    x = alt.X("body_bytes:O", title="Body (bytes)", axis=alt.Axis(format=",", labelAngle=0))
    y = alt.Y("share_of_last_byte_pct:Q", title="Share of the time to the last byte (%)")
    title = general._heading("Overhead share by body size", "Medians", samples)
    return _lines(table, x, y).properties(title=title, width=style.WIDTH)


def sweep(samples: pd.DataFrame) -> alt.VConcatChart:
    """The rate reached and the median total time, against the rate asked for."""
    table = phases.load(samples)
    keys = table.attrs["by"]
    times = stats.summarize(samples, "total_ms", by="rate_per_s", percentiles=())
    shared = [key for key in keys if key in times]
    table = _labelled(table.merge(times[[*shared, "median"]], on=shared, how="left"), keys[:-1])
    table = table[["label", "family", "rate_per_s", "reached_per_s", "median"]]
    scale, axis = general.scale_of(table["rate_per_s"], True)
    x = alt.X("rate_per_s:Q", title="Requests a second asked for", scale=scale, axis=axis)
    panels = []
    for column, words in (("reached_per_s", "Requests a second answered"), ("median", "Median total (ms)")):
        shown = table[table[column] > 0]
        scale, axis = general.scale_of(shown[column], True)
        y = alt.Y(f"{column}:Q", title=words, scale=scale, axis=axis)
        panels.append(_lines(shown, x, y).properties(width=style.WIDTH, height=180))
    title = general._heading(
        "Where the load saturates", "Past that point a queue grows for as long as the load lasts", samples
    )
    return alt.vconcat(*panels, title=title).resolve_scale(color="independent", strokeDash="independent")
