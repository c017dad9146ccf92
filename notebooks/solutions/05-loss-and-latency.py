# ruff: noqa: F821
"""Run these after the notebook's cells, in the same kernel."""

# %% 1. The first try succeeds only if both packets arrive. The prediction is for independent loss in both directions.
# A timeout has no connect time, so the truth lies between leaving timeouts out and counting them all as slow.
shares = attempts.assign(
    at_least_pct=100 * (attempts["connect_ms"] >= 1000),
    at_most_pct=100 * ~(attempts["connect_ms"] < 1000),
)
shares = shares.groupby("loss_pct")[["at_least_pct", "at_most_pct"]].mean()
book.table(shares.assign(predicted_pct=100 * (1 - (1 - shares.index / 100) ** 2)), "slow connects")

# %% 2. Kept, the timeouts say "at least 500 ms". Dropped, they leave a confident figure that is too low.
late = ~(worst["total_ms"] <= 500)
impatient = worst.assign(status=worst["status"].mask(late, "timeout"), timeout_ms=500.0)
for name, rows in {"as measured": worst, "timeouts kept": impatient, "timeouts dropped": impatient[~late]}.items():
    book.table(pqlab.summarize(rows, "total_ms")[["group", "attempts", "timeouts", "p95", "p95_bound"]], name)

# %% 3. The server sends far more packets, so loss towards the client makes more handshakes retransmit.
# A connect needs one packet each way, so both links slow it equally often.
ways = [pqlab.Link(loss_pct=10, direction=way) for way in ("to_client", "to_server")]
small = dict(n=min(n, 60), timeout_s=1.5, host=host, seed=seed)
one_way = book.measure("one-way", pqlab.tls, "X25519MLKEM768", "ML-DSA-65", link=ways, **small)
one_way = one_way[~one_way["warmup"]].assign(
    retransmitted_pct=lambda rows: 100 * (rows["retransmissions"] > 0),
    slow_connect_pct=lambda rows: 100 * (rows["connect_ms"] >= 1000),
)
book.table(one_way.groupby("direction")[["retransmitted_pct", "slow_connect_pct"]].mean(), "loss in one direction")

# %% 4. A full segment carries the MTU less 52 bytes of IP, TCP and time stamps. Dividing gives only a lower limit:
# the window counts segments, the server writes its flight in several pieces, and each piece ends in a short segment.
if extras:
    largest = finished.loc[finished["server_bytes"].idxmax()]
    needed = -int(-largest["server_bytes"] // (largest["mtu_bytes"] - 52))
    near = [pqlab.Link(rtt_ms=40, initial_window_segments=needed + more) for more in (0, 3)]
    small = dict(n=3, rounds=1, host=host, seed=seed)
    edge = book.measure("edge", pqlab.tls, largest["group"], largest["signature"], link=near, **small)
    book.table(edge.groupby("initial_window_segments")[["round_trips", "total_ms"]].median(), "the edge of the window")
