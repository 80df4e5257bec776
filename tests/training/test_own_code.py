import sys

import numpy as np
import pennylane as qml
import pytest
import torch

from hqnn.errors import UserError
from hqnn.models.fallback import FallbackWarning
from hqnn.models.quantum import blocks_of
from hqnn.results import read_predictions, trial_dir
from hqnn.training import complete_trial, load_model, prepare_trial
from hqnn.training.inspection import diagnose

CODE = """
import numpy as np
import pennylane as qml
import torch

def strong(weights, wires):
    qml.StronglyEntanglingLayers(weights, wires)

def angles(inputs, wires, axis="Y"):
    qml.AngleEmbedding(inputs, wires, rotation=axis)

def ladder(weights, wires):
    for layer in weights:
        for wire in wires:
            qml.RY(torch.sin(1.0 * layer[wire]), wire)
        qml.CRX(layer[0], wires[:2])

def noisy(weights, wires):
    for wire in wires:
        qml.RY(weights[0, wire], wire)
        qml.DepolarizingChannel(0.3, wire)

def pooled(weights, wires):
    qml.cond(qml.measure(1, reset=True), qml.RY)(weights[0, 0], 0)

def unseeded(weights, wires):
    qml.RY(weights[0, 0] + np.random.default_rng().random(), 0)

def net(shape, n_classes, width=3):
    layers = [torch.nn.Linear(16, width), torch.nn.BatchNorm1d(width), torch.nn.Dropout()]
    return torch.nn.Sequential(torch.nn.Flatten(), *layers, torch.nn.Linear(width, n_classes))

def hybrid(shape, n_classes, circuit, qubits):
    return torch.nn.Sequential(torch.nn.Flatten(), circuit(16), torch.nn.Linear(qubits, n_classes))

def postselecting(inputs, weights):
    qml.AngleEmbedding(inputs[..., :2] + 1, [0, 1])
    qml.CRY(weights, [0, 1])
    qml.measure(0, postselect=0)
    return [qml.expval(qml.Z(1))]

def exotic(shape, n_classes):
    import hqnn
    layer = hqnn.QuantumLayer(qml.QNode(postselecting, qml.device("default.qubit")), {"weights": 1})
    return torch.nn.Sequential(torch.nn.Flatten(), layer, torch.nn.Linear(1, n_classes))

def too_wide(shape, n_classes):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 7))
"""


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(CODE)
    return tmp_path / "mine.py"


def own(name, **keys):
    return {"name": "mine", "function": f"mine.py:{name}"} | keys


def test_own_functions_train_as_the_built_in_ones_they_copy(tiny, tmp_path):
    mine = tiny(layers=2, circuit=own("strong", shape=["layers", "qubits", 3]), encoding=own("angles"))
    records = [complete_trial(config, tmp_path) for config in (mine, tiny(layers=2))]
    folders = [trial_dir(tmp_path, record.trial_id) for record in records]
    np.testing.assert_allclose(*(read_predictions(folder).test.scores for folder in folders), atol=1e-3)
    assert len({(folder / "circuit.txt").read_text() for folder in folders}) == 1


def test_channels_and_mid_circuit_measurements_train_in_an_own_circuit(tiny, tmp_path):
    models = {}
    for name in ("noisy", "pooled"):
        config = tiny(layers=1, circuit=own(name, shape=["layers", "qubits"]))
        record = complete_trial(config, tmp_path)
        assert record.trial_id == prepare_trial(config).trial_id
        (models[name],) = blocks_of(load_model(trial_dir(tmp_path, record.trial_id)))
    for block in models.values():
        inputs, twin = torch.rand(2, 4), qml.QNode(block.function, qml.device("default.mixed"))
        expected = torch.stack(twin(inputs, block.layer.weights), 1).float()
        torch.testing.assert_close(block.layer(inputs), expected)
    assert diagnose(models["noisy"].function).entanglement == 0


def test_a_trial_records_that_pennylane_ran_a_layer(tiny, tmp_path):
    with pytest.warns(FallbackWarning):
        record = complete_trial(tiny(model=own("exotic")), tmp_path)
    assert record.facts["fallback"] == "default.qubit"
    assert "postselect" in record.facts["fallback_reason"]


def test_only_an_edit_of_the_gates_makes_a_new_trial(tiny, tmp_path, file, monkeypatch):
    config = tiny(circuit=own("ladder"), encoding="reupload", layers=2)
    trained = complete_trial(config, tmp_path).trial_id
    file.write_text(CODE + "\ndef other(): ...  # a comment\n")
    assert prepare_trial(config).trial_id == trained
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path / "trials")
        assert load_model(trained).classes

    for edit in (("1.0 *", "2.0 *"), ("CRX", "CRY")):
        file.write_text(CODE.replace(*edit))
        assert prepare_trial(config).trial_id != trained
        gates = load_model(trial_dir(tmp_path, trained)).stages[0].filters[0].function.example().operations
        assert "CRX" in {gate.name for gate in gates}


@pytest.mark.parametrize("model", [own("net", options={"width": 5}), own("hybrid", hybrid=True)])
def test_own_torch_models_repeat_and_follow_their_code(tiny, tmp_path, file, model):
    config = tiny(model=model)
    first, again = (complete_trial(config, tmp_path / study) for study in "ab")
    assert first.epochs == again.epochs
    assert (first.metrics["circuit_executions"] > 0) == ("hybrid" in model)
    file.write_text(CODE + "# a comment\n")
    assert prepare_trial(config).trial_id == first.trial_id
    file.write_text(CODE.replace("Dropout()", "Dropout(0.1)"))
    assert prepare_trial(config).trial_id != first.trial_id


def test_a_model_follows_the_files_beside_it(tiny, tmp_path, file, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "my_parts.py").write_text("def rate(): return 0.1")
    file.write_text("from my_parts import rate" + CODE.replace("Dropout()", "Dropout(rate())"))
    before = prepare_trial(tiny(model=own("net"))).trial_id
    (tmp_path / "my_parts.py").write_text("def rate(): return 0.2")
    assert prepare_trial(tiny(model=own("net"))).trial_id != before


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"circuit": {"function": "mine.py"}}, "should be FILE.py:NAME"),
        ({"circuit": {"function": "yours.py:f"}}, "there is no file"),
        ({"circuit": own("laddr")}, "no function laddr there. It has: strong, angles, ladder"),
        ({"circuit": own("ladder", shape=["layers", 2])}, r"IndexError at line 15.*circuit\.shape"),
        ({"circuit": own("unseeded")}, "other gates each time"),
        ({"encoding": own("angles", options={"axes": "X"})}, "unexpected keyword argument 'axes'"),
        ({"model": own("too_wide")}, "one logit per class"),
    ],
)
def test_mistakes_in_own_code_are_named(tiny, mapping, message):
    with pytest.raises(UserError, match=message):
        prepare_trial(tiny(**mapping))
