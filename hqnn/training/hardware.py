"""The device time that a sweep will take on IBM hardware, counted before anything is submitted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

from hqnn.backends.configured import jobs_dir
from hqnn.backends.ibm.forecast import Forecast, Meter, approve
from hqnn.backends.ibm.ledger import Ledger, Payer
from hqnn.backends.interface import Backend
from hqnn.config import TrialConfig, flat_params
from hqnn.data import load_splits
from hqnn.models.classifier import Classifier
from hqnn.results import find_trial, trial_dir
from hqnn.training.evaluation import model_outputs
from hqnn.training.fitting import fit
from hqnn.training.preparation import PreparedTrial, missing_evaluations, untrained_model
from hqnn.training.runtime import quantum_layers
from hqnn.training.stored import on_backend


def payer(config: TrialConfig) -> Payer:
    """The settings by which the ledger knows the jobs of one trial on one device."""
    settings = dict.fromkeys(_unset(asdict(config))) | flat_params(config)
    return {key: str(value) for key, value in settings.items()}


def _unset(values: dict[str, Any]) -> Iterator[str]:
    """`flat_params` leaves these keys out, yet a trial without `data.bag` is not one of its bags."""
    for key, value in values.items():
        if value is None:
            yield key
        elif isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _unset(value))


def approve_device_time(trials: Sequence[PreparedTrial], study_dir: Path, dry_run: bool = False) -> bool:
    """Print what `trials` will use, and refuse if that passes the budget. True if they may go ahead."""
    runs = [run for trial in trials for run in _hardware_runs(trial, study_dir)]
    if runs:
        forecasts = [
            Forecast(payer(config), _metered(config, trains), partial(_train, config) if trains else None)
            for config, trains in runs
        ]
        approve(forecasts, Ledger(jobs_dir(study_dir)), dry_run)
    return not dry_run


def _hardware_runs(trial: PreparedTrial, study_dir: Path) -> Iterator[tuple[TrialConfig, bool]]:
    """What the trial still has to do on hardware: each config, and whether it trains or only evaluates."""
    config, evaluations = trial.config, list(trial.config.eval_backend)
    if record := find_trial(trial_dir(study_dir, trial.trial_id), "complete"):
        evaluations = [name for name in missing_evaluations(trial, record) if name in evaluations]
    elif config.has_circuit and config.backend.is_hardware:
        yield config, True
    for name in evaluations:
        if (other := on_backend(config, name)).backend.is_hardware:
            yield other, False


def _metered(config: TrialConfig, trains: bool) -> Meter:
    """Run the real model on a backend that only counts: one step of each size, one pass over each split."""
    splits, trainer = load_splits(config.data), config.trainer
    meter = Meter(config.backend)
    model = _model_on(meter, config)

    passes = [(splits.val, -(-trainer.epochs // trainer.eval_every) if trains else 1), (splits.test, 1)]
    for split, repeats in passes + ([(splits.train, 1)] if trains else []):
        meter.repeats = repeats
        model_outputs(model, split.features)
    if trains:
        rows = model.rows(torch.as_tensor(splits.train.labels)).nonzero()[:, 0]
        for size, steps in Counter(map(len, rows.split(trainer.batch_size))).items():
            meter.repeats = steps * trainer.epochs
            outputs = model.train()(torch.tensor(splits.train.features[:size]))
            if outputs.requires_grad:
                outputs.sum().backward()
    return meter


def _train(config: TrialConfig, backend: Backend) -> None:
    splits = load_splits(config.data)
    fit(_model_on(backend, config), splits.train, splits.val)


def _model_on(backend: Backend, config: TrialConfig) -> Classifier:
    model = untrained_model(config)
    for layer in quantum_layers(model):
        layer.set_backend(backend)
    return model
