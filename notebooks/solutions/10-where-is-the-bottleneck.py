# ruff: noqa: F821
"""Run these after the notebook's cells, in the same kernel."""

# %% 1. At most the cryptography's own share, which on a long link is very little.
mobile = fitted.predict("mobile").query("not mutual and traced")
mobile["saved_pct"] = 100 * mobile["cryptography_ms"] / mobile["predicted_ms"]
book.table(mobile[["layer", "group", "signature", "predicted_ms", "saved_pct"]], "modelled gain from free cryptography")

# %% 2. TLS steps down as its flight comes to fit. OpenVPN and QUIC have windows of their own, and do not move.
windows = fitted.predict([pqlab.Link(rtt_ms=50, initial_window_segments=size) for size in (2, 4, 6, 8, 9, 10, 20)])
windows = windows.query("not mutual").assign(trips=lambda rows: rows["round_trips_ms"] / 50)
trips = windows.pivot_table("trips", "initial_window_segments", "layer", aggfunc="max")
book.table(trips, "modelled round trips by window")

# %% 3. The guess is far off, which shows that these links test more than the counting of round trips.
if extras:
    guess_pct = 100 * (2 * checked["rtt_ms"] / checked["measured_ms"] - 1)
    sizes = checked[["link"]].assign(guess_error_pct=guess_pct.abs(), model_error_pct=checked["error_pct"].abs())
    book.table(sizes.groupby("link", sort=False).median(), "a guess against the model")


# %% 4. A few one-second stalls make most of the mean, so both figures are noisy: mind the intervals.
def both_links():
    links = [None, pqlab.Link(rtt_ms=10, loss_pct=3)]
    return pqlab.tls("X25519MLKEM768", "ML-DSA-65", link=links, n=20 * n, rounds=5, traced=True, host=host, seed=seed)


lossy = one_host(book.measure("lossy", both_links))
seen = pqlab.summarize(lossy[lossy["loss_pct"] > 0], "total_ms", percentiles=[90]).iloc[0]
rows = [
    {
        "statistic": name,
        "modelled_ms": model.fit(lossy).predict({"rtt_ms": 10, "loss_pct": 3}, statistic=name)["predicted_ms"].iloc[0],
        **{f"measured_ms{end}": seen[name + end] for end in ("", "_low", "_high")},
    }
    for name in ("mean", "p90")
]
book.table(pd.DataFrame(rows), "the loss term")
