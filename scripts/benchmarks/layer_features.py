"""What QuantumLayer runs beyond plain expectations, beside TorchLayer on PennyLane's best device for it.

    .venv/bin/python scripts/benchmarks/layer_features.py [--cases var channels] [--qubits 4 10]

Each case is a step of training on 32 inputs, with gradients for the weights. `physics-informed` is timed
against TensorCircuit-NG too, which needs `scripts/setup benchmark`.
"""

import argparse
import itertools
import random
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from layer_timing import best_seconds, check_agreement, use_cores
from torch import Tensor, func
from torch.autograd import forward_ad, grad

import hqnn

BATCH, LAYERS = 32, 3
MATRIX = np.array([[1, 0.5, 0, 1j], [0.5, -1, 0.2, 0], [0, 0.2, 2, 0.3], [-1j, 0, 0.3, 0]])
FEW = 2  # inputs on which a device that takes them one by one is tried first
Step = Callable[[Any, Tensor], list[Tensor]]


def first_order(layer: Any, inputs: Tensor) -> list[Tensor]:
    outputs = layer(inputs)
    return [outputs, *grad(outputs, list(layer.parameters()), outputs.detach())]


def physics_informed(layer: Any, inputs: Tensor) -> list[Tensor]:
    """The residual of Burgers' equation, with the first two features as space and time."""
    inputs = inputs.detach().requires_grad_()
    u = layer(inputs)
    (slopes,) = grad(u, inputs, torch.ones_like(u), create_graph=True)
    (curvature,) = grad(slopes[:, 0].sum(), inputs, create_graph=True)
    loss = (slopes[:, 1] + u * slopes[:, 0] - 0.1 * curvature[:, 0]).square().mean()
    return [loss, *grad(loss, layer.weights)]


def gradient_penalty(layer: Any, inputs: Tensor) -> list[Tensor]:
    inputs = inputs.detach().requires_grad_()
    (slopes,) = grad(layer(inputs).sum(), inputs, create_graph=True)
    return list(grad((slopes.norm(dim=1) - 1).square().mean(), layer.weights))


def forward_mode(layer: Any, inputs: Tensor) -> list[Tensor]:
    with forward_ad.dual_level():
        return list(forward_ad.unpack_dual(layer(forward_ad.make_dual(inputs, torch.ones_like(inputs)))))


def per_sample_gradients(layer: Any, inputs: Tensor) -> list[Tensor]:
    def loss(weights: Tensor, row: Tensor) -> Tensor:
        layer.qnode_weights["weights"] = weights  # TorchLayer does not see what functional_call swaps in
        return layer(row).square().sum()

    return [func.vmap(func.grad(loss), (None, 0))(layer.weights.detach(), inputs)]


def all_z(wires: range, _: Tensor) -> Any:
    return [qml.expval(qml.Z(wire)) for wire in wires]


def total_z(wires: range, _: Tensor) -> Any:
    return qml.expval(qml.sum(*map(qml.Z, wires)))


def ising(wires: range, extra: Tensor) -> Any:
    words = [qml.Z(wire) @ qml.Z(wire + 1) for wire in wires[:-1]] + [qml.X(wire) for wire in wires]
    return qml.expval(qml.Hamiltonian(extra[: len(words)], words))


def pooling(wires: range, extra: Tensor, reset: bool = False) -> Any:
    for wire in wires[1::2]:
        qml.cond(qml.measure(wire, reset=reset and wire == 1), qml.RY)(extra[wire], wire - 1)
    return all_z(wires[::2], extra)


def special_unitaries(wires: range, extra: Tensor) -> Any:
    for wire in wires[1::2]:
        qml.SpecialUnitary(extra[wire : wire + 15], [wire - 1, wire])
    return all_z(wires, extra)


def templates(inputs: Tensor, weights: Tensor, wires: range) -> None:
    qml.AngleEmbedding(inputs, wires, rotation="Y")
    qml.StronglyEntanglingLayers(weights, wires)


def with_channels(inputs: Tensor, weights: Tensor, wires: range) -> None:
    qml.AngleEmbedding(inputs, wires, rotation="Y")
    for layer in weights:
        qml.StronglyEntanglingLayers(layer[None], wires)
        for wire in wires:
            qml.DepolarizingChannel(0.01, wire)


def one_angle(inputs: Tensor, weights: Tensor, wires: range) -> None:
    for wire in wires:
        qml.RY(inputs, wire)
    qml.StronglyEntanglingLayers(weights, wires)


def called_templates(inputs: Tensor, weights: Tensor, wires: range) -> None:
    templates(inputs + 1e-6 * torch.randn_like(inputs), weights, wires)


def called_gates(inputs: Tensor, weights: Tensor, wires: range) -> None:
    for wire in wires:
        qml.RY(inputs[..., wire], wire)
        qml.RX(random.gauss(0, 1e-6), wire)
    for layer in range(LAYERS):
        for wire in wires:
            for axis, gate in enumerate((qml.RZ, qml.RY, qml.RZ)):
                gate(weights[layer, wire, axis], wire)
        for wire in wires:
            qml.CNOT([wire, (wire + 1) % len(wires)])


def called_branches(inputs: Tensor, weights: Tensor, wires: range) -> None:
    """Other gates at every call, as in quantum dropout. Those that come and go are too small to matter."""
    qml.AngleEmbedding(inputs, wires, rotation="Y")
    for layer in weights:
        qml.StronglyEntanglingLayers(layer[None], wires)
        for wire in wires:
            random.choice((qml.RX, qml.RY, qml.RZ))(1e-6, wire)


class Case(NamedTuple):
    measure: Callable[[range, Tensor], Any] = all_z
    step: Step = first_order
    gates: Callable[[Tensor, Tensor, range], None] = templates
    wrap: Callable[[qml.QNode], qml.QNode] = lambda qnode: qnode
    devices: tuple[str, ...] = ("default.qubit", "lightning.qubit")
    extra: int = 0  # weights beside the layers'
    peer_rows: int = BATCH  # above 7 qubits, where the peer would take minutes for all


BACKPROP = ("default.qubit",)
CASES = {
    "physics-informed": Case(total_z, physics_informed, devices=BACKPROP),
    "gradient penalty": Case(total_z, gradient_penalty, devices=BACKPROP),
    "forward mode": Case(step=forward_mode, devices=BACKPROP),
    "jvp": Case(step=lambda layer, x: list(func.jvp(layer, (x,), (x,))), devices=BACKPROP),
    "jacrev": Case(step=lambda layer, x: [func.vmap(func.jacrev(layer))(x)], devices=BACKPROP),
    "per-sample gradients": Case(step=per_sample_gradients, devices=BACKPROP),
    "var": Case(lambda wires, _: [qml.var(qml.Z(wire)) for wire in wires]),
    "Hermitian": Case(lambda wires, _: [qml.expval(qml.Hermitian(MATRIX, [w - 1, w])) for w in wires[1::2]]),
    "Projector": Case(lambda wires, _: [qml.expval(qml.Projector([1], wire)) for wire in wires]),
    "coefficients": Case(ising, extra=19, devices=BACKPROP),
    "probs of an operator": Case(lambda wires, _: qml.probs(op=qml.X(0) @ qml.Y(1))),
    "state": Case(lambda *_: qml.state(), devices=BACKPROP),
    "density_matrix": Case(lambda *_: qml.density_matrix([0, 1]), devices=BACKPROP),
    "shot vector": Case(step=lambda layer, x: [layer(x)], wrap=partial(qml.set_shots, shots=[100, 1000])),
    "pooling": Case(pooling, extra=10),
    "pooling with reset": Case(partial(pooling, reset=True), extra=10),
    "channels": Case(gates=with_channels, devices=("default.mixed",), peer_rows=1),
    "broadcast_expand": Case(wrap=qml.transforms.broadcast_expand),
    "batch_input": Case(wrap=partial(qml.batch_input, argnum=0)),
    "1-D batch": Case(step=lambda layer, x: first_order(layer, x[:, 0]), gates=one_angle),
    "SpecialUnitary": Case(special_unitaries, extra=24, devices=BACKPROP),
    "called, templates": Case(gates=called_templates),
    "called, gate by gate": Case(gates=called_gates),
    "called, new gates each time": Case(gates=called_branches),
}


def make(kind: Any, case: Case, qubits: int, device: str) -> Any:
    gates, measure = case.gates, case.measure

    def circuit(inputs: Tensor, weights: Tensor, extra: Any = None) -> Any:
        gates(inputs, weights, range(qubits))
        return measure(range(qubits), extra)

    options: Any = {"c_dtype": np.complex64} if device == "lightning.qubit" else {}
    function = circuit if case.extra else lambda inputs, weights: circuit(inputs, weights)
    qnode = qml.QNode(function, qml.device(device, **options), device_vjp=None)
    torch.manual_seed(0)
    shapes = {"weights": (LAYERS, qubits, 3)} | ({"extra": case.extra} if case.extra else {})
    return kind(case.wrap(qnode), shapes)


def peer_seconds(case: Case, ours: Any, inputs: Tensor, budget: float) -> tuple[float, str]:
    best = (np.inf, "")
    rows = case.peer_rows if inputs.shape[1] > 7 else BATCH
    for device in case.devices:
        step = partial(case.step, make(qml.qnn.TorchLayer, case, inputs.shape[1], device))
        if device == "lightning.qubit":
            step(inputs[:FEW])
            if best_seconds(partial(step, inputs[:FEW]), 1e-9) * BATCH / FEW > 3 * best[0]:
                continue
        theirs = step(inputs[:rows])
        if not ours.shots:
            check_agreement(device, case.step(ours, inputs[:rows]), theirs)
        best = min(best, (best_seconds(partial(step, inputs[:rows]), budget) * BATCH / rows, device))
    return best


def tensorcircuit_seconds(ours: Any, inputs: Tensor, budget: float) -> float:
    from layer_tensorcircuit import physics_informed_steps

    times = []
    for step in physics_informed_steps(ours.weights.detach().numpy(), inputs.numpy()):
        check_agreement("TensorCircuit", physics_informed(ours, inputs), list(map(torch.from_dlpack, step())))
        times.append(best_seconds(step, budget))
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--qubits", nargs="+", type=int, choices=range(4, 11), default=[4, 7, 10])
    parser.add_argument(
        "--peers", nargs="*", choices=["tensorcircuit", "pennylane"], default=["tensorcircuit", "pennylane"]
    )
    parser.add_argument(
        "--seconds", type=float, default=0.2, help="spent timing each contestant in each cell"
    )
    options = parser.parse_args()
    use_cores(1)
    warnings.simplefilter("ignore")
    print("| Case | Qubits | hqnn ms | Peer | Peer ms | × |\n" + "|---" * 6 + "|")
    for name, qubits in itertools.product(options.cases, options.qubits):
        case = CASES[name]
        ours = make(partial(hqnn.QuantumLayer, backend="native"), case, qubits, case.devices[0])
        inputs = torch.rand(BATCH, qubits)
        for _ in range(4):
            case.step(ours, inputs)
        assert bool(ours.why_called) == name.startswith("called"), ours.why_called
        seconds = best_seconds(partial(case.step, ours, inputs), options.seconds)
        peers = [peer_seconds(case, ours, inputs, options.seconds)] if "pennylane" in options.peers else []
        if case.step is physics_informed and "tensorcircuit" in options.peers:
            peers.append((tensorcircuit_seconds(ours, inputs, options.seconds), "TensorCircuit"))
        for theirs, peer in peers or [(np.nan, "")]:
            figures = f"{1e3 * seconds:.3g} | {peer} | {1e3 * theirs:.4g} | {theirs / seconds:.1f}"
            print(f"| {name} | {qubits} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
