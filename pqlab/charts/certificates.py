"""Charts of what a chain weighs, and of the rates of handshakes that it allows."""

import altair as alt
import pandas as pd

from pqlab.analysis import handshakes
from pqlab.charts import figure, general, style
from pqlab.link import FIRST_WINDOW_BYTES

_PARTS = {
    "server_hello_bytes": ("Hello (key exchange)", "blue"),
    "server_certificate_bytes": ("Certificate", "amber"),
    "server_certificate_verify_bytes": ("CertificateVerify (signature)", "purple"),
    "other": ("Other", "grey"),
}
_CEILINGS = {"core_per_s": "One core", "link_per_s": "The link"}


def _remarks(rows: pd.DataFrame) -> list[str]:
    """What is emulated, and compression that was offered and not used."""
    first = rows.iloc[0]
    remarks = [f"{first['emulated_parts']} emulated"] if first.get("emulated_parts") else []
    if first.get("compression", "none") != "none" and rows["compression_sent"].eq("none").all():
        remarks.append("sent uncompressed")
    return remarks


@figure.chart
def flight(samples: pd.DataFrame, title: str = "What the server sends") -> alt.LayerChart:
    """The server's mean bytes by message, against TCP's usual first window."""
    parts, ends = [], []
    for key, rows in handshakes.configurations(samples):
        sizes = rows.reindex(columns=list(_PARTS)).fillna(0).mean()
        sizes["other"] = rows["server_bytes"].mean() - sizes.sum()
        for order, (column, (part, _)) in enumerate(_PARTS.items()):
            parts.append((key["label"], part, order, sizes[column] / 1000))
        ends.append((key["label"], ", ".join([f"{sizes.sum() / 1000:.1f} kB", *_remarks(rows)])))
    base = general._rows(pd.DataFrame(ends, columns=["label", "size"]))
    bars = alt.Chart(pd.DataFrame(parts, columns=["label", "part", "order", "kb"])).mark_bar()
    x = alt.X("kb:Q", title="Sent (kB)")
    window = alt.Chart(pd.DataFrame({"kb": [FIRST_WINDOW_BYTES / 1000]}))
    layers = [
        bars.encode(x=x, y=base.encoding.y, color=style.parts("part", dict(_PARTS.values())), order="order:Q"),
        window.mark_rule(color=style.ALERT, strokeDash=[4, 3], strokeWidth=1.5).encode(x=x),
        general._beside(base, "size", style.INK),
    ]
    note = "TLS records up to Finished. The dashed line is TCP's usual first window, ten segments"
    return general._stack(layers, general._heading(title, note, samples))


@figure.chart
def resumption(rates: pd.DataFrame) -> alt.LayerChart:
    """Bars for the table of `handshakes.throughput`, paler where the handshakes were resumed."""
    table = rates.reindex(columns=["label", "handshakes_per_s", "handshakes_per_s_low", "handshakes_per_s_high"])
    table["family"] = style.families(rates)
    table["session"] = ["resumed" if each else "new" for each in rates.get("resumed", [False] * len(rates))]
    base, x_title = general._rows(table), "Handshakes a second"
    paler = alt.Scale(domain=["new", "resumed"], range=[1, 0.4])
    opacity = alt.Opacity("session:N", scale=paler, legend=alt.Legend(title=None, orient="bottom"))
    x = alt.X("handshakes_per_s:Q", title=x_title)
    low = alt.X("handshakes_per_s_low:Q", title=x_title)
    layers = [
        base.mark_bar().encode(x=x, color=style.colour(table["family"], legend=False), opacity=opacity),
        base.mark_rule(color=style.INK, strokeWidth=1.5).encode(x=low, x2="handshakes_per_s_high:Q"),
    ]
    return general._stack(layers, alt.Title("Handshakes, one after another", subtitle="Lines are 95% intervals"))


@figure.chart
def ceilings(table: pd.DataFrame, samples: pd.DataFrame, title: str) -> alt.LayerChart:
    """A dot for each ceiling that was modelled from `samples`.

    `table` has `label`, `link_per_s`, and `core_per_s` with its `_low` and `_high`.
    """
    dots = table.melt("label", list(_CEILINGS), "ceiling", "per_s")
    dots["ceiling"] = dots["ceiling"].map(_CEILINGS)
    scale, axis = general.scale_of(table.filter(like="_per_s"), log=True)
    base = general._rows(table)
    interval = base.mark_rule(color=style.INK, strokeWidth=1.5)
    x_title = "New handshakes a second"
    layers = [
        interval.encode(x=alt.X("core_per_s_low:Q", scale=scale, axis=axis, title=x_title), x2="core_per_s_high:Q"),
        alt.Chart(dots)
        .mark_point(filled=True, size=80, opacity=0.9)
        .encode(x=alt.X("per_s:Q", title=x_title), y=base.encoding.y, **style.points("ceiling", _CEILINGS.values())),
    ]
    note = "The dot further left runs out first. Lines are 95% intervals"
    return general._stack(layers, general._heading(title, note, samples.assign(modelled=True)))
