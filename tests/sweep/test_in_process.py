"""A lone trial, and any that names a function of `__main__`, runs in the caller's process."""

import io
import os
import random
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pennylane  # noqa: F401  (importing it draws from Python's generator)
import pytest
import torch

import hqnn
from hqnn.errors import UserError
from hqnn.results import read_predictions, trial_dir
from hqnn.training import load_model

OWN = ("data=moons", "data.samples=60", "trainer.epochs=2", "trainer.batch_size=100")
QUANTUM = (*OWN, "model=vqc", "qubits=2", "layers=1")
CELL = """
import functools
import pennylane as qml
import torch

GAIN = 1.0

@functools.cache
def gain():
    return 1.0

def scaled(values):
    return GAIN * gain() * values

def ladder(weights, wires):
    for wire in wires:
        qml.RY(scaled(weights[0, wire]), wire)
    qml.CNOT(list(wires))

def arcs(inputs, wires):
    for wire in wires:
        qml.RY(torch.atan(scaled(inputs[..., wire])), wire)

class Net(torch.nn.Module):
    def __init__(self, shape, n_classes):
        super().__init__()
        self.model = torch.nn.Linear(shape[0], n_classes)

    def forward(self, x):
        return self.model(scaled(x))
"""
LIVE = {
    "circuit": (*QUANTUM, "circuit.function=__main__:ladder", "circuit.shape=[layers,qubits]"),
    "encoding": (*QUANTUM, "encoding.function=__main__:arcs"),
    "model": (*OWN, "model.function=__main__:Net"),
}
NET = (*OWN, "model.function=net.py:Net")


@pytest.fixture
def run_cell(lab, monkeypatch):
    """Runs source in a `__main__` that has no file, as a notebook does."""
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    return lambda source: exec(source, vars(notebook))


def folder_of(record):
    return trial_dir(Path("outputs/default"), record.trial_id)


def test_a_lone_trial_runs_here_and_leaves_the_callers_state_alone(lab):
    def state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return torch.get_num_threads(), torch.get_rng_state().tolist(), numpy_state, random.getstate()

    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        before = state()
        hqnn.run_trial(*NET)
        hqnn.run_trial(*QUANTUM, "shots=50")
        assert state() == before
    finally:
        torch.set_num_threads(threads)
    assert set(Path("steps").read_text().split()[1::2]) == {str(os.getpid())}

    lab.run(*NET, "study=worker")
    lab.run(*QUANTUM, "shots=50", "study=worker")
    assert len(set(Path("steps").read_text().split()[1::2])) == 2
    assert lab.scores() == lab.scores("worker")


def test_a_failure_leads_back_to_the_line_that_raised(lab):
    lab.fault(0, "raise")
    with pytest.raises(RuntimeError, match="on purpose") as caught:
        hqnn.run_trial(*NET)
    error = caught.value
    while error.__cause__:
        error = error.__cause__
    assert isinstance(error, ZeroDivisionError)
    assert [row["state"] for row in lab.rows()] == ["failed"]


def test_a_breakpoint_stops_in_the_model_and_quitting_fails_no_trial(lab):
    source = Path("net.py").read_text()
    Path("net.py").write_text(source.replace("self.steps += 1", "self.steps += 1; breakpoint()"))
    command = [sys.executable, "-m", "hqnn", *NET]
    typed = "p 'step', self.steps\ncontinue\np 'step', self.steps\nquit\n"
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=180)
    assert "('step', 1)" in done.stdout and "('step', 2)" in done.stdout, done.stderr
    assert (done.returncode, lab.rows()) == (130, [])


@pytest.mark.parametrize("kind", LIVE)
def test_a_notebooks_function_is_reused_until_it_or_what_it_reads_changes(run_cell, kind):
    run_cell(CELL)
    first = hqnn.run_trial(*LIVE[kind])
    run_cell("\n\n" + CELL + "model = unrelated = object()")
    assert hqnn.run_trial(*LIVE[kind]).finished == first.finished
    assert load_model(folder_of(first)).classes == (0, 1)

    records = [first]
    for old, new in (
        ("GAIN = 1.0", "GAIN = 2.0"),
        ("* values", "* values * 3"),
        ("return 1.0", "return 4.0"),
    ):
        run_cell(CELL.replace(old, new))
        records.append(hqnn.run_trial(*LIVE[kind]))
    assert len({read_predictions(folder_of(record)).test.scores.tobytes() for record in records}) == 4
    assert hqnn.load_study("outputs/default").outdated.notna().tolist() == [True, True, True, False]
    with pytest.raises(UserError, match="edited after training"):
        load_model(folder_of(first))


def test_a_notebooks_circuit_is_swept_with_controls(run_cell):
    run_cell(CELL)
    command = (*LIVE["circuit"], "encoding.function=__main__:arcs", "trainer.lr=0.01,0.1", "controls=true")
    table = hqnn.run_sweep(*command)
    assert set(table.state) == {"complete"} and table.outdated.isna().all()
    assert set(table.control) == {"none", "frozen", "unentangled", "classical", "tuned"}
    assert hqnn.run_sweep(*command).equals(table)


def test_a_notebooks_function_may_note_its_calls_in_a_global(run_cell):
    run_cell("calls = []\n" + CELL.replace("return GAIN", "calls.append(1); return GAIN"))
    record = hqnn.run_trial(*LIVE["model"])
    assert sys.modules["__main__"].calls and load_model(folder_of(record)).classes == (0, 1)


def test_a_search_may_choose_between_a_file_and_a_notebooks_class(run_cell):
    run_cell(CELL)
    table = hqnn.run_sweep(*OWN, "model.function=net.py:Net,__main__:Net", "hydra/sweeper/sampler=tpe")
    assert list(table.state) == ["complete"] * 2


def test_what_cannot_work_in_this_process_gets_a_message(run_cell):
    run_cell(CELL)
    with pytest.raises(UserError, match="Move it to a file"):
        hqnn.run_trial(*LIVE["model"], "hydra.sweeper.trial_timeout=9")

    log = sys.modules["__main__"].log = io.TextIOWrapper(io.BytesIO())
    run_cell(CELL.replace("return GAIN", "print(file=log); return GAIN"))
    with pytest.raises(UserError, match="cannot be compared"):
        hqnn.run_trial(*LIVE["model"])
    log.write("still open")


def test_a_script_and_a_notebook_that_define_the_same_share_their_trials(lab, run_cell):
    Path("script.py").write_text(f"{CELL}\nimport hqnn\nhqnn.run_sweep(*{LIVE['model']}, 'seed=0,1')")
    subprocess.run([sys.executable, "script.py"], check=True, capture_output=True, timeout=180)
    run_cell(CELL)
    assert "0 trials to run, 2 already done" in lab.run(*LIVE["model"], "seed=0,1")
    folder = next(Path("outputs/default/trials").iterdir())
    assert len(hqnn.predict(folder, np.zeros((3, 2)))) == 3


def test_folds_are_refused_as_one_trial_before_any_trains(lab):
    with pytest.raises(UserError, match="3 trials, not one"):
        hqnn.run_trial(*lab.linear, "data.folds=3")
    assert not Path("outputs").exists()
