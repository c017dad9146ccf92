# ruff: noqa: F821
# %% 1. A hybrid's shares add about 2.3 kB, and a segment or two with their headers.
both_ways = samples.assign(wire_bytes=samples.client_wire_bytes + samples.server_wire_bytes)
print(added(both_ways, "wire_bytes")[["baseline_value", "difference", "difference_low", "difference_high"]])

# %% 2. The count is of requests and their answers. Computing, the delayed acknowledgement and two round trips
# that Nagle's algorithm spends waiting for acknowledgements come on top.
if extras:
    timed = far[~far.warmup].assign(timed_round_trips=far.total_ms / far.rtt_ms)
    print(timed.groupby("group")[["total_round_trips", "timed_round_trips"]].median())

# %% 3. The server signs once in each exchange, and RSA signs slowly. Set this beside the table of added times.
few = {"n": max(2, n // 2), "rounds": 5, "host": host, "seed": seed}
keys = book.measure("host-keys", pqlab.ssh, "curve25519-sha256", ["Ed25519", "RSA-3072"], **few)
print(pqlab.compare(keys, "exchange_ms", "Ed25519")[["signature", "difference", "difference_low", "difference_high"]])
