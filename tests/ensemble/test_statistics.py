import math

import numpy as np
import pytest
from scipy import stats

import ensemble


@pytest.mark.parametrize(("right", "samples"), [(0, 30), (26, 30), (400, 400), (1, 1)])
def test_wilson_interval_matches_scipy(right, samples):
    expected = stats.binomtest(right, samples).proportion_ci(0.9, method="wilson")
    assert ensemble.wilson_interval(right / samples, samples, 0.9)[1:] == pytest.approx(expected)


def test_paired_test_matches_scipy():
    first, second = np.random.default_rng(0).random((2, 5))
    expected = stats.ttest_rel(first, second)
    assert ensemble.paired_test(first, second) == pytest.approx(
        ((first - second).mean(), *expected.confidence_interval(), expected.pvalue)
    )


def test_without_spread_nothing_is_called_certain():
    assert math.isnan(ensemble.mean_interval([0.9]).low)
    assert math.isnan(ensemble.paired_test([0.9], [0.8]).p_value)
    assert ensemble.paired_test([0.9, 0.8], [0.9, 0.8]).p_value == 1
    assert ensemble.paired_test([0.9, 0.8, 0.7], [0.8, 0.7, 0.6]).p_value == 0.25


@pytest.mark.parametrize(("wins", "losses"), [(9, 2), (0, 6), (4, 4)])
def test_mcnemar_is_the_binomial_test_of_the_discordant_samples(wins, losses):
    first, second = [True] * wins + [False] * losses + [True] * 50, [False] * wins + [True] * (losses + 50)
    result = ensemble.mcnemar(first, second)
    assert result.p_value == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)
    assert result.low < result.difference == pytest.approx((wins - losses) / len(first))
    assert ensemble.mcnemar(first, first).p_value == 1


def test_mcnemars_interval_covers_the_true_difference():
    outcomes = np.random.default_rng(0).choice(3, size=(1000, 100), p=[0.08, 0.03, 0.89])
    results = [ensemble.mcnemar(outcome != 1, outcome != 0) for outcome in outcomes]
    assert 0.94 < np.mean([result.low <= 0.05 <= result.high for result in results]) < 0.985
