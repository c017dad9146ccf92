"""Charts of OpenVPN samples: where the time goes, and the round trips that the control window adds."""

import altair as alt
import pandas as pd

from pqlab import stats
from pqlab.charts import figure, general, style
from pqlab.stats import arms

_PARTS = {"TLS handshake": "red", "Rest of the control channel": "amber", "Device and first packet": "grey"}


def _medians(samples: pd.DataFrame, **columns: pd.Series) -> pd.DataFrame:
    """The median of each series over the connections that came up, for each configuration."""
    done = arms.without_timeouts(samples).assign(**columns)
    tables = {name: stats.summarize(done, name, "group, signature", percentiles=()) for name in columns}
    first = next(iter(tables.values()))
    table = general._named(first[first.attrs["by"]]).assign(**{name: each["median"] for name, each in tables.items()})
    counts = first[["n", "attempts"]].to_numpy()
    return table.assign(remark=["" if up == tried else f"{up} of {tried} came up" for up, tried in counts])


@figure.chart
def parts(samples: pd.DataFrame) -> alt.LayerChart:
    """The TLS handshake and what surrounds it, beside the whole establishment time."""
    handshake, pushed, total = (samples[name] for name in ("handshake_ms", "push_reply_ms", "establish_ms"))
    spans = dict(zip(_PARTS, (handshake, pushed - handshake, total - pushed), strict=True))
    table = _medians(samples, whole=total, **spans).sort_values("whole")
    note = "Medians of the parts; the black tick is the median of the whole"
    return general._parts(table, _PARTS, "Time (ms)", general._heading("Establishing a tunnel", note, samples))


@figure.chart
def window(samples: pd.DataFrame) -> alt.LayerChart:
    """One block for each round trip counted in the packets, beside the time measured. Needs a link with delay."""
    table = _medians(
        samples,
        trips=samples["round_trips"],
        measured=samples["establish_ms"] / samples["rtt_ms"].where(samples["rtt_ms"] > 0),
        sent=samples["client_bytes"] + samples["server_bytes"],
    ).sort_values("sent")
    table["size"] = [f"{sent / 1000:.1f} kB" if sent > 0 else "" for sent in table["sent"]]
    table["size"] = (table["size"] + " " + table["remark"]).str.strip()
    kinds = {"Needed by the smallest handshake": "grey", "Added by the window": "red"}
    least = table["trips"].min()
    blocks = pd.DataFrame(
        [
            (label, trip, trip + 1, list(kinds)[int(trip >= least)])
            for label, trips in table[["label", "trips"]].dropna().to_numpy()
            for trip in range(round(trips))
        ],
        columns=["label", "start", "end", "kind"],
    )
    ends = general._rows(table[["label", "measured", "size"]])
    colour = style.parts("kind", kinds)
    x = alt.X("start:Q", title="Round trips", axis=alt.Axis(tickMinStep=1, format="d"))
    bars = alt.Chart(blocks).mark_bar(stroke="white", strokeWidth=2)
    layers = [
        bars.encode(x=x, x2="end:Q", y=ends.encoding.y, color=colour),
        ends.mark_point(color=style.INK, filled=True, opacity=1).encode(x="measured:Q"),
        general._beside(ends, "size", style.MUTED),
    ]
    note = "Blocks: round trips counted in the packets. Dot: establishment time ÷ the link's round-trip time"
    return general._stack(layers, general._heading("Bytes become round trips", note, samples))
