# ruff: noqa: F821
"""Run these after the notebook's cells, in the same kernel."""

# %% 1. TCP and TLS take a round trip each, whatever the algorithms. The advice says so, and relaxes nothing.
strict = replace(needs, policy="post-quantum", budget_ms=max(0.01, 1.5 * needs.link.rtt_ms))
book.finding(advice.explain(advice.rank(samples, strict), strict)[0])


# %% 2. Each doubling of the window takes a round trip away, until the server's flight fits.
def choice(**changes):
    table = advice.rank(samples, replace(needs, **changes))
    return table[table["chosen"]]


wider = {size: {**needs.link.to_dict(), "label": None, "initial_window_segments": size} for size in (10, 20, 40)}
by_window = pd.concat(choice(policy="CNSA 2.0", link=each).assign(window=size) for size, each in wider.items())
book.table(by_window[["window", "label", *latency]], "modelled latency by window")

# %% 3. Costs follow the mix. But while over 5% of sessions are new, the slowest 5% are nearly all new ones.
by_share = pd.concat(choice(policy="post-quantum", resumed_pct=pct).assign(resumed_pct=pct) for pct in (0, 50, 90))
book.table(by_share[["resumed_pct", "label", "latency_ms", "cores", "out_mbit_per_s"]], "modelled cost by resumption")

# %% 4. The classical half costs a fraction of a millisecond and some CPU. That is cheap for what it insures.
relaxed = advice.rank(samples, replace(needs, policy="post-quantum", hybrid=False))
book.table(relaxed[relaxed["allowed"]][["label", *latency, "cores", "chosen"]], "modelled, with pure groups allowed")
