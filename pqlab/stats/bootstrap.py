"""Intervals that resample whole rounds, since the samples of one round are not independent.

A resample is a row of weights, one a round. Its quantile is read off the product of those weights and a table that
counts each round's samples below a grid of ranks, so the cost hardly depends on the number of samples.
"""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy.special import stdtr, stdtrit

from pqlab.errors import InputError
from pqlab.stats.arms import Arm

RESAMPLES = 2000
MIN_ROUNDS = 3
MAX_ROUNDS = 200  # more are merged with their neighbours
GRID = 192
# Chosen by simulation, with 3 to 40 rounds and from no swing between rounds to nothing else.
_JUMPS_KEPT = 0.6  # the share of the jumps' variance that is the median's own
_USUAL_REACH = (1, 3)  # of 95% of the resamples, in standard deviations


def check_level(level: float) -> None:
    if not isinstance(level, float) or not 0.5 <= level <= 0.999:
        raise InputError(f"level is {level!r}. Give a confidence level from 0.5 to 0.999, such as 0.95.")


def probability(statistic: str) -> float | None:
    """0.5 for "median", 0.95 for "p95", None for "mean"."""
    name = str(statistic).strip().lower()
    if name in ("mean", "median"):
        return 0.5 if name == "median" else None
    if re.fullmatch(r"p\d+(\.\d+)?", name) and 0 < float(name[1:]) < 100:
        return float(name[1:]) / 100
    raise InputError(f"{statistic!r} is not a statistic. Use 'median', 'mean' or a percentile between p0 and p100.")


@functools.lru_cache(maxsize=16)
def _draw(count: int, stream: int) -> np.ndarray:
    """Seeded, so that the same samples always give the same interval."""
    rng = np.random.default_rng([count, stream])
    return rng.multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(float)


@dataclass
class Resamples:
    weights: np.ndarray  # resamples × rounds
    index: np.ndarray  # for each of the arm's values, its column of weights

    @functools.cached_property
    def rounds(self) -> int:
        return int(np.count_nonzero(np.bincount(self.index)))


def resample(*arms: Arm) -> list[Resamples]:
    """Weights for each arm. A round that arms share gets the same weight in all, which pairs them."""
    own = [np.unique(arm.rounds) for arm in arms]
    every = np.unique(np.concatenate(own))
    owners = sum((np.isin(every, rounds) << bit for bit, rounds in enumerate(own)), np.zeros(len(every), int))
    sizes = np.bincount(owners)
    if (sizes[sizes > 0] < MIN_ROUNDS).any():  # too few to resample apart from the rest
        owners[:] = 0
    column, blocks = np.zeros(len(every), int), [np.zeros((RESAMPLES, 0))]
    for stratum in np.unique(owners):
        members = np.flatnonzero(owners == stratum)
        count = min(len(members), MAX_ROUNDS)
        column[members] = sum(block.shape[1] for block in blocks) + np.arange(len(members)) * count // len(members)
        blocks.append(_draw(count, int(stratum)))
    weights = np.hstack(blocks)
    return [Resamples(weights, column[np.searchsorted(every, arm.rounds)]) for arm in arms]


@dataclass
class Estimate:
    """A statistic, and the least and the most that it can be in each resample. They differ only among timeouts."""

    value: float
    bound: bool  # the value is only a lower bound
    least: np.ndarray
    most: np.ndarray
    rounds: int
    weights: np.ndarray | None = None  # those of the resamples, if this is a median


def quantile(arm: Arm, q: float) -> tuple[float, bool]:
    """The linear quantile, and whether timeouts make it a lower bound."""
    if not len(arm.values):
        return math.nan, False
    position = round(q * (len(arm.values) - 1), 9)
    below, above = arm.values[math.floor(position)], arm.values[math.ceil(position)]
    return float(below + (position % 1) * (above - below)), math.ceil(position) >= arm.exact


def estimate(arm: Arm, resamples: Resamples, q: float | None, level: float) -> Estimate:
    """The quantile `q` of an arm, or with None the mean of its completed attempts."""
    weights, index = resamples.weights, resamples.index
    nothing = np.full(1, np.nan)
    if q is None:
        values, index = arm.completed, index[~arm.censored]
        if not len(values):
            return Estimate(math.nan, False, nothing, nothing, 0)
        counts = np.bincount(index, minlength=weights.shape[1])
        sums = np.bincount(index, values - values[0], weights.shape[1])
        with np.errstate(invalid="ignore"):
            means = values[0] + (weights @ sums) / (weights @ counts)
        return Estimate(float(values.mean()), False, means, means, int(np.count_nonzero(counts)))
    value, bound = quantile(arm, q)
    if resamples.rounds < MIN_ROUNDS:
        return Estimate(value, bound, nothing, nothing, resamples.rounds)

    n, rounds = len(arm.values), weights.shape[1]
    ranks = _grid(index, q)
    cells = np.repeat(np.arange(1, len(ranks)), np.diff(ranks))
    table = np.bincount(index * len(ranks) + cells, minlength=rounds * len(ranks)).reshape(rounds, -1).cumsum(axis=1)
    # resamples × grid: how many values lie among the lowest ranks[g]. Single precision counts exactly to 16 million.
    below = weights.astype(np.float32) @ table.astype(np.float32)
    sizes = below[:, -1].astype(float)
    position = q * (sizes - 1)
    lower, upper = (_rank(below, ranks, step(position) + 1) for step in (np.floor, np.ceil))
    least = arm.values[lower] + (position % 1) * (arm.values[upper] - arm.values[lower])
    least[sizes == 0] = np.nan
    most = np.where(upper >= arm.exact, np.inf, least)
    # So far into a tail that the true quantile may well lie beyond every sample.
    if q > 0.5 and q**n > (1 - level) / 2:
        most = np.full_like(most, np.inf)
    if q < 0.5 and (1 - q) ** n > (1 - level) / 2:
        least = np.full_like(least, 0 if arm.values[0] >= 0 else -np.inf)
    return Estimate(value, bound, least, most, resamples.rounds, weights if q == 0.5 else None)


def excess(index: np.ndarray, q: float) -> np.ndarray:
    """For each round, how many more of its values lie below the arm's quantile than its share."""
    sizes, centre = np.bincount(index), round(q * len(index))
    return np.bincount(index[:centre], minlength=len(sizes)) - centre / len(index) * sizes


def _grid(index: np.ndarray, q: float) -> np.ndarray:
    """Every rank of a small arm; for a large one, ranks that are dense where the resampled quantile will fall."""
    n = len(index)
    if n <= GRID:
        return np.arange(n + 1)
    centre = round(q * n)
    reach = 4 * math.sqrt((excess(index, q) ** 2).sum()) + 8
    dense = np.linspace(max(0, centre - reach), min(n, centre + reach), GRID - 32)
    return np.unique(np.concatenate([dense, np.linspace(0, n, 32)]).round().astype(int))


def _rank(below: np.ndarray, ranks: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each resample, where in the sorted arm its `wanted`-th lowest value is."""
    cell = np.maximum((below >= wanted.astype(np.float32)[:, None]).argmax(axis=1), 1)
    rows = np.arange(len(below))
    start, end = below[rows, cell - 1], below[rows, cell]
    rank = ranks[cell - 1] + (wanted - start) / np.maximum(end - start, 1) * (ranks[cell] - ranks[cell - 1])
    return np.clip(np.ceil(rank - 1e-9).astype(int) - 1, 0, ranks[-1] - 1)


class Spread:
    """How far below and above its estimate a quantity may lie, as a standard error for each side.

    Percentile intervals are too narrow with few rounds. So each side's reach is turned into a standard error,
    corrected by sqrt(R / (R - 1)), and used with Student's t on R - 1 degrees of freedom.

    That is too wide for a comparison of medians, whose resamples jump from sample to sample. Given the resamples'
    `weights`, those jumps are told apart from the rounds' own effects.
    """

    def __init__(
        self,
        value: float,
        least: np.ndarray,
        most: np.ndarray,
        rounds: int,
        level: float,
        *,
        weights: np.ndarray | None = None,
    ) -> None:
        self.freedom: float = rounds - 1
        self.value, self.down, self.up, self.t = value, math.nan, math.nan, math.nan
        least, most = least[~np.isnan(least)], most[~np.isnan(most)]
        if rounds < MIN_ROUNDS or not (len(least) and len(most) and math.isfinite(value)):
            return
        tail = (1 - level) / 2
        scale = math.sqrt(rounds / (rounds - 1)) / NormalDist().inv_cdf(1 - tail)
        down = max(0.0, value - float(np.quantile(least, tail, method="lower"))) * scale
        up = max(0.0, float(np.quantile(most, 1 - tail, method="higher")) - value) * scale
        # With few rounds a side can be short by chance, so it is raised towards the average of the two.
        floor = min((down + up) / 2, 2 * min(down, up) + (down + up) / rounds) if math.isfinite(down + up) else 0
        self.down, self.up = max(down, floor), max(up, floor)
        if weights is not None and len(weights) == len(least) and np.array_equal(least, most):
            self._narrow(least, weights, rounds)
        self.t = float(stdtrit(self.freedom, 1 - tail))

    def _narrow(self, resampled: np.ndarray, weights: np.ndarray, rounds: int) -> None:
        """One error for both sides, from the part of the variance that is linear in the weights, and the jumps.

        Only the former rests on as few values as there are rounds, so the sum has more degrees of freedom, as
        Satterthwaite's rule gives them. A median that may leap to another mode keeps its two wider errors.
        """
        if not np.isfinite(resampled).all():
            return
        centred = resampled - resampled.mean()
        variance, reach = float(np.mean(centred**2)), float(np.abs(np.quantile(centred, [0.025, 0.975])).max())
        if not _USUAL_REACH[0] ** 2 * variance < reach**2 <= _USUAL_REACH[1] ** 2 * variance:
            return
        design = weights - weights.mean(axis=0)
        gram, products = design.T @ design, design.T @ centred
        # The weights have a fixed sum, so the system needs a nudge to have one solution.
        linear = float(products @ np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), products)) / len(centred)
        of_rounds = linear * rounds / (rounds - 1)
        total = of_rounds + _JUMPS_KEPT * (variance - linear)
        self.down = self.up = math.sqrt(total)
        self.freedom = min((rounds - 1) * (total / max(of_rounds, total / 2)) ** 2, 2 * rounds - 3)

    @property
    def interval(self) -> tuple[float, float]:
        return self.value - self.t * self.down, self.value + self.t * self.up

    def p_above(self, limit: float) -> float:
        """One-sided p-value for the claim that the quantity is above `limit`."""
        return self._tail(self.value - limit, self.down)

    def p_below(self, limit: float) -> float:
        return self._tail(limit - self.value, self.up)

    def _tail(self, distance: float, error: float) -> float:
        if error == 0:
            return 0.0 if distance > 1e-12 else 1.0
        return float(stdtr(self.freedom, -distance / error))


@dataclass
class Ratio:
    """A product of statistics over a product of statistics."""

    value: float
    bound: str  # ">=" or "<=" if timeouts leave it known on one side only
    logarithm: Spread

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.exp(self.logarithm.interval)
        return float(low), float(high)


def shared_weights(*estimates: Estimate) -> np.ndarray | None:
    """The weights of medians that were resampled together. None for anything else."""
    return estimates[0].weights if all(each.weights is estimates[0].weights for each in estimates) else None


def direction(above: Sequence[Estimate], below: Sequence[Estimate]) -> str | None:
    """How timeouts bound a ratio or a difference: ">=", "<=", "" if not at all, and None if on both sides."""
    at_least, at_most = any(each.bound for each in above), any(each.bound for each in below)
    if at_least and at_most:
        return None
    if at_least:
        return ">="
    return "<=" if at_most else ""


def ratio(above: Sequence[Estimate], below: Sequence[Estimate], level: float) -> Ratio | None:
    """None where there is none: a statistic is not positive, or both sides lie among timeouts."""
    bound = direction(above, below)
    if bound is None or not all(each.value > 0 for each in (*above, *below)):
        return None
    value = math.prod(each.value for each in above) / math.prod(each.value for each in below)
    with np.errstate(divide="ignore", invalid="ignore"):
        least = sum(np.log(each.least) for each in above) - sum(np.log(each.most) for each in below)
        most = sum(np.log(each.most) for each in above) - sum(np.log(each.least) for each in below)
    rounds = min(each.rounds for each in (*above, *below))
    weights = shared_weights(*above, *below)
    spread = Spread(math.log(value), np.asarray(least), np.asarray(most), rounds, level, weights=weights)
    return Ratio(value, bound, spread)


def interval(arm: Arm, resamples: Resamples, q: float | None, level: float) -> tuple[Estimate, float, float]:
    """One arm's statistic, and the ends of its interval."""
    found = estimate(arm, resamples, q, level)
    low, high = Spread(found.value, found.least, found.most, found.rounds, level).interval
    if math.isnan(low):
        return found, low, high
    positive = arm.values[0] >= 0
    if q is not None and q != 0.5:
        # Resampling cannot reach past the samples, and a tail that sits in two rounds has been seen only twice.
        # So the outer end is at least Woodruff's: the quantile at the end of the interval for its share.
        n, rounds = len(arm.values), found.rounds
        variance = max((excess(resamples.index, q) ** 2).sum() * rounds / (rounds - 1), n * q * (1 - q))
        share = q + math.copysign(stdtrit(rounds - 1, (1 + level) / 2) * math.sqrt(variance) / n, q - 0.5)
        end, bound = quantile(arm, share) if 0 < share < 1 else (math.copysign(math.inf, share - q), False)
        low, high = (low, math.inf if bound else max(high, end)) if q > 0.5 else (min(low, end), high)
    if positive and low < found.value / 2:  # widen this far down by a factor, which cannot pass zero
        with np.errstate(divide="ignore"):
            logs = Spread(float(np.log(found.value)), np.log(found.least), np.full(1, np.inf), found.rounds, level)
        by_factor = math.exp(logs.interval[0]) if math.isfinite(low) and found.value > 0 else 0.0
        low = max(low, min(found.value / 2, by_factor))
    return found, low, high
