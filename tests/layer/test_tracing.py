"""A trace must never give another answer than calling the function would."""

import random
from types import SimpleNamespace

import numpy as np
import pennylane as qml
import pytest
import torch

import hqnn

OFFSET = 0.0


def with_angle(angle, calls=None):
    def circuit(inputs, weights):
        if calls is not None:
            calls()
        qml.RY(inputs[..., 0], 0)
        qml.RX(weights[0], 1)
        qml.CNOT([1, 0])
        qml.RY(angle(inputs, weights), 0)
        return [qml.expval(qml.Z(0)), qml.expval(qml.X(0))]

    return circuit


def batches(*sizes, gradient=True):
    return [(3 * torch.randn(size, 3, dtype=torch.float64)).requires_grad_(gradient) for size in sizes]


REPLAYED = {
    "affine": lambda x, w: 1 - (2 * x[..., 1] - w[1]) / 3 + -x[..., 0],
    "reordered": lambda x, w: (x.flip(-1) * torch.tensor([1.0, 2.0, 4.0])).T[2] + w.roll(1).unbind()[0],
    "products": lambda x, w: (torch.pi - x[:, 0]) * (torch.pi - x[:, 1]) + x[:, 1] * x[:, 2] + w[0] * w[1],
    "cubic": lambda x, w: x[:, 0] * x[:, 1] * w[2],
    "nonlinear": lambda x, w: torch.atan(x @ w) + x.relu()[:, 1] + w.sum().sin() + 1 / w[1],
    "kinked": lambda x, w: torch.where(x[:, 0] > 0, x[:, 1], w[1]) + x.clamp(-1, 1)[:, 2],
    "across the batch": lambda x, w: (x - x.mean(0))[:, 1] + x[0, 2] + x.flip(0)[:, 0],
    "batch size": lambda x, w: x[:, 1] / len(x) + torch.arange(len(x)),
    "detached": lambda x, w: x[:, 1].detach() * w[1] + w.data[2],
    "stacked": lambda x, w: torch.stack([x[:, 0], x[:, 2]], 1).prod(1),
}


@pytest.mark.parametrize("name", REPLAYED)
def test_torch_functions_are_replayed_without_calling_the_qnode(agree, name, capsys):
    layer = agree(
        with_angle(REPLAYED[name], lambda: print("called")), {"weights": 3}, *batches(4, 4, 3, 1, 1, 4)
    )
    capsys.readouterr()
    layer(*batches(4))
    assert not capsys.readouterr().out


def in_place(x, w):
    angle = x[:, 1].clone()
    angle[0] = w[1]
    angle *= 2
    return angle


def without_gradient(x, w):
    with torch.no_grad():
        fixed = 2 * w[1]
    return fixed + x[:, 1]


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda _, value: value * 2)
    backward = staticmethod(lambda _, upstream: -upstream)


def filled(x, w):
    angle = torch.zeros(len(x), dtype=x.dtype)
    angle += x[:, 1]
    return angle


@pytest.mark.parametrize(
    "angle",
    [
        lambda x, w: w[1] if x[0, 0] > 0 else 2 * w[2],
        lambda x, w: w[1] * x[0, 1].item(),
        lambda x, w: float(np.sin(x.detach().numpy()).sum()),
        lambda x, w: w[1] * len(x[x > 0]),
        lambda x, w: w[1] * len(x.round().unique()),
        lambda x, w: w[x[0].argmax()],
        lambda x, w: w[1] * max(x[0].tolist()),
        lambda x, w: Reversed.apply(w[1]),
        in_place,
        without_gradient,
        filled,
    ],
)
def test_functions_that_look_at_their_data(agree, angle):
    agree(with_angle(angle), {"weights": 3}, *batches(*[4] * 6), tolerance=1e-6)


def test_gates_that_depend_on_the_data(agree):
    def circuit(inputs, weights):
        for wire, value in enumerate(inputs):
            qml.RY(weights[wire], wire)
            if value > 0:
                qml.CNOT([wire, (wire + 1) % 3])
        return qml.probs(range(3))

    agree(circuit, {"weights": 3}, *torch.randn(12, 3))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.factor = 1.0

    @property
    def doubled(self):
        return 2 * self.factor


def offset():
    return OFFSET


def test_changes_to_what_the_function_reads(agree, monkeypatch):
    scale, options, model = 1.0, {"nested": [SimpleNamespace(gain=1.0)]}, Model()
    array, tensor = np.ones(1), torch.ones((), dtype=torch.float64)

    def rebind():
        nonlocal scale
        scale += 1

    def angle(x, w):
        plain = scale * options["nested"][0].gain * model.doubled * float(array[0]) * (1 + model.training)
        return plain * tensor * w[1] + offset()

    changes = [
        rebind,
        lambda: setattr(options["nested"][0], "gain", 0.3),
        lambda: setattr(model, "factor", 0.7),
        model.eval,
        lambda: array.fill(1.5),
        lambda: tensor.data.mul_(0.4),
        lambda: monkeypatch.setitem(globals(), "OFFSET", 1.0),
    ]
    for change in changes:
        (inputs,) = batches(2)
        agree(
            with_angle(angle),
            {"weights": 3},
            inputs,
            lambda change=change, inputs=inputs: (change(), inputs)[1],
        )


def test_a_parameter_from_outside_gets_its_gradient():
    outside = torch.nn.Linear(3, 1, dtype=torch.float64)
    qnode = qml.QNode(with_angle(lambda x, w: outside(x)[:, 0]), qml.device("default.qubit"))
    layer = hqnn.QuantumLayer(qnode, {"weights": 3}).double()
    for inputs in batches(2, 2):
        (expected,) = torch.autograd.grad(sum(qnode(inputs, layer.weights)).sum(), outside.weight)
        torch.testing.assert_close(torch.autograd.grad(layer(inputs).sum(), outside.weight)[0], expected)


generator = np.random.default_rng(0)


@pytest.mark.parametrize(
    "angle",
    [
        lambda x, w: torch.rand(()),
        lambda x, w: w[1] + torch.randn_like(x)[:, 0],
        lambda x, w: np.random.rand(),  # noqa: NPY002
        lambda x, w: random.random(),
        lambda x, w: generator.random(),
        lambda x, w: np.random.default_rng().random(),
    ],
)
def test_random_angles_are_drawn_for_every_call(angle):
    layer = hqnn.QuantumLayer(qml.QNode(with_angle(angle), qml.device("default.qubit")), {"weights": 3})
    (inputs,) = batches(2)
    assert len({layer(inputs)[0, 0].item() for _ in range(4)}) == 4


def test_amplitude_encoding_is_replayed_and_still_checks_the_norm(agree, capsys):
    def circuit(inputs, weights):
        print("called")
        qml.AmplitudeEmbedding(inputs, range(2))
        qml.RY(weights, 0)
        return qml.expval(qml.Z(0))

    inputs = torch.nn.functional.normalize(torch.randn(2, 3, 4), dim=-1)
    layer = agree(circuit, {"weights": 1}, *inputs)
    capsys.readouterr()
    layer(inputs[0])
    assert not capsys.readouterr().out
    with pytest.raises(ValueError, match="norm"):
        layer(2 * inputs[0])


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.wire, self.steps = 0, 0
        self.front = torch.nn.Sequential(torch.nn.Dropout(1.0))
        self.plain = hqnn.QuantumLayer(qml.QNode(self.plain_circuit, qml.device("default.qubit")), {})
        self.dropped = hqnn.QuantumLayer(qml.QNode(self.dropped_circuit, qml.device("default.qubit")), {})

    def plain_circuit(self, inputs):
        print("called")
        qml.RX(inputs[..., 0], self.wire)
        return qml.expval(qml.Z(self.wire))

    def dropped_circuit(self, inputs):
        qml.RX(self.front(inputs)[..., 0], 0)
        return qml.expval(qml.Z(0))

    def forward(self, inputs):
        self.steps += 1
        return self.plain(inputs), self.dropped(inputs)


def test_training_mode_counts_only_for_a_function_that_uses_it(capsys):
    network, inputs = Network(), torch.rand(3, 1)
    for training in (False, True) * 4:
        plain, dropped = network.train(training)(inputs)
        torch.testing.assert_close(plain, inputs[:, 0].cos())
        torch.testing.assert_close(dropped, torch.ones(3) if training else plain)
    assert capsys.readouterr().out == "called\n"
