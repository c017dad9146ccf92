# ruff: noqa: F821
"""Run these after the notebook's cells, in the same kernel."""

small = dict(n=3, rounds=3, link={"rtt_ms": 20}, host=host, seed=seed)


def medians(samples, by, columns=("round_trips", "server_bytes", "server_first_flight_bytes", "total_ms")):
    finished = samples[~samples["warmup"] & (samples["status"] == "ok")]
    return finished.filter([*by, *columns]).groupby(by).median()


# %% 1. For ML-DSA-44. Its flight would have waited a round trip anyway, and fits the congestion window afterwards.
retried = book.measure("retry", pqlab.quic, "X25519MLKEM768", ["ECDSA-P256", "ML-DSA-44"], retry=[False, True], **small)
book.table(medians(retried, ["signature", "retry"]), "retry")

# %% 2. Compare server_bytes with the 3,600 bytes that x25519 allows, and the 7,200 of the hybrid. The hybrid's share
# adds about 1,100 bytes to the flight and 3,600 to the allowance, so it can only help.
web = book.measure("web", pqlab.quic, ["x25519", "X25519MLKEM768"], "ECDSA-P256", profile="web", stapled=True, **small)
book.table(medians(web, ["group"]), "a web chain")

# %% 3. QUIC's: both libraries stop at the limit. quinn may finish a datagram that it has any allowance left for.
chains = ["ML-DSA-44", "ML-DSA-65"]
stacks = book.measure("stacks", pqlab.quic, "X25519MLKEM768", chains, stack="openssl, rustls", **small)
book.table(medians(stacks, ["signature", "server_stack"]), "two libraries")

# %% 4. With ECDSA, by a round trip. With ML-DSA-65 the limit takes that round trip back.
load = small | {"n": 5, "rate_per_s": 20, "http": [1, 2, 3]}
pages = book.measure("pages", pqlab.https, "X25519MLKEM768", ["ECDSA-P256", "ML-DSA-65"], **load)
book.table(medians(pages, ["signature", "http"], ["tcp_ms", "handshake_ms", "response_ms", "total_ms"]), "first byte")
