"""What the training loop asks of whatever takes the steps, and torch's way of taking them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hqnn.backends.registry import PENNYLANE_DEVICES
from hqnn.config.schema import TrainerConfig
from hqnn.models.base import Model
from hqnn.training.evaluation import Judge, model_outputs
from hqnn.training.optimizer import Optimizer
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

    def __init__(self, model: Model, config: TrainerConfig, train: Judge, val: Judge) -> None:
        self.model, self.config, self.train, self.val = model, config, train, val

    @abstractmethod
    def descend(self, done: int, rates: Sequence[float]) -> Epochs:
        """Train for one epoch at each rate, after `done` earlier ones."""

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
        model, optimizer, (rate,), seen = self.model.train(), self._optimizer, rates, []
        with seeded(model.seed, Stream.EPOCH, done, device=model.device):
            order = torch.randperm(len(self.train.rows))
            for rows in torch.from_numpy(self.train.rows)[order].split(self.config.batch_size):
                outputs = model(self._features.index_select(0, rows).to(model.device))
                loss = self.train.loss(outputs, rows)
                if not math.isfinite(loss.item()):
                    return Epochs(outputs[None], [loss.item()])
                if loss.requires_grad:  # a frozen circuit with no head has nothing to learn
                    gradients = torch.autograd.grad(loss, optimizer.parameters, materialize_grads=True)
                    optimizer.step(gradients, rate)
                seen.append(outputs.detach())
        outputs = torch.cat(seen)[order.argsort()]
        return Epochs(outputs[None], [self.train.loss(outputs).item()])

    def state(self) -> Weights:
        return self._optimizer.state()


def trainable(model: torch.nn.Module) -> list[torch.nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def weights_of(model: Model) -> Weights:
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}
