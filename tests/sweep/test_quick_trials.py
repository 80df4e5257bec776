"""Quick trials go to a worker several at a time, and stay trials of their own."""

from pathlib import Path

import pytest

from hqnn.results import read_study
from hqnn.sweep import dispatch
from hqnn.sweep.running import cluster, workers

# It ends its process when it meets the validation split, which planning never shows it.
ENCODING = """
import os, signal
import pennylane as qml

def angles(inputs, wires, tag):
    if tag == 5 and len(inputs) == 12:
        os.kill(os.getpid(), signal.SIGKILL)
    qml.AngleEmbedding(inputs, wires)
"""


@pytest.fixture
def sent(monkeypatch):
    """How many trials each message to a worker held, with any number of them allowed."""
    sizes, company = [], dispatch.Dispatcher._company

    def counted(self, first, seconds):
        found = company(self, first, seconds)
        sizes.append(1 + len(found))
        return found

    monkeypatch.setattr(dispatch.Dispatcher, "_company", counted)
    for kind in (workers.LocalWorker, cluster.JobWorker):
        monkeypatch.setattr(kind, "seconds_at_once", 1e9)
    return sizes


def test_a_trial_that_kills_its_worker_takes_none_of_its_company_along(lab, sent):
    Path("own.py").write_text(ENCODING)
    own = ("model=vqc", "qubits=2", "layers=1", "encoding.function=own.py:angles")
    lab.run(*lab.tiny, *own, "encoding.options.tag=range(16)", "hydra.sweeper.n_jobs=1", status=1)
    states = {t.params["encoding.options.tag"]: t.state for t in read_study("outputs/default").trials}
    assert states == {tag: "failed" if tag == 5 else "complete" for tag in range(16)}
    assert sent[:2] == [1, 8]


@pytest.mark.parametrize("launcher", ["basic", "submitit_local"])
def test_company_changes_no_verdict_of_a_pruner_and_no_score(lab, sent, monkeypatch, launcher):
    grid = (
        *lab.linear,
        "trainer.epochs=30",
        "trainer.lr=0.3,0.1,0.03,0.01,0.003,0.001,0.0003,0.0001",
        "seed=0,1",
    )
    grid += ("hydra/sweeper/pruner=median", "hydra.sweeper.n_jobs=1")

    def outcome(study):
        trials = read_study(f"outputs/{study}").trials
        return {trial.trial_id: (trial.state, trial.epochs, trial.metrics["val_loss"]) for trial in trials}

    lab.run(*grid, f"hydra/launcher={launcher}")
    assert max(sent) > 4
    monkeypatch.setattr(workers.LocalWorker, "seconds_at_once", 0)
    lab.run(*grid, "study=alone")
    assert outcome("default") == outcome("alone")
    assert {state for state, *_ in outcome("alone").values()} == {"complete", "pruned"}
