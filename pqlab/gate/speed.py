"""Takes the machine's own change of speed out of a comparison of two runs.

Scaled by each round's slowness (stats/speed.py), times move much less from run to run than they do as measured, so a
smaller change is clear.
"""

import numpy as np
import pandas as pd

from pqlab import schema
from pqlab.stats import arms, speed

_NEEDED = ["reference_us", "scaled_spread_pct", "run_spread_pct", "cpu_model", "software"]


def helps(rows: pd.DataFrame, metric: str) -> bool:
    """Whether both runs have the same yardstick, and this machine has shown that their times follow it.

    The reference is the toolbox's code, so under another toolbox it could hide the very change that is looked for. So
    could the connect under other algorithms, since a heavier one leaves colder caches.
    """
    if schema.unit(metric) not in ("ms", "µs"):
        return False
    alike = ["cpu_model", "software", *schema.settings("name")]
    rows = rows[rows["status"].eq("ok")].reindex(columns=list({*_NEEDED, *alike, "version", "measured_at_s"}))
    if rows[_NEEDED].isna().any(axis=None) or len(rows[alike].drop_duplicates()) > 1:
        return False
    latest = rows.sort_values("measured_at_s").groupby("version").last()
    return bool((latest["scaled_spread_pct"] ** 2).sum() < (latest["run_spread_pct"] ** 2).sum())


def levelled(rows: pd.DataFrame, metric: str) -> tuple[pd.DataFrame, float]:
    """The rows as if every round had had the old run's usual speed, and how many times as slow the new run's was.

    The link's share of a time stays as it is.
    """
    found = arms.split(rows, metric, "version")[1]
    slowness, limits = np.full((2, len(rows)), np.nan)
    for arm in found:
        slowness[arm.rows] = own = speed.slowness(rows, arm)
        # The limit on computing is that of the run's usual speed, and a slow round computes for longer.
        limits[arm.rows] = arm.drift.computing * own / np.nanmedian(own)
    usual = pd.Series(slowness).groupby(rows["version"].to_numpy()).median()
    values = rows[metric].to_numpy(float)
    values = values - np.minimum(values, limits) * (1 - usual["old"] / slowness)
    # That spread was learned from each configuration's whole deviation, and so holds the pair's spread already.
    scaled = rows.assign(**{metric: values}, run_spread_pct=rows["scaled_spread_pct"], pair_spread_pct=0.0)
    return scaled, float(usual["new"] / usual["old"])
