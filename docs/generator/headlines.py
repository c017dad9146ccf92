"""The README's three results, from the recorded runs. A heading that the data no longer bears out is an error."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

import pqlab
from pqlab import charts, results
from pqlab.common import paths

START, END = "<!-- From data/recorded, by `python -m docs.generator`. -->", "<!-- End of the results. -->"
HYBRID = "X25519MLKEM768"
RUNS = {
    "hybrid": "02-tls-handshake/handshakes",
    "chain": "04-certificates-and-capacity/distant",
    "library": "15-algorithm-or-library/handshakes",
}


def _rows(run: str, **settings: Any) -> pd.DataFrame:
    rows = pqlab.load(paths.DATA / "recorded" / RUNS[run])
    for name, values in settings.items():
        rows = rows[rows[name].isin(values)]
    return rows[~rows["warmup"]]


def _compared(rows: pd.DataFrame, metric: str, baseline: Mapping[str, str]) -> pd.Series:
    table = pqlab.compare(rows, metric, baseline=baseline)
    if len(table) != 1:
        raise ValueError(f"The README expects one comparison with {baseline}, and the recorded run gives {len(table)}.")
    return table.iloc[0]


def _figure(row: pd.Series, column: str, unit: str, digits: int = 2) -> str:
    value, low, high = (f"{row[column + end]:.{digits}f}" for end in ("", "_low", "_high"))
    return f"{value} {unit} ({low} to {high})"


def _claim(heading: str, holds: bool, text: str, run: str) -> str:
    if not holds:
        raise ValueError(f"The recorded run {RUNS[run]} does not bear out the README's {heading!r} It gives: {text}")
    notebook = RUNS[run].partition("/")[0]
    whole = f"- **{heading}** {text} [Notebook\0{notebook[:2]}](notebooks/{notebook}.ipynb)"
    lines = textwrap.fill(whole, 120, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)
    return lines.replace("\0", " ")


def hybrid() -> str:
    rows = _rows("hybrid", group=["x25519", HYBRID], signature=["Ed25519"])
    row = _compared(rows, "handshake_ms", {"group": "x25519"})
    sent = (rows["client_bytes"] + rows["server_bytes"]).groupby(rows["group"]).median()
    text = (
        f"{HYBRID} adds {_figure(row, 'difference', 'ms')} to x25519's {row['baseline_value']:.2f} ms, and "
        f"{sent[HYBRID] - sent['x25519']:,.0f} bytes, in {pqlab.Book.library(rows)} with an Ed25519 certificate on an "
        "ideal link."
    )
    holds = row["difference_low"] > 0 and row["difference_high"] < 1
    return _claim("Hybrid key exchange costs under a millisecond.", holds, text, "hybrid")


def chain() -> str:
    rows = _rows("chain", group=[HYBRID], signature=["ECDSA-P256", "ML-DSA-44"], profile=["web"])
    row = _compared(rows, "total_ms", {"signature": "ECDSA-P256"})
    each = rows.groupby("signature")[["server_bytes", "round_trips"]].median()
    (rtt_ms,), (window,) = rows["rtt_ms"].unique(), rows["initial_window_segments"].unique()
    text = (
        f"With ML-DSA-44 in a leaf, an intermediate and two timestamps (of real size, but unchecked), the server sends "
        f"{each.at['ML-DSA-44', 'server_bytes'] / 1000:.1f} kB, more than TCP's first window of {window:.0f} segments. "
        f"On a {rtt_ms:g} ms link, connecting takes {_figure(row, 'difference', 'ms', 1)} longer than with ECDSA-P256, "
        f"in OpenSSL with {HYBRID}."
    )
    holds = round(each.at["ML-DSA-44", "round_trips"] - each.at["ECDSA-P256", "round_trips"]) == 1
    return _claim("A web-sized post-quantum chain costs a round trip.", holds, text, "chain")


def library() -> str:
    rows = _rows("library", server_stack=["openssl", "aws-lc"])
    classical = rows["group"].eq("x25519") & rows["signature"].eq("ECDSA-P256")
    quantum_safe = rows["group"].eq(HYBRID) & rows["signature"].eq("ML-DSA-65")
    before = {"group": "x25519", "signature": "ECDSA-P256"}
    openssl, aws_lc = (
        _compared(rows[(classical | quantum_safe) & rows["server_stack"].eq(stack)], "handshake_ms", before)
        for stack in ("openssl", "aws-lc")
    )
    between = _compared(rows[quantum_safe], "handshake_ms", {"stack": "aws-lc"})
    version = results.manifests(rows)[0]["notes"]["stacks"]["aws-lc"]["server"]["version"]
    text = (
        f"On an ideal link, {HYBRID} with ML-DSA-65 takes {_figure(openssl, 'ratio', 'times')} as long as x25519 with "
        f"ECDSA-P256 in OpenSSL, and {_figure(aws_lc, 'ratio', 'times')} in AWS-LC {version}. That same handshake "
        f"takes {_figure(between, 'ratio', 'times')} as long in OpenSSL as in AWS-LC."
    )
    holds = between["ratio_low"] > aws_lc["ratio_high"]
    return _claim("The library can matter more than the algorithm.", holds, text, "library")


def conditions() -> str:
    ends = [end for run in RUNS for each in results.manifests(_rows(run)) for end in each["endpoints"].values()]
    ((cpu, cores, virtual),) = {(end["cpu"], end["cpu_count"], end["virtual"]) for end in ends}
    kind = "virtual cores" if virtual else "cores"
    return f"Median TLS 1.3 times with 95% intervals, from the recorded runs, on {cores} {kind} of an {cpu}:"


def chart() -> Any:
    """The README's picture."""
    return charts.distribution(_rows("hybrid"), "handshake_ms", title="TLS 1.3 handshake in OpenSSL, on an ideal link")


def placed(readme: str) -> str:
    """The README with today's results between its two marks."""
    block = "\n".join([START, conditions(), "", hybrid(), chain(), library(), END])
    text, found = re.subn(f"{re.escape(START)}.*{re.escape(END)}", lambda _: block, readme, flags=re.DOTALL)
    if found != 1:
        raise ValueError(f"The README lacks its marks, {START} and {END}")
    return text
