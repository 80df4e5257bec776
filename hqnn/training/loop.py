"""Gradient descent, epoch by epoch."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.backends.registry import PENNYLANE_DEVICES
from hqnn.config.schema import TrainerConfig
from hqnn.data import Split
from hqnn.errors import UserError
from hqnn.models.base import Model
from hqnn.task import Metric
from hqnn.training.evaluation import Judge, model_outputs
from hqnn.training.optimizer import Optimizer
from hqnn.training.runtime import DivergedError, Stream, executions, quantum_layers, seeded
from hqnn.training.stopping import Stopping


@dataclass
class Progress:
    """What fitting has done so far. `val_outputs` belong to the weights that are to be kept."""

    epochs: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    train_executions: int = 0
    val_executions: int = 0
    val_outputs: Tensor | None = None
    pruned: bool = False
    facts: dict[str, Any] = field(default_factory=dict)


class Trainer:
    """`best` holds the weights of the epoch to keep, where that need not be the last."""

    def __init__(self, model: Model, config: TrainerConfig, metric: Metric, train: Split, val: Split) -> None:
        self.model, self.config, self.val_features = model, config, val.features
        self.features = torch.as_tensor(train.features)
        self.train, self.val = Judge(model, train, "train"), Judge(model, val, "val")
        if not len(self.train.rows) or not len(self.val.rows):
            raise UserError("The model's task has no training or no validation samples. Enlarge the splits.")
        self.metrics = list(dict.fromkeys([model.task.plain_metric, metric]))
        self.optimizer = Optimizer([p for p in model.parameters() if p.requires_grad], config)
        self.stopping = Stopping(config, math.ceil(len(self.train.rows) / config.batch_size))
        self.progress = Progress()
        self.best: dict[str, Tensor] = {}

    def warm_up(self) -> None:
        """Differentiate one blank batch, so that `Progress.seconds` holds no loading of kernels."""
        model, backend = self.model.eval(), self.model.blueprint.circuit.backend
        if not model.blueprint.has_circuit or backend.is_hardware or backend.name in PENNYLANE_DEVICES:
            return  # they use none, and a step costs money or minutes
        size = min(len(self.train.rows), self.config.batch_size)
        with seeded(model.seed, Stream.WARM_UP, device=model.device):
            outputs = model(torch.full((size, *model.shape), 0.5, device=model.device))
            if outputs.requires_grad:
                torch.autograd.grad(outputs.sum(), self.optimizer.parameters, allow_unused=True)

    def run_epoch(self) -> None:
        """Train for one more epoch and note its metrics; the training ones are running averages."""
        model, progress, stopping = self.model, self.progress, self.stopping
        counted, started = executions(model), self._clocks()
        with seeded(model.seed, Stream.EPOCH, stopping.done, device=model.device):
            order = self.train.rows[torch.randperm(len(self.train.rows)).numpy()]
            outputs = self._descend(torch.from_numpy(order))
        seconds, cpu_seconds = np.maximum(0, self._clocks() - started).tolist()
        progress.seconds, progress.cpu_seconds = (
            progress.seconds + seconds,
            progress.cpu_seconds + cpu_seconds,
        )
        progress.train_executions += executions(model) - counted

        metrics, val_outputs = self.train.metrics(outputs, self.metrics, order), None
        if stopping.validates_next:
            counted = executions(model)
            val_outputs = model_outputs(model, self.val_features)
            progress.val_executions += executions(model) - counted
            metrics |= self.val.metrics(val_outputs, self.metrics)
        progress.epochs.append(metrics)
        stopping.note(metrics.get("val_loss"))
        if stopping.kept == stopping.done:
            progress.val_outputs = val_outputs
            if self.config.epochs is None:
                self.best = weights_of(model)

    def finish(self) -> None:
        """Go back to the weights to keep, and note how training ended."""
        if self.config.epochs is None:
            self.model.load_state_dict(self.best)
            self.progress.facts |= {
                "best_epoch": self.stopping.kept,
                "converged": self.stopping.has_converged,
            }

    def _descend(self, order: Tensor) -> Tensor:
        model, optimizer, device, lr = (
            self.model.train(),
            self.optimizer,
            self.model.device,
            self.stopping.rate,
        )
        seen = []
        for rows in order.split(self.config.batch_size):
            outputs = model(self.features.index_select(0, rows).to(device))
            loss = self.train.loss(outputs, rows)
            if not math.isfinite(loss.item()):
                raise DivergedError(
                    f"The loss became {'NaN' if loss.isnan() else 'infinite'} in epoch "
                    f"{self.stopping.done + 1}. Try a lower trainer.lr than {self.config.lr}."
                )
            if loss.requires_grad:  # a frozen circuit with no head has nothing to learn
                optimizer.step(torch.autograd.grad(loss, optimizer.parameters, materialize_grads=True), lr)
            seen.append(outputs.detach())
        return torch.cat(seen)

    def _clocks(self) -> np.ndarray:
        """Wall and processor time, which stand still while circuits are traced, planned or transpiled."""
        setup = sum(layer.setup_seconds for layer in quantum_layers(self.model))
        return np.array([time.perf_counter(), time.process_time()]) - setup


def weights_of(model: Model) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in model.state_dict().items()}
