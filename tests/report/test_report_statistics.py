import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hqnn.report.design import REPEAT
from hqnn.report.pareto import pareto_front
from hqnn.report.uncertainty import accuracy_interval, difference_interval, over_repeats, sign
from hqnn.report.variance import grid_terms, surrogate_terms


def full_grid(seeds, **sizes):
    axes = {key: range(size) for key, size in sizes.items()} | {REPEAT: range(seeds)}
    return pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)


def test_one_seed_gets_wilsons_interval():
    interval = accuracy_interval([pd.Series([1.0] * 90 + [0.0] * 10)])
    assert interval[1:] == pytest.approx(tuple(stats.binomtest(90, 100).proportion_ci(method="wilson")))


def test_seeds_that_agree_on_one_test_set_do_not_narrow_its_interval():
    outcomes = pd.Series([1.0] * 27 + [0.0] * 3)
    assert accuracy_interval([outcomes] * 5) == pytest.approx(accuracy_interval([outcomes]))


def test_one_sample_won_in_every_seed_is_within_the_noise():
    ours, theirs = pd.Series([1.0] * 91 + [0.0] * 9), pd.Series([1.0] * 90 + [0.0] * 10)
    assert sign(difference_interval([ours] * 5, [theirs] * 5)) == 0


@pytest.mark.parametrize("own_splits", [False, True])
def test_intervals_cover_the_true_accuracy(own_splits):
    """A sample is right if it is easier than the seed's skill, so the true accuracy is the mean skill."""
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        difficulty = rng.random(300)
        splits = [np.arange(100) + 100 * seed * own_splits for seed in range(3)]
        repeats = [pd.Series(difficulty[ids] < rng.normal(0.8, 0.02), ids, dtype=float) for ids in splits]
        _, low, high = accuracy_interval(repeats)
        covered += low <= 0.8 <= high
    assert covered >= 188


def test_trials_of_one_seed_count_as_one_piece_of_evidence():
    rows = pd.DataFrame({REPEAT: list("aabbcc"), "x": [11, 13, 12, 14, 16, 18]})
    expected = stats.t.interval(0.95, 2, loc=14, scale=stats.sem([2, 3, 7]))
    assert over_repeats(rows, "x")[1:] == pytest.approx(expected)


def test_an_accuracys_interval_stays_between_0_and_1():
    rows = pd.DataFrame({REPEAT: ["a", "b"], "val_accuracy": [0.5, 0.8]})
    assert over_repeats(rows, "val_accuracy") == (0.65, 0.0, 1.0)


def test_variance_shares_match_a_closed_form():
    rows = full_grid(1, a=2, b=2, c=3)
    a, b = 2 * rows["a"] - 1, 2 * rows["b"] - 1
    terms = grid_terms(rows.assign(val_accuracy=3 * a + b + 2 * a * b), ["a", "b", "c"])
    shares = {term.keys: term.share for term in terms if term.share > 1e-12}
    assert shares == pytest.approx({("a",): 9 / 14, ("b",): 1 / 14, ("a", "b"): 4 / 14})
    assert all(np.isnan(term.p_value) for term in terms)


def test_a_key_with_two_values_gets_the_paired_t_tests_p_value():
    rows = full_grid(5, a=2)
    rows["val_accuracy"] = np.random.default_rng(0).normal(rows["a"])
    (term,) = grid_terms(rows, ["a"])
    assert term.p_value == pytest.approx(
        stats.ttest_rel(*rows["val_accuracy"].to_numpy().reshape(2, 5)).pvalue
    )


def test_pure_noise_rarely_makes_any_key_matter():
    rng, rows = np.random.default_rng(0), full_grid(3, a=3, b=3, c=2)
    studies = [rows.assign(val_accuracy=rng.normal(rows[REPEAT])) for _ in range(200)]
    assert sum(min(term.p_value for term in grid_terms(s, ["a", "b", "c"])) < 0.05 for s in studies) <= 16


def test_the_forest_is_not_fooled_by_a_key_that_a_sampler_moved_with_the_real_one():
    rng = np.random.default_rng(0)
    rate = rng.random(80)
    configs = pd.DataFrame(
        {"rate": rate, "idle": (rate + rng.normal(0, 0.2, 80) > 0.5) * 1, "val_accuracy": rate}
    )
    terms, fit = surrogate_terms(configs, ["rate", "idle"])
    assert fit > 0.9 and terms[0].share > 0.95


def test_the_pareto_front_is_what_nothing_dominates():
    rng = np.random.default_rng(0)
    configs = pd.DataFrame(rng.integers(12, size=(40, 2)), columns=["cost", "val_accuracy"]).drop_duplicates()
    points = set(configs.itertuples(index=False, name=None))
    expected = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)}
    assert set(pareto_front(configs, "cost").itertuples(index=False, name=None)) == expected
