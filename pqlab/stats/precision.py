"""How precise a median is, and how many rounds would make it as precise as wanted."""

import bisect
import math

import numpy as np
from scipy.special import fdtri, stdtrit

from pqlab.stats import bootstrap
from pqlab.stats.arms import Arm

LEVEL = 0.95
# Chosen by simulation on recorded runs, so that four runs in five reach the precision in all their configurations.
_ASSURANCE = 0.9  # the quantile of F
_PLACES = 0.9  # the share of the median's possible places at which the interval must be narrow enough
_FEWEST_SPANNED = 6  # values; the distance between nearer neighbours is mostly chance


def reached(arm: Arm) -> float:
    """Half the width of the median's interval, over the median. Infinite if the interval is open or there is none."""
    (resamples,) = bootstrap.resample(arm)
    median, low, high = bootstrap.interval(arm, resamples, 0.5, LEVEL)
    return (high - low) / 2 / median.value if median.value > 0 and math.isfinite(high - low) else math.inf


def rounds_needed(pilot: Arm, played: int, precision: float, most: int) -> int:
    """How many rounds like the `played` of the pilot it takes, up to `most`.

    An interval spans the values that lie within some share of the median. That share shrinks with the root of the
    rounds, and F allows for its being an estimate twice over. The width need not: ML-DSA signs in a whole number of
    tries, so its median may lie in a gap. The width is therefore read off the pilot, at the places where the true
    median may be, and most of them must do.
    """
    if math.isinf(reached(pilot)):
        return most
    (resamples,) = bootstrap.resample(pilot)
    values, freedom = pilot.values, resamples.rounds - 1
    shares = (np.arange(len(values)) + 0.5) / len(values)
    error = math.sqrt(max((bootstrap.excess(resamples.index, 0.5) ** 2).sum() * (1 + 1 / freedom), len(values) / 4))
    error /= len(values)  # of the share below the median
    places = 0.5 + error * stdtrit(freedom, (np.arange(50) + 0.5) / 50)

    def enough(rounds: int) -> bool:
        allowed = error * math.sqrt(played / rounds * fdtri(rounds - 1, freedom, _ASSURANCE))
        reach = stdtrit(rounds - 1, (1 + LEVEL) / 2) * allowed
        window = max(reach, _FEWEST_SPANNED / 2 / len(values))
        low, median, high = (np.interp(places + step, shares, values) for step in (-window, 0, window))
        return np.quantile((high - low) / 2 / median, _PLACES) * reach / window <= precision

    return bisect.bisect_left(range(most), True, lo=min(bootstrap.MIN_ROUNDS, most), key=enough)


def rounds_for_all(pilots: list[Arm], played: int, precision: float, most: int) -> int:
    """What the most variable configuration needs. More rounds would not help one that fails or mostly times out."""
    timed = [arm for arm in pilots if len(arm.values) and not bootstrap.quantile(arm, 0.5)[1]]
    return max((rounds_needed(arm, played, precision, most) for arm in timed), default=0)
