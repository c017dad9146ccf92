# ruff: noqa: F821
# Solutions to "x86 and ARM". Run them after the notebook's cells, in the same kernel.

# %% 1. Which family gains most?
primitive_rows = known[known.layer == "primitives"]
if len(primitive_rows):
    gains = primitive_rows.groupby(["machine", charts.style.families(primitive_rows).rename("family")]).speedup.median()
    for machine, gain in gains.groupby("machine"):
        print(
            f"{mark}{machine}: {gain.idxmax()[1]} gains most ({gain.max():.2f}), "
            f"and {gain.idxmin()[1]} least ({gain.min():.2f})."
        )

# %% 2. One factor for everything
for machine, rows in known.groupby("machine"):
    miss = rows.reference_ms / rows.speedup.median() / rows.time_ms
    print(f"{mark}{machine}: the prediction is from {miss.min():.2f} to {miss.max():.2f} times the real time.")

# %% 3. Delay hides the processor
# Most of the time is now spent waiting for the network, which no processor shortens.
medians = published.load("rios").query("table in ['8', '10'] and statistic == 'median'")
times = medians.pivot_table(index=["network", "group"], columns="platform", values="value_ms")
print("Published: median speed-up of ARM over x86\n", (times.x86 / times.ARM).groupby("network").median())

# %% 4. A machine against itself
native = samples[~samples.emulated]
one = native[native.machine.isin(native.machine.head(1))]
late = one["round"] > one.groupby("measurement")["round"].transform("median")
halves = stats.speedups(one.assign(run=late.map({False: "first half", True: "second half"}).to_numpy()))
print(
    f"From {halves.speedup.min():.2f} to {halves.speedup.max():.2f}, "
    f"with {stats.flips(halves).firm.sum()} firm flips among {len(stats.flips(halves))}."
)
