"""Second and higher derivatives, forward mode and torch.func, held to TorchLayer's."""

import pennylane as qml
import pytest
import torch
from torch import func
from torch.autograd import forward_ad, functional

import hqnn
from hqnn.errors import UserError


def angles(inputs, weights):
    qml.AngleEmbedding(inputs[..., :3], range(3), rotation="Y")
    qml.StronglyEntanglingLayers(weights[None], range(3))
    qml.CZ([0, 2])
    qml.CRX(inputs[..., 3].sin() * weights[0, 0], [1, 0])
    return [qml.expval(qml.X(0) + qml.Z(1) @ qml.Z(2)), qml.probs([2, 1])]


def amplitudes(inputs, weights):
    qml.AmplitudeEmbedding(inputs, [2, 0], normalize=True)
    qml.StronglyEntanglingLayers(weights[None], range(3))
    return [qml.var(qml.Y(0)), qml.probs(1)]


def matrices(inputs, weights):
    qml.AngleEmbedding(inputs[..., :3], range(3))
    qml.CNOT([0, 1])
    qml.SpecialUnitary(torch.cat([weights.flatten(), weights[:2].flatten()]), [2, 1])
    qml.RY(inputs[..., 3], 1)
    return qml.density_matrix([1, 0])


def noisy(inputs, weights):
    qml.AngleEmbedding(inputs[..., :2] * inputs[..., 2:], range(2))
    qml.AmplitudeDamping(0.2, 0)
    qml.BasicEntanglerLayers(weights[:2, :2], range(2), rotation=qml.RY)
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(1))]


def both(circuit, **options):
    qnode = qml.QNode(circuit, qml.device("default.mixed" if circuit is noisy else "default.qubit", wires=3))
    ours = hqnn.QuantumLayer(qnode, {"weights": (3, 3)}, **{"backend": "native", **options}).double()
    theirs = qml.qnn.TorchLayer(qnode, {"weights": (3, 3)}).double()
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs


def with_weights(layer):
    def function(weights, inputs):
        layer.qnode_weights["weights"] = weights  # TorchLayer does not see what functional_call swaps in
        return layer(inputs)

    return function


def slope(outputs, leaf):
    return torch.autograd.grad(outputs.sum(), leaf, create_graph=True)[0]


def physics_informed(layer, x):
    x = x.requires_grad_()
    u = layer(x).flatten(1).tanh()
    curvature = slope(slope(u, x)[:, 0], x)
    return curvature, torch.autograd.grad((curvature[:, 0] + u[:, 0]).square().sum(), [layer.weights, x])


def gradient_of_a_gradient_norm(layer, x):
    return torch.autograd.grad(slope(layer(x).square(), layer.weights).square().sum(), layer.weights)


def forward_then_back(layer, x):
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x.cos()))).tangent
        return tangent, torch.autograd.grad(tangent.square().sum(), layer.weights)


def dual_upstream(layer, x):
    outputs = layer(x)
    with forward_ad.dual_level():
        upstream = forward_ad.make_dual(torch.ones_like(outputs), outputs.detach())
        return tuple(forward_ad.unpack_dual(torch.autograd.grad(outputs, layer.weights, upstream)[0]))


def per_sample_gradients(layer, x):
    loss = lambda weights, row: with_weights(layer)(weights, row).square().sum()  # noqa: E731
    return func.vmap(func.grad(loss), (None, 0))(layer.weights.detach(), x)


USES = {
    "physics-informed": physics_informed,
    "gradient of a gradient norm": gradient_of_a_gradient_norm,
    "forward then back": forward_then_back,
    "dual upstream": dual_upstream,
    "jacrev": lambda layer, x: func.jacrev(layer)(x),
    "jvp": lambda layer, x: func.jvp(layer, (x,), (x.cos(),)),
    "vectorised": lambda layer, x: functional.hessian(lambda x: layer(x).square().sum(), x, vectorize=True),
}
MAPPED = {
    "per-sample gradients": per_sample_gradients,
    "an ensemble": lambda layer, x: func.vmap(with_weights(layer), (0, None))(
        torch.stack([layer.weights, 2 * layer.weights]), x
    ),
    "vmap then backward": lambda layer, x: torch.autograd.grad(
        func.vmap(layer)(x).square().sum(), layer.weights
    ),
    "hessian": lambda layer, x: func.hessian(with_weights(layer))(layer.weights.detach(), x[0]),
    "jacfwd twice": lambda layer, x: func.jacfwd(func.jacfwd(layer))(x[0]),
    "jacrev of jacfwd": lambda layer, x: func.jacrev(func.jacfwd(layer))(x[0]),
    "large angles": lambda layer, x: func.vmap(func.jacrev(layer))(x * torch.tensor([1e6, 1, 1, 1])),
}


def assert_agree(use, layers, repeats=2):
    ours, theirs = layers
    for _ in range(repeats):
        inputs = torch.rand(3, 4, dtype=torch.float64) + 0.2
        found = use(ours, inputs.clone())
    torch.testing.assert_close(found, use(theirs, inputs.clone()), atol=1e-6, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("circuit", [angles, amplitudes, matrices, noisy])
@pytest.mark.parametrize("use", USES)
def test_derivatives(circuit, use):
    ours, theirs = both(circuit)
    if circuit is amplitudes and use in (
        "jacrev",
        "jvp",
    ):  # PennyLane's check of the norm fails under torch.func
        x = torch.rand(3, 4, dtype=torch.float64)
        expected = functional.jacobian(theirs, x) if use == "jacrev" else functional.jvp(theirs, x, x.cos())
        torch.testing.assert_close(USES[use](ours, x), expected)
    else:
        assert_agree(USES[use], (ours, theirs))


@pytest.mark.parametrize("use", MAPPED)
def test_mapped_derivatives(use):
    ours, theirs = both(angles)
    assert_agree(MAPPED[use], (ours, theirs))
    assert ours.why_called is None


@pytest.mark.parametrize(
    ("circuit", "options"),
    [(angles, {"gradient": "parameter_shift"}), (amplitudes, {"backend": "default_qubit"})],
)
def test_second_derivatives_by_shifts(circuit, options):
    assert_agree(gradient_of_a_gradient_norm, both(circuit, **options), repeats=1)


def test_a_function_that_must_be_called_under_a_transform():
    outside = torch.nn.Linear(4, 4, dtype=torch.float64)
    ours, theirs = both(lambda inputs, weights: angles(outside(inputs), weights))
    assert_agree(per_sample_gradients, (ours, theirs), repeats=3)
    assert "Linear" in ours.why_called


def test_functional_call_swaps_the_weights_of_a_whole_model():
    model, inputs = (
        torch.nn.Sequential(torch.nn.Linear(2, 4), both(angles)[0]).double(),
        torch.rand(3, 2).double(),
    )
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    each = func.vmap(func.grad(lambda w, row: func.functional_call(model, w, row)[0]), (None, 0))(
        weights, inputs
    )
    expected = torch.autograd.grad(model(inputs)[1, 0], list(model.parameters()))
    torch.testing.assert_close([gradient[1] for gradient in each.values()], list(expected))


def cosines(qubits, shots=None, **options):
    def circuit(inputs):
        qml.AngleEmbedding(inputs, range(qubits))
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    return hqnn.QuantumLayer(qml.QNode(circuit, qml.device("default.qubit"), shots=shots), {}, **options)


@pytest.mark.parametrize("qubits", [2, 40])
def test_the_derivatives_of_a_cosine(qubits):
    x = torch.rand(9, qubits, requires_grad=True)
    found = cosines(qubits)(x)
    for order in range(1, 6 if qubits == 2 else 3):
        found = slope(found, x)
        torch.testing.assert_close(found, (x + order * torch.pi / 2).cos(), atol=1e-5, rtol=0)


def test_with_shots_the_gradient_is_noisy_and_its_derivative_exact():
    x = torch.full((400, 1), 1.0, requires_grad=True)
    first = slope(cosines(1, shots=100)(x), x)
    assert (first + x.sin()).mean().abs() < 0.02 < first.std()
    torch.testing.assert_close(slope(first, x), -x.cos())


@pytest.mark.parametrize(
    ("options", "message"), [({"gradient": "spsa"}, "spsa"), ({"backend": "lima"}, "lima")]
)
def test_a_method_or_backend_without_second_derivatives_is_named(options, message):
    x = torch.rand(2, 1, requires_grad=True)
    with pytest.raises(UserError, match=message):
        slope(slope(cosines(1, **options)(x), x), x)


def test_a_second_derivative_is_of_the_values_that_the_forward_pass_had():
    x = torch.tensor([[0.3]], requires_grad=True)
    outputs = cosines(1)(x)
    x.data += 1
    torch.testing.assert_close(slope(slope(outputs, x), x), -outputs)


def test_a_special_unitary_that_is_taken_apart_has_no_second_derivative():
    def circuit(inputs, weights):
        qml.ctrl(qml.SpecialUnitary(weights[0], 0), 1, control_values=0)
        return angles(inputs, weights)

    assert_agree(gradient_of_a_gradient_norm, both(circuit))
    with pytest.raises(UserError, match=r"SpecialUnitary.* second derivatives"):
        gradient_of_a_gradient_norm(both(circuit, backend="default_qubit")[0], torch.rand(1, 4).double())
