"""The two tasks. `hqnn.models.objectives` has the part of each that needs torch: outputs and loss."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from hqnn.task.metrics import METRICS, Metric, is_imbalanced, with_positive

Classes = tuple[int, ...] | tuple[str, ...]

_MOST_CONFUSION_CLASSES = 50  # beyond, the matrix would outgrow the predictions that it comes from


class Task:
    name: ClassVar[str]
    plain_metric: ClassVar[Metric]  # every epoch records it, whatever the trial's metric
    classes: Classes
    positive = 1

    @staticmethod
    def from_notes(notes: dict[str, Any]) -> "Task":
        """The task that `notes()` described."""
        if "centre" in notes:
            return Regression(notes["centre"], notes["spread"])
        return Classification(tuple(notes["classes"]), notes.get("positive", 1))

    def notes(self) -> dict[str, Any]:
        return asdict(self)  # type: ignore[call-overload]

    def scored(
        self, part: str, labels: np.ndarray, scores: np.ndarray, metrics: Iterable[Metric] | None = None
    ) -> dict[str, float]:
        """These metrics, or all of this task's, by their columns, as far as the rows define them."""
        metrics = metrics or (metric for metric in METRICS.values() if metric.task == self.name)
        return self.scored_each(part, labels, scores[None], metrics)[0]

    def scored_each(
        self, part: str, labels: np.ndarray, stacked: np.ndarray, metrics: Iterable[Metric]
    ) -> list[dict[str, float]]:
        """The same for each of several sets of scores."""
        scored: list[dict[str, float]] = [{} for _ in stacked]
        for metric in metrics:
            column, values = metric.column(part), with_positive(metric, self.positive).values(labels, stacked)
            for each, value in zip(scored, values, strict=True):
                if math.isfinite(value):
                    each[column] = value
        return scored

    def facts(self, part: str, labels: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
        return {}

    def usual_metric(self, labels: np.ndarray) -> Metric:
        """What `metric=auto` means for data with these labels."""
        return METRICS["balanced_accuracy"] if self.needs_balance(labels) else self.plain_metric

    def needs_balance(self, labels: np.ndarray) -> bool:
        """What `trainer.class_weight=auto` means for them."""
        return False

    def columns(self, scores: np.ndarray, winners: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Scores as `hqnn predict` shows them. A vote names its `winners`, having broken ties."""
        raise NotImplementedError


@dataclass(frozen=True)
class Classification(Task):
    """Labels are indexes into `classes`, and scores are (rows, classes), each row summing to 1."""

    name = "classification"
    plain_metric = METRICS["accuracy"]
    classes: Classes
    positive: int = 1  # see `positive_class`

    def facts(self, part: str, labels: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
        if (size := len(self.classes)) > _MOST_CONFUSION_CLASSES:
            return {}
        counts = np.bincount(labels * size + scores.argmax(1), minlength=size**2)
        return {f"{part}_confusion": counts.reshape(size, size).tolist()}

    def needs_balance(self, labels: np.ndarray) -> bool:
        return is_imbalanced(np.unique(labels, return_counts=True)[1])

    def columns(self, scores: np.ndarray, winners: np.ndarray | None = None) -> dict[str, np.ndarray]:
        winners = scores.argmax(1) if winners is None else winners
        return {
            "label": np.array(self.classes)[winners],
            "confidence": scores[np.arange(len(winners)), winners],
            **{f"confidence_{name}": column for name, column in zip(self.classes, scores.T, strict=True)},
        }


@dataclass(frozen=True)
class Regression(Task):
    """Labels and scores are (rows,), in the target's units. Models learn (target − centre) / spread."""

    name = "regression"
    plain_metric = METRICS["rmse"]
    classes = ()
    centre: float
    spread: float

    @classmethod
    def fit(cls, targets: np.ndarray) -> "Regression":
        return cls(float(targets.mean()), float(targets.std()) or 1.0)

    def columns(self, scores: np.ndarray, winners: np.ndarray | None = None) -> dict[str, np.ndarray]:
        return {"prediction": scores}


def constant_scores(metric: Metric, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """The best one row of scores for a model that ignores its features and has seen these labels."""
    if metric.task == Regression.name:
        return np.asarray(np.median(labels) if metric.name == "mae" else labels.mean())
    return np.bincount(labels, minlength=n_classes) / len(labels)


def balancing_weights(labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each class index, the factor that gives all classes the same total weight."""
    totals = np.bincount(labels, weights)
    return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1))
