"""Other circuits, sizes and batches than the engine was tuned on, beside PennyLane's best simulator.

    .venv/bin/python scripts/benchmarks/layer_untuned.py [--circuits amplitude] [--sizes 12x100 22x1]

The peers run exactly: with shots they would take parameter-shift gradients, far slower still.
"""

import argparse
from collections.abc import Callable
from typing import Any

import pennylane as qml
import torch
from layer_timing import best_seconds, pennylane_seconds, training_step, use_cores
from torch import Tensor

import hqnn

LAYERS = 3
SIZES = ("2x1", "2x10000", "6x32", "6x10000", "12x1", "12x100", "18x1", "18x16")


def reuploading(inputs: Tensor, weights: Tensor, wires: range) -> None:
    for layer in weights:
        qml.AngleEmbedding(inputs, wires)
        qml.StronglyEntanglingLayers(layer[None], wires, imprimitive=qml.CZ)


def controlled(inputs: Tensor, weights: Tensor, wires: range) -> None:
    qml.AngleEmbedding(inputs, wires, rotation="Y")
    for layer in weights:
        for wire in wires:
            qml.RX(layer[wire, 0], wire)
            qml.RZ(layer[wire, 1], wire)
        for wire in wires:
            qml.CRX(layer[wire, 2], [wire, (wire + 1) % len(wires)])


def amplitude(inputs: Tensor, weights: Tensor, wires: range) -> None:
    qml.AmplitudeEmbedding(inputs, wires, normalize=True)
    qml.StronglyEntanglingLayers(weights, wires)


def iqp(inputs: Tensor, weights: Tensor, wires: range) -> None:
    qml.IQPEmbedding(inputs, wires)
    qml.BasicEntanglerLayers(weights[..., 0], wires, rotation=qml.RY)


CIRCUITS: dict[str, Callable[..., None]] = {
    each.__name__: each for each in (reuploading, controlled, amplitude, iqp)
}


def row(name: str, qubits: int, batch: int, with_peers: bool) -> list[float]:
    @qml.qnode(qml.device("default.qubit", wires=qubits))
    def circuit(inputs: Tensor, weights: Tensor) -> Any:
        CIRCUITS[name](inputs, weights, range(qubits))
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    torch.manual_seed(0)
    inputs, upstream = (
        torch.rand(batch, 2**qubits if name == "amplitude" else qubits),
        torch.randn(batch, qubits),
    )
    seconds = []
    for shots in (1024, None):
        layer = hqnn.QuantumLayer(qml.set_shots(circuit, shots), {"weights": (LAYERS, qubits, 3)})
        step = training_step(layer, inputs, upstream)
        step()
        seconds.insert(0, best_seconds(step, 0.2))
    if not with_peers:
        return [1e3 * value for value in seconds]
    chunks = {"default.qubit": batch if qubits <= 12 else 1}
    if name != "amplitude" or qubits <= 6:  # its adjoint method turns a state into 2**qubits gates
        chunks["lightning.qubit"] = 8 if qubits <= 12 and name != "iqp" else 1  # it misshapes IQP batches
    peer = batch * min(pennylane_seconds(d, layer, inputs[:n], upstream[:n], 0.1) for d, n in chunks.items())
    return [*(1e3 * value for value in (*seconds, peer)), peer / seconds[0]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--circuits", nargs="+", choices=list(CIRCUITS), default=list(CIRCUITS))
    parser.add_argument("--sizes", nargs="+", default=SIZES, help="QUBITSxBATCH")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    use_cores(options.cores)
    print("| Circuit | Qubits | Batch | hqnn ms | with 1024 shots | PennyLane ms | × |\n" + "|---" * 7 + "|")
    for name in options.circuits:
        for size in options.sizes:
            qubits, batch = map(int, size.split("x"))
            figures = (f"{float(f'{value:.3g}'):g}" for value in row(name, qubits, batch, not options.alone))
            print("|", " | ".join([name, str(qubits), str(batch), *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
