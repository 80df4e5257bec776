"""Transforms and subclasses around a QNode or its device are honoured or refused."""

import pennylane as qml
import pytest
import torch

import hqnn
from hqnn.errors import UserError


def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, range(2))
    qml.StronglyEntanglingLayers(weights, range(2))
    return [qml.expval(qml.Z(0)), qml.expval(qml.Z(1))]


def on(device, **options):
    return qml.QNode(circuit, device, **options)


def ideal(name="default.qubit"):
    return qml.device(name, wires=2)


def model(gate):
    return qml.NoiseModel({qml.noise.op_eq(qml.CNOT): lambda op, **_: gate(0.3, op.wires[0])})


@qml.transform
def finishing(tape, finish):
    return [tape], lambda results: finish(results[0])


@qml.transform
def with_shots(tape):
    return [tape.copy(shots=10)], lambda results: results[0]


class Tilted(qml.devices.DefaultQubit):
    def preprocess_transforms(self, execution_config=None):
        return qml.noise.insert(super().preprocess_transforms(execution_config), qml.RX, 0.2)


class Halved(qml.devices.DefaultQubit):
    def execute(self, circuits, execution_config=None):
        return [[part / 2 for part in result] for result in super().execute(circuits, execution_config)]


class Doubled(qml.QNode):
    def __call__(self, **arguments):
        return [2 * part for part in super().__call__(**arguments)]


def patched():
    device = ideal()
    device.execute = Halved().execute
    return device


HONOURED = {
    "insert": lambda: on(qml.noise.insert(ideal(), qml.RY, 0.2)),
    "insert, mixed": lambda: on(qml.noise.insert(ideal("default.mixed"), qml.RY, 0.2)),
    "add_noise": lambda: on(qml.add_noise(ideal(), model(qml.RX))),
    "twice": lambda: on(qml.noise.insert(qml.add_noise(ideal(), model(qml.RX)), qml.RY, 0.2)),
    "both places": lambda: qml.noise.insert(on(qml.add_noise(ideal(), model(qml.RX))), qml.RY, 0.2),
    "add_noise on the QNode": lambda: qml.add_noise(on(ideal()), model(qml.RX), level="device"),
    "no device wires": lambda: on(qml.noise.insert(qml.device("default.qubit"), qml.RY, 0.2)),
    "subclass": lambda: on(Tilted(wires=2)),
    "transformed subclass": lambda: on(qml.noise.insert(Tilted(wires=2), qml.RY, 0.2)),
}
REFUSED = {
    "AmplitudeDamping": lambda: on(qml.noise.insert(ideal("default.mixed"), qml.AmplitudeDamping, 0.2)),
    "PhaseDamping": lambda: on(qml.add_noise(ideal("default.mixed"), model(qml.PhaseDamping))),
    "finishing": lambda: on(finishing(ideal(), lambda result: [2 * part for part in result])),
    "results.*finishing": lambda: finishing(on(ideal()), lambda r: r[::-1] if isinstance(r, tuple) else r),
    "with_shots": lambda: with_shots(on(ideal())),
    "Halved has its own execute": lambda: on(Halved(wires=2)),
    "DefaultQubit has its own execute": lambda: on(patched()),
    "Doubled has its own __call__": lambda: Doubled(circuit, ideal()),
    "default.qutrit": lambda: on(ideal("default.qutrit")),
}
SHAPES = {"weights": (2, 2, 3)}


@pytest.mark.parametrize("name", HONOURED)
def test_what_rewrites_gates_is_honoured(name):
    results = []
    for kind, qnode in ((hqnn.QuantumLayer, HONOURED[name]()), (qml.qnn.TorchLayer, HONOURED[name]())):
        torch.manual_seed(0)
        layer = kind(qnode, SHAPES)
        outputs = torch.cat([layer(torch.rand(3, 2)) for _ in range(2)])
        results.append((outputs, torch.autograd.grad(outputs.square().sum(), layer.weights)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("message", REFUSED)
def test_the_rest_is_refused_by_name(message):
    with pytest.raises(UserError, match=message):
        hqnn.QuantumLayer(REFUSED[message](), SHAPES)(torch.rand(3, 2))


@pytest.mark.parametrize("device", ["default.qubit", "default.mixed", "lightning.qubit"])
@pytest.mark.parametrize(
    ("wires", "read"), [((2, 0), 1), ((1, 0), 2), ((2, 1, 0), 0), (("b", "a"), "c"), ((3, 1, 2), 0)]
)
def test_probs_of_all_wires_on_a_device_without_wires(device, wires, read):
    def function(inputs, weights):
        qml.Barrier(wires[::-1])
        qml.Permute(wires[::-1], wires)
        qml.AngleEmbedding(inputs[..., : len(wires)] * weights, wires)
        return [qml.expval(qml.Z(read)), qml.probs()]

    qnode, inputs = qml.QNode(function, qml.device(device)), torch.tensor([[0.4, 1.1, 2.0]] * 3)
    ours, theirs = (
        kind(qnode, {"weights": 1}, torch.nn.init.ones_) for kind in (hqnn.QuantumLayer, qml.qnn.TorchLayer)
    )
    torch.testing.assert_close(ours(inputs), theirs(inputs))
