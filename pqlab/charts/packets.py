"""One connection as a ladder diagram."""

import altair as alt
import pandas as pd

from pqlab.charts import figure, fitting, formats, style
from pqlab.errors import InputError

KINDS = {
    "transport": "#808080",
    "handshake": style.SHADES["blue"],
    "encrypted": style.SHADES["purple"],
    "fragment": "#56b4e9",
    "data": style.SHADES["green"],
    "acknowledgement": "#c4c4c4",
    "retransmission": style.ALERT,
}
LINE, GAP = 13, 13  # pixels for a line of text, and between rungs


@figure.chart
def ladder(
    packets: pd.DataFrame, *, acks: bool = True, limit: int = 80, title: str | None = None, size: str | None = None
) -> alt.LayerChart:
    """A rung for each packet of `capture.inspect`'s table, the larger the thicker, with its time and size.

    Rungs are level and evenly spaced: a capture knows when a packet passed one point, not when it reached the other.
    """
    if missing := {"time_ms", "sender", "payload_bytes", "kind", "contents"} - set(packets):
        raise InputError(f"ladder draws the table of pqlab.capture.inspect; this lacks {', '.join(sorted(missing))}.")
    kept = packets if acks else packets[packets["kind"] != "acknowledgement"]
    rungs = kept.head(limit)[["time_ms", "sender", "payload_bytes", "kind", "contents"]].copy()
    if rungs.empty:
        raise InputError("There are no packets to draw.")
    room = formats.WIDTHS[size] - (140 if size == "single" else 220) if size else style.WIDTH - 20
    lines = [fitting.wrap(str(text), room, 11 if size is None else fitting.TEXT) for text in rungs["contents"]]
    waits = rungs["time_ms"].diff()
    rungs = rungs.assign(
        y=pd.Series([GAP + LINE * len(each) for each in lines], rungs.index).cumsum(),
        label=["\n".join(each) for each in lines],
        lift=[LINE * (len(each) - 1) + 4 for each in lines],
        time=[f"{time:,.3f} ms" for time in rungs["time_ms"]],
        wait=["" if pd.isna(wait) else f"+{wait:,.3f}" for wait in waits],
        size=[f"{size:,} B" if size else "" for size in rungs["payload_bytes"]],
        width=0.8 + 3.2 * rungs["payload_bytes"].clip(upper=1500) / 1500,
        number=kept["packet"].head(limit).astype(str) if "packet" in kept else "",
        tip=(rungs["sender"] == "client").astype(int),
        middle=0.5,
        shape=["triangle-right" if sender == "client" else "triangle-left" for sender in rungs["sender"]],
    )
    rungs["text_y"] = rungs["y"] - rungs["lift"]
    height = int(rungs["y"].max()) + GAP

    kinds = [kind for kind in KINDS if kind in set(rungs["kind"])]
    scale = alt.Scale(domain=kinds, range=[KINDS[kind] for kind in kinds])
    colour = alt.Color("kind:N", scale=scale, legend=alt.Legend(title=None, orient="bottom", symbolType="stroke"))
    base = alt.Chart(rungs).encode(y=alt.Y("y:Q", scale=None))
    ends = alt.Chart(pd.DataFrame({"x": [0, 1], "name": ["client", "server"]}))

    def x(field: str) -> alt.X:
        return alt.X(f"{field}:Q", scale=alt.Scale(domain=[0, 1]), axis=None)

    ends = ends.encode(x("x"))
    narrow = size == "single"
    sent = packets.groupby("sender")["payload_bytes"].sum()
    subtitle = (
        f"{len(packets)} packets; the client sent {sent.get('client', 0):,}\xa0B of payload and the server "
        f"{sent.get('server', 0):,}\xa0B." + (f" {len(rungs)} are drawn." if len(rungs) < len(packets) else "")
    )
    group = packets["group"].dropna() if "group" in packets else pd.Series()
    return alt.LayerChart(
        layer=[
            ends.mark_rule(color=style.INK, y=0, y2=height),
            ends.mark_text(y=-8, fontWeight="bold").encode(text="name:N"),
            base.mark_rule(x=3, x2=alt.expr("width - 3")).encode(
                color=colour, strokeWidth=alt.StrokeWidth("width:Q", scale=None)
            ),
            base.mark_point(filled=True, size=110, opacity=1, xOffset=alt.expr("5 - 10 * datum.tip")).encode(
                x=x("tip"), shape=alt.Shape("shape:N", scale=None), color=colour
            ),
            base.mark_text(baseline="bottom", lineBreak="\n", lineHeight=LINE, fontSize=11).encode(
                x=x("middle"), y=alt.Y("text_y:Q", scale=None), text="label:N"
            ),
            base.mark_text(x=-8, align="right", color=style.INK).encode(text="time:N"),
            *([] if narrow else [base.mark_text(x=-78, align="right", color=style.MUTED).encode(text="wait:N")]),
            base.mark_text(x=-66 if narrow else -140, align="right", fontWeight="bold").encode(text="number:N"),
            base.mark_text(x="width", dx=46, align="right", color=style.INK).encode(text="size:N"),
        ],
        width=style.WIDTH,
        height=height,
        title=alt.Title(
            title or "One connection" + (f" with {group.iloc[0]}" if len(group) else ""), subtitle=subtitle
        ),
    )
