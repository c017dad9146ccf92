# ruff: noqa: F821
"""Run these after the notebook's cells, in the same kernel."""

from scipy.stats import binom

# %% 1. A figure within a few percent of a limit will cross it now and then by chance alone.
limits = judged[["low", "high"]]
margin = limits.sub(judged["value"], axis="index").abs().div(limits.abs()).min(axis="columns")
book.table(
    judged.assign(margin_pct=100 * margin).nsmallest(3, "margin_pct")[["name", "value", "margin_pct"]], "closest"
)

# %% 2. The limit of 10 passes an honest test almost always, and usually catches one that is three times too eager.
for rate in (0.05, 0.15):
    book.finding(f"At a true rate of {rate:.0%}, more than 10 of 100 has a chance of {binom.sf(10, 100, rate):.1%}.")
