"""Fitting a model: as the trainer is configured, or with the best of several settings when it is tuned."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from hqnn.config import TrialConfig
from hqnn.data import Split
from hqnn.errors import UserError
from hqnn.models.base import FittedModel, Model
from hqnn.task import METRICS, Metric, Task
from hqnn.task.kinds import balancing_weights
from hqnn.training import checkpoint as saving
from hqnn.training.checkpoint import Checkpoint
from hqnn.training.evaluation import Judge, model_outputs
from hqnn.training.loop import Progress, Trainer
from hqnn.training.runtime import executions, repeatable_threads
from hqnn.training.steps import weights_of

OnEpochs = Callable[[dict[int, dict[str, float]]], int | None]

NETWORK_SETTINGS = tuple(
    {"lr": lr, "weight_decay": decay} for decay, lr in product((0.0, 1e-3, 1e-4, 1e-2), (0.01, 0.03, 0.003))
)


def resolved(config: TrialConfig, usual_metric: Metric, needs_balance: bool) -> TrialConfig:
    """`config` with what `auto` means for its data. Refuses training whose cost cannot be known."""
    if config.has_circuit and config.backend.is_hardware and config.trainer.epochs is None:
        raise UserError(
            f"backend.name={config.backend.name} needs trainer.epochs, so that the device time is known "
            "beforehand: for example trainer.epochs=5, or trainer=paper."
        )
    trainer = config.trainer
    if trainer.class_weight == "auto":
        trainer = replace(trainer, class_weight="balanced" if needs_balance else "none")
    return replace(
        config, trainer=trainer, metric=usual_metric.name if config.metric == "auto" else config.metric
    )


def weighted(config: TrialConfig, split: Split) -> Split:
    """`split` with the weights that its rows have in the loss."""
    if config.trainer.class_weight != "balanced":
        return split
    factors = balancing_weights(split.labels, split.weights)[split.labels]
    return replace(split, weights=factors if split.weights is None else factors * split.weights)


def fit(
    model: Model,
    config: TrialConfig,
    train: Split,
    val: Split,
    *,
    threads: int | None = None,
    on_epochs: OnEpochs | None = None,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Train `model` in place, as the `resolved` config says.

    `on_epochs` gets the metrics of newly validated epochs by their number, counted from 1, and again those of
    a checkpoint. Returning one of the numbers prunes the model after it. Tuned models are never pruned.
    """
    metric, train, val = METRICS[config.metric], weighted(config, train), weighted(config, val)
    with repeatable_threads(threads):
        if isinstance(model, FittedModel):
            return _tune_fitted(model, model.settings[: config.tuning], metric, train, val)
        if not config.is_tuned:
            return _train(Trainer(model, config.trainer, metric, train, val), on_epochs, checkpoint)
        start = weights_of(model)

        def attempt(setting: dict[str, Any]) -> Progress:
            model.load_state_dict(start)
            progress = _train(Trainer(model, replace(config.trainer, **setting), metric, train, val))
            progress.facts["tuned"] = setting
            return progress

        return _best_of(model, NETWORK_SETTINGS[: config.tuning], attempt, metric, val)[1]


def _train(
    trainer: Trainer, on_epochs: OnEpochs | None = None, checkpoint: Checkpoint | None = None
) -> Progress:
    trainer.steps.warm_up()
    if checkpoint:
        checkpoint.restore(trainer)
    progress, stopping, told = trainer.progress, trainer.stopping, 0
    while told < stopping.done or not stopping.is_over:
        while told == stopping.done:
            trainer.run_epochs(saving.MIN_SECONDS_BETWEEN_SAVES)
            if checkpoint:
                checkpoint.save(trainer)
        fresh, told = enumerate(progress.epochs[told:], told + 1), stopping.done
        validated = {epoch: dict(metrics) for epoch, metrics in fresh if "val_loss" in metrics}
        last = on_epochs(validated) if on_epochs and validated else None
        if last and not (stopping.is_over and last == stopping.done):
            progress.prune_after(last)
            return progress
    trainer.finish()
    return progress


def _tune_fitted(
    model: FittedModel, settings: Sequence[dict[str, Any]], metric: Metric, train: Split, val: Split
) -> Progress:
    import sklearn.ensemble  # noqa: F401  (before the clock starts)

    def attempt(setting: dict[str, Any], rows: Split) -> Progress:
        started, cpu_started = time.perf_counter(), time.process_time()
        facts: dict[str, Any] = {"tuned": model.fit(rows, val, **setting)}
        if model.has_converged is not None:
            facts["converged"] = model.has_converged
        return Progress([], time.perf_counter() - started, time.process_time() - cpu_started, facts=facts)

    counted = executions(model)
    few = _first_rows(train, model.tuning_rows, model.task) if len(settings) > 1 else train
    setting, progress = _best_of(model, settings, lambda setting: attempt(setting, few), metric, val)
    if few is not train:
        progress = _with_effort(attempt(setting, train), [progress], len(settings))
    return replace(progress, train_executions=executions(model) - counted)


def _best_of(
    model: Model,
    settings: Sequence[dict[str, Any]],
    attempt: Callable[[dict[str, Any]], Progress],
    metric: Metric,
    val: Split,
) -> tuple[dict[str, Any], Progress]:
    """Leave `model` as the setting that validates best left it. Equal scores go to the lower loss."""
    judge, tried, best = Judge(model, val, "val"), [], None
    for setting in settings:
        tried.append(progress := attempt(setting))
        if progress.val_outputs is None:
            progress.val_outputs = model_outputs(model, val.features)
        scores = judge.metrics(progress.val_outputs, [metric])
        merit = metric.sign * scores.get(metric.column("val"), -metric.sign * math.inf), -scores["val_loss"]
        if best is None or merit > best[0]:
            best = merit, setting, progress, weights_of(model)
    assert best is not None
    _, setting, progress, weights = best
    model.load_state_dict(weights)
    return setting, _with_effort(progress, [each for each in tried if each is not progress], len(settings))


def _with_effort(kept: Progress, others: Sequence[Progress], settings: int) -> Progress:
    seconds, cpu_seconds = np.sum([(each.seconds, each.cpu_seconds) for each in (kept, *others)], 0).tolist()
    return replace(kept, seconds=seconds, cpu_seconds=cpu_seconds, facts=kept.facts | {"tried": settings})


def _first_rows(split: Split, most: int, task: Task) -> Split:
    """The start of a split is stratified too, but may lack a rare class, whose first row then joins it."""
    if len(split.labels) <= most:
        return split
    rows = np.arange(most)
    return split.take(
        np.union1d(rows, np.unique(split.labels, return_index=True)[1]) if task.classes else rows
    )
