# ruff: noqa: F821
# %% 1. Two round trips are the same for everybody, so they shrink every ratio.
far = ok.groupby(["group", "signature"]).handshake_ms.median() + 2 * 40
print(f"{far.idxmax()} is {100 * (far.max() / far.min() - 1):.1f}% behind {far.idxmin()}.")

# %% 2. The client runs keygen and decaps, and the server only encaps. A KEM with slow decoding loads the client.
cpu = ok.groupby("group")[["client_cpu_ms", "server_cpu_ms"]].mean()
cpu["client_pct"] = 100 * cpu.client_cpu_ms / (cpu.client_cpu_ms + cpu.server_cpu_ms)
print(cpu.sort_values("client_cpu_ms").round(2))

# %% 3. The client's timer stops once it has signed and sent. The server's runs on until it has checked all that.
sides = {"mutual": [False, True], "n": max(3, n // 4), "rounds": 5, "host": host, "seed": seed}
mutual = book.measure("mutual", pqlab.tls, "X25519MLKEM768", "ML-DSA-65", **sides)
print(mutual.query("not warmup").groupby("mutual")[["handshake_ms", "server_handshake_ms", "client_bytes"]].median())
