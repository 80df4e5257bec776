"""Confidence intervals and paired tests for accuracies. All are two-sided."""

from math import nan, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special  # scipy.stats takes five times as long to import


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Comparison(NamedTuple):
    """The mean of first minus second, its interval, and the p-value of "no difference"."""

    difference: float
    low: float
    high: float
    p_value: float


def wilson_interval(accuracy: float, samples: int, level: float = 0.95) -> Interval:
    """Wilson's score interval for an accuracy measured on `samples` independent samples."""
    if samples < 1 or not 0 <= accuracy <= 1:
        raise ValueError(f"need an accuracy in [0, 1] and at least one sample, got {accuracy} of {samples}")
    spread = float(special.ndtri(_quantile(level))) ** 2 / samples
    centre = (accuracy + spread / 2) / (1 + spread)
    half = sqrt(spread * accuracy * (1 - accuracy) + spread**2 / 4) / (1 + spread)
    return Interval(accuracy, max(0.0, min(accuracy, centre - half)), min(1.0, max(accuracy, centre + half)))


def mean_interval(values: ArrayLike, level: float = 0.95) -> Interval:
    """Student's interval for the mean of independent repeats. One value has NaN for bounds."""
    repeats = np.asarray(values, dtype=np.float64)
    if repeats.ndim != 1 or not repeats.size:
        raise ValueError(f"need a non-empty list of values, got shape {repeats.shape}")
    mean, quantile = float(repeats.mean()), _quantile(level)
    if repeats.size == 1:
        return Interval(mean, nan, nan)
    half = float(special.stdtrit(repeats.size - 1, quantile)) * _standard_error(repeats)
    return Interval(mean, mean - half, mean + half)


def paired_test(first: ArrayLike, second: ArrayLike, level: float = 0.95) -> Comparison:
    """Student's paired test, such as of two methods' accuracies on the same seeds.

    One pair gives NaN for the bounds and the p-value. Equal non-zero differences, for which t is
    undefined, get the sign test's p-value.
    """
    differences = _differences(first, second)
    interval = mean_interval(differences, level)
    if differences.size == 1:
        return Comparison(*interval, nan)
    if np.ptp(differences) < 1e-12:
        return Comparison(*interval, 1.0 if abs(interval.estimate) < 1e-12 else 0.5 ** (differences.size - 1))
    t = abs(interval.estimate) / _standard_error(differences)
    return Comparison(*interval, float(2 * special.stdtr(differences.size - 1, -t)))


def mcnemar(first_right: ArrayLike, second_right: ArrayLike, level: float = 0.95) -> Comparison:
    """McNemar's exact test of two classifiers on the same samples, given where each was right.

    The interval is Bonett and Price's adjusted Wald interval for paired proportions.
    """
    differences = _differences(np.asarray(first_right, dtype=bool), np.asarray(second_right, dtype=bool))
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    p_value = min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))
    total = differences.size + 2
    centre = (wins - losses) / total
    half = float(special.ndtri(_quantile(level))) * sqrt(((wins + losses + 2) / total - centre**2) / total)
    return Comparison(float(differences.mean()), max(-1.0, centre - half), min(1.0, centre + half), p_value)


def _differences(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    left, right = np.asarray(first, dtype=np.float64), np.asarray(second, dtype=np.float64)
    if left.ndim != 1 or not left.size or left.shape != right.shape:
        raise ValueError(f"need two non-empty lists of one length, got shapes {left.shape} and {right.shape}")
    return left - right


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) / sqrt(values.size)


def _quantile(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, got {level}")
    return (1 + level) / 2
