import copy

import pennylane as qml
import pytest
import torch

from hqnn.config import load_config
from hqnn.errors import UserError
from hqnn.task import Classification
from hqnn.training import new_model

IMAGES = torch.rand(2, 2, 5, 6, generator=torch.manual_seed(0))


def build(shape, classes=3, **mapping):
    return new_model(load_config(mapping), shape, Classification(tuple(range(classes))))


@pytest.mark.parametrize("observable", ["x", "y", "z"])
def test_the_quanvolution_is_one_circuit_per_patch(observable):
    model = build(IMAGES.shape[1:], observable=observable, model={"stride": [3, 2]})
    stage = model.stages[0]
    (weights,) = stage.parameters()

    @qml.qnode(qml.device("default.qubit"))
    def reference(patch):
        qml.AngleEmbedding(2 * patch, range(4), rotation="Y")
        qml.StronglyEntanglingLayers(weights, range(4))
        return [qml.expval(getattr(qml, observable.upper())(wire)) for wire in range(4)]

    places = [(n, c, r, k) for n in range(2) for c in range(2) for r in range(2) for k in range(3)]
    patches = torch.stack(
        [IMAGES[n, c, 3 * r : 3 * r + 2, 2 * k : 2 * k + 2].flatten() for n, c, r, k in places]
    )
    expected = torch.stack(reference(patches), 1).float()
    outputs = stage(IMAGES)
    found = torch.stack([outputs[n, 4 * c : 4 * c + 4, r, k] for n, c, r, k in places])
    assert outputs.shape == (2, 8, 2, 3)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    gradients = [torch.autograd.grad(each.square().sum(), weights)[0] for each in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "mapping",
    [
        {"model": {"stages": 2, "filters": 2, "channels": "joint"}},
        {"model": {"kernel": [2, 3]}, "qubits": 6, "circuit": "two_design", "encoding": "iqp"},
        {"model": {"kernel": 4}, "encoding": "amplitude", "circuit": "tree"},
        {"model": "dressed", "encoding": "reupload", "circuit": "hardware_efficient", "shots": 50},
        {"model": "dressed", "encoding": "amplitude", "circuit": {"entangler": "iswap", "init": "normal"}},
        {"model": "dressed", "control": "unentangled", "encoding": "iqp"},
        {"control": "classical"},
        {"model": "cnn"},
        {"model": {"name": "mlp", "depth": 2}},
    ],
    ids=str,
)
def test_every_weight_tensor_gets_a_gradient(mapping):
    model = copy.deepcopy(build(IMAGES.shape[1:], **mapping))
    model.objective.loss(model(IMAGES), torch.tensor([0, 2])).backward()
    for name, parameter in model.named_parameters():
        assert 1e-7 < parameter.grad.abs().sum() < torch.inf, name


@pytest.mark.parametrize(
    ("shape", "mapping", "message"),
    [
        ((1, 8, 8), {"qubits": 6}, r"qubits=6: .* model.kernel=\[2,3\]"),
        ((1, 3, 3), {"qubits": 16}, "4×4 kernel does not fit 3×3"),
        ((1, 4, 4), {"model": {"stages": 3}}, "2×2 kernel does not fit 1×1"),
        ((3, 999, 999), {"model": {"stride": 1}}, "is the most"),
        ((13,), {}, "model=quanv needs images"),
    ],
)
def test_shapes_that_a_model_cannot_use_are_refused(shape, mapping, message):
    with pytest.raises(UserError, match=message):
        build(shape, **mapping)


def test_images_of_another_size_are_refused():
    with pytest.raises(UserError, match=r"shape \(2, 4, 4\), not \(2, 5, 6\)"):
        build((2, 4, 4))(IMAGES)
