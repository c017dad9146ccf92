"""Intervals and tests for a statistic, a difference or a ratio, from the variance at each level of an experiment.

The levels are Kalibera and Jones's. A bootstrap of whole rounds gives the variance within a block of time, and the
blocks or the machine's spread give the variance between blocks. Their sum is used with Student's t, on Welch and
Satterthwaite's degrees of freedom.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from pqlab.stats import blocks, bootstrap
from pqlab.stats.arms import Arm
from pqlab.stats.bootstrap import MIN_ROUNDS, Estimate

MIN_BLOCKS = 3  # fewer say too little of the variance between blocks
_LOPSIDED = 0.1  # resamples that centre this near an end of their range belong to a median on a step

# A statistic, and how much the quantity in question changes with it.
Term = tuple[float, Estimate]


@dataclass(frozen=True)
class Error:
    """A standard error for each side of an estimate, and its degrees of freedom."""

    down: float
    up: float
    freedom: float


@dataclass(frozen=True)
class Spread:
    """A quantity, and how far below and above it the truth may lie."""

    value: float
    error: Error
    level: float

    @property
    def interval(self) -> tuple[float, float]:
        t = float(stdtrit(self.error.freedom, (1 + self.level) / 2))
        return self.value - t * self.error.down, self.value + t * self.error.up

    def p_above(self, limit: float) -> float:
        """One-sided p-value for the claim that the quantity is above `limit`."""
        return self._tail(self.value - limit, self.error.down)

    def p_below(self, limit: float) -> float:
        return self._tail(limit - self.value, self.error.up)

    def _tail(self, distance: float, error: float) -> float:
        if error == 0:
            return 0.0 if distance > 1e-12 else 1.0
        return float(stdtr(self.error.freedom, -distance / error))


@dataclass(frozen=True)
class Ratio:
    """A product of statistics over a product of statistics."""

    value: float
    bound: str  # ">=" or "<=" if timeouts leave it known on one side only
    logarithm: Spread

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.exp(self.logarithm.interval)
        return float(low), float(high)


def _z(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def _summed(errors: Sequence[Error]) -> Error:
    """Of independent parts. The degrees of freedom are Welch and Satterthwaite's, from the nearer side."""
    variances = np.array([min(each.down, each.up) ** 2 for each in errors])
    freedoms = np.array([each.freedom for each in errors])
    doubt = float((variances**2 / freedoms).sum())
    freedom = variances.sum() ** 2 / doubt if 0 < doubt < math.inf else freedoms[variances.argmax()]
    down, up = (math.sqrt(sum(getattr(each, side) ** 2 for each in errors)) for side in ("down", "up"))
    return Error(down, up, float(freedom))


def _interleaved(terms: Sequence[Term]) -> list[list[Term]]:
    """The terms in groups that shared rounds. Different groups are independent."""
    groups: list[list[Term]] = []
    for term in terms:
        joins = [any(np.isin(term[1].round_numbers, other.round_numbers).any() for _, other in each) for each in groups]
        joined = [other for each, join in zip(groups, joins, strict=True) if join for other in each]
        groups = [*(each for each, join in zip(groups, joins, strict=True) if not join), [*joined, term]]
    return groups


def _resampled_variance(terms: Sequence[Term]) -> float:
    resampled = np.asarray(sum(slope * estimate.least for slope, estimate in terms))
    return float(np.var(resampled[np.isfinite(resampled)])) if np.isfinite(resampled).any() else 0.0


def _within_blocks(value: float, least: np.ndarray, most: np.ndarray, terms: Sequence[Term], level: float) -> Error:
    """The ends of the bootstrap's percentile interval, each turned into a standard error."""
    rounds = min(estimate.rounds for _, estimate in terms)
    least, most = least[~np.isnan(least)], most[~np.isnan(most)]
    if rounds < MIN_ROUNDS or not (len(least) and len(most) and math.isfinite(value)):
        return Error(math.nan, math.nan, math.nan)
    tail = (1 - level) / 2
    low, high = float(np.quantile(least, tail, method="lower")), float(np.quantile(most, 1 - tail, method="higher"))
    down, up = max(0.0, value - low) / _z(level), max(0.0, high - value) / _z(level)
    groups = [
        Error(deviation := math.sqrt(_resampled_variance(group)), deviation, min(each.rounds for _, each in group) - 1)
        for group in _interleaved(terms)
    ]
    freedom = _summed(groups).freedom
    if not math.isfinite(down + up):
        return Error(down, up, freedom)
    average = (down + up) / 2
    centre = np.median(least)
    lopsided = min(centre - low, high - centre) < _LOPSIDED * (high - low)
    if len(terms) > 1 and all(each.q == 0.5 for _, each in terms) and not lopsided:
        # A resampled median jumps from sample to sample, which makes a comparison of medians wide enough as it is.
        return Error(average, average, freedom)
    # The bootstrap's variance is short by a factor of (R - 1) / R, and with few rounds a side can be short by chance.
    floor, correction = min(average, 2 * (min(down, up) + average / rounds)), math.sqrt(rounds / (rounds - 1))
    return Error(correction * max(down, floor), correction * max(up, floor), freedom)


def _between_blocks(group: Sequence[Term], level: float) -> Error:
    """For statistics that shared rounds: the greater of what the machine's spread and their own blocks call for."""
    times = pd.concat([estimate.arm.drift.round_times for _, estimate in group])
    if times.empty:
        return Error(0.0, 0.0, math.inf)
    times = times.groupby(level=0).min()
    block_of = pd.Series(blocks.cut(times.to_numpy()), times.index)
    count = blocks.effective_count(block_of.to_numpy())

    drifts = [estimate.arm.drift for _, estimate in group]
    shared = sum(slope * estimate.computing for slope, estimate in group)
    run_spread = max(each.run_spread for each in drifts) / math.sqrt(count)
    own = pd.Series([slope * max(estimate.computing - estimate.common, 0) for slope, estimate in group])
    own = own.groupby([str(each.work) for each in drifts]).sum() * max(each.pair_spread for each in drifts)
    # Speed is a factor, so a time may rise by more than it can fall.
    sides = [abs(math.expm1(sign * _z(level) * run_spread)) / _z(level) * abs(shared) for sign in (-1, 1)]
    down, up = (math.sqrt(side**2 + (own**2).sum() / count) for side in (sides if shared > 0 else sides[::-1]))

    seen, freedom = _seen_between_blocks(group, block_of) if round(count) >= MIN_BLOCKS else (0.0, math.inf)
    return Error(max(down, seen), max(up, seen), freedom if seen > min(down, up) else math.inf)


def _seen_between_blocks(group: Sequence[Term], block_of: pd.Series) -> tuple[float, float]:
    """The standard error that the blocks' own values have beyond their rounds', and its degrees of freedom."""
    values = pd.concat([slope * bootstrap.by_block(each, block_of) for slope, each in group], axis=1)
    values = values.dropna().sum(axis=1)
    if len(values) < MIN_BLOCKS:
        return 0.0, math.inf
    sizes = block_of.value_counts()[values.index]
    shares = sizes / sizes.sum()
    count = max(1 / (shares**2).sum(), 2)
    variance = ((shares * (values - values @ shares)) ** 2).sum() * count / (count - 1)
    return math.sqrt(max(variance - _resampled_variance(group), 0)), count - 1


def _spread(value: float, least: np.ndarray, most: np.ndarray, terms: Sequence[Term], level: float) -> Spread:
    terms = [(slope, part) for slope, estimate in terms for part in estimate.parts or [estimate]]
    within = _within_blocks(value, least, most, terms, level)
    if math.isnan(within.down):
        return Spread(value, within, level)
    return Spread(value, _summed([within, *(_between_blocks(group, level) for group in _interleaved(terms))]), level)


def direction(above: Sequence[Estimate], below: Sequence[Estimate]) -> str | None:
    """How timeouts bound a ratio or a difference: ">=", "<=", "" if not at all, and None if on both sides."""
    at_least, at_most = any(each.bound for each in above), any(each.bound for each in below)
    if at_least and at_most:
        return None
    if at_least:
        return ">="
    return "<=" if at_most else ""


def difference(one: Estimate, other: Estimate, level: float) -> Spread:
    with np.errstate(invalid="ignore"):
        least, most = one.least - other.most, one.most - other.least
    return _spread(one.value - other.value, least, most, [(1, one), (-1, other)], level)


def ratio(above: Sequence[Estimate], below: Sequence[Estimate], level: float) -> Ratio | None:
    """None where there is none: a statistic is not positive, or both sides lie among timeouts."""
    bound = direction(above, below)
    if bound is None or not all(each.value > 0 for each in (*above, *below)):
        return None
    value = math.prod(each.value for each in above) / math.prod(each.value for each in below)
    with np.errstate(divide="ignore", invalid="ignore"):
        least = sum(np.log(each.least) for each in above) - sum(np.log(each.most) for each in below)
        most = sum(np.log(each.most) for each in above) - sum(np.log(each.least) for each in below)
    terms = [(1 / each.value, each) for each in above] + [(-1 / each.value, each) for each in below]
    return Ratio(value, bound, _spread(math.log(value), np.asarray(least), np.asarray(most), terms, level))


def ends(found: Estimate, level: float) -> tuple[float, float]:
    """The interval of one configuration's statistic."""
    low, high = _spread(found.value, found.least, found.most, [(1, found)], level).interval
    if math.isnan(low):
        return low, high
    if found.q is not None and found.q != 0.5:
        end = _woodruff_end(found, found.q, level)
        low, high = (low, max(high, end)) if found.q > 0.5 else (min(low, end), high)
    if found.arm.values[0] >= 0 and low < found.value / 2:  # this far down, widen by a factor, which cannot pass zero
        by_factor = 0.0
        if math.isfinite(low) and found.value > 0:
            with np.errstate(divide="ignore"):
                logs = np.log(found.least), np.log(found.most)
            by_factor = math.exp(_spread(math.log(found.value), *logs, [(1 / found.value, found)], level).interval[0])
        low = max(low, min(found.value / 2, by_factor))
    return max(low, _quickest_possible(found, level)), min(high, found.arm.ceiling)


def _quickest_possible(found: Estimate, level: float) -> float:
    """The least attempt on a quick day of the machine, if there are too many rounds for all to lie above the quantile.

    A median on the step below a timer has a huge error, and Student's t would take its lower end far below any attempt.
    """
    least, drift = found.arm.values[0], found.arm.drift
    if found.q is None or found.parts or least <= 0 or (1 - found.q) ** found.rounds > (1 - level) / 20:
        return -math.inf
    return float(least * math.exp(-_z(level) * math.hypot(drift.run_spread, drift.pair_spread)))


def _woodruff_end(found: Estimate, q: float, level: float) -> float:
    """The quantile at the outer end of the interval for a tail's share.

    Resampling cannot reach past the samples, and a tail that sits in two rounds has been seen only twice.
    """
    arm, rounds = found.arm, found.rounds
    n = len(arm.values)
    variance = max((bootstrap.excess(found.index, q) ** 2).sum() * rounds / (rounds - 1), n * q * (1 - q))
    share = q + math.copysign(stdtrit(rounds - 1, (1 + level) / 2) * math.sqrt(variance) / n, q - 0.5)
    if not 0 < share < 1:
        return math.copysign(math.inf, share - q)
    end, bound = bootstrap.quantile(arm, share)
    return math.inf if bound and q > 0.5 else end


def interval(arm: Arm, q: float | None, level: float) -> tuple[float, float, float]:
    """One configuration's quantile `q`, or with None its mean, and the ends of its interval."""
    found = bootstrap.estimate(arm, bootstrap.resample(arm)[0], q, level)
    return found.value, *ends(found, level)
