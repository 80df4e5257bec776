"""What the training loop asks of whatever takes the steps, and torch's way of taking them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hqnn.backends.registry import PENNYLANE_DEVICES
from hqnn.config.schema import TrainerConfig
from hqnn.models.base import Model
from hqnn.training.evaluation import Judge, model_outputs
from hqnn.training.optimizer import Optimizer
from hqnn.training.plateau import Plateau
from hqnn.training.runtime import Stream, seeded

Weights = dict[str, Tensor]


class Epochs(NamedTuple):
    """Outputs, (epochs, a judge's rows, outputs), and their losses. A loss that is not finite is the last.

    `whole` holds the last epoch's outputs for all of the split, if `model_outputs` gave them.
    """

    outputs: Tensor
    losses: list[float]
    whole: Tensor | None = None


class Steps(ABC):
    """Updates a model's weights in place. Only one that `runs_ahead` is asked for several epochs at once."""

    runs_ahead = False
    _steps_at_once = 1  # of drawn batches, where some may be past the plateau

    def __init__(self, model: Model, config: TrainerConfig, train: Judge, val: Judge) -> None:
        self.model, self.config, self.train, self.val = model, config, train, val

    @abstractmethod
    def descend(self, done: int, rates: Sequence[float]) -> Epochs:
        """Train for one epoch at each rate, after `done` earlier ones."""

    def descend_drawn(self, done: int, rate: float, plateau: Plateau) -> Epochs:
        """One epoch of batches drawn with replacement, which ends at the plateau. It has no outputs."""
        model, rows, losses = self.model.train(), len(self.train.rows), np.zeros(0)
        rng = np.random.default_rng([model.seed, Stream.EPOCH, done])
        batches = rng.integers(rows, size=(plateau.window, min(rows, self.config.batch_size)))
        with seeded(model.seed, Stream.EPOCH, done, device=model.device):
            while len(losses) < len(batches) and not plateau.is_level and math.isfinite(losses.sum()):
                coming = batches[len(losses) :][: max(self._steps_at_once, plateau.sure_steps)]
                losses = np.concatenate([losses, self._take(coming, rate, plateau)])
        return Epochs(torch.empty(1, 0), [float(losses.mean())])

    @abstractmethod
    def _take(self, batches: np.ndarray, rate: float, plateau: Plateau) -> np.ndarray:
        """The losses of a step on each batch, as far as `plateau` counts them."""

    @abstractmethod
    def state(self) -> Weights:
        """The optimiser's live tensors, which a checkpoint saves and restores."""

    def validate(self, epochs: Sequence[int]) -> Epochs:
        """With the weights after each of these, counted from 0 within the last `descend`."""
        whole = model_outputs(self.model, self.val.features)
        outputs = whole[self.val.rows]
        return Epochs(outputs[None], [self.val.loss(outputs).item()], whole)

    def weights_after(self, epoch: int) -> Weights:
        return weights_of(self.model)

    def go_back_to(self, weights: Weights) -> None:
        self.model.load_state_dict(weights)

    def warm_up(self) -> None:
        """Differentiate one blank batch, so that the time of training holds no loading of kernels."""
        model, backend = self.model.eval(), self.model.blueprint.circuit.backend
        if not model.blueprint.has_circuit or backend.is_hardware or backend.name in PENNYLANE_DEVICES:
            return  # they use none, and a step costs money or minutes
        size = min(len(self.train.rows), self.config.batch_size)
        with seeded(model.seed, Stream.WARM_UP, device=model.device):
            outputs = model(torch.full((size, *model.shape), 0.5, device=model.device))
            if outputs.requires_grad:
                torch.autograd.grad(outputs.sum(), trainable(model), allow_unused=True)


class TorchSteps(Steps):
    """For any module on any device."""

    def __init__(self, model: Model, config: TrainerConfig, train: Judge, val: Judge) -> None:
        super().__init__(model, config, train, val)
        self._features = torch.as_tensor(train.features)
        self._optimizer = Optimizer(trainable(model), config)

    def descend(self, done: int, rates: Sequence[float]) -> Epochs:
        model, (rate,), seen = self.model.train(), rates, []
        with seeded(model.seed, Stream.EPOCH, done, device=model.device):
            order = torch.randperm(len(self.train.rows))
            for rows in torch.from_numpy(self.train.rows)[order].split(self.config.batch_size):
                outputs, loss = self._step(rows, rate)
                if not math.isfinite(loss):
                    return Epochs(outputs[None], [loss])
                seen.append(outputs)
        outputs = torch.cat(seen)[order.argsort()]
        return Epochs(outputs[None], [self.train.loss(outputs).item()])

    def _take(self, batches: np.ndarray, rate: float, plateau: Plateau) -> np.ndarray:
        losses = np.array([self._step(rows, rate)[1] for rows in torch.from_numpy(self.train.rows[batches])])
        return losses[: plateau.note(losses)]

    def _step(self, rows: Tensor, rate: float) -> tuple[Tensor, float]:
        model, optimizer = self.model, self._optimizer
        outputs = model(self._features.index_select(0, rows).to(model.device))
        loss = self.train.loss(outputs, rows)
        # A frozen circuit with no head has nothing to learn.
        if math.isfinite(value := loss.item()) and loss.requires_grad:
            optimizer.step(torch.autograd.grad(loss, optimizer.parameters, materialize_grads=True), rate)
        return outputs.detach(), value

    def state(self) -> Weights:
        return self._optimizer.state()


def trainable(model: torch.nn.Module) -> list[torch.nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def weights_of(model: Model) -> Weights:
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}
