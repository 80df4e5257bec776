"""Observables, states, mid-circuit measurements and channels, all on the engine."""

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.stats import unitary_group

import hqnn

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex", "ignore:Using q.*probs with a Hermitian")
WIRES = ["a", 2, 0]


def hermitian(wires):
    turn = unitary_group.rvs(2**wires, random_state=wires)
    return turn @ np.diag(np.linspace(-1, 2, 2**wires)) @ turn.conj().T


ONE, TWO, THREE = map(hermitian, (1, 2, 3))
TURN = unitary_group.rvs(4, random_state=0)


def trained(w):
    matrix = torch.complex(w[:16], w[2:]).reshape(4, 4)
    return matrix + matrix.conj().T


def ending_in(measure):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, WIRES, rotation="Y")
        qml.StronglyEntanglingLayers(weights.reshape(2, 3, 3), WIRES)
        return measure(weights)

    return circuit


def pooled(w):
    for source, target in (("a", 2), (2, 0)):
        qml.cond(qml.measure(source), qml.U3)(*w[:3], wires=target)
    return qml.probs(0)


def reset_and_used_again(w):
    first = qml.measure(2, reset=True)
    qml.CRY(w[0], [0, 2])
    second = qml.measure(2)
    qml.cond(first & ~second, qml.RX, qml.RY)(w[1], 0)
    qml.RY(w[2], 2)
    return [
        qml.expval(qml.X(2)),
        qml.expval(2 * first - second),
        qml.var(first),
        qml.probs(op=[second, first]),
    ]


MEASUREMENTS = {
    "var": lambda w: [qml.var(qml.Z(0)), qml.expval(qml.Y(2)), qml.var(qml.X("a") @ qml.Y(2))],
    "var of sums": lambda w: [
        qml.var(qml.Z(0) + 2 * qml.Z(2) + qml.I(0)),
        qml.var(qml.X(0) + qml.Y(0) @ qml.Z(2)),
    ],
    "Hadamard": lambda w: [qml.expval(qml.H(0)), qml.var(qml.H(2) @ qml.Z(0))],
    "Hermitian": lambda w: [qml.expval(qml.Hermitian(ONE, 0)), qml.expval(qml.Hermitian(TWO, [2, "a"]))],
    "diagonal Hermitian": lambda w: qml.expval(qml.Hermitian(np.diag(np.arange(8.0) % 5), [0, "a", 2])),
    "large Hermitian": lambda w: [
        qml.probs(2),
        qml.var(qml.Hermitian(THREE, [0, "a", 2])),
        qml.expval(qml.X(0)),
    ],
    "var of Hermitian": lambda w: qml.var(qml.Hermitian(TWO, [0, "a"])),
    "product": lambda w: qml.expval(qml.Hermitian(TWO, [0, "a"]) @ qml.X(2)),
    "sum": lambda w: qml.expval(0.5 * qml.Hermitian(ONE, 2) + w[0] * qml.Projector([1], 2) - qml.X(2)),
    "trainable Hermitian": lambda w: qml.expval(qml.Hermitian(trained(w), [0, 2])),
    "Projector": lambda w: [qml.expval(qml.Projector([1, 0], [0, "a"])), qml.var(qml.Projector([1], 2))],
    "Projector on a state": lambda w: qml.expval(qml.Projector(np.array([0.6, 0, 0.8j, 0]), [2, 0])),
    "coefficients": lambda w: qml.expval(qml.Hamiltonian(w[:3], [qml.Z(0), qml.X(0) @ qml.Y(2), qml.I(2)])),
    "functions as coefficients": lambda w: [
        qml.expval(qml.X(0)),
        qml.expval(w[0].sin() * qml.Z(2) + 300 * w[1] * qml.X(2) + qml.Y(0)),
    ],
    "probs of an operator": lambda w: [qml.probs(op=qml.X(2) @ qml.Y(0)), qml.probs(op=qml.H(0))],
    "probs of a matrix": lambda w: qml.probs(op=qml.Hermitian(TWO, [2, 0])),
    "state": lambda w: qml.state(),
    "density matrix": lambda w: qml.density_matrix([0, "a"]),
    "density matrices": lambda w: (qml.density_matrix([0]), qml.density_matrix([2])),
    "entropies": lambda w: [
        qml.purity([0]),
        qml.expval(qml.Z(0)),
        qml.vn_entropy([2]),
        qml.mutual_info([0], [2]),
    ],
    "pooling": pooled,
    "reset": reset_and_used_again,
}


def batches(*shapes):
    return [torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_measurement(agree, name):
    circuit, wires = ending_in(MEASUREMENTS[name]), None if name == "reset" else [0, "idle", 2, "a"]
    layer = agree(circuit, {"weights": 18}, *batches(3, (2, 2, 3), (4, 3)), wires=wires, tolerance=1e-6)
    assert layer.why_called is None


@pytest.mark.parametrize("name", ["var of sums", "var of Hermitian", "sum", "probs of a matrix", "reset"])
def test_shots_estimate_the_exact_values(name):
    qnode, inputs = qml.QNode(ending_in(MEASUREMENTS[name]), qml.device("default.qubit")), torch.rand(2, 3)
    exact = qml.qnn.TorchLayer(qnode, {"weights": 18})
    sampled = hqnn.QuantumLayer(qml.set_shots(qnode, 10**6), {"weights": 18}, backend="native")
    sampled.load_state_dict(exact.state_dict())
    assert 0 < (sampled(inputs) - exact(inputs)).abs().max() < 0.02


@pytest.mark.parametrize("measure", [qml.expval, qml.var])
def test_a_trainable_matrix_within_an_observable_gets_its_gradient(measure):
    """PennyLane leaves that part of the gradient out."""
    circuit = ending_in(lambda w: measure(qml.Hermitian(trained(w), [0, 2]) @ qml.X("a")))
    layer = hqnn.QuantumLayer(
        qml.QNode(circuit, qml.device("default.qubit")), {"weights": 18}, backend="native"
    )
    weights, inputs = batches(18, (2, 3))
    assert torch.autograd.gradcheck(
        lambda w: torch.func.functional_call(layer, {"weights": w}, inputs), weights
    )


def test_one_shot_has_no_variance():
    qnode = qml.QNode(ending_in(MEASUREMENTS["var of sums"]), qml.device("default.qubit"), shots=1)
    assert hqnn.QuantumLayer(qnode, {"weights": 18}, backend="native")(torch.rand(9, 3)).abs().max() < 1e-5


@pytest.mark.parametrize("shape", [(2,), (3, 2), (2, 2, 2)])
@pytest.mark.parametrize(
    "measure",
    [lambda: qml.expval(qml.Z(0)), lambda: qml.probs(1), lambda: (qml.expval(qml.Z(1)), qml.probs(0))],
)
def test_a_shot_vector_is_laid_out_as_torchlayer_does(measure, shape):
    def circuit(inputs):
        qml.AngleEmbedding(torch.pi * inputs, range(2))
        return measure()

    qnode, inputs = (
        qml.QNode(circuit, qml.device("default.qubit"), shots=[(3, 2), 5]),
        torch.rand(shape).round(),
    )
    ours = hqnn.QuantumLayer(qnode, {}, backend="native")
    torch.testing.assert_close(ours(inputs), qml.qnn.TorchLayer(qnode, {})(inputs))


def test_each_part_of_a_shot_vector_has_its_own_shots():
    qnode = qml.QNode(
        lambda inputs: (qml.RX(inputs[..., 0], 0), qml.expval(qml.Z(0)))[1], qml.device("default.qubit")
    )
    outputs = hqnn.QuantumLayer(qml.set_shots(qnode, [4, 400]), {})(torch.full((2000, 1), torch.pi / 2))
    torch.testing.assert_close(outputs.std(1)[:, 0], torch.tensor([0.5, 0.05]), atol=0, rtol=0.06)


@pytest.mark.parametrize(
    "measure",
    [
        lambda: qml.expval(qml.Z(0)),
        lambda: [qml.expval(qml.Z(0)), qml.expval(qml.X(1))],
        lambda: (qml.expval(qml.Z(0)), qml.expval(qml.X(1))),
        lambda: [qml.probs(0), qml.probs([1, 0])],
    ],
)
def test_a_vector_of_inputs_as_a_batch_of_angles(agree, measure):
    def circuit(inputs, weights):
        qml.RX(inputs, 0)
        qml.CRY(weights * inputs, [0, 1])
        return measure()

    assert agree(circuit, {"weights": 1}, *batches(5, 5, 1)).why_called is None


def test_gates_may_get_several_rows_for_each_input(agree):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs.reshape(-1, 2) * weights, range(2))
        return [qml.expval(qml.Z(0)), qml.probs(1)]

    agree(circuit, {"weights": 2}, *batches((3, 4), (3, 4)))


def test_several_states_that_need_a_gradient():
    def swap_test(inputs, weights):
        qml.AmplitudeEmbedding(inputs, [1, 2], normalize=True)
        qml.AmplitudeEmbedding(weights, [3, 4], normalize=True)
        qml.H(0)
        qml.CSWAP([0, 1, 3])
        qml.CSWAP([0, 2, 4])
        return qml.expval(qml.X(0))

    layer = hqnn.QuantumLayer(
        qml.QNode(swap_test, qml.device("default.qubit")), {"weights": 4}, backend="native"
    )
    inputs = torch.randn(3, 4)
    results = layer(inputs), torch.cosine_similarity(inputs, layer.weights[None]).square()
    torch.testing.assert_close(*((r, torch.autograd.grad(r.sum(), layer.weights)) for r in results))


CHANNELS = {
    "depolarizing": lambda: [qml.DepolarizingChannel(0.1, wire) for wire in WIRES],
    "damping": lambda: (qml.AmplitudeDamping(0.3, 2), qml.GeneralizedAmplitudeDamping(0.2, 0.3, "a")),
    "flips": lambda: (qml.BitFlip(0.2, 0), qml.PhaseFlip(torch.tensor(0.25), 2), qml.PhaseDamping(0.4, "a")),
    "reset error": lambda: (qml.ResetError(0.1, 0.2, 0), qml.ThermalRelaxationError(0.1, 1.2, 1.5, 0.3, 2)),
    "two wires": lambda: qml.PauliError("XZ", 0.3, [0, "a"]),
    "Kraus": lambda: qml.QubitChannel([0.6 * np.eye(4), 0.8 * TURN], [0, 2]),
    "after a measurement": lambda: (qml.H(5), qml.cond(qml.measure(5), qml.RY)(0.3, 0), qml.BitFlip(0.1, 0)),
}


@pytest.mark.parametrize("name", CHANNELS)
def test_channel(agree, name):
    def measure(w):
        CHANNELS[name]()
        qml.CRY(w[0], [2, 0])
        return [
            qml.expval(qml.X(0)),
            qml.var(qml.Y(2)),
            qml.expval(qml.Hermitian(TWO, [0, 2])),
            qml.probs(["a", 0]),
        ]

    layer = agree(
        ending_in(measure), {"weights": 18}, *batches((3, 3)), device="default.mixed", tolerance=1e-6
    )
    assert layer.why_called is None


@pytest.mark.parametrize("channel", [lambda: None, lambda: qml.AmplitudeDamping(0.3, 2)])
@pytest.mark.parametrize("measure", [qml.state, lambda: qml.density_matrix([0, 2])])
def test_the_state_of_default_mixed_is_a_matrix(agree, measure, channel):
    circuit = ending_in(lambda w: (channel(), measure())[1])
    agree(circuit, {"weights": 18}, *batches((2, 3)), wires=WIRES, device="default.mixed", tolerance=1e-6)


def test_readout_errors_flip_each_measured_bit():
    def circuit(inputs):
        qml.AngleEmbedding(inputs, range(2), rotation="Y")
        return [qml.expval(qml.Z(0) @ qml.X(1)), qml.probs(0)]

    qnode, inputs = qml.QNode(circuit, qml.device("default.mixed", readout_prob=0.1)), torch.rand(3, 2)
    z, x = 0.8 * inputs[:, 0].cos(), 0.8 * inputs[:, 1].sin()
    expected = torch.stack([z * x, (1 + z) / 2, (1 - z) / 2], 1)
    torch.testing.assert_close(hqnn.QuantumLayer(qnode, {}, backend="native")(inputs), expected)
