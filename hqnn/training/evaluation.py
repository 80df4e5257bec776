"""A model's outputs on a whole split, and the metrics that follow from them."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.data import Split
from hqnn.models.base import Model
from hqnn.task import Metric
from hqnn.training.runtime import DivergedError, Stream, repeatable_threads, seeded

NOT_FINITE = "The model's outputs are NaN or infinite. Try a lower trainer.lr, or data.scaling."


class Judge:
    """Scores outputs on those `rows` of a split that the model's objective is about."""

    def __init__(self, model: Model, split: Split, part: str) -> None:
        self.model, self.part, self.features, self.labels = model, part, split.features, split.labels
        self.rows = model.objective.rows(split.labels)
        self.targets = model.objective.targets(split.labels)
        self.weights = None
        if split.weights is not None and len(self.rows):
            self.weights = torch.as_tensor(
                split.weights / split.weights[self.rows].mean(), dtype=torch.float32
            )

    def loss(self, outputs: Tensor, rows: Tensor | None = None) -> Tensor:
        """Of the outputs for just these rows, or for all that are judged."""
        rows = torch.from_numpy(self.rows) if rows is None else rows
        weights = None if self.weights is None else self.weights.index_select(0, rows).to(outputs.device)
        return self.model.objective.loss(
            outputs, self.targets.index_select(0, rows).to(outputs.device), weights
        )

    def metrics(self, outputs: Tensor, metrics: Iterable[Metric] | None = None) -> dict[str, float]:
        """The loss and these metrics, or all of the task's, from the outputs for the whole split."""
        outputs = outputs[self.rows]
        judged = self.model.objective.judged(outputs, self.labels[self.rows])
        loss = self.loss(outputs).item()
        return {f"{self.part}_loss": loss} | self.model.task.scored(self.part, *judged, metrics)

    def curves(self, outputs: Tensor, losses: list[float], metrics: list[Metric]) -> list[dict[str, float]]:
        """The same for each epoch, from its loss and its outputs for the judged rows."""
        objective = self.model.objective
        read = objective.ranked if all(metric.reads_winner for metric in metrics) else objective.judged
        labels, scores = read(outputs.flatten(0, 1), self.labels[self.rows])
        stacked = scores.reshape(len(losses), len(labels), *scores.shape[1:])
        scored = self.model.task.scored_each(self.part, labels, stacked, metrics)
        return [{f"{self.part}_loss": loss, **each} for loss, each in zip(losses, scored, strict=True)]

    def facts(self, outputs: Tensor) -> dict[str, Any]:
        judged = self.model.objective.judged(outputs[self.rows], self.labels[self.rows])
        return self.model.task.facts(self.part, *judged)


@torch.no_grad()
def model_outputs(model: Model, features: np.ndarray) -> Tensor:
    """One pass over `features`. Its shots are drawn from the seed, the weights and the features alone."""
    features = np.ascontiguousarray(features, dtype=np.float32)
    weights = 0
    for parameter in model.parameters():
        weights = zlib.crc32(parameter.detach().cpu().numpy().tobytes(), weights)
    size, device = model.evaluation_batch, model.device
    model.eval()
    with seeded(model.seed, Stream.EVALUATION, weights, zlib.crc32(features.data), device=device):
        batches = (
            torch.tensor(features[at : at + size], device=device) for at in range(0, len(features), size)
        )
        outputs = torch.cat([model(batch) for batch in batches])
    if not outputs.isfinite().all():
        error = DivergedError(NOT_FINITE)
        error.rows = (~outputs.isfinite()).any(1).nonzero()[:, 0].tolist()
        raise error
    return outputs


def predict_scores(model: Model, features: np.ndarray, *, threads: int | None = None) -> np.ndarray:
    """Confidences, (samples, classes), or a regression's values. On a trial's own split they are those of
    its `predictions.npz`."""
    with repeatable_threads(threads):
        return model.scores(model_outputs(model, features)).cpu().numpy()
