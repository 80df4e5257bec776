"""Summaries across data splits. Each function gives one row of a table; NaN stands for "unknown"."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np

import ensemble
from hqnn.voting.evaluation import Outcome, Spread

Row = dict[str, Any]

_PAPER_TEST_SIZE = 30


def accuracy_row(outcomes: Sequence[Outcome]) -> Row:
    """The 95% interval covers both the finite test set and, given several splits, their scatter."""
    by_split = [float(outcome.hits.mean()) for outcome in outcomes]
    across = ensemble.mean_interval(by_split)
    # Splits of one data set share test samples, and a sample seen twice is no new evidence.
    distinct = np.unique(np.concatenate([outcome.test_ids for outcome in outcomes])).size
    within = ensemble.wilson_interval(min(across.estimate, 1.0), distinct)
    return {
        "test_accuracy": across.estimate,
        "test_low": max(0.0, float(np.fmin(across.low, within.low))),
        "test_high": min(1.0, float(np.fmax(across.high, within.high))),
        "val_accuracy": float(np.mean([outcome.val_accuracy for outcome in outcomes])),
        "test_accuracy_first_30": float(np.mean([o.hits[:_PAPER_TEST_SIZE].mean() for o in outcomes])),
        "splits": len(outcomes),
        "ensembles": sum(len(outcome.accuracies) for outcome in outcomes),
        "by_split": by_split,
    }


def comparison_row(first: Mapping[int, Outcome], second: Mapping[int, Outcome]) -> Row:
    """First minus second. It counts as real only if it shows across test samples and across splits."""
    pairs = [(first[split], second[split]) for split in first if split in second]
    test, result = _over_samples(pairs)
    if len(pairs) > 1:
        across = ensemble.paired_test(*np.transpose([(a.hits.mean(), b.hits.mean()) for a, b in pairs]))
        low, high = min(result.low, across.low), max(result.high, across.high)
        result = ensemble.Comparison(across.difference, low, high, max(result.p_value, across.p_value))
        test = "t over samples and splits"
    # Two rules of one size were given the same ensembles; otherwise only the splits pair up.
    leads = np.concatenate(
        [
            a.accuracies - b.accuracies if a.size == b.size > 1 else [a.hits.mean() - b.hits.mean()]
            for a, b in pairs
        ]
    ).round(12)
    record = {
        "wins": int((leads > 0).sum()),
        "ties": int((leads == 0).sum()),
        "losses": int((leads < 0).sum()),
    }
    return result._asdict() | {"test": test} | record


def voting_verdict(comparison: Mapping[str, Any]) -> str:
    """Of plurality against averaging. An unknown p-value is NaN, or None in a stored vote."""
    if comparison["p_value"] is not None and comparison["p_value"] < 0.05:
        return "voting wins" if comparison["difference"] > 0 else "averaging wins"
    return "within noise"


def spread_row(spreads: Sequence[Spread]) -> Row:
    """`impact_difference` is wrong minus right, which Qin et al. expect to be positive."""
    sums = np.array([spread.impact_sums for spread in spreads])
    counts = np.array([spread.impact_counts for spread in spreads])
    totals = counts.sum(axis=2)
    with_both = totals.all(axis=1)
    right, wrong = (sums[with_both] / totals[with_both]).T
    known = bool(with_both.any())
    gap = ensemble.paired_test(wrong, right) if known else ensemble.Comparison(nan, nan, nan, nan)
    return {
        "members": max(spread.members for spread in spreads),
        "disagreement": float(np.mean([spread.disagreement for spread in spreads])),
        "impact_right": float(right.mean()) if known else nan,
        "impact_wrong": float(wrong.mean()) if known else nan,
        "impact_difference": gap.difference,
        "impact_low": gap.low,
        "impact_high": gap.high,
        "histogram_right": counts[:, 0].sum(axis=0).tolist(),
        "histogram_wrong": counts[:, 1].sum(axis=0).tolist(),
    }


def _over_samples(pairs: Sequence[tuple[Outcome, Outcome]]) -> tuple[str, ensemble.Comparison]:
    first, second = (np.concatenate([pair[side].hits for pair in pairs]) for side in (0, 1))
    if len(pairs) == 1 and np.isin([first, second], (0, 1)).all():
        return "McNemar", ensemble.mcnemar(first, second)
    sample = np.unique(np.concatenate([pair[0].test_ids for pair in pairs]), return_inverse=True)[1]
    leads = np.bincount(sample, first - second) / np.bincount(sample)
    # One imagined win and one loss, as in McNemar's interval: full agreement is not certainty.
    result = ensemble.paired_test([*leads, 1, 0], [*np.zeros_like(leads), 0, 1])
    return "t over samples", result._replace(difference=float(leads.mean()))
