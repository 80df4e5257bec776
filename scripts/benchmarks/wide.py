"""Wide and deep circuits through QuantumLayer on one core, beside their peers.

    python scripts/benchmarks/wide.py [scaling] [shots] [deep] [ideal] [channels] [--qubits 32 100]

The circuit is RY encoding, then layers of RY, RZ and CNOTs, with ⟨Z⟩ of every qubit. Transpiling, planning
and compiling are left out on both sides. A peer whose results differ from hqnn's ends the run.
"""

import argparse
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pennylane as qml
import torch
from layer_timing import best_seconds, check_agreement, training_step, use_cores

import hqnn
from hqnn.backends.registry import get_backend
from hqnn.circuits.entangling import pairs

BATCH, SHOTS, LAYERS = 32, 1024, 3
TOPOLOGIES = ("line", "brick")
RATE = 0.002
RATES = {"depolarizing": 0.002, "damping": 0.002, "readout": 0.02}
Rows = Iterator[list[Any]]


def ansatz(topology: str, qubits: int, inputs: Any, weights: Any, noisy: bool = False) -> list:
    qml.AngleEmbedding(inputs, range(qubits), rotation="Y")
    for layer in range(len(weights)):
        for wire in range(qubits):
            qml.RY(weights[layer, wire, 0], wire)
            qml.RZ(weights[layer, wire, 1], wire)
        for pair in pairs(topology, qubits, layer):
            qml.CNOT(pair)
        for wire in range(qubits * noisy):
            qml.DepolarizingChannel(0.01, wire)
            qml.AmplitudeDamping(0.02, wire)
    return [qml.expval(qml.Z(wire)) for wire in range(qubits)]


def make_layer(
    topology: str,
    qubits: int,
    backend: Any,
    shots: int | None = None,
    layers: int = LAYERS,
    noisy: bool = False,
) -> hqnn.QuantumLayer:
    """With small angles, so that the outputs are far from zero and a comparison means something."""

    @qml.qnode(qml.device("default.mixed" if noisy else "default.qubit", wires=qubits), shots=shots)
    def circuit(inputs: Any, weights: Any) -> list:
        return ansatz(topology, qubits, inputs, weights, noisy)

    torch.manual_seed(0)
    shape = (layers, qubits, 2)
    return hqnn.QuantumLayer(circuit, {"weights": shape}, {"weights": torch.rand(shape) / 4}, backend=backend)


def warm_seconds(step: Callable[[], object]) -> float:
    step()
    step()
    return best_seconds(step, 0.4)


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:,.{2 if seconds < 0.01 else 0}f} ms"


def scaling(_: list[int]) -> Rows:
    yield ["Noisy gradient step", "Method", "32 qubits", "128 qubits", "Time", "Memory"]
    for topology in TOPOLOGIES:
        seconds, peaks = [], []
        for qubits in (32, 128):
            layer = make_layer(topology, qubits, get_backend("noisy", **RATES))
            step = training_step(layer, torch.rand(BATCH, qubits), torch.rand(BATCH, qubits))
            seconds.append(warm_seconds(step))
            tracemalloc.start()
            step()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        cells = [
            f"{milliseconds(time)}, {peak / 2**20:.1f} MiB" for time, peak in zip(seconds, peaks, strict=True)
        ]
        ratios = [f"{large / small:.1f}×" for small, large in (seconds, peaks)]
        yield [topology, layer.facts()["simulation"], *cells, *ratios]


def against_aer(layer: hqnn.QuantumLayer, inputs: torch.Tensor, methods: dict[str, int]) -> list[str]:
    """Each method runs its number of shots for one input. Less its set-up, that gives its time for all."""
    import wide_aer

    with torch.no_grad():
        expected = layer(inputs)[0].numpy()
        seconds = best_seconds(partial(layer, inputs), 0.4)
    circuit, noise = wide_aer.equivalent(layer, inputs[:1], RATE)
    times = {}
    for method, shots in methods.items():
        if method == "density matrix":  # whose time does not grow with the shots
            times[method], _ = wide_aer.sample(circuit, noise, method, shots)
            continue
        (few, _), (more, z) = (wide_aer.sample(circuit, noise, method, count) for count in (1, shots + 1))
        times[method] = (more - few) / shots * SHOTS
        errors = (z - expected) / np.sqrt((1.05 - expected**2) * (1 / shots + 1 / SHOTS))
        if np.mean(errors**2) > 4:
            raise SystemExit(f"Aer's {method} differs from hqnn by more than shot noise")
    best = min(times, key=times.__getitem__)
    theirs = times[best] * len(inputs)
    return [
        layer.facts()["simulation"],
        milliseconds(seconds),
        f"{theirs:,.{int(theirs < 10)}f} s, {best}",
        f"{theirs / seconds:,.0f}×",
    ]


def noisy_backends() -> dict[str, Any]:
    return {
        "fez": get_backend("fez", mitigate_readout=True),
        "depolarising": get_backend("noisy", depolarizing=RATE),
    }


def shots(sizes: list[int]) -> Rows:
    yield ["1024 shots, batch 32", "Noise", "Method", "hqnn", "Aer", "Speed-up"]
    for topology, qubits, (name, backend) in product(TOPOLOGIES, sizes, noisy_backends().items()):
        layer, inputs = make_layer(topology, qubits, backend, SHOTS), torch.rand(BATCH, qubits) / 4
        cells = against_aer(layer, inputs, {"matrix product state": 3 if name == "fez" else 40})
        yield [f"{topology}, {qubits} qubits", name, *cells]


def deep(_: list[int]) -> Rows:
    yield ["1024 shots, one input", "Noise", "Method", "hqnn", "Aer", "Speed-up"]
    for qubits, (name, backend) in product((12, 16), noisy_backends().items()):
        layer, inputs = make_layer("shifted", qubits, backend, SHOTS, 4), torch.rand(1, qubits) / 4
        count = {12: 32, 16: 4}[qubits] * (1 if name == "fez" else 8)
        methods = dict.fromkeys(["statevector", "statevector, unfused"], count)
        methods["statevector, branching"] = 8 * count if name == "fez" else SHOTS  # it gains from more shots
        methods |= {"density matrix": SHOTS} if qubits == 12 else {}
        yield [f"{qubits} qubits, 4 layers", name, *against_aer(layer, inputs, methods)]


def ideal(sizes: list[int]) -> Rows:
    from wide_tensorcircuit import compiled_step

    yield ["Ideal gradient step", "Method", "hqnn", "TensorCircuit", "Speed-up"]
    for topology, qubits in product(TOPOLOGIES, sizes):
        layer, times = make_layer(topology, qubits, "native"), []
        inputs, upstream = torch.rand(BATCH, qubits) / 4, torch.rand(BATCH, qubits)
        step, arrays = training_step(layer, inputs, upstream), (layer.weights, inputs, upstream)
        for split in (True, False) if topology == "line" else (True,):  # whole gates make a brickwork wide
            peer = partial(
                compiled_step(topology, qubits, LAYERS, split), *(a.numpy(force=True) for a in arrays)
            )
            check_agreement("TensorCircuit", step(), [torch.tensor(np.array(part)) for part in peer()])
            times.append(warm_seconds(peer))
        seconds = warm_seconds(step)
        cells = [milliseconds(seconds), milliseconds(min(times)), f"{min(times) / seconds:.0f}×"]
        yield [f"{topology}, {qubits} qubits", layer.facts()["simulation"], *cells]


def channels(_: list[int]) -> Rows:
    """At 10 qubits default.mixed would keep hundreds of gigabytes for a batch, so it gets one input."""
    yield ["Gradient step, with channels", "Method", "hqnn", "default.mixed", "Speed-up"]
    for qubits, rows in ((4, BATCH), (6, BATCH), (8, 4), (10, 1)):
        layer = make_layer("shifted", qubits, "native", noisy=True)
        inputs, upstream = torch.rand(BATCH, qubits), torch.rand(BATCH, qubits)
        peer = qml.qnn.TorchLayer(layer.qnode, {"weights": layer.weights.shape})
        peer.load_state_dict(layer.state_dict())
        steps = [training_step(each, inputs[:rows], upstream[:rows]) for each in (layer, peer)]
        check_agreement("default.mixed", *(step() for step in steps))
        theirs = best_seconds(steps[1], 0.4) * BATCH / rows
        seconds = warm_seconds(training_step(layer, inputs, upstream))
        cells = [milliseconds(seconds), milliseconds(theirs), f"{theirs / seconds:,.0f}×"]
        yield [f"{qubits} qubits", layer.facts()["simulation"], *cells]


TABLES = {table.__name__: table for table in (scaling, shots, deep, ideal, channels)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", choices=[[], *TABLES])
    parser.add_argument("--qubits", nargs="+", type=int, default=[32, 100])
    arguments = parser.parse_args()
    use_cores(1)
    for name in arguments.tables or TABLES:
        for index, cells in enumerate(TABLES[name](arguments.qubits)):
            print(
                "|",
                " | ".join(cells),
                "|" + "\n" * (index == 0) + ("|---" * len(cells) + "|") * (index == 0),
                flush=True,
            )
        print()


if __name__ == "__main__":
    main()
