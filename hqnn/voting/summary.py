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
    """First minus second, paired by split, or by test sample where there is only one split."""
    pairs = [(first[split], second[split]) for split in first if split in second]
    if len(pairs) > 1:
        test = "t over splits"
        result = ensemble.paired_test(*np.transpose([(a.hits.mean(), b.hits.mean()) for a, b in pairs]))
    elif np.isin(hits := np.array([outcome.hits for outcome in pairs[0]]), (0, 1)).all():
        test, result = "McNemar", ensemble.mcnemar(*hits)
    else:
        test, result = "t over samples", ensemble.paired_test(*hits)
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
