"""Large angles, values that are not finite, and states that are not normalised."""

import math

import pennylane as qml
import pytest
import torch

import hqnn
from hqnn.backends.native import NativeBackend
from hqnn.backends.registry import get_backend
from hqnn.errors import UserError

BACKENDS = {
    "native": "native",
    "tensors": NativeBackend(tensors=True),
    "default_qubit": "default_qubit",
    "snapshot": get_backend("lima", noise=0),
}
LARGE = torch.tensor([[54321.0, 0.3], [-2345678.0, 911.0], [1.7e9, 1.7e9 + 256], [0.5, 1.7e12], [0.1, 0.2]])
ANGLES = {
    "input": lambda x, w: x[..., 0],
    "sum": lambda x, w: x[..., 0] + w[0] - x[..., 1],
    "scaled": lambda x, w: math.pi * x[..., 1] / 3,
    "product": lambda x, w: x[..., 0] * x[..., 1].detach() * 1e-12,
    "centred": lambda x, w: (x[..., 0] - 1.7e9) * 0.01,
    "offset that cancels": lambda x, w: (w[0] + 1e6) - 1e6,
    "constant": lambda x, w: 1.7e15,
    "in double": lambda x, w: x[..., 0].double() * 1.1,
    "read in Python": lambda x, w: x[..., 0] * (1 + 0 * w[0].item()),
}


def turning(angle):
    def circuit(inputs, weights):
        qml.RY(weights[1], 0)
        qml.RY(0.4, 0)
        for gate in (qml.RY, qml.RZ, qml.RZ):  # which the planner merges with their neighbours
            gate(angle(inputs, weights), 0)
        qml.RY(inputs[..., 1], 1)
        qml.CRX(angle(inputs, weights), [0, 1])
        return [qml.expval(qml.X(0)), qml.expval(qml.Z(1))]

    return circuit


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ANGLES)
def test_large_angles(agree, name, backend):
    inputs = LARGE[:, :] if name != "product" else LARGE[[0, 1, 4]] * 1e3
    batches = [torch.rand_like(inputs), inputs.clone(), inputs.flip(0), torch.rand_like(inputs)]
    batches = [batch.requires_grad_() for batch in batches]
    agree(turning(ANGLES[name]), {"weights": 2}, *batches, backend=BACKENDS[backend])


def test_large_angles_in_double_precision_and_by_parameter_shift(agree):
    agree(turning(ANGLES["scaled"]), {"weights": 2}, (LARGE.double() * 1e5).requires_grad_())
    agree(turning(ANGLES["sum"]), {"weights": 2}, LARGE.clone().requires_grad_(), gradient="parameter_shift")


def both(circuit, shapes, init=None, shots=None, **options):
    qnode = qml.QNode(circuit, qml.device("default.qubit"))
    ours = hqnn.QuantumLayer(qml.set_shots(qnode, shots), shapes, init, **options)
    theirs = qml.qnn.TorchLayer(qnode, shapes)
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs


@pytest.mark.parametrize("backend", ["native", "tensors", "snapshot"])
def test_large_weights_and_inputs_with_shots_are_still_replayed(backend):
    init = {"weights": torch.tensor([3e7, -1.234567e6])}
    ours, theirs = both(turning(ANGLES["sum"]), {"weights": 2}, init, 10**6, backend=BACKENDS[backend])
    torch.testing.assert_close(ours(LARGE), theirs(LARGE), atol=0.005, rtol=0)
    assert ours.why_called is None


def test_whole_numbers_keep_their_digits():
    ours, theirs = both(turning(ANGLES["input"]), {"weights": 2})
    stamps = torch.tensor([[1_700_000_001, 3], [1_700_000_002, 3]])
    torch.testing.assert_close(ours(stamps), theirs(stamps.double()).float())


def apart(inputs, weights):
    qml.RX(inputs[..., 0] + weights[0], 0)
    qml.RZ(inputs[..., 1], 1)  # outside every light cone
    qml.GlobalPhase(inputs[..., 2] + weights[1])
    qml.FermionicSWAP(inputs[..., 1], [2, 3])
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1) + 2 * qml.I(0)), qml.probs(0)]


@pytest.mark.parametrize("shots", [None, 10**6])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_value_that_is_not_finite_spoils_its_own_row(backend, shots):
    ours, theirs = both(apart, {"weights": 2}, None, shots, backend=BACKENDS[backend], gradient="adjoint")
    inputs = torch.rand(6, 4)
    inputs[range(4), range(4)] = torch.tensor([math.nan, math.inf, -math.inf, math.nan])  # the last is unused
    outputs = [layer(inputs.requires_grad_()) for layer in (ours, theirs)]
    assert outputs[0].isnan().all(1).tolist() == [True] * 3 + [False] * 3
    torch.testing.assert_close(*outputs, equal_nan=True, atol=0.005, rtol=0)
    found, wanted = (torch.autograd.grad(each[:, 0].sum(), inputs)[0] for each in outputs)
    torch.testing.assert_close(found[3:], wanted[3:])
    assert found[:3, 0].isnan().all()
    ours.weights.data[1] = math.nan
    assert ours(torch.rand(6, 4)).isnan().all()


@pytest.mark.parametrize("backend", ["native", "lima"])
def test_a_row_without_a_direction_leaves_the_others_as_they_are(backend):
    def circuit(inputs):
        qml.AmplitudeEmbedding(inputs, range(2), normalize=True)
        return qml.probs(range(2))

    layer, inputs = both(circuit, {}, backend=backend)[0], torch.rand(3, 4)
    inputs[0] = 0
    outputs = layer(inputs)
    assert outputs[0].isnan().all()
    torch.testing.assert_close(outputs[1:], layer(inputs[1:]))


def unnormalised(inputs, weights):
    qml.StatePrep(inputs, range(2))
    qml.RY(weights, 0)
    return [qml.expval(qml.Z(0) + 2 * qml.I(1)), qml.expval(qml.I(0)), qml.probs(1)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_state_that_is_not_normalised(agree, backend):
    inputs = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    agree(unnormalised, {"weights": 1}, inputs, backend=BACKENDS[backend], tolerance=1e-7)
    with pytest.raises(UserError, match="normalize=True"):
        both(unnormalised, {"weights": 1}, shots=10, backend=BACKENDS[backend])[0](inputs)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("phase", [None, 0.0, 0.7])
def test_a_snapshots_gradient_at_amplitudes_of_zero(agree, phase, dtype):
    def circuit(inputs, weights):
        state = inputs if phase is None else inputs[..., :8] + 1j * inputs[..., 8:]
        qml.AmplitudeEmbedding(state[..., :8], range(3), normalize=True)
        qml.StronglyEntanglingLayers(weights, range(3))
        return qml.probs(range(3))

    rows = [
        [1, 2, 0, 0, 0, 3, 0, 0],
        [0, 0, 0, 0, 0, 0, 0, -1],
        [1, 2, 3, 4, 1e-9, 0, -1e-20, 0],
        [*range(1, 9)],
    ]
    real = torch.tensor(rows, dtype=dtype)
    inputs = torch.cat([real, (phase or 0) * real.square()], 1).requires_grad_()
    agree(circuit, {"weights": (1, 3, 3)}, inputs, backend=BACKENDS["snapshot"], tolerance=1e-4)


def test_a_noisy_gradient_at_zero_is_the_slope_just_beside_it():
    layer = both(unnormalised, {"weights": 1}, backend="lima")[0].double()
    inputs = torch.tensor([[0.6, 0.8, 0, 0]], dtype=torch.float64, requires_grad=True)
    (found,) = torch.autograd.grad(layer(inputs)[0, 0], inputs)
    for index, step in enumerate(1e-6 * torch.eye(4, dtype=torch.float64)):
        slope = (layer(inputs + 2 * step) - layer(inputs + step))[0, 0] / 1e-6
        torch.testing.assert_close(found[0, index], slope, atol=1e-4, rtol=0)
