"""One suite that holds every noiseless backend to default.qubit."""

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import hqnn
from hqnn.backends.native import NativeBackend
from hqnn.errors import UserError

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
OURS = ["native", pytest.param(NativeBackend(tensors=True), id="tensors")]
BACKENDS = [*OURS, "lightning", "default_qubit", pytest.param("lightning_gpu", marks=needs_gpu)]
TEMPLATES = [qml.RandomLayers, qml.BasicEntanglerLayers, qml.StronglyEntanglingLayers]


def family(template, qubits, layers, observable):
    def circuit(inputs, weights):
        qml.AngleEmbedding(2 * inputs, range(qubits), rotation="Y")
        template(weights, wires=range(qubits))
        return [qml.expval(observable(wire)) for wire in range(qubits)]

    return circuit, {"weights": (layers, qubits, 3)[: 3 if template is qml.StronglyEntanglingLayers else 2]}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("observable", [qml.X, qml.Y, qml.Z])
@pytest.mark.parametrize("template", TEMPLATES)
def test_the_three_families(agree, backend, template, observable):
    agree(*family(template, 4, 3, observable), torch.rand(3, 4, requires_grad=True), backend=backend)


@pytest.mark.parametrize("backend", OURS)
@pytest.mark.parametrize(("qubits", "layers", "observable"), [(1, 2, qml.Z), (9, 4, qml.X), (12, 5, qml.Y)])
@pytest.mark.parametrize("template", TEMPLATES)
def test_states_of_one_block_and_of_many(agree, backend, template, qubits, layers, observable):
    agree(*family(template, qubits, layers, observable), torch.rand(9, qubits), backend=backend)


@pytest.mark.parametrize("rotation", ["X", "Y", "Z"])
@pytest.mark.parametrize("amplitude_wires", [0, 2])
def test_qubits_that_join_a_large_state_just_before_it_is_measured(agree, rotation, amplitude_wires):
    def circuit(inputs, weights):
        if amplitude_wires:
            qml.AmplitudeEmbedding(inputs[..., :4], range(amplitude_wires), normalize=True)
        qml.BasicEntanglerLayers(weights[:1], range(13))
        qml.AngleEmbedding(inputs, range(13), rotation=rotation)
        qml.BasicEntanglerLayers(weights[1:], range(13), rotation=qml.RY)
        return [qml.expval(qml.Z(wire)) for wire in range(13)]

    agree(
        circuit,
        {"weights": (2, 13)},
        torch.rand(5, 13, dtype=torch.float64, requires_grad=True),
        tolerance=1e-7,
    )


def test_long_chains_of_gates_on_a_large_state(agree):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(14), rotation="Y")
        for layer, gate in zip(weights, (qml.CRX, qml.CRY), strict=True):
            for wire in range(14):
                gate(layer[wire] * inputs[..., wire], [wire, (wire + 1) % 14])
                qml.CNOT([(wire + 1) % 14, (5 * wire + 4) % 14])
        return [qml.expval(qml.X(wire)) for wire in range(14)]

    agree(circuit, {"weights": (2, 14)}, torch.rand(1, 14, requires_grad=True))


@pytest.mark.parametrize("given", [3, 11])
def test_probabilities_of_a_large_state_that_starts_from_amplitudes(agree, given):
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(inputs, range(given), normalize=True)
        qml.StronglyEntanglingLayers(weights, range(13))
        return [qml.probs([12, 0, 11, 5]), qml.expval(qml.Z(12) @ qml.Z(3))]

    agree(circuit, {"weights": (3, 13, 3)}, torch.randn(2, 2**given, requires_grad=True))


@pytest.mark.parametrize("backend", OURS)
def test_amplitudes_of_one_qubit(agree, backend):
    def circuit(inputs, weights):
        qml.AmplitudeEmbedding(inputs, 0, normalize=True)
        qml.Rot(*weights, wires=0)
        return qml.expval(qml.X(0))

    agree(circuit, {"weights": 3}, torch.rand(3, 2, requires_grad=True), backend=backend)


def test_sixteen_qubits(agree):
    agree(*family(qml.StronglyEntanglingLayers, 16, 3, qml.Z), torch.rand(1, 16, requires_grad=True))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("gradient", ["adjoint", "parameter_shift"])
def test_sums_of_words_and_probabilities(agree, backend, gradient):
    def circuit(inputs, weights, scale):
        qml.AngleEmbedding(scale * inputs, ["a", 7, "b"])
        qml.CRY(weights[0], ["b", "a"])
        qml.IsingXX(weights[0] - weights[1], [7, "b"])
        energy = 0.5 * qml.X("a") @ qml.Y(7) - 2 * qml.Z("a") + qml.Y("b") + 3 * qml.I(7)
        return [qml.expval(energy), qml.probs(["b", "a"]), qml.expval(qml.X(7))]

    inputs = torch.rand(2, 3, dtype=torch.float64, requires_grad=True)
    agree(circuit, {"weights": 2, "scale": 3}, inputs, backend=backend, gradient=gradient, tolerance=1e-6)


@pytest.mark.parametrize("backend", [*OURS, "default_qubit"])
def test_amplitudes_and_their_gradient(agree, backend):
    def circuit(inputs, weights):
        qml.RY(weights[0, 0, 0], 1)
        qml.AmplitudeEmbedding(inputs, [3, 0, 2], normalize=True, pad_with=0.1)
        qml.StronglyEntanglingLayers(weights, range(4))
        return qml.probs()

    batches = [torch.randn(11, 6, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    agree(circuit, {"weights": (2, 4, 3)}, *batches, wires=4, backend=backend, tolerance=1e-7)


GATES = [
    *(qml.RX, qml.RY, qml.RZ, qml.Rot, qml.H, qml.S, qml.T, qml.SX, qml.X, qml.Y, qml.Z),
    *(
        qml.CNOT,
        qml.CNOT,
        qml.CNOT,
        qml.CZ,
        qml.SWAP,
        qml.CRX,
        qml.CRZ,
        qml.IsingZZ,
        qml.IsingYY,
        qml.Toffoli,
    ),
]
ANGLES = [
    lambda x, w: w[0],
    lambda x, w: w[1] - 2 * w[2],
    lambda x, w: x[..., 0],
    lambda x, w: x[..., 1] * w[2] + w[0],
    lambda x, w: x.new_tensor(0.3),
    lambda x, w: x.new_tensor(torch.pi / 2),
    lambda x, w: x.new_tensor(-torch.pi),
]


@st.composite
def circuits(draw):
    wires = st.permutations(range(draw(st.sampled_from([3, 4, 6, 11]))))
    angles = st.lists(st.sampled_from(ANGLES), min_size=3, max_size=3)
    gates = draw(st.lists(st.tuples(st.sampled_from(GATES), wires, angles), min_size=8, max_size=45))
    words = draw(st.lists(st.tuples(st.text("XYZZ", min_size=1, max_size=3), wires), min_size=1, max_size=5))
    marginal = draw(wires)[: draw(st.integers(1, 3))]

    def circuit(inputs, weights):
        qml.RY(inputs[..., 2], 0)
        for gate, on, chosen in gates:
            gate(*(angle(inputs, weights) for angle in chosen[: gate.num_params]), wires=on[: gate.num_wires])
        observables = [
            qml.prod(*(getattr(qml, a)(w) for a, w in zip(word, on, strict=False))) for word, on in words
        ]
        return [*map(qml.expval, observables), qml.probs(marginal)]

    return circuit


@pytest.mark.parametrize("backend", OURS)
@settings(max_examples=50, phases=[Phase.generate], deadline=None, derandomize=True, database=None)
@given(circuit=circuits())
def test_random_circuits(agree, backend, circuit):
    inputs = torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
    agree(circuit, {"weights": 3}, inputs, backend=backend, tolerance=1e-6)


MATRIX = np.array([[1, 0.5, 0, 1j], [0.5, -1, 0.2, 0], [0, 0.2, 2, 0.3], [-1j, 0, 0.3, 0]])
ANY_DEVICE = [
    lambda w, on: qml.Rot(*w, wires=on[0]),
    lambda w, on: qml.CRY(w[1], on[:2]),
    lambda w, on: qml.CZ(on[:2]),
    lambda w, on: qml.CNOT(on[:2]),
]
MID_CIRCUIT = [
    lambda w, on: qml.cond(qml.measure(on[0]), qml.RY, qml.RX)(w[0], on[1]),
    lambda w, on: qml.measure(on[0], reset=True),
]
MATRICES = [lambda w, on: qml.SpecialUnitary(w.repeat(5), on[:2]), lambda w, on: qml.PhaseShift(w[2], on[0])]
CHANNELS = [
    lambda w, on: qml.AmplitudeDamping(0.3, on[0]),
    lambda w, on: qml.DepolarizingChannel(0.2, on[0]),
    lambda w, on: qml.PauliError("YX", 0.1, on[:2]),
]
OBSERVABLES = [
    lambda w, on: qml.X(on[0]) @ qml.Z(on[1]),
    lambda w, on: qml.Y(on[0]) - 2 * qml.Z(on[0]) @ qml.X(on[1]),
    lambda w, on: qml.Hermitian(MATRIX, on[:2]),
    lambda w, on: qml.Projector([1, 0], on[:2]),
]
READINGS = [
    *(lambda w, on, kind=k, of=o: kind(of(w, on)) for k in (qml.expval, qml.var) for o in OBSERVABLES),
    lambda w, on: qml.expval(w[0] * qml.Z(on[0]) + w[1].cos() * qml.X(on[1])),
    lambda w, on: qml.probs(op=qml.Y(on[0]) @ qml.X(on[1])),
    lambda w, on: qml.density_matrix(on[:2]),
]
KINDS = {
    "mid-circuit": (MID_CIRCUIT + MATRICES, READINGS, "default.qubit"),
    "state": (MATRICES, [*READINGS, *[lambda w, on: qml.state()] * 4], "default.qubit"),
    "channels": (CHANNELS, READINGS, "default.mixed"),
}


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15, phases=[Phase.generate], deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_random_circuits_beyond_gates_and_pauli_words(agree, kind, data):
    own, readings, device = KINDS[kind]

    def some(choices, most):
        pairs = st.tuples(st.sampled_from(choices), st.permutations(range(3)))
        return data.draw(st.lists(pairs, min_size=most // 2, max_size=most))

    operations, measurements = some(ANY_DEVICE + own, 7), some(readings, 3)

    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(3), rotation="Y")
        for operation, on in operations:
            operation(weights, on)
            qml.RX(inputs[..., 0] + weights[0], on[0])
        return [measure(weights, on) for measure, on in measurements]

    inputs = torch.randn(2, 3, dtype=torch.float64, requires_grad=True)
    agree(circuit, {"weights": 3}, inputs, device=device, tolerance=1e-5, order=2)


@needs_gpu
@pytest.mark.parametrize("template", TEMPLATES)
def test_cuda_gives_the_values_of_the_cpu_on_its_own_device(template):
    circuit, shapes = family(template, 9, 3, qml.Z)
    layer, inputs = (
        hqnn.QuantumLayer(qml.QNode(circuit, qml.device("default.qubit")), shapes),
        torch.rand(7, 9),
    )
    expected = layer(inputs)
    torch.testing.assert_close(layer.cuda()(inputs.cuda()), expected.cuda(), atol=1e-4, rtol=0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU is present")
def test_lightning_gpu_without_a_gpu_says_what_it_needs():
    circuit, shapes = family(qml.RandomLayers, 2, 1, qml.Z)
    with pytest.raises(UserError, match="needs an NVIDIA GPU and the `gpu` extra"):
        hqnn.QuantumLayer(qml.QNode(circuit, qml.device("default.qubit")), shapes, backend="lightning_gpu")
