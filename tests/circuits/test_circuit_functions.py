"""Our ansätze and encodings against PennyLane's templates, as states on `default.qubit`."""

import numpy as np
import pennylane as qml
import pytest
import torch

from hqnn.circuits.entangling import pairs, without_entanglers
from hqnn.circuits.function import CircuitFunction
from hqnn.config import load_config
from hqnn.errors import UserError


def state(gates, qubits):
    tape = qml.tape.make_qscript(gates)().copy(measurements=[qml.state()])
    return np.asarray(qml.execute([tape], qml.device("default.qubit", wires=qubits))[0])


def circuit(n_features=1, **mapping):
    function = CircuitFunction(load_config(mapping), n_features)
    return function, 6 * torch.rand(
        function.ansatz.shape, dtype=torch.float64, generator=torch.manual_seed(0)
    )


def ttn(weights, wires):
    def block(angles, wires):
        qml.RY(angles[0], wires[0])
        qml.RY(angles[1], wires[1])
        qml.CNOT(wires)

    for layer in weights:
        qml.TTN(wires, 2, block, 2, layer)


TEMPLATES = {
    "basic": qml.BasicEntanglerLayers,
    "strong": qml.StronglyEntanglingLayers,
    "random": lambda weights, wires: qml.RandomLayers(weights, wires, seed=42),
    "two_design": lambda w, wires: qml.SimplifiedTwoDesign(
        w[: len(wires)], w[len(wires) :].reshape(-1, len(wires) - 1, 2), wires
    ),
    "tree": ttn,
}


@pytest.mark.parametrize(
    ("name", "qubits"),
    [(name, n) for name in TEMPLATES for n in (2, 4)]
    + [(n, 5) for n in TEMPLATES if n != "tree"]
    + [("random", 1)],
)
def test_families_are_pennylanes_templates(name, qubits):
    function, weights = circuit(circuit=name, qubits=qubits, layers=5)
    expected = state(lambda: TEMPLATES[name](weights, range(qubits)), qubits)
    np.testing.assert_allclose(state(lambda: function.gates(None, weights), qubits), expected, atol=1e-12)


def test_the_entangler_can_be_swapped():
    function, weights = circuit(circuit={"name": "strong", "entangler": "cz"})
    expected = state(lambda: qml.StronglyEntanglingLayers(weights, range(4), imprimitive=qml.CZ), 4)
    np.testing.assert_allclose(state(lambda: function.gates(None, weights), 4), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        ("line", "01 12 23 34"),
        ("star", "01 02 03 04"),
        ("brick", "01 23 12 34"),
        ("tree", "01 23 13 34"),
        ("full", "01 02 03 04 12 13 14 23 24 34"),
    ],
)
def test_topologies(topology, expected):
    assert " ".join(f"{a}{b}" for a, b in pairs(topology, 5, 0)) == expected
    for name in ("hardware_efficient", "random"):
        function, _ = circuit(circuit={"name": name, "topology": topology}, qubits=5, layers=8)
        joined = {"{}{}".format(*g.wires) for g in function.example().operations if len(g.wires) == 2}
        assert joined and joined <= set(expected.split())


def test_unentangling_opens_templates_and_keeps_their_rotations():
    weights = np.arange(1.0, 7.0).reshape(2, 3)

    def gates():
        qml.BasicEntanglerLayers(weights, range(3))
        qml.Toffoli([0, 1, 2])

    expected = state(lambda: qml.AngleEmbedding(weights.sum(0), range(3)), 3)
    np.testing.assert_allclose(state(lambda: without_entanglers(gates), 3), expected, atol=1e-12)


def rotations(x, axes):
    for chunk, axis in zip(x.split(2), axes, strict=True):
        qml.AngleEmbedding(chunk, range(len(chunk)), rotation=axis)


@pytest.mark.parametrize(
    ("encoding", "n_features", "expected"),
    [
        ({"scale": 3.0}, 2, lambda x: rotations(3 * x, "Y")),
        ({"axis": "X"}, 2, lambda x: rotations(2 * x, "X")),
        ({"axis": "z"}, 2, lambda x: (qml.H(0), qml.H(1), rotations(2 * x, "Z"))),
        ({}, 7, lambda x: rotations(2 * x, "YZXY")),
        ("iqp", 2, lambda x: qml.IQPEmbedding(2 * x, range(2))),
        ("amplitude", 3, lambda x: qml.AmplitudeEmbedding(x, range(2), pad_with=0)),
        ("amplitude", 2, lambda x: qml.AmplitudeEmbedding(x, range(2), pad_with=0)),
    ],
)
def test_encodings(encoding, n_features, expected):
    function, _ = circuit(n_features, encoding=encoding, qubits=2)
    x = torch.linspace(0.1, 0.9, n_features, dtype=torch.float64)
    ours = state(lambda: function.encoding.before_layer(function.encoding.prepare(x), 0), 2)
    np.testing.assert_allclose(ours, state(lambda: expected(x), 2), atol=1e-12)


def test_reuploading_cycles_through_the_features():
    function, weights = circuit(4, encoding="reupload", circuit="basic", qubits=2, layers=3)
    x = torch.tensor([0.1, 0.4, 0.7, 0.9], dtype=torch.float64)

    def expected():
        for chunk, layer in zip((x[:2], x[2:], x[:2]), weights, strict=True):
            rotations(2 * chunk, "Y")
            qml.BasicEntanglerLayers(layer[None], range(2))

    np.testing.assert_allclose(state(lambda: function.gates(x, weights), 2), state(expected, 2), atol=1e-12)


def test_a_blank_patch_becomes_the_zero_state():
    function, _ = circuit(4, encoding="amplitude", qubits=2)
    assert function.encoding.prepare(torch.zeros(1, 4)).tolist() == [[1, 0, 0, 0]]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("amplitude", "Use 5 qubits"), ({"name": "reupload", "per_layer": 1}, "only 12 of the 17")],
)
def test_features_that_do_not_fit_are_refused(encoding, message):
    with pytest.raises(UserError, match=message):
        circuit(17, encoding=encoding)
