# ruff: noqa: F821
# %% 1. More than ten costs a round trip, unless the server's `initcwnd` is raised.
import math

print((sent / 1448).map(math.ceil))

# %% 2. Bytes average and rates do not: mix the bytes, then divide.
down = samples.query("status == 'ok' and not warmup").pivot_table("server_bytes", "signature", "resumed")
down = down.reindex(columns=[False, True])
print((bandwidth_mbit_per_s * 1e6 / 10 / (0.2 * down.iloc[:, 0] + 0.8 * down.iloc[:, 1])).round())

# %% 3. The root's one signature rides in the leaf. The server only sends it; the client has to check it.
chains = ["ML-DSA-44", "ML-DSA-44:SLH-DSA-SHA2-128f"]
few = {"n": max(3, n // 4), "rounds": 5, "host": host, "seed": seed}
cautious = book.measure("hash-based-root", pqlab.tls, "X25519MLKEM768", chains, **few)
print(cautious.query("not warmup").groupby("signature")[["server_bytes", "client_cpu_ms", "server_cpu_ms"]].median())

# %% 4. One more signature, and about 220 bytes around it.
stapling = book.measure("stapled", pqlab.tls, **site, profile="web", stapled=[False, True], n=3, rounds=1)
print(stapling.pivot_table("server_bytes", "signature", "stapled"))
