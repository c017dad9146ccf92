"""A chart of SSH samples: where the time of a whole login goes."""

import altair as alt
import pandas as pd

from pqlab import stats
from pqlab.charts import figure, general
from pqlab.stats import arms

_PARTS = {
    "TCP and versions": "grey",
    "Waiting for the second offer": "green",
    "Key exchange": "blue",
    "Login and command": "amber",
}


@figure.chart
def parts(samples: pd.DataFrame) -> alt.LayerChart:
    """The medians of a connection's four parts, end to end, beside the median of the whole."""
    spans = (
        samples["connect_ms"],
        samples["handshake_ms"] - samples["exchange_ms"],
        samples["exchange_ms"],
        samples["total_ms"] - samples["connect_ms"] - samples["handshake_ms"],
    )
    done = arms.without_timeouts(samples)
    whole = stats.summarize(done, "total_ms", percentiles=())
    table = pd.DataFrame({"label": general.labels_of(whole[whole.attrs["by"]]), "whole": whole["median"]})
    for part, span in zip(_PARTS, spans, strict=True):
        table[part] = stats.summarize(done.assign(part_ms=span), "part_ms", percentiles=())["median"]
    counts = zip(whole["n"], whole["attempts"], strict=True)
    table["remark"] = ["" if ran == tried else f"{ran} of {tried} ran" for ran, tried in counts]

    note = "Medians of the parts; the black tick is the median of the whole"
    return general._parts(
        table, _PARTS, "Time (ms)", general._heading("From the SYN to a command's output", note, samples)
    )
