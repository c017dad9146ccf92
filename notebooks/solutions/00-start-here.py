# ruff: noqa: F821
"""Run these after the notebook's cells, in the same kernel."""

# %% 1. ML-KEM adds a public key to the client's hello, and a ciphertext to the server's.
book.table(samples.groupby("group")[["client_bytes", "server_bytes"]].median(), "bytes")

# %% 2. The difference stays, and the ratio all but vanishes.
for row in pqlab.compare(samples, "handshake_ms", baseline="x25519").itertuples():
    book.finding(f"With 20 ms added to both, the ratio is {(row.value + 20) / (row.baseline_value + 20):.3f}.")

# %% 3. All in one call, so that the arms take turns and a drifting machine favours none.
pairs = [("x25519", "Ed25519"), ("X25519MLKEM768", "Ed25519"), ("X25519MLKEM768", "ML-DSA-65")]
both = book.measure("signatures", pqlab.tls, pairs=pairs, n=n, host=host, seed=seed)
book.table(pqlab.summarize(both, "handshake_ms")[["group", "signature", "median", "p95"]], "group against signature")
