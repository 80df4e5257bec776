"""Autograd's modes, and tensors that change between the forward and the backward pass."""

import copy
from contextlib import nullcontext
from itertools import permutations

import pennylane as qml
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import hqnn
from hqnn.backends.native import NativeBackend
from hqnn.backends.registry import get_backend
from hqnn.errors import UserError

BACKENDS = ["native", NativeBackend(tensors=True), "default_qubit", get_backend("lima", noise=0)]


def angles(inputs, weights):
    qml.AngleEmbedding(inputs[..., :2], range(2))
    qml.BasicEntanglerLayers(weights, range(2))
    return [qml.expval(qml.X(0) + qml.Z(1) - qml.I(0)), qml.probs(1)]


def amplitudes(inputs, weights):
    qml.AmplitudeEmbedding(inputs, range(2), normalize=True)
    qml.BasicEntanglerLayers(weights, range(2))
    return [qml.expval(qml.X(0) + qml.Z(1) - qml.I(0)), qml.probs(1)]


def both(circuit=angles, **options):
    qnode = qml.QNode(circuit, qml.device("default.qubit"))
    ours, theirs = (
        hqnn.QuantumLayer(qnode, {"weights": (2, 2)}, **options),
        qml.qnn.TorchLayer(qnode, {"weights": (2, 2)}),
    )
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs


@pytest.mark.parametrize("mode", [torch.no_grad, nullcontext])
@pytest.mark.parametrize("circuit", [angles, amplitudes])
@pytest.mark.parametrize("backend", BACKENDS)
def test_forward_mode_gives_torchlayers_tangents(backend, circuit, mode):
    inputs, along, turn, results = torch.rand(3, 4), torch.randn(3, 4), torch.randn(2, 2), []
    for layer in both(circuit, backend=backend):
        layer(inputs)
        with mode(), forward_ad.dual_level():
            by_inputs = layer(forward_ad.make_dual(inputs, along))
            layer.qnode_weights["weights"] = forward_ad.make_dual(layer.weights, turn)
            results.append([tuple(forward_ad.unpack_dual(each)) for each in (by_inputs, layer(inputs))])
    torch.testing.assert_close(*results)


def test_forward_mode_through_a_coefficient_and_its_refusal_by_spsa():
    def circuit(inputs, weights):
        qml.RY(inputs[1], 0)
        return qml.expval(inputs[0] * qml.Z(0))

    inputs = torch.rand(2)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(inputs, torch.ones_like(inputs))
        tangent = forward_ad.unpack_dual(both(circuit)[0](dual)).tangent
        torch.testing.assert_close(tangent, inputs[1].cos() - inputs[0] * inputs[1].sin())
        with pytest.raises(UserError, match="gradient=spsa"):
            both(gradient="spsa")[0](dual)


@pytest.mark.parametrize(
    "options", [*({"backend": backend} for backend in BACKENDS), {"gradient": "parameter_shift"}]
)
def test_tensors_changed_before_the_backward_pass(options):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(2))
        qml.BasicEntanglerLayers(weights, range(2))
        return qml.probs(range(2))

    batches, results = torch.rand(3, 5, 2), []
    for layer in both(circuit, **options):
        buffer, loss = torch.zeros(5, 2), 0
        for batch in batches:
            buffer.numpy()[:] = batch
            loss = loss + layer(buffer).mul_(torch.arange(4)).sum()
            layer.weights.data += 0.5
        with torch.no_grad():
            layer.weights.zero_()
        results.append(torch.autograd.grad(loss, layer.weights))
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


def by_mode(inputs, weights):
    qml.RY(inputs[..., 0] * (1 + (2 * weights).requires_grad) + inputs.requires_grad, 0)
    qml.RY(weights[0, 0], 1)
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(1))]


@pytest.mark.parametrize("modes", list(permutations([torch.no_grad, torch.inference_mode, nullcontext], 2)))
@pytest.mark.parametrize(("circuit", "backend"), [(by_mode, "native"), *((amplitudes, b) for b in BACKENDS)])
def test_no_call_depends_on_the_mode_of_an_earlier_one(circuit, backend, modes):
    results, inputs = [], torch.rand(3, 4)
    for layer in both(circuit, backend=backend):
        found = []
        for mode in modes:
            with mode():
                found.append(layer(inputs.clone()).detach())
        for leaf in (layer.weights, inputs.clone().requires_grad_()):
            outputs = layer(inputs if leaf is layer.weights else leaf)
            found += [outputs, *torch.autograd.grad(outputs.square().sum(), leaf)]
        results.append(found)
    torch.testing.assert_close(*results)


def test_a_checkpoint_works_from_the_first_call():
    inputs, (ours, theirs) = torch.rand(3, 4, requires_grad=True), both(amplitudes)
    outputs = checkpoint(ours, inputs, use_reentrant=False), theirs(inputs)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), inputs) for each in outputs))


@pytest.mark.parametrize("backend", BACKENDS)
def test_autocast_leaves_the_state_in_full_precision(backend):
    (ours, theirs), inputs = both(amplitudes, backend=backend), torch.rand(3, 4)
    with torch.autocast("cpu"):
        found = ours(inputs)
    torch.testing.assert_close(found, theirs(inputs))


@pytest.mark.parametrize(
    "assign",
    [
        lambda layer, new: layer.qnode_weights.__setitem__("weights", 2 * new),
        lambda layer, new: layer.qnode_weights.update(weights=new),
        lambda layer, new: layer.qnode_weights.update(weights=new[:1]),
        lambda layer, new: setattr(layer, "qnode_weights", {"weights": new}),
        lambda layer, new: setattr(layer, "qnode_weights", torch.nn.ParameterDict({"weights": new})),
    ],
)
def test_assigned_weights_are_used_and_get_the_gradient(assign):
    inputs, new, results = torch.rand(3, 4), torch.nn.Parameter(torch.rand(2, 2)), []
    for layer in both():
        layer(inputs)
        assign(layer, new)
        outputs = layer(inputs)
        results.append((outputs, torch.autograd.grad(outputs.square().sum(), new), layer.state_dict()))
    torch.testing.assert_close(*results)


def test_assigned_weights_are_copied_and_can_be_put_back():
    layer, inputs = both()[0], torch.rand(3, 4)
    before, saved = layer(inputs), layer.qnode_weights.copy()
    layer.qnode_weights["weights"] = torch.zeros(2, 2)
    twin, after = copy.deepcopy(layer), layer(inputs)
    layer.qnode_weights.update(saved)
    torch.testing.assert_close([twin(inputs), layer(inputs)], [after, before])
    zeroed = torch.func.functional_call(layer, {"weights": torch.zeros(2, 2)}, inputs)
    torch.testing.assert_close(zeroed, after)
