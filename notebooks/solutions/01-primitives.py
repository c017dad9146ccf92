# ruff: noqa: F821
"""Solutions for 01-primitives. Run them after the notebook's cells, in the same kernel."""

# %% 1. The server's best pair. Throughput is total work over total time, so the slow calls count: hence means.
calls = rankings.operations(samples)[["label", "kind", "operation", "mean"]]
pairs = calls[calls.operation == "encaps"].merge(calls[calls.operation == "sign"], how="cross", suffixes=("", "_sign"))
pairs["handshakes_per_s"] = 1e6 / (pairs["mean"] + pairs.mean_sign)
pairs["quantum_safe"] = (pairs.kind != "classical") & (pairs.kind_sign != "classical")
best_pairs = pairs.sort_values("handshakes_per_s", ascending=False).drop_duplicates("quantum_safe")
book.table(best_pairs[["label", "label_sign", "quantum_safe", "handshakes_per_s"]], "best pairs")

# %% 2. The link speed at which sending takes as long as computing. Bits a microsecond are megabits a second.
break_even = uses.assign(link_mbit_s=8 * uses.sent_bytes / uses.time_us).sort_values("link_mbit_s")
book.table(break_even[["label", "sent_bytes", "time_us", "link_mbit_s"]], "break-even link speed")

# %% 3. The price of a higher level, as multiples of the lowest.
levels = book.measure("levels", pqlab.primitives, ["ML-KEM-512", "ML-KEM-768", "ML-KEM-1024"], **settings)
growth = rankings.uses(levels).sort_values("level").set_index("label")[["time_us", "sent_bytes"]]
book.table(growth.join((growth / growth.iloc[0]).add_suffix("_ratio")), "growth with level")

# %% 4. A hybrid beside its parts. A plain curve here also pays for a new context and a check of the peer's share.
parts = book.measure("parts", pqlab.primitives, ["x25519", "ML-KEM-768", "X25519MLKEM768"], dhkem=False, **settings)
medians = rankings.operations(parts).pivot_table(index="operation", columns="algorithm", values="median")
medians["hybrid_over_sum"] = medians.X25519MLKEM768 / (medians.x25519 + medians.MLKEM768)
book.table(medians, "hybrid beside its parts")
