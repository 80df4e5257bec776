"""Whole trials on a device: the forecast, and resuming."""

import json

import numpy as np
import pytest
import torch

from hqnn.backends.ibm import runtime
from hqnn.backends.ibm.ledger import Ledger
from hqnn.cli import main
from hqnn.config import load_config
from hqnn.errors import UserError
from hqnn.results import trial_dir
from hqnn.training import building, complete_trial, prepare_trial
from hqnn.training.device_time import approve_device_time

from .stand_in import SYSTEM_ERROR, TOKEN


def tiny(budget=60, backend="ibm_quito", zne=False, **keys):
    return load_config(
        {
            "model": "dressed",
            "circuit": "basic",
            "qubits": 2,
            "layers": 1,
            "shots": 16,
            "backend": {"name": backend, "budget_seconds": budget, "zne": zne},
            "data": {"classes": [0, 1], "train": 3, "val": 2, "test": 2},
            "trainer": {"epochs": 1, "batch_size": 2},
        }
        | keys
    )


@pytest.mark.parametrize(
    "keys",
    [
        {"gradient": "auto"},
        {"gradient": "spsa"},
        {"gradient": "spsa", "zne": [1, 3]},
        {"backend": "lima", "eval_backend": ["ibm_quito"]},
        {"backend": "lima", "eval_backend": ["ibm_quito_zne"]},
    ],
)
def test_the_dry_run_foretells_what_a_trial_submits(service, tmp_path, capsys, keys):
    config = tiny(**keys)
    assert not approve_device_time([prepare_trial(config)], tmp_path, dry_run=True)
    assert not service.jobs and not list(tmp_path.iterdir())
    metrics = complete_trial(config, tmp_path).metrics
    jobs, counted = Ledger(tmp_path / "ibm_jobs").jobs(), "/".join(["circuit_executions", *config.conditions])
    assert metrics[counted] == sum(job.executions for job in jobs)
    assert f"{len(jobs)} jobs, {sum(job.executions for job in jobs)} circuit" in capsys.readouterr().out
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def approve(study, *configs):
    return approve_device_time([prepare_trial(config) for config in configs], study)


def interrupted(service, study, config, job="job3"):
    service.fail(f"GET /jobs/{job}", KeyboardInterrupt(), times=1)
    with pytest.raises(KeyboardInterrupt):
        complete_trial(config, study)
    runtime.connect.cache_clear()


@pytest.mark.parametrize("since", ["nothing", "a new key", "records without settings"])
def test_the_budget_covers_the_sweep_and_a_resumed_trial_pays_once(service, tmp_path, monkeypatch, since):
    first, second = (tiny(budget=15, seed=seed) for seed in (0, 1))  # 7 jobs of 2 s each
    with pytest.raises(UserError, match=r"budget_seconds=15 is too little.*14 jobs"):
        approve(tmp_path, first, second)
    interrupted(service, tmp_path, first)
    if since == "a new key":
        params = building.flat_params
        monkeypatch.setattr(building, "flat_params", lambda config: params(config) | {"new": 1})
    if since == "records without settings":
        for path in (tmp_path / "ibm_jobs").glob("*.json"):
            path.write_text(json.dumps(json.loads(path.read_text()) | {"payer": "0123abcd"}))
    with pytest.raises(UserError, match=r"7 jobs.*8 s as spent"):
        approve(tmp_path, second)
    assert approve(tmp_path, first)
    complete_trial(first, tmp_path)
    assert len(service.jobs) == 7
    with pytest.raises(UserError, match="14 s as spent"):
        approve(tmp_path, second)


def test_a_resume_on_another_processor_buys_nothing_again(service, tmp_path, monkeypatch):
    interrupted(service, tmp_path, tiny(), "job6")
    build = building.build_model

    def rounding_otherwise(*arguments):
        model = build(*arguments)
        for weight in model.parameters():
            weight.data = torch.nextafter(weight.data, weight.data + 1)
        return model

    monkeypatch.setattr(building, "build_model", rounding_otherwise)
    for checkpoint in tmp_path.glob("checkpoints/*"):
        checkpoint.unlink()
    assert complete_trial(tiny(), tmp_path).state == "complete"
    assert len(service.jobs) == 7


def test_a_bag_is_another_trial(service, tmp_path):
    interrupted(service, tmp_path, tiny(budget=15), "job1")
    with pytest.raises(UserError, match="4 s as spent"):
        approve(
            tmp_path, tiny(budget=15, data={"classes": [0, 1], "train": 3, "val": 2, "test": 2, "bag": 1})
        )


def test_a_sweep_is_not_refused_over_time_that_was_never_charged(service, tmp_path):
    service.state, service.charge = SYSTEM_ERROR, 0
    interrupted(service, tmp_path, tiny(budget=15, seed=1), "job0")
    assert approve(tmp_path, tiny(budget=15))


def test_hardware_trains_only_for_a_stated_number_of_epochs(service):
    with pytest.raises(UserError, match=r"ibm_quito needs trainer\.epochs"):
        prepare_trial(tiny(trainer={}))
    evaluating = prepare_trial(tiny(trainer={}, backend="native", eval_backend="ibm_quito"))
    assert evaluating.config.trainer.epochs is None and not service.jobs


def test_predicting_on_hardware_can_raise_the_budget(service, tmp_path, capsys):
    record = complete_trial(tiny(budget=1, backend="native", data="iris"), tmp_path)
    np.save(tmp_path / "new.npy", np.ones((2, 4)))
    command = ["predict", str(trial_dir(tmp_path, record.trial_id)), str(tmp_path / "new.npy")]
    assert main([*command, "--backend", "ibm_quito"]) == 2
    assert "--budget-seconds 1 is too little" in capsys.readouterr().err
    assert main([*command, "--backend", "ibm_quito", "--budget-seconds", "-1"]) == 2
    assert "--budget-seconds -1.0: must be a finite number" in capsys.readouterr().err
    assert not service.jobs
    assert main([*command, "--backend", "ibm_quito", "--budget-seconds", "30"]) == 0
    assert len(service.jobs) == len(Ledger(tmp_path / "ibm_jobs").jobs()) == 1
