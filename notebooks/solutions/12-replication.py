# ruff: noqa: F821
"""Run these after the notebook's cells, in the same kernel."""

# %% 1. "ML-KEM" names an algorithm, not a speed. A claim about time is a claim about an implementation.
from dataclasses import replace

r2, r3 = (claim for claim in replication.CLAIMS if claim.name in ("R2", "R3"))
native = replace(r2, name="R2, OpenSSL", terms=(r2.terms[0] | {"implementation": "openssl"}, r2.terms[1]))
book.table(replication.judge(lab.samples, (r2, native))[shown], "R2 by library")

# %% 2. Both ratios move towards 1: "the same" becomes easier to find, and "far more" harder.
padded = {
    name: rows.assign(handshake_ms=rows["handshake_ms"] + 10)
    for name, rows in lab.samples.items()
    if name == "rios-tls"
}
book.table(replication.judge(padded, (r2, r3))[shown], "modelled: 10 ms added")

# %% 3. Intervals widen, so verdicts turn inconclusive, those on tails first. Few should be reversed.
early = replication.judge({name: rows[rows["round"] < 6] for name, rows in lab.samples.items()})
book.table(table[["claim", "verdict"]].assign(on_six_rounds=early["verdict"]), "fewer rounds")
