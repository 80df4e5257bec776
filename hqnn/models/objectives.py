"""What a model's outputs mean under its task: how many there are, their loss, and the scores they give."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hqnn.task import Regression, Task


class Objective(nn.Module):
    n_outputs: int

    def targets(self, labels: np.ndarray) -> Tensor:
        """Labels as `loss` takes them."""
        raise NotImplementedError

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        """The mean over the rows, whose `weights` average 1 over their split."""
        if weights is None:
            return self.row_loss(outputs, targets, "mean")
        return (self.row_loss(outputs, targets, "none").reshape(len(weights), -1) * weights[:, None]).mean()

    def row_loss(self, outputs: Tensor, targets: Tensor, reduction: str) -> Tensor:
        return nn.functional.mse_loss(outputs, targets, reduction=reduction)

    def scores(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def rows(self, labels: np.ndarray) -> np.ndarray:
        """The samples that the model is trained and judged on."""
        return np.arange(len(labels))

    def ranked(self, outputs: Tensor, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `judged`, for metrics that read only each row's top class."""
        return self.judged(outputs, labels)

    def judged(self, outputs: Tensor, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels and the scores that the metrics are taken of."""
        return labels, self.scores(outputs).numpy(force=True)


class Logits(Objective):
    """One logit per class, trained with cross-entropy."""

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.n_outputs = n_classes

    def targets(self, labels: np.ndarray) -> Tensor:
        return torch.as_tensor(labels)

    def row_loss(self, outputs: Tensor, targets: Tensor, reduction: str) -> Tensor:
        return nn.functional.cross_entropy(outputs, targets, reduction=reduction)

    def scores(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def ranked(self, outputs: Tensor, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return labels, outputs.numpy(force=True)


class Value(Objective):
    """One output, the standardised target, trained with squared loss."""

    n_outputs = 1

    def __init__(self, task: Regression) -> None:
        super().__init__()
        self.task = task

    def targets(self, labels: np.ndarray) -> Tensor:
        return torch.as_tensor((labels[:, None] - self.task.centre) / self.task.spread, dtype=torch.float32)

    def scores(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0].double() * self.task.spread + self.task.centre


class Questions(Objective):
    """Yes-or-no questions about the class. Outputs lie in [-1, 1] and train towards ±1, as in QUILT."""

    answers: Tensor  # (classes, questions): ±1, or 0 for a class that the model never sees

    def __init__(self, answers: Tensor) -> None:
        super().__init__()
        self.register_buffer("answers", answers, persistent=False)
        self.n_outputs = answers.shape[1]

    def targets(self, labels: np.ndarray) -> Tensor:
        return self.answers.cpu()[torch.as_tensor(labels)]

    def scores(self, outputs: Tensor) -> Tensor:
        # Readout mitigation can push an expectation past ±1, and ±1 itself could rule out every class.
        chances = ((1 + outputs[:, None] * self.answers) / 2).clamp(1e-6, 1).prod(2)
        sharing = (self.answers[:, None] == self.answers).all(2).sum(1)
        support = chances * self.answers.any(1) / sharing
        return support / support.sum(1, keepdim=True)

    def rows(self, labels: np.ndarray) -> np.ndarray:
        return np.flatnonzero(self.targets(labels).any(1).numpy())

    def judged(self, outputs: Tensor, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.n_outputs > 1:
            return super().judged(outputs, labels)
        scores = (1 + torch.cat([-outputs, outputs], 1).clamp(-1, 1)) / 2
        return (self.targets(labels)[:, 0] > 0).long().numpy(), scores.numpy(force=True)


class Quadratic(Objective):
    """A row's loss is the sum over its outputs of `squares`·e² + `slopes`·e, where e is output − aim.

    `aims` are (classes, outputs), to which the other two broadcast. The logits are outputs @ `readout`.
    """

    terms: Tensor  # (classes, 3, outputs)
    readout: Tensor  # (outputs, classes)

    def __init__(
        self, aims: ArrayLike, readout: ArrayLike, squares: ArrayLike = 1.0, slopes: ArrayLike = 0.0
    ) -> None:
        super().__init__()
        terms = np.stack(np.broadcast_arrays(aims, squares, slopes), 1)
        for name, values in (("terms", terms), ("readout", readout)):
            self.register_buffer(name, torch.tensor(np.asarray(values, np.float32)), persistent=False)
        self.n_outputs = terms.shape[2]

    def targets(self, labels: np.ndarray) -> Tensor:
        return self.terms.cpu()[torch.as_tensor(labels)]

    def row_loss(self, outputs: Tensor, targets: Tensor, reduction: str) -> Tensor:
        aims, squares, slopes = targets.unbind(1)
        losses = ((squares * (outputs - aims) + slopes) * (outputs - aims)).sum(1)
        return losses.mean() if reduction == "mean" else losses

    def scores(self, outputs: Tensor) -> Tensor:
        return (outputs @ self.readout).softmax(1)


def usual_objective(task: Task) -> Objective:
    return Value(task) if isinstance(task, Regression) else Logits(len(task.classes))
