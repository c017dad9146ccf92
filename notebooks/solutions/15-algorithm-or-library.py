# ruff: noqa: F821
# %% 1. A difference does not depend on how fast the classical handshake was, and a ratio does.
if len(ratios):
    last = ratios.groupby("client_stack", sort=False).tail(1)
    print(last[["client_stack", "difference", "difference_low", "difference_high", "ratio"]].round(2))

# %% 2. What is left is the TLS code: parsing, building the chain, copying. It grows with bytes, not with mathematics.
ok = attempts[(attempts.status == "ok") & attempts.client_stack.isin(["aws-lc", "rustls"])]
both = ok.assign(cpu_ms=ok.client_cpu_ms + ok.server_cpu_ms)
print(both.pivot_table("cpu_ms", ["group", "signature"], "client_stack", aggfunc="median").round(3))

# %% 3. The list is about the signature on a certificate, so the root's key decides, and not the leaf's.
chains = ["ML-DSA-65", "ML-DSA-65:ECDSA-P256", "ECDSA-P256:ML-DSA-65"]
ends = {"client_stack": "go", "server_stack": "openssl", "host": host, "seed": seed}
meetings = book.measure("go-to-openssl", pqlab.interop, "X25519MLKEM768", chains, **ends)
print(meetings[["signature", "status", "error"]])
