"""Charts of primitives: times, size against time, and memory."""

import math
from typing import Any

import altair as alt
import pandas as pd

from pqlab.analysis import rankings
from pqlab.charts import style

_ROLES = {"group": "Key exchange", "signature": "Signatures"}
_OPERATIONS = ["keygen", "encaps", "decaps", "sign", "verify"]
_SHAPES = {"classical": "square", "hybrid": "diamond", "post-quantum": "circle"}
_HEIGHT = 300


def _decades(values: pd.Series) -> list[float]:
    """Powers of ten around the values."""
    low, high = math.floor(math.log10(values.min())), math.floor(math.log10(values.max())) + 1
    return [10.0**power for power in range(low, high + 1)]


def _log(values: pd.Series, title: str) -> dict[str, Any]:
    ticks = _decades(values)
    axis = alt.Axis(values=ticks, format="~s" if ticks[0] >= 1 else "~g", labelFlush=True)
    return {"scale": alt.Scale(type="log", domain=[ticks[0], ticks[-1]]), "axis": axis, "title": title}


def _stack(panels: list[Any], nothing: str) -> Any:
    if not panels:
        return alt.Chart(pd.DataFrame({"text": [nothing]})).mark_text().encode(text="text:N").properties(height=30)
    return alt.vconcat(*panels).resolve_scale(color="independent", shape="independent")


def times(samples: pd.DataFrame) -> Any:
    """Each operation's median (dot), quartiles (bar) and 99th percentile (line), fastest algorithm first."""
    table, panels = rankings.operations(samples), []
    for role, part in table.groupby("role"):
        order = list(part.groupby("label")["median"].sum().sort_values().index)
        axis = _log(pd.concat([part.q1, part.p99]), "Time (µs)")
        base = alt.Chart(part[["label", "operation", "family", "q1", "median", "q3", "p99"]]).encode(
            y=alt.Y("label:N", sort=order, title=None, axis=alt.Axis(grid=True)), color=style.colour(part.family)
        )
        layers = alt.layer(
            base.mark_rule().encode(x=alt.X("q1:Q", **axis), x2="p99:Q"),
            base.mark_rule(strokeWidth=6, opacity=0.6).encode(x=alt.X("q1:Q", **axis), x2="q3:Q"),
            base.mark_circle(size=45, opacity=1).encode(x=alt.X("median:Q", **axis)),
        ).properties(width=190, height=alt.Step(style.ROW))
        title = alt.Title(_ROLES[str(role)], subtitle="Median, quartiles, and a line to the 99th percentile")
        panels.append(layers.facet(column=alt.Column("operation:N", sort=_OPERATIONS, title=None), title=title))
    return _stack(panels, "No call was timed.")


def _sides(part: pd.DataFrame) -> pd.Series:
    """The alignment with which each point's label covers no other point or label, or "" if there is none."""
    xs, ys = (
        part[column].map(math.log10) * pixels / (len(_decades(part[column])) - 1)
        for column, pixels in {"sent_bytes": style.WIDTH, "time_us": _HEIGHT}.items()
    )
    edge = math.log10(_decades(part.sent_bytes)[0]) * style.WIDTH / (len(_decades(part.sent_bytes)) - 1)
    taken = [(x - 4, x + 4, y) for x, y in zip(xs, ys, strict=True)]
    sides = pd.Series("", part.index)
    for index in (xs + ys).sort_values().index:
        x, y, width = xs[index], ys[index], 5.5 * len(part.label[index])
        for side, (left, right) in {"left": (x + 7, x + 7 + width), "right": (x - 7 - width, x - 7)}.items():
            if left > edge and all(abs(y - level) > 9 or right < start or left > end for start, end, level in taken):
                taken.append((left, right, y))
                sides[index] = side
                break
    return sides


def size_against_time(samples: pd.DataFrame) -> Any:
    """Bytes sent against time spent for one use. Lower left is cheaper. Labels that would collide are left out."""
    subtitles = {
        "group": "Public key + ciphertext, against keygen + encaps + decaps",
        "signature": "Public key + signature, against sign + verify",
    }
    table, panels = rankings.uses(samples).dropna(subset="sent_bytes"), []
    for role, whole in table.groupby("role"):
        part = whole[["label", "family", "kind", "sent_bytes", "time_us"]]
        place = {
            "x": alt.X("sent_bytes:Q", **_log(part.sent_bytes, "Sent (bytes)")),
            "y": alt.Y("time_us:Q", **_log(part.time_us, "Sum of median times (µs)")),
        }
        kinds = [kind for kind in _SHAPES if kind in set(part.kind)]
        shapes = alt.Scale(domain=kinds, range=[_SHAPES[kind] for kind in kinds])
        points = alt.Chart(part).mark_point(filled=True, size=70, opacity=0.9)
        points = points.encode(
            **place,
            color=style.colour(part.family),
            shape=alt.Shape("kind:N", scale=shapes, legend=alt.Legend(title=None, orient="bottom")),
            tooltip=["label", "sent_bytes", "time_us"],
        )
        sides = _sides(part)
        labels = [
            alt.Chart(part[sides == side])
            .mark_text(align="left" if dx > 0 else "right", dx=dx, fontSize=10)
            .encode(**place, text="label:N")
            for side, dx in (("left", 7), ("right", -7))
        ]
        title = alt.Title(_ROLES[str(role)], subtitle=subtitles[str(role)])
        panels.append(alt.layer(points, *labels).properties(width=style.WIDTH, height=_HEIGHT, title=title))
    return _stack(panels, "No call was timed.")


def memory(samples: pd.DataFrame) -> Any:
    """Each operation's peak stack and peak heap, end to end."""
    table = pd.concat(
        rankings.operations(samples, f"peak_{kind}_bytes").assign(memory=kind) for kind in ("stack", "heap")
    )
    panels = []
    for role, part in table.groupby("role"):
        order = list(part.groupby("label")["median"].sum().sort_values().index)
        shades = alt.Scale(domain=["stack", "heap"], range=[1, 0.4])
        bars = alt.Chart(part[["label", "operation", "family", "memory"]].assign(kb=part["median"].to_numpy() / 1000))
        bars = bars.mark_bar().encode(
            x=alt.X("kb:Q", title="Peak (kB)"),
            y=alt.Y("label:N", sort=order, title=None),
            color=style.colour(part.family),
            opacity=alt.Opacity("memory:N", scale=shades, legend=alt.Legend(title=None, orient="bottom")),
            order=alt.Order("memory:N", sort="descending"),
        )
        bars = bars.properties(width=190, height=alt.Step(style.ROW))
        column = alt.Column("operation:N", sort=_OPERATIONS, title=None)
        panels.append(bars.facet(column=column, title=f"{_ROLES[str(role)]}: memory of one call"))
    return _stack(panels, "No memory was profiled. Measure with memory=True.")
