"""Intervals against closed forms, and against the known truth of a simulated world."""

import importlib
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from hqnn.analysis import verdicts
from hqnn.analysis.estimates import Measurement, Rows, estimate, lead
from hqnn.task import METRICS

ACCURACY = METRICS["accuracy"]


def measured(right, seed=0, split="only", first_row=0, groups=None):
    right = np.asarray(right, float)
    labels = np.ones(len(right), int)
    value, influence = ACCURACY.measure(labels, np.stack([1 - right, right], axis=1))
    rows = Rows(first_row + np.arange(len(right)), labels, groups)
    return Measurement(split, (("seed", seed),), value, rows, influence)


def paired(wins, losses, rows, seeds=1):
    ours, theirs = np.ones((2, rows))
    theirs[:wins], ours[wins : wins + losses] = 0, 0
    return lead(ACCURACY, *([measured(side, seed) for seed in range(seeds)] for side in (ours, theirs)))


@pytest.mark.parametrize(("right", "rows"), [(0, 20), (17, 20), (36, 36), (850, 1000)])
def test_one_seed_gets_wilsons_interval(right, rows):
    expected = stats.binomtest(right, rows).proportion_ci(method="wilson")
    found = estimate(ACCURACY, [measured(np.arange(rows) < right)]).interval()
    assert found == pytest.approx((right / rows, *expected), abs=1e-7)


def test_a_plain_quantity_gets_students_interval():
    times, rows = [3.1, 2.7, 3.6, 2.9], measured([1, 0]).rows
    repeats = [Measurement("only", (("seed", seed),), time, rows) for seed, time in enumerate(times)]
    expected = stats.ttest_1samp(times, 0).confidence_interval()
    assert estimate(None, repeats).interval()[1:] == pytest.approx(expected)
    assert math.isnan(estimate(None, repeats[:1]).interval().low)


def test_a_plain_quantity_on_overlapping_splits_gets_nadeau_and_bengios_correction():
    times = [3.1, 2.7]
    splits = [Measurement(str(n), (), times[n], measured([1] * 10, first_row=8 * n).rows) for n in (0, 1)]
    error = math.sqrt((1 / 2 + 0.2 / 0.8) * np.var(times, ddof=1))
    assert estimate(None, splits).interval()[1:] == pytest.approx(stats.t.interval(0.95, 1, 2.9, error))


@pytest.mark.parametrize(("wins", "losses", "rows"), [(0, 0, 30), (4, 0, 100), (100, 50, 1000), (2, 9, 40)])
def test_a_lead_gets_bonett_and_prices_interval(wins, losses, rows):
    won, lost = (wins + 1) / (rows + 2), (losses + 1) / (rows + 2)
    error = math.sqrt((won + lost - (won - lost) ** 2) / (rows + 2))
    expected = stats.norm.interval(0.95, won - lost, error)
    found = paired(wins, losses, rows)
    assert found.interval()[1:] == pytest.approx(expected, abs=1e-3)
    assert (found.p_value() < 0.05) == (expected[0] * expected[1] > 0)


def test_identical_seeds_add_no_evidence():
    once, thrice = (paired(4, 0, 100, seeds).interval() for seeds in (1, 3))
    assert thrice == pytest.approx(once)
    assert verdicts.verdict(thrice, 0.02) == "undecided"


def test_seeds_that_tie_on_different_rows_are_not_taken_for_identical():
    rng = np.random.default_rng(0)
    seeds = [measured(rng.permutation(1000) < 850, seed) for seed in range(3)]
    assert estimate(ACCURACY, seeds).scatters[0].variance > 0


def test_a_scatter_of_rounding_error_does_not_widen_a_lead():
    same = [measured(np.ones(400), seed) for seed in range(2)]
    rounded = [same[0], same[1]._replace(value=1 - 1e-16)]
    exact = lead(ACCURACY, same, same).interval()
    assert lead(ACCURACY, same, rounded).interval() == pytest.approx(exact)


def test_splits_count_each_tested_row_once():
    right = np.arange(100) < 80
    one = estimate(ACCURACY, [measured(right)])
    apart = estimate(ACCURACY, [measured(right, split=str(n), first_row=100 * n) for n in range(4)])
    same = estimate(ACCURACY, [measured(right, split=str(n)) for n in range(4)])
    assert (apart.rows, same.rows) == (400, 100)
    assert apart.row_variance == pytest.approx(one.row_variance / 4)
    assert same.interval() == pytest.approx(one.interval())


def test_copies_of_a_row_in_one_group_count_once():
    right = np.arange(40) < 30
    copied = estimate(ACCURACY, [measured(right.repeat(10), groups=np.arange(40).repeat(10))])
    assert copied.row_variance == pytest.approx(stats.sem(right) ** 2)


@pytest.mark.parametrize(
    ("wins", "losses", "expected"), [(10, 5, "ahead"), (3, 6, "behind"), (4, 4, "level")]
)
def test_the_remedys_rows_decide_and_half_of_them_do_not(wins, losses, expected):
    level = verdicts.shared_level(9)
    times = 1 + verdicts.remedy(paired(wins, losses, 100), level, 0.02).rows / 100

    def verdict(copies):
        return verdicts.verdict(paired(wins * copies, losses * copies, 100 * copies).interval(level), 0.02)

    assert (verdict(math.ceil(times)), verdict(int(times / 2))) == (expected, "undecided")


@pytest.fixture
def simulate(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts" / "benchmarks")
    return importlib.import_module("verdicts").simulate


@pytest.mark.parametrize("design", ["sampler, 3 splits", "pruner, 3 seeds"])
def test_intervals_hold_the_truth_after_a_search_or_pruning(design, simulate):
    found = simulate(design, studies=10, seed=0)
    assert found["score"] >= 0.8 and found["false ahead"] <= 0.2


@pytest.mark.parametrize(("design", "power"), [("one split, one seed", 0.8), ("5 seeds", 0.75)])
def test_intervals_hold_the_truth_in_simulated_studies(design, power, simulate):
    """The bounds allow for the luck of 100 studies. docs/verdicts.md has the full benchmark."""
    found = simulate(design, studies=100, seed=0)
    assert found["score"] >= 0.9 and found["leads"] >= 0.9
    assert found["false ahead"] <= 0.08 and found["power"] >= power
