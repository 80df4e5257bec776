"""95% intervals for accuracies, which vary with the seed and with the luck of a finite test set."""

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from ensemble import Interval, mcnemar, mean_interval, wilson_interval
from hqnn.report.design import REPEAT, TRIAL, Design, Outcomes


def over_repeats(rows: pd.DataFrame, metric: str) -> Interval:
    """Average within each repeat, then take Student's interval over repeats.

    Trials of one repeat share a split or initial weights, so they are not independent evidence.
    """
    interval = mean_interval(rows[metric].groupby(rows[REPEAT], sort=False).mean())
    return Interval(*np.clip(interval, 0.0, 1.0 if metric.endswith("accuracy") else math.inf).tolist())


def seeds_note(rows: pd.DataFrame) -> str:
    seeds = rows[REPEAT].nunique()
    return f"Bars are 95% intervals over {seeds} seeds." if seeds > 1 else "A single seed: no intervals."


def read_outcomes(design: Design, rows: pd.DataFrame, split: str = "test") -> dict[str, Outcomes]:
    """The rows' outcomes by repeat."""
    return mean_by_repeat(rows[REPEAT], (design.outcomes(trial, split) for trial in rows[TRIAL]))


def mean_by_repeat(repeats: Iterable[str], outcomes: Iterable[Outcomes]) -> dict[str, Outcomes]:
    """For each repeat, the mean of its trials' outcomes on each sample."""
    groups: dict[str, list[Outcomes]] = {}
    for repeat, each in zip(repeats, outcomes, strict=True):
        groups.setdefault(repeat, []).append(each)
    return {repeat: _by_sample(group) for repeat, group in groups.items()}


def accuracy_interval(repeats: Collection[Outcomes]) -> Interval:
    """One configuration's accuracy, from its outcomes in each repeat."""
    seeds = mean_interval([outcomes.mean() for outcomes in repeats])
    samples = wilson_interval(seeds.estimate, len(_by_sample(repeats)))
    estimate, low, high = _both(seeds, samples, repeats)
    return Interval(estimate, max(0.0, low), min(1.0, high))


def difference_interval(first: Sequence[Outcomes], second: Sequence[Outcomes]) -> Interval:
    """How much more accurate the first is, from outcomes on the same samples in each repeat."""
    if len(first) == 1 and all(side[0].isin([0, 1]).all() for side in (first, second)):
        return Interval(*mcnemar(first[0], second[0][first[0].index])[:3])
    return gain_interval([ours - theirs for ours, theirs in zip(first, second, strict=True)])


def gain_interval(gains: Sequence[Outcomes], level: float = 0.95) -> Interval:
    """A difference in accuracy, from each repeat's difference on each sample."""
    seeds = mean_interval([gain.mean() for gain in gains], level)
    estimate, low, high = _both(seeds, mean_interval(_by_sample(gains), level), gains)
    return Interval(estimate, max(-1.0, low), min(1.0, high))


def sign(difference: Interval) -> int:
    """1 or -1 if the whole interval lies on that side of zero; 0 if the difference is within the noise."""
    return int(difference.low > 0) - int(difference.high < 0)


def judge_gain(gain: Interval, repeats: int, above: str, below: str) -> str:
    if not sign(gain):
        return "within noise"
    return (above if sign(gain) > 0 else below) + (", on a single seed" if repeats == 1 else "")


def _by_sample(outcomes: Collection[Outcomes]) -> Outcomes:
    ids, sample = np.unique(np.concatenate([each.index.to_numpy() for each in outcomes]), return_inverse=True)
    values = np.concatenate([each.to_numpy() for each in outcomes])
    return pd.Series(np.bincount(sample, values) / np.bincount(sample), ids)


def _both(seeds: Interval, samples: Interval, repeats: Collection[Outcomes]) -> Interval:
    """Seeds that share a test set are blind to its luck, so the two margins add in quadrature.

    Where each repeat has its own split, their spread already holds both. The samples' margin is
    then only a floor, for a few repeats that agree by chance.
    """
    own_splits = len({outcomes.index.to_numpy().tobytes() for outcomes in repeats}) == len(repeats)
    join = max if own_splits else math.hypot
    spread = 0.0 if math.isnan(seeds.high) else seeds.high - seeds.estimate
    below = join(samples.estimate - samples.low, spread)
    above = join(samples.high - samples.estimate, spread)
    return Interval(seeds.estimate, seeds.estimate - below, seeds.estimate + above)
