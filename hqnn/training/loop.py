"""Gradient descent, a stretch of epochs at a time. No result depends on where the stretches end."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from hqnn.config.schema import TrainerConfig
from hqnn.data import Split
from hqnn.errors import UserError
from hqnn.models.base import Model
from hqnn.models.stages import Chain
from hqnn.task import Metric
from hqnn.training.costs import MOST_COMPILED_PRODUCTS
from hqnn.training.evaluation import NOT_FINITE, Judge, model_outputs
from hqnn.training.runtime import DivergedError, quantum_layers
from hqnn.training.steps import Epochs, Steps, TorchSteps, Weights, trainable
from hqnn.training.stopping import Stopping

_MOST_KEPT_VALUES = 2**20  # the outputs and weights of a stretch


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

    def prune_after(self, epoch: int) -> None:
        """Forget the epochs that were trained ahead of that verdict."""
        validated = ["val_loss" in each for each in self.epochs]
        self.seconds, self.cpu_seconds = (
            s * epoch / len(validated) for s in (self.seconds, self.cpu_seconds)
        )
        self.train_executions = self.train_executions * epoch // len(validated)
        self.val_executions = self.val_executions * sum(validated[:epoch]) // sum(validated)
        self.epochs, self.pruned = self.epochs[:epoch], True


class Trainer:
    """
    Attributes:
        best: The weights of the epoch to keep, where that need not be the last.
        failure: What the next epoch will raise. The weights are then already past the last sound one.
    """

    def __init__(self, model: Model, config: TrainerConfig, metric: Metric, train: Split, val: Split) -> None:
        self.model, self.config, self._layers = model, config, quantum_layers(model)
        self.train, self.val = Judge(model, train, "train"), Judge(model, val, "val")
        if not len(self.train.rows) or not len(self.val.rows):
            raise UserError("The model's task has no training or no validation samples. Enlarge the splits.")
        self.metrics = list(dict.fromkeys([model.task.plain_metric, metric]))
        n_weights = sum(parameter.numel() for parameter in trainable(model))
        self.steps = self._steps(n_weights * min(config.batch_size, len(self.train.rows)))
        self.stopping = Stopping(config, math.ceil(len(self.train.rows) / config.batch_size))
        self.progress = Progress()
        self.best: Weights = {}
        self.failure: DivergedError | None = None
        outputs = (len(self.train.rows) + len(self.val.rows)) * model.objective.n_outputs
        self._longest = _MOST_KEPT_VALUES // (n_weights + outputs) if self.steps.runs_ahead else 1

    def _steps(self, products: int) -> Steps:
        model, parts = self.model, (self.config, self.train, self.val)
        # Paid jobs are found again by their exact angles, so hardware keeps torch's arithmetic.
        is_paid = model.blueprint.has_circuit and model.blueprint.circuit.backend.is_hardware
        if (
            not isinstance(model, Chain)
            or model.device != "cpu"
            or is_paid
            or products > MOST_COMPILED_PRODUCTS
        ):
            return TorchSteps(model, *parts)
        from hqnn.training.compiled_steps import CompiledSteps

        return CompiledSteps(model, *parts)

    def run_epochs(self, seconds: float) -> None:
        """Train for about that long, and at least one epoch. Training metrics are running averages."""
        if self.failure:
            raise self.failure
        progress, stopping = self.progress, self.stopping
        fitting = seconds * stopping.done / (progress.seconds or math.inf)
        rates = stopping.next_rates(max(1, int(min(fitting, self._longest))))
        counted, started = self._executions(), self._clocks()
        if stopping.plateau:
            trained = self.steps.descend_drawn(stopping.done, rates[0], stopping.plateau)
        else:
            trained = self.steps.descend(stopping.done, rates)
        seconds, cpu_seconds = np.maximum(0, self._clocks() - started).tolist()
        failure = (
            f"in epoch {stopping.done + len(trained.losses)}. Try a lower trainer.lr than {self.config.lr}."
        )
        kind = "NaN" if math.isnan(trained.losses[-1]) else "infinite"
        epochs = self._curves(self.train, trained, f"The loss became {kind} {failure}")
        progress.seconds += seconds
        progress.cpu_seconds += cpu_seconds
        progress.train_executions += self._executions() - counted

        whole, validated = (
            None,
            [at for at in range(len(epochs)) if stopping.validates(stopping.done + at + 1)],
        )
        if validated:
            counted = self._executions()
            found = self.steps.validate(validated)
            progress.val_executions += self._executions() - counted
            whole, curves = found.whole, self._curves(self.val, found, NOT_FINITE)
            for at, metrics in zip(validated, curves, strict=False):
                epochs[at] |= metrics
            if len(curves) < len(validated):
                del epochs[validated[len(curves)] :]
        before = stopping.done
        for metrics in epochs:
            stopping.note(metrics.get("val_loss"))
        progress.epochs += epochs
        if stopping.kept > before:
            progress.val_outputs = whole
            if self.config.needs_validation:
                self.best = self.steps.weights_after(stopping.kept - before - 1)
        if stopping.is_over and not self.config.needs_validation:
            self._validate_kept()

    def finish(self) -> None:
        """Go back to the weights to keep, and note how training ended."""
        stopping, facts = self.stopping, self.progress.facts
        if self.config.needs_validation:
            self.steps.go_back_to(self.best)
            self._validate_kept()
            facts |= {"best_epoch": stopping.kept, "converged": stopping.has_converged}
        elif stopping.plateau:
            facts |= {"steps": stopping.plateau.steps, "converged": stopping.has_converged}

    def _validate_kept(self) -> None:
        """The stored validation pass is the one that `predict` repeats, which a compiled one is not.

        It takes the kept epoch's place, unless that epoch won on other shots: then it is a further pass.
        """
        progress, blueprint = self.progress, self.model.blueprint
        if progress.val_outputs is not None:
            return
        counted = self._executions()
        progress.val_outputs = model_outputs(self.model, self.val.features)
        if self.config.needs_validation and blueprint.has_circuit and blueprint.circuit.shots != "exact":
            progress.val_executions += self._executions() - counted
        else:
            progress.epochs[self.stopping.kept - 1] |= self.val.metrics(progress.val_outputs, self.metrics)

    def _curves(self, judge: Judge, epochs: Epochs, failure: str) -> list[dict[str, float]]:
        """The metrics of the sound epochs."""
        sound = len(epochs.losses)
        if not math.isfinite(epochs.losses[-1]):
            self.failure, sound = DivergedError(failure), sound - 1
        if not epochs.outputs.numel():
            return [{f"{judge.part}_loss": loss} for loss in epochs.losses[:sound]]
        return judge.curves(epochs.outputs[:sound], epochs.losses[:sound], self.metrics) if sound else []

    def _executions(self) -> int:
        return sum(layer.executions for layer in self._layers)

    def _clocks(self) -> np.ndarray:
        """Wall and processor time, which stand still while circuits are traced, planned or transpiled."""
        setup = sum(layer.setup_seconds for layer in self._layers)
        return np.array([time.perf_counter(), time.process_time()]) - setup
