"""QuantumLayer as a torch module, and the kernels' threads, memory bounds and cache."""

import copy
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pennylane as qml
import pytest
import torch

import hqnn
from hqnn.backends import native, statevector, tensors
from hqnn.engine.kernels import executor
from hqnn.engine.threads import set_threads
from hqnn.errors import UserError

SHAPES = {"weights": (2, 3, 3), "bias": 1}


def returning(measure, qubits=3):
    def circuit(inputs, weights, bias):
        qml.AngleEmbedding(inputs + bias, range(qubits))
        qml.StronglyEntanglingLayers(weights, range(qubits))
        return measure()

    return circuit


def all_z(qubits=3):
    return [qml.expval(qml.Z(wire)) for wire in range(qubits)]


def make(qubits=3, shots=None, device="default.qubit", **options):
    qnode = qml.QNode(returning(lambda: all_z(qubits), qubits), qml.device(device, wires=qubits), shots=shots)
    return hqnn.QuantumLayer(qnode, {"weights": (3, qubits, 3), "bias": 1}, **options)


@pytest.mark.parametrize(
    "measure",
    [
        all_z,
        lambda: qml.expval(qml.Z(0)),
        lambda: [qml.expval(qml.Z(0))],
        lambda: (qml.expval(qml.Z(0)),),
        lambda: tuple(all_z()),
        lambda: qml.probs([1]),
        lambda: (qml.probs([1]), qml.probs([2])),
        lambda: (all_z(), [qml.expval(qml.X(0)), qml.probs([1])]),
    ],
)
def test_output_shapes_are_torchlayers(agree, measure):
    agree(returning(measure), SHAPES, torch.rand(3), torch.rand(1, 3), torch.rand(4, 3), torch.rand(2, 4, 3))


@pytest.mark.parametrize(
    "measure",
    [
        all_z,
        lambda: qml.expval(qml.Z(0)),
        lambda: (qml.expval(qml.Z(0)),),
        lambda: tuple(all_z()),
        lambda: qml.probs([0]),
        lambda: [qml.probs([0]), qml.probs([1, 2])],
        lambda: (qml.probs([0]), qml.probs([2])),
    ],
)
@pytest.mark.parametrize(
    "gate",
    [
        lambda x, w: qml.RX(x, 0),
        lambda x, w: qml.RX(w, 0),
        lambda x, w: qml.GlobalPhase(x),
        lambda x, w: qml.AmplitudeEmbedding(torch.cat([x, w])[None], 0, normalize=True),
    ],
)
def test_an_axis_of_length_one_is_kept(agree, gate, measure):
    def circuit(inputs, weights):
        gate(inputs, weights)
        qml.RY(weights[0], 0)
        return measure()

    agree(circuit, {"weights": (1,)}, torch.rand(1), torch.rand(1), wires=3)


@pytest.mark.parametrize(
    "init", [None, torch.nn.init.normal_, {"weights": torch.ones(2, 3, 3), "bias": torch.nn.init.uniform_}]
)
def test_the_same_seed_gives_torchlayers_weights(init):
    qnode, states = qml.QNode(returning(all_z), qml.device("default.qubit")), []
    for kind in (hqnn.QuantumLayer, qml.qnn.TorchLayer):
        torch.manual_seed(3)
        states.append(kind(qnode, SHAPES, init).state_dict())
    torch.testing.assert_close(*states, atol=0, rtol=0)


def test_gradients_pass_through_stacked_layers():
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), make(), make(), torch.nn.Linear(3, 1)).double()
    assert torch.autograd.gradcheck(model, torch.rand(3, 2, dtype=torch.float64, requires_grad=True))


def test_equal_inputs_each_count_in_the_gradient(agree):
    repeated = torch.rand(4, 3)[torch.randint(4, (30,))]
    agree(
        returning(all_z), SHAPES, repeated, repeated.clone().requires_grad_(), repeated[:, :1].expand(30, 3)
    )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_evaluating_first_does_not_spoil_training(mode):
    layer, inputs = make(), torch.rand(2, 3)
    fresh = copy.deepcopy(layer)
    with mode():
        assert not layer(inputs.clone()).requires_grad
    for each in (layer, fresh):
        each(inputs).sum().backward()
    torch.testing.assert_close(layer.weights.grad, fresh.weights.grad)


def test_other_dtypes_and_an_empty_batch():
    layer, inputs = make(), torch.tensor([[0, 1, 1]])
    expected = layer(inputs.float())
    torch.testing.assert_close(layer(inputs), expected)
    torch.testing.assert_close(layer(inputs.half()), expected.half())
    torch.testing.assert_close(layer(inputs.double()), expected.double(), atol=1e-5, rtol=0)
    empty = layer(torch.rand(0, 3))
    assert empty.shape == (0, 3)
    assert not torch.autograd.grad(empty.sum(), layer.weights)[0].any()


def test_backward_can_run_twice():
    layer = make()
    loss = layer(torch.rand(2, 3)).sum()
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, layer.weights, retain_graph=True) for _ in range(2))
    )


def test_a_wrong_signature_is_named():
    with pytest.raises(UserError, match="bias"):
        hqnn.QuantumLayer(qml.QNode(returning(all_z), qml.device("default.qubit")), {"weights": 3})


class Owner(torch.nn.Module):
    """Its QNode refers back to it."""

    def __init__(self):
        super().__init__()
        self.scale = 2.0
        self.layer = hqnn.QuantumLayer(qml.QNode(self.circuit, qml.device("default.qubit")), {})

    def circuit(self, inputs):
        qml.RX(self.scale * inputs[..., 0], 0)
        return qml.expval(qml.Z(0))


def test_copies_are_independent(tmp_path):
    layer, inputs = make(), torch.rand(2, 3)
    layer.qnode(inputs, layer.weights, layer.bias)
    expected, twin = layer(inputs), copy.deepcopy(layer)
    torch.nn.init.zeros_(layer.weights)
    torch.testing.assert_close(twin(inputs), expected)
    twin = copy.deepcopy(Owner())
    twin.scale = 3.0
    torch.testing.assert_close(twin.layer(inputs), (3 * inputs[:, 0]).cos())
    torch.save(Owner(), tmp_path / "owner.pt")
    torch.testing.assert_close(
        torch.load(tmp_path / "owner.pt", weights_only=False).layer(inputs), (2 * inputs[:, 0]).cos()
    )


def test_two_new_processes_load_a_layer_and_compile_for_a_plain_processor_into_one_cold_cache(tmp_path):
    layer, inputs = make(10, device="lightning.qubit"), torch.rand(9, 10)
    outputs = layer(inputs)
    torch.save(
        (layer, inputs, outputs, torch.autograd.grad(outputs.sum(), layer.weights)), tmp_path / "layer.pt"
    )
    script = """if True:
        import sys, types, torch
        # The circuit is in our tests, which a package of that name from the benchmarks' peers would hide.
        sys.modules["tests"] = types.ModuleType("tests")
        sys.modules["tests"].__path__ = sys.argv[1:]
        layer, inputs, *expected = torch.load("layer.pt", weights_only=False)
        outputs = layer(inputs)
        torch.testing.assert_close([outputs, torch.autograd.grad(outputs.sum(), layer.weights)], expected)
    """
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_CPU_NAME": "generic"}
    command = [sys.executable, "-c", script, Path(__file__).parents[1]]
    workers = [subprocess.Popen(command, cwd=tmp_path, env=environment) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert len(list(tmp_path.glob("cache/*/replay.*.nbc"))) == 1


def step(layer, inputs):
    torch.manual_seed(0)
    outputs = layer(inputs)
    return outputs, torch.autograd.grad(outputs.square().sum(), layer.weights)


@pytest.mark.parametrize("shots", [None, 100])
def test_the_thread_count_changes_no_bit(shots):
    layer, inputs, results = make(10, shots), torch.rand(700, 10), []
    for threads in (1, 3, None):
        set_threads(threads)
        results.append(step(layer, inputs))
    torch.testing.assert_close(results[0], results[1], atol=0, rtol=0)


@pytest.mark.parametrize("shots", [None, 100])
@pytest.mark.parametrize("backend", ["native", native.NativeBackend(tensors=True)])
def test_working_in_chunks_gives_the_same_result(monkeypatch, shots, backend):
    layer, inputs = make(5, shots, backend=backend), torch.rand(40, 5).repeat(2, 1)
    expected = step(layer, inputs)
    monkeypatch.setattr(executor, "KEPT_BYTES", 5000)
    monkeypatch.setattr(statevector, "_DISTRIBUTION_BYTES", 1)
    monkeypatch.setattr(tensors, "_GRAPH_ENTRIES", 50_000)
    torch.testing.assert_close(step(copy.deepcopy(layer), inputs), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("backend", ["native", "lima"])
def test_layers_saved_by_the_first_release_load(monkeypatch, backend):
    folder = Path(__file__).with_name("saved")
    monkeypatch.syspath_prepend(folder)
    whole, state, inputs, outputs = torch.load(folder / "layers.pt", weights_only=False)[backend]
    rebuilt = import_module("saved_circuit").model(backend)
    rebuilt.load_state_dict(state)
    for model in (whole, rebuilt, copy.deepcopy(whole)):
        torch.testing.assert_close(model(inputs), outputs)
    whole[1].qnode_weights["scale"] = torch.zeros(())
    assert not torch.allclose(whole(inputs), outputs)
