"""How slowly the machine ran in each round, judged by work that is the same whatever is being measured."""

import math

import numpy as np
import pandas as pd

from pqlab.stats.arms import Arm
from pqlab.stats.columns import numbers


def slowness(samples: pd.DataFrame, arm: Arm) -> np.ndarray:
    """For each of the arm's rows. Only its ratios within one configuration mean anything.

    The reference handshake shows a core's speed just before the round. On an ideal link the TCP connect is computing
    too, and shows the kernel's and the caches' speed during the round. A handshake follows their geometric mean.
    """

    def by_round(column: str) -> np.ndarray:
        values = numbers(samples[column].iloc[arm.rows]) if column in samples else np.full(len(arm.rows), np.nan)
        return pd.Series(values).groupby(arm.row_rounds).transform("median").to_numpy()

    reference_us, connect_ms = by_round("reference_us"), by_round("connect_ms")
    crosses_a_network = math.isfinite(arm.drift.computing) or isinstance(arm.settings.get("target"), str)
    return reference_us if crosses_a_network or np.isnan(connect_ms).all() else np.sqrt(reference_us * connect_ms)
