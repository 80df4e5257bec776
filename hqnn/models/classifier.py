"""What training asks of a model."""

import math
from pkgutil import resolve_name

import torch
from torch import Tensor, nn

from hqnn.config import TrialConfig
from hqnn.errors import UserError

Shape = tuple[int, ...]
Classes = tuple[int, ...] | tuple[str, ...]


class Classifier(nn.Module):
    """Maps features, (batch, *shape), to outputs, by default one logit per class.

    A model with a task of its own, such as one pair of classes, overrides the methods below.
    """

    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__()
        self.config = config
        self.shape = shape
        self.classes = classes
        self.width = math.prod(shape)  # the most values that one sample becomes; it sizes evaluation batches

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(outputs, labels)

    def scores(self, outputs: Tensor) -> Tensor:
        """Confidences, (batch, classes), each row summing to 1."""
        return outputs.softmax(1)

    def rows(self, labels: Tensor) -> Tensor:
        """The mask of the samples that the model is trained and judged on."""
        return torch.ones_like(labels, dtype=torch.bool)

    def decisions(self, outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The predicted and the true answers, as indexes, from which accuracy is counted."""
        return self.scores(outputs).argmax(1), labels


def build_model(config: TrialConfig, shape: Shape, classes: Classes) -> Classifier:
    """The configured model, with weights drawn from torch's global generator."""
    return resolve_name(config.model.builder)(config, tuple(shape), tuple(classes))


def require_images(config: TrialConfig, shape: Shape) -> None:
    if len(shape) != 3:
        raise UserError(
            f"model={config.model.name} needs images, and data={config.data.name} gives {shape[0]} features "
            "per sample. For tables and PCA features use model=vqc, dressed, linear, mlp or svm."
        )
