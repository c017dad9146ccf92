# ruff: noqa: F821
# Runs after the cells of 06-openvpn.ipynb.

# %% 1. They differ when the client's certificate and signature need more than one packet, as with ML-DSA.
tail = pqlab.summarize(samples.assign(tail_ms=samples.finished_ms - samples.handshake_ms), "tail_ms", by)
book.table(tail[[*tail.attrs["by"], "median"]], "from ChangeCipherSpec to Finished")

# %% 2. "undecided" means that this sample cannot tell, not that the two are equal.
if not samples.emulated.all():
    against = pqlab.compare(samples, "establish_ms", baseline={"group": summary.group.iloc[0]})
    columns = ["difference", "difference_low", "difference_high", "verdict"]
    book.table(against[[*against.attrs["by"], *columns]], "against the first group")

# %% 3. A model: every round trip grows to 600 ms, and the computing stays as it is.
modelled = samples.assign(satellite_ms=samples.establish_ms + samples.round_trips * (600 - samples.rtt_ms))
estimate = pqlab.summarize(modelled, "satellite_ms", by)
book.table(estimate[[*keys, "median"]].rename(columns={"median": "modelled_ms"}), "modelled: a satellite link")

# %% 4. An upper bound. Later packets repeat a lost acknowledgement, and three that pass a gap get it resent at once.
sent = traffic.client_packets + traffic.server_packets
book.table(traffic[keys].assign(modelled_loss_pct=100 * (1 - 0.98**sent)), "modelled: attempts that lose a packet")
