"""Exports run in Qiskit, in a process that cannot import hqnn, and give the scores that hqnn gives."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit import qasm3
from qiskit.quantum_info import Operator

import hqnn
from hqnn.cli import main
from hqnn.config import load_config
from hqnn.config.models import MODELS
from hqnn.export.standalone import build_circuit
from hqnn.training import complete_trial

TEXT = 'a""" \\N{x} \'); raise SystemExit #'
TABLE = {"name": "csv", "path": "table.csv", "label": "kind"}
VALUES = {"task": "regression", "data": TABLE | {"label": "amount", "ignore": ["kind"]}}
IMAGES = {"name": "npz", "path": "images.npz"}
LIBRARY = "qiskit.circuit.library"
CASES = {
    "vqc": {"model": {"name": "vqc", "repeats": 2}, "encoding": "reupload", "observable": "x", "layers": 2},
    "questions": {"model": {"name": "vqc", "task": "bits", "head": "none"}, "encoding": "iqp"},
    "amplitudes": {"model": "dressed", "encoding": "amplitude", "qubits": 3, "circuit": "random", **VALUES},
    "few amplitudes": {
        "model": "vqc",
        "encoding": "amplitude",
        "data": TABLE | {"pca": 3},
        "observable": "y",
    },
    "qcnn": {"model": "dressed", "circuit": "qcnn", "control": "frozen"},
    "words": {"model": "vqc", "readout": "[Z0,X1Y2,Y3]", "data": IMAGES | {"deskew": True, "color": False}},
    "quanv": {"model": {"name": "quanv", "stages": 2, "filters": 2}, "data": IMAGES | {"size": 4}},
    "qiskit": {
        "model": "vqc",
        "encoding": {"function": f"{LIBRARY}:zz_feature_map"},
        "data": TABLE | {"pca": 4},
    },
    "fidelity": {"model": {"name": "fidelity_kernel", "bandwidth": 0.5, "repeats": 2}, "encoding": "iqp"},
    "fidelity values": {"model": "fidelity_kernel", "encoding": "amplitude", **VALUES},
    "projected": {"model": "projected_kernel", "encoding": "iqp", "data": IMAGES | {"color": False}},
    "sinks": {"model": {"name": "kitchen_sinks", "episodes": 3}, "readout": "[0,2]"},
}
RUN = """
import pickle, runpy, sys
sys.modules.update(dict.fromkeys("hqnn ensemble torch pennylane sklearn numba qiskit_qasm3_import".split()))
from qiskit.primitives import StatevectorEstimator
found = {}
for name, rows in pickle.load(sys.stdin.buffer).items():
    model = runpy.run_path(f"{name}/model.py")
    estimator = StatevectorEstimator() if name in ("words", "quanv") else None
    found[name] = model["predict"](rows, estimator), model["CLASSES"]
pickle.dump(found, sys.stdout.buffer)
"""


def train(**keys):
    config = load_config({"data": TABLE, "layers": 1, "trainer": {"epochs": 2, "lr": 0.1}} | keys)
    return f"study/trials/{complete_trial(config, 'study').trial_id}"


@pytest.fixture(scope="module", autouse=True)
def samples(tmp_path_factory):
    """New rows have gaps, a respelled and an unknown category, and their columns in another order."""
    rng = np.random.default_rng(0)
    kinds = np.arange(45) % 3
    table = pd.DataFrame(rng.normal(kinds[:, None], 1, (45, 3)) * [1, 30, 1], columns=["a", "b b", TEXT])
    table["colour"] = rng.choice(["red", "green", TEXT], 45)
    table["kind"] = np.array(["x", "é", TEXT])[kinds]
    images = rng.integers(0, 150, (45, 7, 9, 3), np.uint8) + 50 * kinds.astype(np.uint8)[:, None, None, None]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("export"))
        table.assign(amount=100 * kinds + rng.normal(size=45)).to_csv("table.csv", index=False)
        np.savez("images.npz", x=images, y=kinds)
        new = table[:4].assign(colour=[" Red", "mauve", None, TEXT], a=[np.nan, 9, -4, 0], amount=1)
        yield new[new.columns[::-1]], images[:2]


def test_every_quantum_model_scores_in_qiskit_as_in_hqnn(samples):
    names = {
        keys["model"] if isinstance(keys["model"], str) else keys["model"]["name"] for keys in CASES.values()
    }
    assert names == {name for name in MODELS if load_config({"model": name}).has_circuit}
    expected, inputs = {}, {}
    for name, keys in CASES.items():
        trial, inputs[name] = train(**keys), samples[keys.get("data", TABLE)["name"] == "npz"]
        assert main(["export", trial, "-o", name]) == 0
        expected[name] = hqnn.predict(trial, inputs[name]).filter(regex="^confidence_|^prediction")
    inputs["vqc"] = inputs["vqc"][["a", "b b", TEXT, "colour", "amount"]].to_numpy().tolist()
    done = subprocess.run([sys.executable, "-I", "-c", RUN], input=pickle.dumps(inputs), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    for name, (scores, classes) in pickle.loads(done.stdout).items():
        wanted = expected[name].squeeze(axis=1).to_numpy()
        np.testing.assert_allclose(scores, wanted, rtol=1e-4, atol=2e-5, err_msg=name, strict=False)
        assert scores.shape == wanted.shape and np.ptp(wanted, axis=0).max() > 2e-4, name
        assert [f"confidence_{each}" for each in classes] == [*expected[name].filter(like="confidence")]
    assert "SystemExit" not in Path("vqc/model.py").read_text()


@pytest.mark.parametrize("name", ["questions", "few amplitudes"])
def test_the_openqasm_is_the_circuit_that_the_script_runs(name):
    assert main(["export", train(**CASES[name]), "-o", name]) == 0
    (described,) = json.loads(Path(name, "model.json").read_text())["circuits"]
    circuits = qasm3.load(f"{name}/circuit.qasm"), build_circuit(described)
    values = np.linspace(0.3, 2, circuits[1].num_parameters)
    written, run = (Operator(each.assign_parameters(values)) for each in circuits)
    assert written.equiv(run)


def test_what_cannot_be_exported_gets_one_message_and_no_files(capsys, monkeypatch):
    Path("mine.py").write_text(
        "import pennylane as qml\ndef cut(inputs, wires):\n    qml.RY(inputs[..., 0].clamp(max=3), 0)\n"
    )
    Path("taken").mkdir()
    Path("taken/model.py").write_text("mine")
    own = train(model="vqc", encoding={"function": "mine.py:cut"})
    for trial, message in (
        (train(model="linear"), "no circuit"),
        (own, "products of two"),
        (train(**CASES["vqc"]), "another folder"),
    ):
        assert main(["export", trial, "-o", "taken"]) == 2
        assert message in capsys.readouterr().err
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("somebody else").absolute()))
    assert main(["export", own, "-o", "taken"]) == 2
    assert "--trust-code" in capsys.readouterr().err
    assert [path.read_text() for path in Path("taken").iterdir()] == ["mine"]
