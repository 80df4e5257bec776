"""A model's outputs on a whole split, and the metrics that follow from them."""

import zlib
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hqnn.models.classifier import Classifier
from hqnn.training.runtime import DivergedError, Stream, repeatable_threads, seeded

# Large batches let the engine find more equal inputs; these bound the classical layers' memory.
_BATCH_VALUES = 2**20
_BATCH_SAMPLES = 2048


class Judgement(NamedTuple):
    """`confusion[true, predicted]` counts samples. Averages leave out the classes that never occur."""

    loss: float
    confusion: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    def metrics(self, split: str) -> dict[str, float]:
        right, true, predicted = self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0)
        either = true + predicted
        return {
            f"{split}_loss": self.loss,
            f"{split}_accuracy": self.accuracy,
            f"{split}_balanced_accuracy": float(np.mean(right[true > 0] / true[true > 0])),
            f"{split}_f1": float(np.mean(2 * right[either > 0] / either[either > 0])),
        }


def judge(model: Classifier, outputs: Tensor, labels: np.ndarray | Tensor) -> Judgement:
    labels = torch.as_tensor(labels, device=outputs.device)
    rows = model.rows(labels)
    outputs, labels = outputs[rows], labels[rows]
    predicted, true = (answers.long() for answers in model.decisions(outputs, labels))
    size = len(model.classes)
    confusion = torch.bincount(true * size + predicted, minlength=size**2).reshape(size, size)
    return Judgement(model.loss(outputs, labels).item(), confusion.cpu().numpy())


@torch.no_grad()
def model_outputs(model: Classifier, features: np.ndarray) -> Tensor:
    """One pass over `features`. Its shots are drawn from the seed, the weights and the features alone."""
    features = np.ascontiguousarray(features, dtype=np.float32)
    weights = 0
    for parameter in model.parameters():
        weights = zlib.crc32(parameter.detach().cpu().numpy().tobytes(), weights)
    size = max(1, min(_BATCH_SAMPLES, _BATCH_VALUES // model.width))
    device = model.config.device
    model.eval()
    with seeded(model.config.seed, Stream.EVALUATION, weights, zlib.crc32(features.data), device=device):
        batches = (
            torch.tensor(features[at : at + size], device=device) for at in range(0, len(features), size)
        )
        outputs = torch.cat([model(batch) for batch in batches])
    if not outputs.isfinite().all():
        error = DivergedError(
            "The model's outputs are NaN or infinite. Try a lower trainer.lr, or data.scaling."
        )
        error.rows = (~outputs.isfinite()).any(1).nonzero()[:, 0].tolist()
        raise error
    return outputs


def predict_scores(model: Classifier, features: np.ndarray, *, threads: int | None = None) -> np.ndarray:
    """Confidences, (samples, classes). On a trial's own split they are those of its `predictions.npz`."""
    with repeatable_threads(threads):
        return model.scores(model_outputs(model, features)).cpu().numpy()
