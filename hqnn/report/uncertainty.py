"""95% intervals for accuracies, which vary with the seed and with the luck of a finite test set."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ensemble import Interval, mcnemar, mean_interval, wilson_interval
from hqnn.report.design import REPEAT, TRIAL
from hqnn.results import read_predictions, trial_dir

# Indexed by sample id: 1.0 where a trial was right, else 0.0.
Outcomes = pd.Series


def over_repeats(rows: pd.DataFrame, metric: str) -> Interval:
    """Average within each repeat, then take Student's interval over repeats.

    Trials of one repeat share a split and initial weights, so they are not independent evidence.
    """
    return mean_interval(rows[metric].groupby(rows[REPEAT], sort=False).mean())


def read_outcomes(study_dir: Path, rows: pd.DataFrame, split: str = "test") -> list[Outcomes]:
    parts = [getattr(read_predictions(trial_dir(study_dir, t.trial_id)), split) for t in rows[TRIAL]]
    return [pd.Series(part.correct, index=part.ids, dtype=float) for part in parts]


def accuracy_interval(repeats: Sequence[Outcomes]) -> Interval:
    """One configuration's accuracy, from its outcomes in each repeat."""
    seeds = mean_interval([outcomes.mean() for outcomes in repeats])
    samples = wilson_interval(seeds.estimate, len(_by_sample(repeats)))
    estimate, low, high = _both(seeds, samples, repeats)
    return Interval(estimate, max(0.0, low), min(1.0, high))


def difference_interval(first: Sequence[Outcomes], second: Sequence[Outcomes]) -> Interval:
    """How much more accurate the first is, from outcomes on the same samples in each repeat."""
    if len(first) == 1:
        return Interval(*mcnemar(first[0], second[0][first[0].index])[:3])
    return gain_interval([ours - theirs for ours, theirs in zip(first, second, strict=True)])


def gain_interval(gains: Sequence[Outcomes]) -> Interval:
    """A difference in accuracy, from each repeat's difference on each sample."""
    seeds = mean_interval([gain.mean() for gain in gains])
    estimate, low, high = _both(seeds, mean_interval(_by_sample(gains)), gains)
    return Interval(estimate, max(-1.0, low), min(1.0, high))


def sign(difference: Interval) -> int:
    """1 or -1 if the whole interval lies on that side of zero; 0 if the difference is within the noise."""
    return int(difference.low > 0) - int(difference.high < 0)


def _by_sample(repeats: Sequence[Outcomes]) -> Outcomes:
    return pd.concat(repeats).groupby(level=0).mean()


def _both(seeds: Interval, samples: Interval, repeats: Sequence[Outcomes]) -> Interval:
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
