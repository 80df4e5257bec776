"""The device time that a sweep will take on IBM hardware, counted before anything is submitted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from hqnn.backends.configured import jobs_dir
from hqnn.backends.ibm.ledger import Ledger
from hqnn.backends.ibm.usage import Usage, batch_usage, device_time, expected_repetition_delay
from hqnn.backends.interface import Backend, Cost, Program, Run, Shots
from hqnn.config import TrialConfig, flat_params
from hqnn.data import load_splits
from hqnn.digest import digest
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.results import find_trial, trial_dir
from hqnn.training.evaluation import model_outputs
from hqnn.training.preparation import PreparedTrial, missing_evaluations, untrained_model
from hqnn.training.runtime import quantum_layers
from hqnn.training.stored import on_backend


def payer(config: TrialConfig) -> str:
    """The name under which the ledger keeps the jobs of one trial on one device."""
    return digest(flat_params(config))


def approve_device_time(trials: Sequence[PreparedTrial], study_dir: Path, dry_run: bool = False) -> bool:
    """Print what `trials` will use, and refuse if that passes the budget. True if they may go ahead."""
    runs = [run for trial in trials for run in _hardware_runs(trial, study_dir)]
    if not runs:
        return not dry_run
    needed = sum((_usage(*run) for run in runs), Usage())
    budget = min(config.backend.budget_seconds for config, _ in runs)
    # An interrupted trial is counted whole, so what it has already paid for must not count again.
    ledger, payers = Ledger(jobs_dir(study_dir)), {payer(config) for config, _ in runs}
    spent = sum(job.seconds for job in ledger.jobs() if job.state == "failed" or job.payer not in payers)
    if not dry_run:
        ledger.check_budget(needed, budget, spent)
    devices = ", ".join(sorted({config.backend.name for config, _ in runs}))
    verdict = "within" if spent + needed.seconds <= budget else "over"
    before = f"With {device_time(spent)} already spent, that" if spent else "That"
    print(f"On {devices}: {needed}. {before} is {verdict} backend.budget_seconds={budget:g}.")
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


def _usage(config: TrialConfig, trains: bool) -> Usage:
    """Run the real model on a backend that only counts: one step of each size, one pass over each split."""
    splits, trainer = load_splits(config.data), config.trainer
    model = untrained_model(config)
    meter = _Meter(config.backend.name)
    for layer in quantum_layers(model):
        layer.set_backend(meter)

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
    return meter.usage


class _Meter(Backend):
    is_simulator = False

    def __init__(self, name: str) -> None:
        self.name, self.usage, self.repeats = name, Usage(), 1

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        return Cost(0.0, 0)

    def prepare(self, circuit: Circuit) -> Program:
        return _Metered(self, circuit.n_outputs)


class _Metered(Program):
    def __init__(self, meter: _Meter, n_outputs: int) -> None:
        self._meter, self._n_outputs = meter, n_outputs

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        assert shots is not None
        meter, rows = self._meter, len(parameters.batched)
        meter.usage += batch_usage(rows, shots.total, expected_repetition_delay(meter.name)) * meter.repeats
        return Run(parameters.batched.new_zeros(rows, self._n_outputs))
