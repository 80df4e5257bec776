"""Transforms and subclasses around a QNode or its device are honoured, by the engine or by PennyLane."""

import pennylane as qml
import pytest
import torch

import hqnn
from hqnn.errors import UserError
from hqnn.models.fallback import FallbackWarning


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


def misreading(wires_of):
    return qml.NoiseModel({}, {qml.noise.meas_eq(qml.expval): lambda mp, **_: qml.BitFlip(0.2, wires_of(mp))})


@qml.transform
def finishing(tape, finish):
    return [tape], lambda results: finish(results[0])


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
    "damping": lambda: on(qml.noise.insert(ideal("default.mixed"), qml.AmplitudeDamping, 0.2)),
    "damping on the QNode": lambda: qml.noise.insert(
        on(ideal("default.mixed")), qml.AmplitudeDamping, 0.2, "all"
    ),
    "noise model": lambda: on(qml.add_noise(ideal("default.mixed"), model(qml.DepolarizingChannel))),
    "noise model on the QNode": lambda: qml.add_noise(
        on(ideal("default.mixed")), model(qml.BitFlip), level="device"
    ),
    "readout noise": lambda: qml.add_noise(on(ideal("default.mixed")), misreading(lambda mp: mp.wires)),
    "readout noise, device": lambda: on(qml.add_noise(ideal("default.mixed"), misreading(lambda mp: [1]))),
    "reordered results": lambda: finishing(on(ideal()), lambda r: r[::-1] if isinstance(r, tuple) else r),
    "broadcast_expand": lambda: qml.transforms.broadcast_expand(on(ideal(), diff_method="parameter-shift")),
    "batch_input": lambda: qml.batch_input(on(ideal()), argnum=0),
    "split_non_commuting": lambda: qml.transforms.split_non_commuting(
        qml.transforms.cancel_inverses(on(ideal()))
    ),
}
LEFT_TO_PENNYLANE = {
    "finishing": lambda: on(finishing(ideal(), lambda result: [2 * part for part in result])),
    "add_noise": lambda: qml.add_noise(on(ideal("default.mixed")), misreading(lambda mp: [1 - mp.wires[0]])),
    "mitigate_with_zne": lambda: qml.noise.mitigate_with_zne(
        on(ideal()), [1, 3], qml.noise.fold_global, lambda _, r: r[0]
    ),
    "Halved has its own execute": lambda: on(Halved(wires=2)),
    "DefaultQubit has its own execute": lambda: on(patched()),
    "Doubled has its own __call__": lambda: Doubled(circuit, ideal()),
}
SHAPES = {"weights": (2, 2, 3)}


def results_of(kind, qnode, **options):
    torch.manual_seed(0)
    layer = kind(qnode, SHAPES, **options)
    outputs = torch.cat([layer(torch.rand(3, 2)) for _ in range(2)])
    return outputs, torch.autograd.grad(outputs.square().sum(), layer.weights)


@pytest.mark.parametrize("name", HONOURED)
def test_what_rewrites_gates_runs_on_the_engine(name):
    ours = results_of(hqnn.QuantumLayer, HONOURED[name](), backend="native")
    torch.testing.assert_close(ours, results_of(qml.qnn.TorchLayer, HONOURED[name]()))


@pytest.mark.parametrize("message", LEFT_TO_PENNYLANE)
def test_the_rest_is_left_to_pennylane_or_refused_by_name(message):
    make = LEFT_TO_PENNYLANE[message]
    with pytest.warns(FallbackWarning, match=message):
        ours = results_of(hqnn.QuantumLayer, make())
    torch.testing.assert_close(ours, results_of(qml.qnn.TorchLayer, make()))
    with pytest.raises(UserError, match=message):
        results_of(hqnn.QuantumLayer, make(), backend="native")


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
