# ruff: noqa: F821
"""Solutions for 08-packets. Run them after the notebook's cells."""

# %% 1. The share of headers
totals = packets.groupby("sender")[["payload_bytes", "wire_bytes"]].sum()
book.table(totals.assign(headers_pct=100 * (1 - totals["payload_bytes"] / totals["wire_bytes"])), "headers")

# %% 2. Acknowledgements
book.chart(charts.packets.ladder(packets), "ladder with acknowledgements")
bare = packets["kind"] == "acknowledgement"
for sender in ("client", "server"):
    own = packets["sender"] == sender
    sent = (own & ~bare & (packets["payload_bytes"] > 0)).sum()
    print(f"The {sender} sent {sent} packets with payload and got {(~own & bare).sum()} bare acknowledgements.")

# %% 3. Hellos against the size of a packet
hellos = rows.groupby("group")[["client_hello_bytes", "server_hello_bytes"]].median()
room = 1448 - 5  # a TCP segment with timestamps at MTU 1500, less the record's header
book.table(hellos.assign(client_hello_fits=hellos["client_hello_bytes"] <= room), "hellos")


# %% 4. OpenVPN: a sender waits for an acknowledgement after six control packets, and the server before PUSH_REPLY
def one_tunnel():
    pqlab.vpn("X25519MLKEM768", "ML-DSA-65", n=1, link={"rtt_ms": 20}, host=host, keep=folder / "vpn")
    return pqlab.capture.inspect(min((folder / "vpn").glob("*.pcap*")), connection=-1, host=host)


book.chart(charts.packets.ladder(book.measure("tunnel", one_tunnel)), "OpenVPN ladder")
