import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hqnn.analysis.selection import undominated
from hqnn.analysis.variance import REPEAT, grid_terms, surrogate_terms


def full_grid(seeds, **sizes):
    axes = {key: range(size) for key, size in sizes.items()} | {REPEAT: range(seeds)}
    return pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)


def test_variance_shares_match_a_closed_form():
    rows = full_grid(1, a=2, b=2, c=3)
    a, b = 2 * rows["a"] - 1, 2 * rows["b"] - 1
    terms = grid_terms(rows.assign(val_accuracy=3 * a + b + 2 * a * b), ["a", "b", "c"], "val_accuracy")
    shares = {term.keys: term.share for term in terms if term.share > 1e-12}
    assert shares == pytest.approx({("a",): 9 / 14, ("b",): 1 / 14, ("a", "b"): 4 / 14})
    assert all(np.isnan(term.p_value) for term in terms)


def test_a_key_with_two_values_gets_the_paired_t_tests_p_value():
    rows = full_grid(5, a=2)
    rows["val_accuracy"] = np.random.default_rng(0).normal(rows["a"])
    (term,) = grid_terms(rows, ["a"], "val_accuracy")
    assert term.p_value == pytest.approx(
        stats.ttest_rel(*rows["val_accuracy"].to_numpy().reshape(2, 5)).pvalue
    )


def test_pure_noise_rarely_makes_any_key_matter():
    rng, rows = np.random.default_rng(0), full_grid(3, a=3, b=3, c=2)
    studies = [rows.assign(val_accuracy=rng.normal(rows[REPEAT])) for _ in range(200)]
    assert (
        sum(
            min(term.p_value for term in grid_terms(s, ["a", "b", "c"], "val_accuracy")) < 0.05
            for s in studies
        )
        <= 16
    )


def test_the_forest_is_not_fooled_by_a_key_that_a_sampler_moved_with_the_real_one():
    rng = np.random.default_rng(0)
    rate = rng.random(80)
    configs = pd.DataFrame(
        {"rate": rate, "idle": (rate + rng.normal(0, 0.2, 80) > 0.5) * 1, "val_accuracy": rate}
    )
    terms, fit = surrogate_terms(configs, ["rate", "idle"], "val_accuracy")
    assert fit > 0.9 and terms[0].share > 0.95


def test_the_pareto_front_is_what_nothing_dominates():
    rng = np.random.default_rng(0)
    configs = pd.DataFrame(rng.integers(12, size=(40, 2)), columns=["cost", "val_accuracy"]).drop_duplicates()
    points = set(configs.itertuples(index=False, name=None))
    expected = {p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)}
    assert (
        set(configs.iloc[undominated(configs.to_numpy() * [1, -1])].itertuples(index=False, name=None))
        == expected
    )
