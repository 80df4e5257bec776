"""The metrics. Each equals scikit-learn's of the same meaning, and also gives every row's influence on it.

A row's influence is the metric's derivative by that row's weight. Influences sum to zero, and their squares
to the variance that the choice of rows causes, so one rule gives intervals for all metrics.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np


class Measured(NamedTuple):
    """`value` is NaN where the rows do not define it, as one class alone defines no ROC curve."""

    value: float
    influence: np.ndarray


@dataclass(frozen=True)
class Metric:
    """
    Attributes:
        measure: Takes labels, (rows,), and scores: (rows, classes), or (rows,) for a regression.
        perfect: The best possible value: 1 where more is better, and 0 for a loss.
        is_rate: Whether it lies in [0, 1].
        reads_winner: Whether only each row's top class counts.
        by_class: Whether each class weighs the same, however few rows it has.
        takes_stacks: Whether `measure` takes several sets of scores along a first axis, and gives a list.
    """

    name: str
    title: str
    task: str
    measure: Callable[[np.ndarray, np.ndarray], Measured]
    perfect: float = 1.0
    is_rate: bool = False
    reads_winner: bool = False
    by_class: bool = False
    takes_stacks: bool = False

    def values(self, labels: np.ndarray, stacked: np.ndarray) -> list[float]:
        """Of each set of scores along the first axis."""
        if self.takes_stacks:
            return self.measure(labels, stacked).value  # type: ignore[return-value]
        return [self.measure(labels, scores).value for scores in stacked]

    @property
    def sign(self) -> int:
        """Times a value, this gives a number of which more is better."""
        return 1 if self.perfect else -1

    @property
    def is_percentage(self) -> bool:
        return self.name.endswith("accuracy")

    def column(self, part: str, condition: str | None = None) -> str:
        """Its name for `train`, `val` or `test`, perhaps on an `eval_backend`: `test_accuracy/lima`."""
        return f"{part}_{self.name}" + (f"/{condition}" if condition else "")

    def worth(self, labels: np.ndarray) -> float:
        """How many rows these are worth: one row moves a rate by about the inverse of this at most."""
        if not self.by_class:
            return len(labels)
        counts = np.unique(labels, return_counts=True)[1]
        return float(len(counts) * counts.min())

    def show(self, value: float) -> str:
        if self.is_percentage:
            return f"{100 * value:.1f}%"
        return f"{value:.3f}" if self.perfect else _digits(value)

    def show_lead(self, lead: float) -> str:
        """A difference; of accuracies, in percentage points."""
        if self.is_percentage:
            return f"{round(100 * lead, 1) + 0.0:+.1f}"
        return f"{round(lead, 3) + 0.0:+.3f}" if self.perfect else "+" * (lead >= 0) + _digits(lead + 0.0)


@cache
def with_positive(metric: Metric, positive: int) -> Metric:
    """`metric` for two classes of which this one is to be found. Only PR AUC depends on which."""
    if metric.name != "pr_auc" or positive:
        return metric
    return replace(metric, measure=lambda labels, scores: metric.measure(1 - labels, scores[:, ::-1]))


def positive_class(counts: np.ndarray) -> int:
    """The second, unless there are two and the first is rare."""
    return int(counts.argmin()) if len(counts) == 2 and is_imbalanced(counts) else 1


def is_imbalanced(counts: np.ndarray) -> bool:
    """Whether the rarest class has under half the rows of the commonest."""
    return bool(2 * counts.min() < counts.max())


def metric_of(column: str) -> Metric | None:
    """The metric in a column such as `val_rmse` or `test_accuracy/lima`."""
    part, _, name = column.partition("/")[0].partition("_")
    return METRICS.get(name) if part in ("train", "val", "test") else None


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}"


def _mean(values: np.ndarray) -> Measured:
    mean = values.mean(-1, dtype=np.float64)
    return Measured(mean.tolist(), (values - mean[..., None]) / values.shape[-1])


def _accuracy(labels: np.ndarray, scores: np.ndarray) -> Measured:
    return _mean(scores.argmax(-1) == labels)


def _balanced_accuracy(labels: np.ndarray, scores: np.ndarray) -> Measured:
    right, counts = scores.argmax(-1) == labels, np.bincount(labels)
    hits = [np.bincount(labels, each) for each in right.reshape(-1, len(labels))]
    recalls, present = (
        np.reshape(hits, (*right.shape[:-1], -1)) / np.maximum(counts, 1),
        np.count_nonzero(counts),
    )
    influence = (right - recalls[..., labels]) / (present * counts[labels])
    return Measured((recalls.sum(-1) / present).tolist(), influence)


def _f1(labels: np.ndarray, scores: np.ndarray) -> Measured:
    """The macro average, over the classes that are true or predicted somewhere."""
    winners, classes = scores.argmax(1), scores.shape[1]
    right = winners == labels
    either = np.bincount(labels, minlength=classes) + np.bincount(winners, minlength=classes)
    each, present = 2 * np.bincount(labels, right, classes) / np.maximum(either, 1), np.count_nonzero(either)
    influence = (2 * right - each[labels]) / either[labels] - each[winners] / either[winners]
    return Measured(float(each.sum() / present), influence / present)


def _log_loss(labels: np.ndarray, scores: np.ndarray) -> Measured:
    given = scores[np.arange(len(labels)), labels].astype(np.float64)
    return _mean(-np.log(np.maximum(given, np.finfo(np.float32).eps)))


def _one_against_rest(area: Callable[[np.ndarray, np.ndarray], Measured]) -> Callable[..., Measured]:
    """The mean over the classes present. Of two, the second is the positive one."""

    def measure(labels: np.ndarray, scores: np.ndarray) -> Measured:
        counts = np.bincount(labels, minlength=scores.shape[1])
        positives = np.flatnonzero(counts)
        if len(positives) < 2:
            return Measured(math.nan, np.zeros(len(labels)))
        if len(counts) == 2:
            positives = positives[1:]
        value, influence = 0.0, np.zeros(len(labels))
        for positive in positives:
            found = area(labels == positive, np.unique(scores[:, positive], return_inverse=True)[1])
            value, influence = value + found.value, influence + found.influence
        return Measured(value / len(positives), influence / len(positives))

    return measure


def _roc_area(positive: np.ndarray, rank: np.ndarray) -> Measured:
    """`rank` numbers the distinct scores from the lowest. The influences are DeLong's."""
    hits, misses = (np.bincount(rank, side) / side.sum() for side in (positive, ~positive))
    beaten = (np.cumsum(misses) - misses / 2)[rank]
    beaten_by = 1 - (np.cumsum(hits) - hits / 2)[rank]
    area = float(beaten[positive].mean())
    sizes = np.where(positive, positive.sum(), (~positive).sum())
    return Measured(area, (np.where(positive, beaten, beaten_by) - area) / sizes)


def _average_precision(positive: np.ndarray, rank: np.ndarray) -> Measured:
    hits = np.bincount(rank, positive)
    called = np.cumsum(np.bincount(rank)[::-1])[::-1]
    precision = np.cumsum(hits[::-1])[::-1] / called
    area = float(hits @ precision / hits.sum())
    # A row also moves the precision at every positive that scores no higher.
    gained, diluted = np.cumsum(hits / called)[rank], np.cumsum(hits * precision / called)[rank]
    return Measured(area, (positive * (precision[rank] - area + gained) - diluted) / hits.sum())


def _rmse(targets: np.ndarray, values: np.ndarray) -> Measured:
    square, influence = _mean((values - targets) ** 2)
    root = np.sqrt(square)
    return Measured(root.tolist(), influence / np.where(root > 0, 2 * root, 1)[..., None])


def _mae(targets: np.ndarray, values: np.ndarray) -> Measured:
    return _mean(abs(values - targets))


def _r2(targets: np.ndarray, values: np.ndarray) -> Measured:
    errors, deviations = (values - targets) ** 2, (targets - targets.mean()) ** 2
    if not np.ptp(targets):
        return Measured(math.nan, np.zeros(len(targets)))
    left = float(errors.sum() / deviations.sum())
    return Measured(1 - left, (left * deviations - errors) / deviations.sum())


def _rate(name: str, title: str, measure: Callable[..., Measured], **traits: bool) -> Metric:
    return Metric(name, title, "classification", measure, 1.0, True, **traits)


METRICS = {
    metric.name: metric
    for metric in (
        _rate("accuracy", "accuracy", _accuracy, reads_winner=True, takes_stacks=True),
        _rate(
            "balanced_accuracy",
            "balanced accuracy",
            _balanced_accuracy,
            reads_winner=True,
            by_class=True,
            takes_stacks=True,
        ),
        _rate("f1", "F1", _f1, reads_winner=True, by_class=True),
        _rate("roc_auc", "ROC AUC", _one_against_rest(_roc_area), by_class=True),
        _rate("pr_auc", "PR AUC", _one_against_rest(_average_precision), by_class=True),
        Metric("log_loss", "log loss", "classification", _log_loss, perfect=0.0),
        Metric("rmse", "RMSE", "regression", _rmse, perfect=0.0, takes_stacks=True),
        Metric("mae", "MAE", "regression", _mae, perfect=0.0, takes_stacks=True),
        Metric("r2", "R²", "regression", _r2),
    )
}
