"""The device time that a sweep will take on IBM hardware, counted before anything is submitted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch

from hqnn.backends.ibm.forecast import Forecast, Meter, approve
from hqnn.backends.ibm.ledger import Ledger, jobs_dir
from hqnn.backends.interface import Backend
from hqnn.config import TrialConfig
from hqnn.data import load_splits
from hqnn.models.base import Model
from hqnn.results import find_trial, trial_dir
from hqnn.training.building import on_backend, payer, untrained_model
from hqnn.training.evaluation import model_outputs
from hqnn.training.fitting import fit
from hqnn.training.preparation import TRAINING, PreparedTrial, missing_evaluations
from hqnn.training.runtime import quantum_layers


def approve_device_time(trials: Sequence[PreparedTrial], study_dir: Path, dry_run: bool = False) -> bool:
    """Print what `trials` will use, and refuse if that passes the budget. True if they may go ahead."""
    runs = {
        (trial.trial_id, config.backend.label, trains): (config, trains)
        for trial in trials
        for config, trains in _hardware_runs(trial, study_dir)
    }.values()
    if runs:
        forecasts = [
            Forecast(payer(config), _metered(config, trains), partial(_train, config) if trains else None)
            for config, trains in runs
        ]
        approve(forecasts, Ledger(jobs_dir(study_dir)), dry_run)
    return not dry_run


def _hardware_runs(trial: PreparedTrial, study_dir: Path) -> Iterator[tuple[TrialConfig, bool]]:
    """What the trial still has to do on hardware: each config, and whether it trains or only evaluates."""
    config, conditions = trial.config, trial.config.conditions
    record = find_trial(trial_dir(study_dir, trial.trial_id), "complete")
    missing = missing_evaluations(trial, record) if record else [TRAINING]
    if TRAINING in missing and config.has_circuit and config.backend.is_hardware:
        yield config, True
    for label, backend in conditions.items():
        if backend.is_hardware and {label, TRAINING} & {*missing}:
            yield on_backend(config, backend), False


def _metered(config: TrialConfig, trains: bool) -> Meter:
    """Run the real model on a backend that only counts: one step of each size, one pass over each split."""
    splits, trainer = load_splits(config.data, config.task), config.trainer
    meter = Meter(config.backend)
    model = _model_on(meter, config)

    passes = [(splits.val, -(-trainer.most_epochs // trainer.eval_every) if trains else 1), (splits.test, 1)]
    for split, repeats in passes + ([(splits.train, 1)] if trains else []):
        meter.repeats = repeats
        model_outputs(model, split.features)
    if trains:
        rows = torch.as_tensor(model.objective.rows(splits.train.labels))
        for size, steps in Counter(map(len, rows.split(trainer.batch_size))).items():
            meter.repeats = steps * trainer.most_epochs
            outputs = model.train()(torch.tensor(splits.train.features[:size]))
            if outputs.requires_grad:
                outputs.sum().backward()
    return meter


def _train(config: TrialConfig, backend: Backend) -> None:
    splits = load_splits(config.data, config.task)
    fit(_model_on(backend, config), config, splits.train, splits.val)


def _model_on(backend: Backend, config: TrialConfig) -> Model:
    model = untrained_model(config)
    for layer in quantum_layers(model):
        layer.set_backend(backend)
    return model
