import ast
import importlib
import json
import os
import pickle
import random
import shutil
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch

import hqnn
from hqnn.config import canonical_config, load_config
from hqnn.errors import UserError
from hqnn.results import read_predictions, trial_dir
from hqnn.training import ChangedError, checkpoint, complete_trial, load_model, prepare_trial, version
from hqnn.training.stored import WEIGHTS_FILE, read_tensors, tensor_bytes

NET = """
import importlib, random, runpy
from pathlib import Path
import numpy as np
import torch
{top}

class Net(torch.nn.Module):
    def __init__(self, shape, n_classes):
        super().__init__()
        self.linear, self.steps = torch.nn.Linear(16, n_classes), 0

    def forward(self, x):
        self.steps += self.training
        {inside}
        return self.linear(x.flatten(1)) * gain
"""
MODEL = {"name": "mine", "function": "mine.py:Net"}
CIRCUIT = """
import pennylane as qml
import torch

def turns(weights, wires):
    for wire in wires:
        qml.RY(weights[0, wire], wire)

def arcs(inputs, wires):
    for wire in wires:
        qml.RY(torch.clamp(inputs[..., wire], max=1.9), wire)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def train(config, study="study", **options):
    return trial_dir(Path(study), complete_trial(config, study, **options).trial_id)


@pytest.mark.parametrize(
    ("top", "inside", "file"),
    [
        ("from knobs import GAIN", "gain = GAIN", "knobs.py"),
        ("import kit.deep.knobs", "gain = kit.deep.knobs.GAIN", "kit/deep/knobs.py"),
        ("", "from knobs import GAIN as gain", "knobs.py"),
        ("", "from relay import GAIN as gain", "relay/knobs.py"),
        ("", "gain = importlib.import_module('kno' + 'bs').GAIN", "knobs.py"),
        ("GAIN = runpy.run_path('knobs.py')['GAIN']", "gain = GAIN", "knobs.py"),
        ("", "gain = float(Path('knobs.txt').read_text()[7:])", "knobs.txt"),
    ],
)
def test_an_edit_of_anything_reached_is_a_new_trial_that_runs_it(tiny, top, inside, file):
    write("mine.py", NET.format(top=top, inside=inside))
    write("relay/__init__.py", "from .knobs import *")
    write(file, "GAIN = 1")
    config = tiny(model=MODEL)
    first = train(config)
    if file.endswith(".py"):
        write(file, '"""Settings."""\nGAIN = (\n  1)  # a remark')
    assert prepare_trial(config).trial_id == first.name
    model = load_model(first)

    write(file, "GAIN = 0")
    second = train(config)
    assert second != first
    assert (read_predictions(second).test.scores == 0.5).all()
    assert file.endswith(".txt") or model(torch.ones(1, 16)).all()
    if repr(file) not in top + inside:
        assert load_model(first)(torch.ones(1, 16)).all()
    else:  # opened from the working folder, wherever the code runs
        with pytest.raises(UserError, match="edited after training"):
            load_model(first)


@pytest.mark.parametrize("place", ["checkout", "site-packages"])
@pytest.mark.parametrize("function", ["kit.nets:Net", "mine.py:Net"])
def test_own_packages_count_wherever_they_are_installed(tiny, tmp_path, place, function):
    write(f"{place}/kit/__init__.py", "")
    write(f"{place}/kit/nets.py", NET.format(top="from . import knobs", inside="gain = knobs.GAIN"))
    write(f"{place}/kit-1.dist-info/METADATA", "Name: kit\nVersion: 1")
    write(f"{place}/kit-1.dist-info/RECORD", "kit/nets.py,,")
    write(f"{place}/kit-1.dist-info/direct_url.json", "{}")
    write("mine.py", "from kit.nets import Net")
    sys.path.append(str(tmp_path / place))
    ids = []
    for text in ("GAIN = 1", "GAIN = 2", "GAIN = 1  # again"):
        write(f"{place}/kit/knobs.py", text)
        ids.append(prepare_trial(tiny(model={"function": function})).trial_id)
    assert ids[0] == ids[2] != ids[1]


def test_a_library_that_is_installed_again_counts_but_refuses_no_model(tiny, tmp_path):
    write("mine.py", NET.format(top="if False: import kit", inside="gain = 1"))
    trials = []
    for build in "ab":
        write(f"{build}/site-packages/kit/__init__.py", "")
        write(f"{build}/site-packages/kit-1.dist-info/METADATA", "Name: kit\nVersion: 1")
        write(f"{build}/site-packages/kit-1.dist-info/RECORD", f"kit/__init__.py,sha256={build},0")
        sys.path.insert(0, str(tmp_path / build / "site-packages"))
        trials.append(train(tiny(model=MODEL)))
    assert trials[0] != trials[1]
    assert load_model(trials[0]).classes


def test_moved_files_keep_their_id_and_never_borrow_anothers_helper(tiny):
    for name, gain in (("a", 1), ("b", 2), ("c", 1)):
        write(f"{name}/mine.py", NET.format(top="from knobs import GAIN", inside="gain = GAIN"))
        write(f"{name}/knobs.py", f"GAIN = {gain}")
    a, b, c = (prepare_trial(tiny(model={"function": f"{name}/mine.py:Net"})).trial_id for name in "abc")
    assert a == c != b


def test_a_notebook_keeps_its_modules_and_a_trial_ignores_them(tiny, tmp_path, monkeypatch):
    write("mine.py", NET.format(top="", inside="from knobs import GAIN as gain"))
    write("knobs.py", "GAIN = 1")
    monkeypatch.syspath_prepend(tmp_path)
    knobs = importlib.import_module("knobs")
    write("knobs.py", "GAIN = 0")
    try:
        model = load_model(train(tiny(model=MODEL)))
        assert not model(torch.ones(1, 16)).any()
        assert sys.modules["knobs"] is knobs
        assert torch.equal(pickle.loads(pickle.dumps(model)).module.linear.bias, model.module.linear.bias)
    finally:
        del sys.modules["knobs"]


def test_an_edit_that_agrees_on_ordinary_inputs_counts(tiny):
    write("mine.py", CIRCUIT)
    config = tiny(model="vqc", encoding={"function": "mine.py:arcs"})
    trial = train(config)
    write("mine.py", CIRCUIT.replace("max=1.9", "min=-50, max=1.9"))
    assert prepare_trial(config).trial_id != trial.name
    assert load_model(trial).classes


def test_a_file_first_read_late_in_training_counts(tiny):
    write("mine.py", NET.format(top="", inside="gain = np.loadtxt('gain').item() if self.steps == 7 else 1"))
    write("gain", "1")
    first = complete_trial(tiny(model=MODEL), "study")
    assert complete_trial(tiny(model=MODEL), "study").finished == first.finished
    write("gain", "9")
    assert complete_trial(tiny(model=MODEL), "study").epochs != first.epochs


@pytest.mark.parametrize("is_late", [False, True])
def test_an_edit_during_training_is_never_recorded_under_the_old_id(tiny, is_late):
    inside = f"gain = 1\n        if self.steps > {5 * is_late}: from knobs import GAIN as gain"
    write("mine.py", NET.format(top="", inside=inside))
    write("knobs.py", "GAIN = 1")
    config = tiny(model=MODEL)
    whole = complete_trial(config, "whole")
    if is_late:
        with pytest.raises(ChangedError, match=r"knobs\.py"):
            complete_trial(config, "study", on_epochs=lambda *_: write("knobs.py", "GAIN = 2"))
    else:
        record = complete_trial(config, "study", on_epochs=lambda *_: write("knobs.py", "GAIN = 2"))
        assert (record.trial_id, record.epochs) == (whole.trial_id, whole.epochs)


def test_data_saved_after_planning_is_not_trained_on():
    rng = np.random.default_rng(0)
    np.savez("rows.npz", x=rng.random((60, 3)), y=np.arange(60) % 2)
    config = load_config({"model": "linear", "data": {"name": "npz", "path": "rows.npz"}})
    planned = prepare_trial(config)
    np.savez("rows.npz", x=rng.random((62, 3)), y=np.arange(62) % 2)
    with pytest.raises(ChangedError):
        planned.splits()
    with pytest.raises(ChangedError):
        complete_trial(config, "study", trial_id=planned.trial_id)
    assert not Path("study").exists()


STATE = """
import functools, itertools
RNG, FIXED, SEEN, COUNT = np.random.default_rng(0), torch.rand(()), [], itertools.count()
STREAM = torch.Generator().manual_seed(0)
class Tally:
    total = 0
    @classmethod
    def add(cls):
        cls.total += 1
        return cls.total
def counter(n=0):
    def count():
        nonlocal n
        n += 1
        return n
    return count
count, first = counter(), functools.cache(random.random)
"""


@pytest.mark.parametrize(
    ("gain", "resumes"),
    [
        *((gain, True) for gain in ("self.steps", "np.random.random()", "random.random()", "FIXED")),
        *(
            (gain, False)
            for gain in ("RNG.random()", "SEEN.append(1) or len(SEEN)", "next(COUNT)", "count()")
        ),
        *(
            (gain, False)
            for gain in ("Tally.add()", "first()", "torch.rand((), generator=STREAM)", "FIXED.add_(1)")
        ),
    ],
)
def test_own_state_and_randomness_survive_an_interruption(tiny, monkeypatch, gain, resumes):
    monkeypatch.setattr(checkpoint, "MIN_SECONDS_BETWEEN_SAVES", 0)
    write("mine.py", NET.format(top=STATE, inside=f"gain = ({gain}) if self.training else 1"))
    config = tiny(model=MODEL)
    whole = complete_trial(config, "whole")
    with pytest.raises(ZeroDivisionError):
        complete_trial(config, "study", on_epochs=lambda epochs: not 1 / (max(epochs) - 2))
    random.random(), np.random.random()  # noqa: NPY002
    states = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    again = complete_trial(config, "study")
    assert (again.epochs, "resumed_after_epoch" in again.facts) == (whole.epochs, resumes)
    assert pickle.dumps((random.getstate(), np.random.get_state())) == states  # noqa: NPY002


def test_an_own_circuit_resumes(tiny, monkeypatch):
    monkeypatch.setattr(checkpoint, "MIN_SECONDS_BETWEEN_SAVES", 0)
    write("mine.py", CIRCUIT)
    config = tiny(model="vqc", circuit={"function": "mine.py:turns"}, shots=20)
    with pytest.raises(ZeroDivisionError):
        complete_trial(config, "study", on_epochs=lambda epochs: not 1 / (max(epochs) - 2))
    again = complete_trial(config, "study")
    assert (again.epochs, again.facts["resumed_after_epoch"]) == (complete_trial(config, "whole").epochs, 2)


@pytest.mark.parametrize("settings", [{}, {"shots": 20}, {"shots": 20, "backend": "lima"}], ids=str)
def test_a_model_that_hqnn_now_computes_differently_is_refused(tiny, monkeypatch, settings):
    trial = train(tiny(model="dressed", qubits=2, **settings))
    layer = load_model(trial).circuit.layer
    assert (layer.backend.name, layer.executions) == (settings.get("backend", "native"), 0)
    assert load_model(trial, backend="default_qubit").classes
    monkeypatch.setattr("hqnn.models.dressed._UNSCALED_INPUTS", 4)
    with pytest.raises(UserError, match="no longer gives"):
        load_model(trial)


def test_a_model_whose_weights_are_not_all_its_state_is_refused(tiny):
    write("mine.py", NET.format(top="", inside="gain = 1 + self.steps"))
    with pytest.raises(UserError, match="outside its parameters and buffers"):
        load_model(train(tiny(model=MODEL)))


# The fingerprints are those that hqnn gave these files before it stored probes.
@pytest.mark.parametrize(
    ("settings", "fingerprint", "file", "edit"),
    [
        ({"model": MODEL}, "b246792b3c66bc95", "knobs.py", ("1", "3")),
        (
            {"model": "vqc", "encoding": {"function": "gates.py:arcs"}},
            "ede9c806de5ce84b",
            "gates.py",
            ("1.9", "1.0"),
        ),
        (
            {"model": "vqc", "circuit": {"function": "gates.py:turns"}, "shots": 99},
            "c9a430f1c635e06a",
            "gates.py",
            ("RY", "RX"),
        ),
    ],
)
def test_trials_without_probes_load_until_their_predictions_change(tiny, settings, fingerprint, file, edit):
    write("mine.py", NET.format(top="from knobs import GAIN", inside="gain = GAIN"))
    write("knobs.py", "GAIN = 1")
    write("gates.py", CIRCUIT)
    trial = train(tiny(**settings))
    tensors, notes = read_tensors(trial / WEIGHTS_FILE)
    size = (trial / WEIGHTS_FILE).write_bytes(
        tensor_bytes(tensors, {k: notes[k] for k in ("shape", "classes")})
    )
    record = json.loads((trial / "trial.json").read_text())
    record["files"][WEIGHTS_FILE], record["fingerprints"]["code"] = size, fingerprint
    del record["facts"]["code"]
    record["config"], record["finished"] = asdict(canonical_config(tiny(**settings))), time.time()
    write(trial / "trial.json", json.dumps(record))

    assert load_model(trial).classes
    write(file, Path(file).read_text().replace(*edit))
    with pytest.raises(UserError, match="edited after training"):
        load_model(trial)


def test_hqnns_fingerprint_drops_remarks_and_nothing_else():
    def code(source):
        tree = ast.parse(source)
        for node in ast.walk(tree):
            if isinstance(getattr(node, "body", None), list):
                remarks = (each for each in node.body if isinstance(each, ast.Expr))
                for remark in remarks:
                    if isinstance(remark.value, ast.Constant) and isinstance(remark.value.value, str):
                        yield remark.value.value

    root = Path(hqnn.__file__).parents[1]
    for name in version.MODULES:
        source = (root / f"{name.replace('.', '/')}.py").read_bytes()
        bare, docstrings = version.without_remarks(source).decode(), set(code(source))
        blocks = [
            node.value
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" in node.value.strip()
        ]
        for text in set(blocks) - docstrings:
            assert all(word in bare for word in text.split() if word.isidentifier()), name
    source = b'"""Doc."""\n\ndef f():  # why\n    """More\n\n    doc."""\n    return "#1", \'"\'  # \'\n'
    assert version.without_remarks(source) == b'def f():\n    return "#1", \'"\''


def test_an_edit_of_hqnn_changes_the_ids_that_it_can_decide(tmp_path):
    root = Path(hqnn.__file__).parents[1]
    for package in ("hqnn", "ensemble"):
        shutil.copytree(root / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    configs = [load_config({"model": model, "data": "iris"}) for model in ("svm", "vqc")]

    def changed(file, addition):
        with (tmp_path / file).open("a") as source:
            source.write(addition)
        spec = importlib.util.spec_from_file_location("copy", tmp_path / "hqnn/training/version.py")
        spec.loader.exec_module(copy := importlib.util.module_from_spec(spec))
        return [copy.hqnn_fingerprint(each) != prepare_trial(each).fingerprints["hqnn"] for each in configs]

    assert changed("hqnn/models/classical.py", '\n# a remark\n"""Another."""\n') == [False, False]
    assert changed("hqnn/cli/predict.py", "X = 1\n") == [False, False]
    assert changed("hqnn/engine/new_module.py", "X = 1\n") == [False, True]
    assert changed("hqnn/models/classical.py", "X = 1\n") == [True, True]


def test_hqnns_fingerprint_is_part_of_the_id(tiny, monkeypatch):
    before = prepare_trial(tiny(model="mlp")).trial_id
    monkeypatch.setattr("hqnn.training.preparation.hqnn_fingerprint", lambda _: "other")
    assert prepare_trial(tiny(model="mlp")).trial_id != before


def test_no_module_that_a_trial_loads_escapes_the_fingerprint():
    script = """
import sys
from hqnn.config import canonical_config, load_config
from hqnn.training import complete_trial
for model in ("mlp", "vqc"):
    complete_trial(load_config({"model": model, "data": "iris", "trainer": {"epochs": 1}}), "study")
    print(*(name for name in sys.modules if name.startswith(("hqnn.", "ensemble."))))
"""
    environment = os.environ | {"PYTHONPATH": str(Path(hqnn.__file__).parents[1])}
    output = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True)
    classical, quantum = (line.split() for line in output.stdout.decode().splitlines())
    # Loaded to store results, word messages or count memory, or with the package that holds them.
    harmless = ("hqnn.results", "hqnn.errors", "hqnn.wording", "hqnn.machine", "hqnn.startup", "ensemble.")
    counted = {name.removesuffix(".__init__") for name in version.MODULES}
    assert "ensemble.binary" in counted
    assert not [name for name in quantum if name not in counted and not name.startswith(harmless)]
    assert not {"hqnn.models.layer", "hqnn.models.quantum", "hqnn.circuits", "hqnn.tracing"} & {*classical}


def test_a_loaded_circuit_keeps_its_gates_when_an_edit_is_trained(tiny):
    write("mine.py", CIRCUIT)
    config = tiny(model="vqc", circuit={"function": "mine.py:turns"}, encoding={"function": "mine.py:arcs"})
    function = load_model(train(config)).circuit.function
    write("mine.py", CIRCUIT.replace("RY", "RX"))
    train(config)
    assert {gate.name for gate in function.example().operations} == {"RY"}


def test_data_replaced_with_its_size_and_date_kept_is_read_again():
    config, ids = load_config({"model": "linear", "data": {"name": "npz", "path": "rows.npz"}}), set()
    for seed in range(2):
        np.savez("rows.npz", x=np.random.default_rng(seed).random((60, 3)), y=np.arange(60) % 2)
        os.utime("rows.npz", ns=(0, 0))
        ids.add(prepare_trial(config).trial_id)
        time.sleep(0.02)  # a tick of the file system's clock
    assert len(ids) == 2
