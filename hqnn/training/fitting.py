"""Fitting a model: as the trainer is configured, or tuned on validation data when it is a control."""

import time
from copy import deepcopy
from itertools import product
from typing import Any

from hqnn.config.schema import TrainerConfig
from hqnn.data import Split
from hqnn.models.classifier import Classifier
from hqnn.models.svm import Svm
from hqnn.training.checkpoint import Checkpoint
from hqnn.training.loop import OnEpoch, Progress, Trainer
from hqnn.training.runtime import repeatable_threads

TUNING_RATES = (0.01, 0.002)
TUNING_DECAYS = (0.0, 0.001)
TUNING_EPOCHS = 60
# A candidate stops once this many steps, and two epochs, have brought no better validation result.
_PATIENCE_STEPS = 100


def fit(
    model: Classifier,
    train: Split,
    val: Split,
    *,
    threads: int | None = None,
    on_epoch: OnEpoch | None = None,
    checkpoint: Checkpoint | None = None,
) -> Progress:
    """Train `model` in place, as its config says.

    `on_epoch(epoch, metrics)` is called after each epoch with a validation pass, counted from 1, and
    again for those of a checkpoint. Returning True stops training. Tuned controls are never stopped.
    """
    with repeatable_threads(threads):
        if isinstance(model, Svm):
            return _fit_svm(model, train, val)
        if model.config.control == "tuned":
            return _tune(model, train, val)
        return _train(Trainer(model, model.config.trainer, train, val), on_epoch, checkpoint)


def _train(trainer: Trainer, on_epoch: OnEpoch | None, checkpoint: Checkpoint | None) -> Progress:
    trainer.warm_up()
    if checkpoint:
        checkpoint.restore(trainer)
    progress = trainer.progress
    for epoch in range(1, trainer.config.epochs + 1):
        if epoch > len(progress.epochs):
            trainer.run_epoch()
            if checkpoint:
                checkpoint.save(trainer)
        metrics = progress.epochs[epoch - 1]
        wants_stop = on_epoch and "val_accuracy" in metrics and on_epoch(epoch, dict(metrics))
        if wants_stop and epoch < trainer.config.epochs:
            progress.pruned = True
            break
    return progress


def _fit_svm(model: Svm, train: Split, val: Split) -> Progress:
    import sklearn.svm  # noqa: F401  (before the clock starts)

    started = time.perf_counter()
    chosen = model.fit(train, val)
    return Progress(seconds=time.perf_counter() - started, facts={"tuned": chosen})


def _tune(model: Classifier, train: Split, val: Split) -> Progress:
    """Keep the weights of the best epoch of the best candidate, all starting from the same weights."""
    start = deepcopy(model.state_dict())
    batch_size = min(256, max(10, len(train.labels) // 50))
    patience = max(2, _PATIENCE_STEPS * batch_size // len(train.labels))
    results, seconds = [], 0.0
    for lr, decay in product(TUNING_RATES, TUNING_DECAYS):
        model.load_state_dict(start)
        config = TrainerConfig(epochs=TUNING_EPOCHS, batch_size=batch_size, lr=lr, weight_decay=decay)
        trainer = Trainer(model, config, train, val)
        epochs, weights = _best_epoch(trainer, patience)
        chosen = {"lr": lr, "weight_decay": decay, "batch_size": batch_size, "epochs": len(epochs)}
        results.append((epochs, weights, chosen))
        seconds += trainer.progress.seconds
    epochs, weights, chosen = max(results, key=lambda result: _merit(result[0][-1]))
    model.load_state_dict(weights)
    return Progress(epochs, seconds, facts={"tuned": chosen})


def _best_epoch(trainer: Trainer, patience: int) -> tuple[list[dict[str, float]], dict[str, Any]]:
    epochs, best, weights = trainer.progress.epochs, 0, {}
    while len(epochs) < min(trainer.config.epochs, best + patience):
        metrics = trainer.run_epoch()
        if not best or _merit(metrics) > _merit(epochs[best - 1]):
            best, weights = len(epochs), deepcopy(trainer.model.state_dict())
    return epochs[:best], weights


def _merit(metrics: dict[str, float]) -> float:
    """Loss, since the best of hundreds of accuracies on a small split is mostly luck."""
    return -metrics["val_loss"]
