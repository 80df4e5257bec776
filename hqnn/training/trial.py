"""Running one trial and writing its folder."""

import time
from dataclasses import asdict, replace
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from torch import Tensor

from hqnn.config import TrialConfig
from hqnn.config.data import ALL_FOLDS
from hqnn.config.portable import portable_keys
from hqnn.config.user_code import references
from hqnn.config.user_files import ChangedError, UserFiles
from hqnn.data import Splits, preprocessing
from hqnn.models.base import Model
from hqnn.results import (
    Predictions,
    SplitPredictions,
    TrialRecord,
    amend_trial,
    find_trial,
    trial_dir,
    write_trial,
)
from hqnn.results.folders import FileContent
from hqnn.task import METRICS, constant_scores
from hqnn.training.building import new_model, on_backend, untrained_model
from hqnn.training.checkpoint import Checkpoint
from hqnn.training.evaluation import Judge, model_outputs
from hqnn.training.fitting import OnEpochs, fit, weighted
from hqnn.training.own_files import keep_code
from hqnn.training.preparation import DIAGNOSTICS, TRAINING, PreparedTrial, missing_evaluations, prepare_trial
from hqnn.training.runtime import executions, own_code, quantum_layers, repeatable_threads
from hqnn.training.stored import WEIGHTS_FILE, restore_model, weights_bytes


class _HeldOut(NamedTuple):
    predictions: Predictions
    metrics: dict[str, float]
    facts: dict[str, Any]


def complete_trial(
    config: TrialConfig,
    study_dir: Path | str,
    *,
    threads: int | None = None,
    on_epochs: OnEpochs | None = None,
    trial_id: str | None = None,
) -> TrialRecord:
    """Do what the trial's folder still lacks: train, from the last saved epoch, then evaluate.

    `on_epochs` may prune the trial, as in `fit`. A failure raises, and is the caller's
    to record. Given the `trial_id` that was planned, it raises `ChangedError` and writes nothing if the data
    or the code has changed since.
    """
    study_dir = Path(study_dir)
    prepared = prepare_trial(config)
    if trial_id not in (None, prepared.trial_id):
        raise ChangedError(
            f"The data or code of trial {trial_id} changed after it was planned. Run the command again."
        )
    record = find_trial(trial_dir(study_dir, prepared.trial_id), "complete")
    if not record or TRAINING in missing_evaluations(prepared, record):
        with own_code(prepared.config, prepared.code.files) as read:
            record = _train(prepared, read, study_dir, threads, on_epochs)
    if record.state == "complete":
        for name in missing_evaluations(prepared, record):
            if name != TRAINING:
                record = _add_evaluation(name, prepared, record, study_dir, threads)
    return record


def _train(
    prepared: PreparedTrial, read: UserFiles, study_dir: Path, threads: int | None, on_epochs: OnEpochs | None
) -> TrialRecord:
    started, config = time.time(), prepared.config
    splits = prepared.splits()
    model = new_model(config, splits.train.features.shape[1:], splits.task, study_dir)
    _share_traces(model, prepared)
    checkpoint = Checkpoint(study_dir, prepared.trial_id, read if references(config) else None)
    progress = fit(
        model, config, splits.train, splits.val, threads=threads, on_epochs=on_epochs, checkpoint=checkpoint
    )

    metrics = {"train_seconds": progress.seconds, "train_cpu_seconds": progress.cpu_seconds}
    facts, predictions, drawing = dict(progress.facts), None, None
    files: dict[str, FileContent] = {}
    counted = executions(model)
    if progress.pruned:
        metrics |= next(epoch for epoch in reversed(progress.epochs) if "val_loss" in epoch)
    else:
        with repeatable_threads(threads):
            outputs = model_outputs(model, splits.train.features)
            metrics |= Judge(model, weighted(config, splits.train), "train").metrics(outputs)
            predictions, scored, seen = _evaluate(model, config, splits, progress.val_outputs)
        metrics |= scored | model.measures()
        constant = constant_scores(METRICS[config.metric], splits.train.labels, len(model.classes))
        facts |= seen | {"constant": constant.tolist(), "positive": splits.task.positive}
    evaluating = progress.val_executions + executions(model) - counted
    metrics |= {
        "circuit_executions": progress.train_executions + evaluating,
        "train_executions": progress.train_executions,
        "weights": sum(p.numel() for p in model.parameters() if p.requires_grad),
    }
    if not progress.pruned:
        with repeatable_threads(threads):
            files[WEIGHTS_FILE] = weights_bytes(model, prepared.code.source)
        files[preprocessing.FILE_NAME] = _preprocessing_bytes(prepared.fingerprints["data"], splits)
    facts |= keep_code(config, read, study_dir)
    if config.has_circuit:
        from hqnn.training.model_circuits import draw_circuits, weight_facts

        code = prepared.fingerprints.get("code")
        drawing = draw_circuits(model, code)
        if config.model.descends:
            facts["gradient"] = prepared.params["gradient"]
        if config.model.descends and config.control == "none":
            with repeatable_threads(threads):
                facts |= weight_facts(model, code)

    epochs = progress.epochs
    if config.data.fold == ALL_FOLDS:  # its validation rows are its training rows
        metrics, facts, epochs = _unvalidated(metrics), _unvalidated(facts), [*map(_unvalidated, epochs)]

    record = TrialRecord(
        prepared.trial_id,
        "pruned" if progress.pruned else "complete",
        portable_keys(asdict(config)),
        prepared.params,
        metrics,
        epochs,
        facts,
        prepared.fingerprints,
        started=started,
    )
    write_trial(study_dir, record, predictions, drawing=drawing, files=files)
    checkpoint.remove()
    return record


def _unvalidated(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not key.startswith("val_")}


@cached(LRUCache(2**24, getsizeof=len), key=lambda fingerprint, _: fingerprint)
def _preprocessing_bytes(fingerprint: str, splits: Splits) -> bytes:
    splits.preprocessor.save(content := BytesIO())
    return content.getvalue()


def _share_traces(model: Model, prepared: PreparedTrial) -> None:
    if prepared.config.has_circuit:
        from hqnn.training.sharing import share_traces

        share_traces(model, prepared.fingerprints.get("code"))


def _evaluate(
    model: Model, config: TrialConfig, splits: Splits, val_outputs: Tensor | None = None
) -> _HeldOut:
    parts = []
    metrics: dict[str, float] = {}
    facts: dict[str, Any] = {}
    for name, split, known in (("val", splits.val, val_outputs), ("test", splits.test, None)):
        outputs = model_outputs(model, split.features) if known is None else known
        judge = Judge(model, weighted(config, split), name)
        metrics |= judge.metrics(outputs)
        facts |= judge.facts(outputs)
        parts.append(
            SplitPredictions(split.ids, split.labels, model.scores(outputs).cpu().numpy(), split.groups)
        )
    for layer in reversed(quantum_layers(model)):
        facts |= layer.facts()
    return _HeldOut(Predictions(np.array(model.classes), *parts), metrics, facts)


def _add_evaluation(
    label: str, prepared: PreparedTrial, record: TrialRecord, study_dir: Path, threads: int | None
) -> TrialRecord:
    """Each is stored at once, so that a failure of the next loses nothing."""
    config, folder = prepared.config, trial_dir(study_dir, record.trial_id)
    splits = prepared.splits()
    facts, added = dict(record.facts), {}
    if label == DIAGNOSTICS:
        from hqnn.training.model_circuits import diagnose_circuit

        with own_code(config, prepared.code.files), repeatable_threads(threads):
            model = untrained_model(config, splits)
            metrics = diagnose_circuit(model, prepared.fingerprints.get("code")).metrics()
    else:
        backend = config.conditions[label]
        model = restore_model(on_backend(config, backend), folder, record)
        _share_traces(model, prepared)
        with repeatable_threads(threads):
            added[label], scored, seen = _evaluate(model, config, splits)
        if record.is_refit:
            scored, seen = _unvalidated(scored), _unvalidated(seen)
        scored["circuit_executions"] = executions(model)
        metrics = {f"{key}/{label}": value for key, value in scored.items()}
        facts |= {f"{key}/{label}": value for key, value in seen.items()}
        for name, value in (
            ("eval_calibrations", prepared.eval_calibrations[label]),
            ("conditions", {"name": backend.name} | backend.deciding_options()),
        ):
            facts[name] = facts.get(name, {}) | {label: value}
    record = replace(record, metrics=record.metrics | metrics, facts=facts, finished=time.time())
    amend_trial(study_dir, record, eval_predictions=added)
    return record
