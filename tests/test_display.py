"""Summaries and comparisons as a person reads them."""

import pandas as pd
import pytest
from test_stats import METRIC, lose, made

import pqlab
from pqlab.stats import display, to_latex


@pytest.fixture(scope="module")
def samples():
    stack = {"client_stack": "go", "server_stack": "go", "link": "lan", "rtt_ms": 1.0, "mutual": False}
    rows = made({"x25519": 1.2, "MLKEM768": 1500, "hqc128": 1}, signature="Ed25519", timeout_ms=1e4, **stack)
    return lose(rows, rows.group == "hqc128")


def test_a_summary_shows_intervals_in_one_cell_and_what_is_constant_once(samples):
    table = pqlab.summarize(samples, METRIC)
    brief, row = display.readable(table), table.iloc[0]
    assert list(brief.cells) == ["group", "n", "median", "p95", "mean", "note"] and len(table.columns) > 30
    assert brief.cells["median"][0] == f"{row['median']:.2f} ({row.median_low:.2f} to {row.median_high:.2f})"
    assert list(brief.cells.iloc[2]) == ["hqc128", "0", "≥ 10,000", "≥ 10,000", "", "1"]
    assert (
        brief.caption
        == "Handshake (ms), with 95% intervals. Throughout: signature Ed25519, layer tls, link lan, stack go."
    )
    assert repr(table).endswith(f"1: {table.note[2]}") and "median_low" not in repr(table) + table._repr_html_()
    assert "Throughout" in repr(table[table.n > 0])
    assert "median_low" in repr(table[["group", "median_low"]]) and "Throughout" not in repr(table.assign(mine=1))


def test_many_settings_still_make_eight_columns_and_text_stays_text(samples):
    first = samples[samples.group != "hqc128"]
    other = first.assign(run="<b>50% & more_", link="wan", cipher="other", server="nginx")
    table = pqlab.compare(pd.concat([first, other]), METRIC, "x25519")
    assert list(display.readable(table).cells) == ["configuration", "median", "difference", "ratio", "verdict"]
    assert "&lt;b&gt;50% &amp; more_" in table._repr_html_()
    assert r"\textless{}b\textgreater{}50\% \& more\_" in to_latex(table)


def test_latex_has_the_same_cells(samples, tmp_path):
    table = pqlab.compare(samples, METRIC, "x25519")
    text = to_latex(table, tmp_path / "new" / "table.tex")
    assert (tmp_path / "new" / "table.tex").read_text(encoding="utf-8") == text
    assert r"\caption{Handshake (ms) against x25519, with 95\% intervals." in text and "{lrrrlr}" in text
    assert " & ".join(display.readable(table).cells.iloc[0]) + r" \\" in text
    assert r"hqc128 & $\geq$ 10,000 & " in text and text.isascii()
    assert "a & 0.3333" in to_latex(pd.DataFrame({"name": ["a"], "x": [1 / 3]}))
