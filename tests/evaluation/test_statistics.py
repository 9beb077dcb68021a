"""Seeded simulations: the intervals must hold the truth about as often as they claim."""

import math

import numpy as np
import pytest
from scipy import stats

from aisuite_nb.evaluation.statistics import Scale, kappa, mean_interval, paired_difference

RUNS, LEAST = 300, 0.92


def coverage(truth, interval):
    rng = np.random.default_rng(7)
    return np.mean([(found := interval(rng)).low <= truth <= found.high for _ in range(RUNS)])


@pytest.mark.parametrize("n", [*range(10, 31), 100])
def test_right_or_wrong_is_covered_whatever_the_true_share(n):
    shares, covered = np.linspace(0.001, 0.999, 999), 0
    for right in range(n + 1):
        found = mean_interval([1] * right + [0] * (n - right))
        covered += (
            stats.binom.pmf(right, n, shares) * (found.low <= shares) * (shares <= found.high)
        )
    assert covered.min() >= LEAST
    assert covered.mean() <= 0.97


# Each with its true mean.
SHARES = {
    "high, with rare zeros": (lambda r, n: r.uniform(0.9, 1, n) * (r.random(n) > 0.05), 0.9025),
    "high, with many zeros": (lambda r, n: r.uniform(0.9, 1, n) * (r.random(n) > 0.25), 0.7125),
    "near zero": (lambda r, n: r.beta(0.2, 3, n), 0.0625),
    "even": (lambda r, n: r.random(n), 0.5),
    "repeats, rarely hard": (lambda r, n: r.binomial(10, 0.9 * (r.random(n) > 0.1)) / 10, 0.81),
}
OTHER_SCALES = {
    "ratings": (lambda r, n: r.integers(1, 6, n), 3),
    "points, with rare zeros": (lambda r, n: r.uniform(90, 100, n) * (r.random(n) > 0.02), 93.1),
    "a long tail": (lambda r, n: r.lognormal(0, 2, n), math.exp(2)),
    "errors, rarely huge": (lambda r, n: -r.random(n) - 100 * (r.random(n) < 0.05), -5.5),
}


@pytest.mark.parametrize(
    ("name", "n"),
    [(name, n) for name in SHARES for n in (10, 20, 100)] + [(name, 60) for name in OTHER_SCALES],
)
def test_skewed_scores_and_their_differences_are_covered(name, n):
    draw, truth = (SHARES | OTHER_SCALES)[name]

    def mean(rng):
        return mean_interval(scores := draw(rng, n), Scale.of(scores))

    def difference(rng):
        steady, scores = rng.uniform(0.89, 0.91, n), draw(rng, n)
        return paired_difference(steady, scores, Scale.of([*steady, *scores]))

    assert coverage(truth, mean) >= LEAST
    assert coverage(truth - 0.9, difference) >= LEAST


def test_with_many_rows_an_interval_is_hardly_wider_than_students():
    scores = np.random.default_rng(0).random(500)
    found = mean_interval(scores)
    assert (found.high - found.low) / (2 * 1.96 * stats.sem(scores)) == pytest.approx(1, abs=0.06)


def test_few_rows_on_no_known_scale_tell_nothing():
    scores = np.linspace(90, 100, 59)
    assert math.isnan(mean_interval(scores, Scale.of(scores)).low)
    assert not paired_difference(scores - 50, scores, Scale.of(scores)).is_clear


@pytest.mark.parametrize(
    ("n", "wins", "losses"), [(15, 0.1, 0.0), (40, 0.2, 0.05), (100, 0.1, 0.1)]
)
def test_a_paired_difference_is_covered(n, wins, losses):
    def interval(rng):
        gaps = rng.choice([1, -1, 0], n, p=[wins, losses, 1 - wins - losses])
        return paired_difference(gaps == -1, gaps == 1)

    assert coverage(wins - losses, interval) >= LEAST


def test_many_equal_arms_seldom_yield_any_winner():
    rng, false = np.random.default_rng(3), 0
    for _ in range(100):
        arms = rng.random((4, 60)) < rng.beta(2, 1, 60)
        pairs = [(a, b) for a in range(4) for b in range(a)]
        gaps = [paired_difference(arms[a], arms[b], comparisons=6) for a, b in pairs]
        false += any(gap.is_clear for gap in gaps)
    assert false <= 8


def test_the_rows_that_it_asks_for_are_enough():
    def draw(rng, n):
        gaps = rng.choice([1, -1, 0], n, p=[0.2, 0.1, 0.7])
        return paired_difference(gaps == -1, gaps == 1)

    seen = paired_difference([0] * 10 + [1] * 5 + [1] * 35, [1] * 10 + [0] * 5 + [1] * 35)
    rng = np.random.default_rng(1)
    assert not seen.is_clear
    assert 0.7 <= np.mean([draw(rng, seen.needed).is_clear for _ in range(200)]) <= 0.92


def test_the_rows_that_it_asks_for_are_enough_for_graded_scores():
    def draw(n):
        return paired_difference(rng.uniform(0.3, 0.7, n), rng.uniform(0.35, 0.75, n))

    rng, spread = np.random.default_rng(1), np.linspace(0.3, 0.7, 20)
    needed = paired_difference(spread, rng.permutation(spread) + 0.05).needed
    assert 0.7 <= np.mean([draw(needed).is_clear for _ in range(200)]) <= 0.92


@pytest.mark.parametrize("scores", [[1.0] * 5, [0.0] * 5, [0.3, 0.7, 0.5], [2.5] * 60])
def test_identical_arms_are_neither_nan_nor_certain(scores):
    gap = paired_difference(scores, scores, Scale.of(scores))
    assert gap.low < gap.mean == 0 < gap.high
    assert gap.needed > len(scores)
    found = mean_interval(scores, Scale.of(scores))
    assert found.low < found.high


def test_three_wins_of_three_prove_nothing():
    assert not paired_difference([0] * 3, [1] * 3).is_clear


def test_kappa():
    assert kappa([True, True, False, False], [True, False, False, False]) == pytest.approx(0.5)
