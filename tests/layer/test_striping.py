"""Batches that are too small for the vector lanes, on states large enough to be striped across them."""

import random

import pennylane as qml
import pytest
import torch

import hqnn
from hqnn.engine.kernels import simulator
from hqnn.engine.planning import striping

GATES = (qml.RX, qml.RY, qml.RZ, qml.Rot, qml.H, qml.CNOT, qml.CNOT, qml.CZ, qml.CRX, qml.IsingZZ, qml.SWAP)


@pytest.fixture(autouse=True)
def always_stripes(monkeypatch):
    """Stripes from 9 qubits on, to keep PennyLane quick, and fails a test in which nothing was striped."""
    made = []

    class Noted(simulator.StripedSimulation):
        def __init__(self, *arguments):
            made.append(super().__init__(*arguments))

    monkeypatch.setattr(striping, "SMALLEST_STRIPED", 9)
    monkeypatch.setattr(simulator, "StripedSimulation", Noted)
    yield
    assert made


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("qubits", "given"), [(11, 0), (12, 0), (12, 2), (12, 9), (12, 11), (12, 12)])
def test_random_gates_from_any_start(agree, dtype, qubits, given):
    chance = random.Random(qubits + given)
    gates = [(chance.choice(GATES), chance.sample(range(qubits), 2)) for _ in range(70)]
    few = chance.sample(range(qubits), 3)

    def circuit(inputs, weights, more):
        if given:
            qml.AmplitudeEmbedding(inputs, range(given), normalize=True)
        qml.StronglyEntanglingLayers(weights, range(qubits))
        for index, (gate, wires) in enumerate(gates):
            angles = (7 * more[index], inputs[..., index % 4], more[0] * inputs[..., 1])
            gate(
                *angles[index % 2 :][: gate.num_params] if gate is not qml.Rot else angles,
                wires[: gate.num_wires],
            )
        qml.RY(more[1], "apart")
        words = [qml.Z(few[0]), qml.Z(few[1]) @ qml.Z(few[2]), qml.X(few[1]), qml.Z("apart")]
        return [*map(qml.expval, words), qml.probs(range(qubits)), qml.probs(few)]

    inputs = torch.randn(1, max(4, 2**given), dtype=dtype, requires_grad=True)
    tolerance = 1e-6 if dtype == torch.float64 else 2e-4
    agree(circuit, {"weights": (2, qubits, 3), "more": 70}, inputs, tolerance=tolerance)


def strong(qubits, shots=None):
    @qml.qnode(qml.device("default.qubit"), shots=shots)
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(qubits), rotation="Y")
        qml.StronglyEntanglingLayers(weights, range(qubits))
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    torch.manual_seed(0)
    return hqnn.QuantumLayer(circuit, {"weights": (4, qubits, 3)}, gradient="adjoint")


def test_an_input_gives_the_same_alone_as_in_a_full_batch():
    layer, inputs = strong(18), torch.rand(8, 18)
    alone, among = layer(inputs[:2]), layer(inputs)[:2]
    torch.testing.assert_close(alone, among, atol=1e-6, rtol=0)
    slopes = [torch.autograd.grad(outputs.sum(), layer.weights) for outputs in (alone, among)]
    torch.testing.assert_close(*slopes, atol=1e-5, rtol=0)


@pytest.mark.parametrize("shots", [None, 10**6])
@pytest.mark.parametrize("rows", [[0] * 7, [0, 1, 1, 0] * 5])
def test_a_batch_that_is_small_once_equal_inputs_are_merged(shots, rows):
    layer, inputs = strong(12, shots), torch.rand(2, 12)[rows]
    peer = qml.qnn.TorchLayer(strong(12).qnode, {"weights": layer.weights.shape})
    peer.load_state_dict(layer.state_dict())
    outputs = layer(inputs), peer(inputs)
    torch.testing.assert_close(*outputs, atol=5e-3 if shots else 1e-5, rtol=0)
    slopes = [torch.autograd.grad(o.sum(), m.weights) for o, m in zip(outputs, (layer, peer), strict=True)]
    torch.testing.assert_close(*slopes, atol=1e-4, rtol=0)


def test_shots_come_from_the_exact_distribution():
    inputs = torch.full((1, 12), 0.3)
    exact, sampled = strong(12), strong(12, shots=10**6)
    outputs = exact(inputs), sampled(inputs)
    torch.testing.assert_close(*outputs, atol=5e-3, rtol=0)
    slopes = [torch.autograd.grad(o.sum(), m.weights) for o, m in zip(outputs, (exact, sampled), strict=True)]
    torch.testing.assert_close(*slopes, atol=1e-5, rtol=0)
