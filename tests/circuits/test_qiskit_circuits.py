import shutil

import numpy as np
import pennylane as qml
import pytest
import torch
from qiskit import QuantumCircuit, qasm3
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2, get_standard_gate_name_mapping, zz_feature_map
from qiskit.quantum_info import Operator, Pauli, Statevector

import hqnn
from hqnn.circuits.from_qiskit import queue_steps, read_steps
from hqnn.circuits.function import CircuitFunction
from hqnn.config import load_config
from hqnn.errors import UserError
from hqnn.results import read_predictions, trial_dir
from hqnn.training import complete_trial
from hqnn.training.preparation import prepare_trial

GATES = {
    name: gate
    for name, gate in get_standard_gate_name_mapping().items()
    if name not in ("measure", "reset", "delay", "global_phase")
}
HEAD = 'OPENQASM 3.0;\ninclude "stdgates.inc";\ninput float a;\nqubit[4] q;\nbit[4] c;\n'
MINE = """
from qiskit.circuit.library import efficient_su2, zz_feature_map

features = zz_feature_map(4)

def wide(n, *, reps=1): return efficient_su2(n, reps=reps)
def fixed(): return efficient_su2(4, reps=1)
def idle(weights, wires): return efficient_su2(len(wires))
def short(weights): pass
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)
    measured = efficient_su2(4, reps=1).measure_all(inplace=False)
    (tmp_path / "su2.qasm").write_text(qasm3.dumps(measured))
    (tmp_path / "zz.qasm").write_text(qasm3.dumps(zz_feature_map(4)))


def config_of(circuit="strong", encoding="angle", **keys):
    trainer = {"epochs": 2, "batch_size": 30}
    sections = {"circuit": circuit, "encoding": encoding}
    sections = {key: {"function": v} if isinstance(v, str) and "." in v else v for key, v in sections.items()}
    return load_config({"model": "vqc", "data": "iris", "layers": 2, "trainer": trainer} | sections | keys)


def assert_acts_alike(circuit, values):
    tape = qml.tape.make_qscript(queue_steps)(read_steps(circuit, "it"), torch.tensor(values))
    matrix = qml.matrix(tape, wire_order=range(circuit.num_qubits)[::-1])
    assert Operator(np.asarray(matrix)).equiv(Operator(circuit.assign_parameters(values)), atol=1e-6)


@pytest.mark.parametrize("gate", GATES.values(), ids=GATES)
def test_every_standard_gate_acts_as_in_qiskit(gate):
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.ry(Parameter("a"), 0)
    circuit.append(gate, range(gate.num_qubits)[::-1])
    assert_acts_alike(circuit, 0.3 + 0.7 * np.arange(circuit.num_parameters))


def test_angles_may_be_functions_of_parameters():
    a, b = ParameterVector("x", 2)
    circuit = QuantumCircuit(1)
    for angle in (a / b, a**2 - b, a.sin() * b.arccos(), (a * b).exp(), b.log().abs(), 2**a, -a + np.pi):
        circuit.rx(angle, 0)
        circuit.ry(0.4, 0)
    assert_acts_alike(circuit, np.array([0.3, 0.8]))


def test_numbers_in_names_count_as_numbers():
    circuit = QuantumCircuit(1)
    for name in ("x10", "x2", "x1"):
        circuit.rx(Parameter(name), 0)
    assert [step.angles for step in read_steps(circuit, "it")] == [(2,), (1,), (0,)]


@pytest.mark.parametrize(
    ("circuit", "encoding"),
    [
        ("su2.qasm", "zz.qasm"),
        ("mine.py:wide", "mine.py:features"),
        ("mine.py:fixed", "qiskit.circuit.library:zz_feature_map"),
        ({"function": "qiskit.circuit.library:efficient_su2", "options": {"reps": 1}}, "zz.qasm"),
    ],
    ids=str,
)
def test_a_model_gives_qiskits_expectations(circuit, encoding):
    function = CircuitFunction(config_of(circuit, encoding).circuit_setup, 4)
    qnode = qml.QNode(function, qml.device("default.qubit", wires=4))
    layer = hqnn.QuantumLayer(qnode, {"weights": function.ansatz.shape})
    for inputs in torch.rand(2, 3, 4, generator=torch.Generator().manual_seed(0)):
        for row, found in zip(inputs.numpy(), layer(inputs).detach(), strict=True):
            state = Statevector(zz_feature_map(4).assign_parameters(2.0 * row.astype(float)))
            for weights in layer.weights.tolist():
                state = state.evolve(efficient_su2(4, reps=1).assign_parameters(weights))
            expected = [state.expectation_value(Pauli("Z"), [qubit]).real for qubit in range(4)]
            np.testing.assert_allclose(found, expected, atol=2e-5)
    assert layer.why_called is None


def test_a_trial_follows_its_files_content_and_predicts_from_elsewhere(tmp_path, monkeypatch):
    from sklearn.datasets import load_iris

    record = complete_trial(config_of("su2.qasm", "zz.qasm"), tmp_path)
    assert (record.state, record.params["circuit"], record.params["encoding"]) == ("complete", "su2", "zz")
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path / "other")
    folder = trial_dir(tmp_path, record.trial_id)
    stored = read_predictions(folder).test
    found = hqnn.predict(folder, load_iris().data[stored.ids]).confidence
    np.testing.assert_allclose(found, stored.scores.max(1), atol=1e-6)

    shutil.copy("../su2.qasm", ".")
    assert prepare_trial(config_of("su2.qasm", "../zz.qasm")).trial_id == record.trial_id
    (tmp_path / "su2.qasm").write_text((tmp_path / "su2.qasm").read_text().replace("cx", "cz"))
    assert prepare_trial(config_of("../su2.qasm", "../zz.qasm")).trial_id != record.trial_id
    assert hqnn.predict(folder, load_iris().data[stored.ids]).confidence.equals(found)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("rx(a) q[0]; c[0] = measure q[0]; h q[0];", {}, "has a measure among its gates"),
        ("reset q[0]; rx(a) q[0];", {}, "has a reset"),
        ("rx(a) q[0]; if (c[0]) { x q[1]; }", {}, "a branch or a loop"),
        ("h q[0];", {}, "no free parameter"),
        ("rx(a) q[0]\nh q[1];", {}, "line 7"),
        ("nonsense(a) q[0];", {}, "nonsense"),
        ("rx(a) q[0];", {"qubits": 3}, "has 4 qubits, so qubits=3"),
        ("rx(a) q[0];", {"encoding": "it.qasm"}, "has 1 parameter, and the circuit gets 4 features"),
        ("", {"circuit": "none.qasm"}, "there is no file"),
        ("", {"circuit": "mine.py:idle"}, "queues no gate"),
        ("", {"circuit": "mine.py:idle", "encoding": "reupload"}, "queues no gate"),
        ("", {"circuit": "mine.py:short"}, "should return a Qiskit circuit, or take two arguments"),
    ],
)
def test_what_cannot_serve_is_refused_with_its_cause(tmp_path, text, keys, message):
    (tmp_path / "it.qasm").write_text(HEAD + text)
    with pytest.raises(UserError, match=message):
        prepare_trial(config_of(**{"circuit": "it.qasm"} | keys))
