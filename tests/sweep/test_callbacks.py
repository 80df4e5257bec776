import pickle
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

import hqnn
from hqnn.cli import main

CALLBACK = """
from hydra.experimental.callback import Callback

def note(*words):
    with open("events", "a") as file:
        print(*words, file=file)

class Notes(Callback):
    def on_run_start(self, config, **_): note("run")
    def on_run_end(self, config, **_): note("/run")
    def on_multirun_start(self, config, **_): note("multirun")
    def on_multirun_end(self, config, **_): note("/multirun")
    def on_job_start(self, config, **_): note("job", config.seed)
    def on_job_end(self, config, job_return, **_): note("/job", config.seed, job_return.status.name)
"""
HYDRAS = "+hydra.callbacks.own._target_=hydra.experimental.callbacks"


@pytest.fixture
def notes(lab, monkeypatch):
    Path("noting.py").write_text(CALLBACK)
    monkeypatch.syspath_prepend(Path.cwd())
    return "+hydra.callbacks.notes._target_=noting.Notes"


def events():
    return ", ".join(Path("events").read_text().splitlines())


def test_a_trial_is_a_run_with_one_job(lab, notes):
    assert main([*lab.linear, "seed=3", notes]) == 0
    assert events() == "run, job 3, /job 3 COMPLETED, /run"


def test_a_sweep_is_a_multirun_with_a_job_for_each_trial(lab, notes):
    lab.fault(1, "raise")
    lab.run(*lab.own, "seed=0,1", "model.options.tag=${seed}", "hydra.sweeper.n_jobs=1", notes, status=1)
    assert events() == "multirun, job 0, /job 0 COMPLETED, job 1, /job 1 FAILED, /multirun"


def test_hydras_own_callbacks_work(lab):
    logged = lab.start(*lab.linear, f"{HYDRAS}.LogJobReturnCallback").communicate(timeout=180)[0]
    assert f"Succeeded with return value: TrialRecord(trial_id='{lab.rows()[0]['trial_id']}'" in logged

    record = hqnn.run_trial(*lab.linear, "seed=1", f"{HYDRAS}.PickleJobInfoCallback")
    (stored,) = Path("outputs").rglob("job_return.pickle")
    assert pickle.loads(stored.read_bytes()).return_value == record


def test_a_callers_own_hydra_stays_as_it_was(lab):
    Path("theirs").mkdir()
    Path("theirs/config.yaml").write_text("whose: theirs")
    with initialize_config_dir(str(Path("theirs").absolute()), "their_job", version_base=None):
        before = OmegaConf.to_yaml(compose("config", return_hydra_config=True))
        hqnn.run_trial(*lab.linear, config_dir="conf")
        assert OmegaConf.to_yaml(compose("config", return_hydra_config=True)) == before
    hqnn.run_trial(*lab.linear)
    assert not GlobalHydra.instance().is_initialized()
