# ruff: noqa: F821
# Runs after the cells of 07-https-in-five-phases.ipynb.

# %% 1. The sum of five tails is usually longer than the tail of the sum, so the second form understates the share.
for percentile in (50, 95) if comparable else ():
    forms = phases.overhead(samples, baseline, percentile=percentile)
    book.table(forms[[*forms.attrs["by"], "share_pct", "share_of_sum_pct"]], f"share at percentile {percentile}")

# %% 2. A control that moves shows an indirect effect, such as colder caches or a queue. Or it is chance.
if comparable:
    effects = phases.effects(samples, baseline)
    control = effects.query("phase == 'tcp_ms'")
    book.table(control[[*effects.attrs["by"], "difference", "difference_low", "difference_high"]], "the control phase")

# %% 3. A model: TCP, the TLS handshake and the response each take one round trip. The extra time stays the same.
if comparable:
    far_ms = overhead.total_ms + 3 * (40 - done.get("rtt_ms", 0 * done.total_ms).median())
    far = overhead[overhead.attrs["by"]].assign(modelled_share_pct=100 * overhead.extra_ms / far_ms)
    book.table(far, "modelled: the share at 40 ms")

# %% 4. The sweep usually does better: a busy server has warm caches, never sleeps, and there answers without a backend.
cost = pqlab.summarize(samples, "server_cpu_ms")
book.table(cost[cost.attrs["by"]].assign(modelled_per_s=1000 / cost["median"]), "modelled: requests a second a core")
