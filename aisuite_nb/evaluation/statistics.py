"""Intervals for an arm's mean score, and for the difference between two arms.

The input is the unit of evidence. Its repeats are averaged first, as they are not independent.

A few rows seldom hold the rare bad score, so no interval goes by their spread alone: each allows
for one more row, at either end of the scale.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
POWER = 0.8
# Where the scale is unknown, only the rows can show its ends. So many hold, 95 times in 100, a
# score that one input in twenty gets.
MIN_INPUTS_WITHOUT_SCALE = 60
MAX_REACH = 10  # times the furthest score


@dataclass(frozen=True)
class Interval:
    """`low` and `high` are NaN where the inputs are too few to tell."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference(Interval):
    """`p` is corrected as the interval is. `needed` is about how many inputs would show a
    difference of `sought` four times in five."""

    n: int
    p: float
    sought: float
    needed: int | None

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Scale:
    """The least and the most that a score is `known` to reach, or else is guessed to."""

    least: float = 0.0
    most: float = 1.0
    known: bool = True

    @classmethod
    def of(cls, scores: Sequence[float]) -> "Scale":
        """Scores that all lie from 0 to 1 are taken for shares."""
        values = np.asarray(scores, dtype=float)
        if ((values >= 0) & (values <= 1)).all():
            return SHARE
        return cls(-_reach(-values), _reach(values), known=False)

    def can_tell(self, inputs: int) -> bool:
        return inputs >= (1 if self.known else MIN_INPUTS_WITHOUT_SCALE)


SHARE = Scale()


def _reach(values: np.ndarray) -> float:
    """How far above zero a score that was not seen may lie. Ratings pile up at their top, and stop
    there. A long tail goes on: by the ratio that it rose over the highest few."""
    above = np.sort(values[values > 0])
    if not len(above):
        return 0.0
    rise = above[-1] / above[-math.ceil(math.sqrt(len(above)))]
    return float(above[-1] * min(rise, MAX_REACH))


@dataclass(frozen=True)
class _Sample:
    n: int
    mean: float
    variance: float
    ends: tuple[float, float]

    def means_with(self, end: float) -> tuple[float, float, float, float]:
        """How the mean is spread, had one more row scored `end`: a Bayesian bootstrap, whose tails
        are Gaffke's bounds. Gives the beta distribution of the same mean and variance."""
        n, (least, most) = self.n, self.ends
        width, lack = most - least, end - self.mean
        centre = (self.mean + lack / (n + 1) - least) / width
        spread = (n * self.variance + n / (n + 1) * lack**2) / ((n + 1) * (n + 2)) / width**2
        centre = min(max(centre, 1e-12), 1 - 1e-12)
        size = centre * (1 - centre) / max(spread, 1e-18) - 1
        return centre * size, (1 - centre) * size, least, width

    def bounds(self, alpha: float) -> tuple[float, float]:
        below, above = map(self.means_with, self.ends)
        low, high = stats.beta.ppf(alpha / 2, *below), stats.beta.isf(alpha / 2, *above)
        return min(low, self.mean), max(high, self.mean)


def mean_interval(means: Sequence[float], scale: Scale = SHARE) -> Interval:
    """`means` has each input's mean score."""
    values = np.asarray(means, dtype=float)
    n = len(values)
    mean = float(values.mean()) if n else math.nan
    if not scale.can_tell(n):
        return Interval(mean, math.nan, math.nan)
    if scale.known and _right_or_wrong(values):
        low, high = _agresti_coull(mean, n)
    else:
        sample = _Sample(n, mean, values.var(), (scale.least, scale.most))
        low, high = sample.bounds(1 - CONFIDENCE)
    return Interval(mean, float(max(low, scale.least)), float(min(high, scale.most)))


def _right_or_wrong(*arms: np.ndarray) -> bool:
    return bool(np.isin(arms, (0, 1)).all())


def _agresti_coull(share: float, n: int) -> tuple[float, float]:
    z = stats.norm.ppf((1 + CONFIDENCE) / 2)
    centre = (share * n + z**2 / 2) / (n + z**2)
    half = z * math.sqrt(centre * (1 - centre) / (n + z**2))
    return centre - half, centre + half


def paired_difference(
    first: Sequence[float], second: Sequence[float], scale: Scale = SHARE, *, comparisons: int = 1
) -> Difference:
    """`second` less `first`, input by input. By Bonferroni's rule, all of `comparisons` such
    intervals hold together at the stated confidence."""
    a, b = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    gaps, n = b - a, len(a)
    mean = float(gaps.mean()) if n else math.nan
    if n < 2 or not scale.can_tell(n):
        return Difference(mean, math.nan, math.nan, n, math.nan, math.nan, None)
    alpha = (1 - CONFIDENCE) / comparisons
    if scale.known and _right_or_wrong(a, b):
        found = _bonett_price(gaps, alpha)
    else:
        found = _graded_difference(gaps, scale.most - scale.least, alpha)
    return replace(found, p=min(found.p * comparisons, 1.0))


def _bonett_price(gaps: np.ndarray, alpha: float) -> Difference:
    """A t interval, after one more win for each arm."""
    n, mean, padded = len(gaps), float(gaps.mean()), np.append(gaps, [1, -1])
    test = stats.ttest_1samp(padded, 0)
    low, high = map(float, np.clip(test.confidence_interval(1 - alpha), -1, 1))
    sought = _sought(mean, high)
    z = stats.norm.isf(alpha / 2) + stats.norm.ppf(POWER)
    needed = max(math.ceil((z * padded.std(ddof=1) / sought) ** 2), 2 * n)
    return Difference(mean, min(low, mean), max(high, mean), n, float(test.pvalue), sought, needed)


def _graded_difference(gaps: np.ndarray, widest: float, alpha: float) -> Difference:
    sample = _Sample(len(gaps), float(gaps.mean()), gaps.var(), (-widest, widest))
    low, high = map(float, sample.bounds(alpha))
    below, above = map(sample.means_with, sample.ends)
    p = 2 * min(stats.beta.cdf(0, *below), stats.beta.sf(0, *above))
    sought, needed = _sought(sample.mean, high), 2 * sample.n
    # By the normal approximation: the row at the far end both shifts the mean and spreads it.
    z, luck = stats.norm.isf(alpha / 2), stats.norm.ppf(POWER) * gaps.std()
    while True:
        shift = (widest + sought) / needed
        doubt = z * math.sqrt(sample.variance / needed + shift**2)
        if sought - luck / math.sqrt(needed) > shift + doubt:
            return Difference(sample.mean, low, high, sample.n, float(p), sought, needed)
        needed = math.ceil(needed * 1.05)


def _sought(mean: float, high: float) -> float:
    """Where the arms are level, ask what would find half of the gap that may still be there."""
    return abs(mean) if abs(mean) > 1e-9 else abs(high) / 2


def kappa(first: Sequence[bool], second: Sequence[bool]) -> float:
    """Cohen's kappa: agreement beyond what chance would give. NaN if both always say the same."""
    a, b = np.asarray(first), np.asarray(second)
    chance = a.mean() * b.mean() + (1 - a.mean()) * (1 - b.mean())
    return math.nan if chance == 1 else float(((a == b).mean() - chance) / (1 - chance))
