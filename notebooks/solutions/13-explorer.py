# ruff: noqa: F821
"""Run these after the notebook's cells, in the same kernel."""

# %% 1. Two round trips are added to every handshake alike, so the difference stays and the ratio shrinks.
far = book.measure("wan", pqlab.tls, groups, "Ed25519", n=10, link="wan", host=host, seed=seed)
book.table(pqlab.compare(far, "total_ms", baseline="x25519")[["group", "difference", "ratio"]], "over a WAN")

# %% 2. The client generates a key, the server encapsulates and the client decapsulates, one after another.
calls = book.measure("primitives", pqlab.primitives, groups, n=40, dhkem=False, host=host, seed=seed)
work_ms = pqlab.summarize(calls, "time_us").groupby("algorithm")["median"].sum() / 1000
extra_ms = pqlab.compare(samples, "total_ms", baseline="x25519").set_index("group")["difference"]
book.finding(
    f"The operations explain {(work_ms['hqc128'] - work_ms['x25519']) / extra_ms['hqc128']:.0%} of the extra time."
)
