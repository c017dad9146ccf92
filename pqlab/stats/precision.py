"""How precise a median is, and how many rounds would make it as precise as wanted."""

import bisect
import math

from scipy.special import fdtri, stdtrit

from pqlab.stats import bootstrap
from pqlab.stats.arms import Arm

LEVEL = 0.95
# The chance of enough rounds, were the rounds' medians normal and steady. They are neither, and 80% is promised.
_ASSURANCE = 0.95


def reached(arm: Arm) -> float:
    """Half the width of the median's interval, over the median. Infinite if the interval is open or there is none."""
    (resamples,) = bootstrap.resample(arm)
    median, low, high = bootstrap.interval(arm, resamples, 0.5, LEVEL)
    return (high - low) / 2 / median.value if median.value > 0 and math.isfinite(high - low) else math.inf


def rounds_needed(pilot: Arm, played: int, precision: float, most: int) -> int:
    """How many rounds like the `played` of the pilot it takes, up to `most`.

    The pilot's spread is an estimate and so is that of the run. Their ratio follows F, which gives the allowance.
    """
    (resamples,) = bootstrap.resample(pilot)
    if math.isinf(width := reached(pilot)):
        return most
    freedom = resamples.rounds - 1
    variance = played * (width / stdtrit(freedom, (1 + LEVEL) / 2)) ** 2  # of one round

    def enough(rounds: int) -> bool:
        allowed = variance * fdtri(rounds - 1, freedom, _ASSURANCE)
        return stdtrit(rounds - 1, (1 + LEVEL) / 2) * math.sqrt(allowed / rounds) <= precision

    return bisect.bisect_left(range(most), True, lo=min(bootstrap.MIN_ROUNDS, most), key=enough)


def rounds_for_all(pilots: list[Arm], played: int, precision: float, most: int) -> int:
    """What the most variable configuration needs. More rounds would not help one that fails or mostly times out."""
    timed = [arm for arm in pilots if len(arm.values) and not bootstrap.quantile(arm, 0.5)[1]]
    return max((rounds_needed(arm, played, precision, most) for arm in timed), default=0)
