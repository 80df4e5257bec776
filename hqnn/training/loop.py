"""Gradient descent, epoch by epoch."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from hqnn.backends.registry import PENNYLANE_DEVICES
from hqnn.config.schema import TrainerConfig
from hqnn.data import Split
from hqnn.errors import UserError
from hqnn.models.classifier import Classifier
from hqnn.training.evaluation import judge, model_outputs
from hqnn.training.optimizer import Optimizer
from hqnn.training.runtime import DivergedError, Stream, executions, quantum_layers, seeded

OnEpoch = Callable[[int, dict[str, float]], bool | None]


@dataclass
class Progress:
    """What training has done so far. `val_outputs` belong to the present weights."""

    epochs: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0
    train_executions: int = 0
    val_executions: int = 0
    val_outputs: Tensor | None = None
    pruned: bool = False
    facts: dict[str, Any] = field(default_factory=dict)


class Trainer:
    def __init__(self, model: Classifier, config: TrainerConfig, train: Split, val: Split) -> None:
        self.model, self.config, self.val = model, config, val
        self.features = torch.as_tensor(train.features)
        self.labels = torch.as_tensor(train.labels)
        self.rows = model.rows(self.labels).nonzero()[:, 0]
        self.optimizer = Optimizer([p for p in model.parameters() if p.requires_grad], config)
        self.progress = Progress()
        if not len(self.rows) or not model.rows(torch.as_tensor(val.labels)).any():
            raise UserError("The model's task has no training or no validation samples. Enlarge the splits.")

    def warm_up(self) -> None:
        """Differentiate one blank batch, so that `Progress.seconds` holds no loading of kernels."""
        model, config = self.model.eval(), self.model.config
        if not config.has_circuit or config.backend.is_hardware or config.backend.name in PENNYLANE_DEVICES:
            return  # they use none, and a step costs money or minutes
        size = min(len(self.rows), self.config.batch_size)
        with seeded(config.seed, Stream.WARM_UP, device=config.device):
            outputs = model(torch.full((size, *model.shape), 0.5, device=config.device))
            if outputs.requires_grad:
                torch.autograd.grad(outputs.sum(), self.optimizer.parameters, allow_unused=True)

    def run_epoch(self) -> dict[str, float]:
        """Train for one more epoch and return its metrics; the training ones are running averages."""
        model, progress = self.model, self.progress
        done = len(progress.epochs)
        counted, started = executions(model), self._clock()
        with seeded(model.config.seed, Stream.EPOCH, done, device=model.config.device):
            order = self.rows[torch.randperm(len(self.rows))]
            outputs = self._descend(order, done)
        progress.seconds += self._clock() - started
        progress.train_executions += executions(model) - counted

        train = judge(model, outputs, self.labels[order])
        metrics = {"train_loss": train.loss, "train_accuracy": train.accuracy}
        progress.val_outputs = None
        if (done + 1) % self.config.eval_every == 0 or done + 1 == self.config.epochs:
            counted = executions(model)
            progress.val_outputs = model_outputs(model, self.val.features)
            progress.val_executions += executions(model) - counted
            val = judge(model, progress.val_outputs, self.val.labels)
            metrics |= {"val_loss": val.loss, "val_accuracy": val.accuracy}
        progress.epochs.append(metrics)
        return metrics

    def _descend(self, order: Tensor, epoch: int) -> Tensor:
        model, optimizer, device = self.model.train(), self.optimizer, self.model.config.device
        lr = optimizer.rate(epoch)
        seen = []
        for rows in order.split(self.config.batch_size):
            outputs = model(self.features.index_select(0, rows).to(device))
            loss = model.loss(outputs, self.labels.index_select(0, rows).to(device))
            if not math.isfinite(loss.item()):
                raise DivergedError(
                    f"The loss became {'NaN' if loss.isnan() else 'infinite'} in epoch {epoch + 1}. "
                    f"Try a lower trainer.lr than {self.config.lr}."
                )
            if loss.requires_grad:  # a frozen circuit with no head has nothing to learn
                optimizer.step(torch.autograd.grad(loss, optimizer.parameters, materialize_grads=True), lr)
            seen.append(outputs.detach())
        return torch.cat(seen)

    def _clock(self) -> float:
        """Seconds on a clock that stands still while circuits are traced, planned or transpiled."""
        return time.perf_counter() - sum(layer.setup_seconds for layer in quantum_layers(self.model))
