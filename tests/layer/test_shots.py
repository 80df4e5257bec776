"""Statistics of sampling and of the gradient methods. Bounds are about five standard errors."""

import math

import numpy as np
import pennylane as qml
import pytest
import torch

import hqnn
from hqnn.backends.native import NativeBackend
from hqnn.engine.sampling import draw
from hqnn.errors import UserError

SIMULATORS = ["native", pytest.param(NativeBackend(tensors=True), id="tensors"), "lightning", "default_qubit"]


def layer_of(circuit, shapes, shots, **options):
    torch.manual_seed(1)
    return hqnn.QuantumLayer(qml.QNode(circuit, qml.device("default.qubit"), shots=shots), shapes, **options)


def ghz(qubits):
    def circuit(inputs):
        qml.RY(inputs[..., 0], 0)
        for wire in range(1, qubits):
            qml.CNOT([0, wire])
        qml.RY(inputs[..., 0], qubits)
        return [qml.expval(qml.Z(wire)) for wire in range(qubits + 1)]

    return circuit


@pytest.mark.parametrize(
    ("backend", "qubits", "shots"),
    [
        *(("native", qubits, shots) for qubits in (2, 12) for shots in (1, 100)),
        ("native", 2, 10**10),
        *((backend, 2, 30) for backend in (NativeBackend(tensors=True), "lightning", "default_qubit")),
    ],
)
def test_equal_inputs_draw_their_own_shots_from_the_joint_distribution(backend, qubits, shots):
    count, mean = 1000, math.cos(1.0)
    values = layer_of(ghz(qubits), {}, shots, backend=backend)(torch.ones(count, 1, dtype=torch.float64))
    spread = math.sqrt((1 - mean**2) / shots)
    assert (values[:, :qubits] == values[:, :1]).all()
    assert (values.mean(0) - mean).abs().max() < 5 * spread / count**0.5
    assert values.std(0).tolist() == pytest.approx([spread] * (qubits + 1), rel=0.12)
    assert (
        torch.corrcoef(torch.stack([values[1:, 0], values[:-1, 0], values[1:, -1]])).triu(1).abs().max()
        < 0.16
    )


def test_sampling_from_millions_of_outcomes():
    distribution = np.zeros((1, 2**23), np.float32)
    distribution[0, [5, 2**23 - 2]] = 0.25, 0.75
    (outcomes,) = draw([distribution], np.zeros(1, int), 2**23, 4000, np.random.default_rng(0)).outcomes
    assert set(outcomes) == {5, 2**23 - 2}
    assert (outcomes == 5).mean() == pytest.approx(0.25, abs=0.035)


def mixed(inputs, weights):
    qml.AngleEmbedding(inputs, range(4), rotation="Y")
    qml.StronglyEntanglingLayers(weights, range(4))
    return [qml.probs([2, 0]), qml.expval(qml.Z(1) @ qml.Z(3)), qml.expval(qml.X(0) - 2 * qml.Y(1))]


@pytest.mark.parametrize("shots", [20, 2000])
def test_sampled_outputs_are_unbiased(shots):
    inputs, shapes = torch.rand(3, 4), {"weights": (2, 4, 3)}
    values = layer_of(mixed, shapes, shots)(inputs.expand(2000, 3, 4))
    assert (
        (values.mean(0) - layer_of(mixed, shapes, None)(inputs)).abs() < 5 * values.std(0) / 2000**0.5
    ).all()
    torch.testing.assert_close(values[..., :4].sum(-1), torch.ones(2000, 3))


def expectations(inputs, weights):
    qml.AngleEmbedding(inputs, range(4), rotation="Y")
    qml.StronglyEntanglingLayers(weights, range(4))
    return [qml.expval(qml.Z(wire)) for wire in range(4)]


def gradient_draws(circuit, shots, gradient, repeats, for_inputs=True, backend="native"):
    layer = layer_of(circuit, {"weights": (2, 4, 3)}, shots, gradient=gradient, backend=backend)
    inputs = (3 * torch.rand(4, 4)).requires_grad_(for_inputs)
    upstream, leaves = (
        torch.randn_like(layer(inputs), generator=torch.Generator().manual_seed(2)),
        [layer.weights, inputs][: 1 + for_inputs],
    )
    draws = [torch.autograd.grad(layer(inputs), leaves, upstream) for _ in range(repeats)]
    return torch.stack([torch.cat([part.flatten() for part in each]) for each in draws])


@pytest.mark.parametrize(
    ("circuit", "shots", "for_inputs"),
    [(expectations, 100, False), (expectations, 1, True), (mixed, 50, True)],
)
def test_matched_has_the_mean_and_spread_of_parameter_shift(circuit, shots, for_inputs):
    exact = gradient_draws(circuit, None, "adjoint", 1, for_inputs)[0]
    shifted, matched = (
        gradient_draws(circuit, shots, m, 300, for_inputs) for m in ("parameter_shift", "matched")
    )
    for draws in (shifted, matched):
        assert ((draws.mean(0) - exact).abs() < 5 * draws.std(0) / 300**0.5).all()
    ratio = matched.std(0) / shifted.std(0)
    assert 0.9 < ratio.median() < 1.1
    assert 0.6 < ratio.min() <= ratio.max() < 1.5


@pytest.mark.parametrize("backend", SIMULATORS)
@pytest.mark.parametrize("gradient", ["adjoint", "matched"])
def test_many_shots_give_the_exact_gradient(backend, gradient):
    sampled = gradient_draws(mixed, 10**12, gradient, 1, backend=backend)
    torch.testing.assert_close(sampled, gradient_draws(mixed, None, "adjoint", 1), atol=1e-4, rtol=0)


def test_many_shots_give_the_exact_result_of_independent_parts():
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(13))
        qml.RandomLayers(weights, range(13))
        return [qml.expval(qml.Y(3)), qml.probs([7, 1]), *(qml.expval(qml.Z(wire)) for wire in range(4, 13))]

    inputs, results = torch.rand(5, 13), []
    for shots in (None, 10**12):
        layer = layer_of(circuit, {"weights": (2, 13)}, shots)
        outputs = layer(inputs)
        results.append((outputs, torch.autograd.grad(outputs.square().sum(), layer.weights)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def test_spsa_averages_to_the_gradient():
    draws, exact = (
        gradient_draws(expectations, None, "spsa", 600),
        gradient_draws(expectations, None, "adjoint", 1)[0],
    )
    assert ((draws.mean(0) - exact).abs() < 5 * draws.std(0) / 600**0.5 + 0.1 * exact.abs()).all()
    assert torch.cosine_similarity(draws.mean(0), exact, dim=0) > 0.95


@pytest.mark.parametrize(
    ("gradient", "for_inputs", "per_input"),
    [("matched", False, 1 + 2 * 24), ("parameter_shift", True, 1 + 2 * 28), ("spsa", True, 3)],
)
def test_executions_count_what_a_device_would_run(gradient, for_inputs, per_input):
    layer = layer_of(expectations, {"weights": (2, 4, 3)}, 10, gradient=gradient)
    layer(torch.zeros(5, 4, requires_grad=for_inputs)).sum().backward()
    assert layer.executions == 5 * per_input


def test_shots_follow_torchs_seed():
    first, second = (gradient_draws(expectations, 50, "matched", 2) for _ in range(2))
    assert torch.equal(first, second)
    assert not torch.equal(first[0], first[1])


@pytest.mark.parametrize("shots", [None, 5, 5000])
def test_an_input_that_is_nan_spoils_its_own_row_alone(shots):
    inputs = torch.rand(3, 4)
    inputs[1, 2] = torch.nan
    outputs = layer_of(expectations, {"weights": (2, 4, 3)}, shots)(inputs)
    assert outputs.isnan().any(1).tolist() == [False, True, False]


def test_unknown_methods_are_refused():
    with pytest.raises(UserError, match="gradient='backprop' is not known; use one of auto, adjoint"):
        layer_of(ghz(2), {}, None, gradient="backprop")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [2**12, 2**14])
def test_single_shots_invert_the_distribution(size, dtype):
    rng = np.random.default_rng(0)
    table = (rng.random((3, size + 5)) ** 8 * (rng.random((3, size + 5)) < 0.3)).astype(dtype)
    which = np.array([0, 0, 1, 2])
    found = draw([table], which, size, 500, np.random.default_rng(1)).outcomes
    sums = table[which, 5:].astype(np.float64).cumsum(1)
    uniforms = np.random.default_rng(1).random(found.shape)
    expected = [
        np.searchsorted(row, each * row[-1], "right") for row, each in zip(sums, uniforms, strict=True)
    ]
    np.testing.assert_array_equal(found, expected)
