"""A training step of QuantumLayer beside TensorCircuit-NG and PennyLane's TorchLayer.

    scripts/setup benchmark
    .venv/bin/python scripts/benchmarks/layer.py [--families strong] [--qubits 9] [--peers pennylane]

A step is the forward and backward pass for the patches of five images. A peer whose time grows in proportion
to the batch is timed on part of it. TensorCircuit's first run of a cell searches and compiles for minutes.
"""

import argparse
import itertools
import math
from functools import partial
from statistics import geometric_mean
from typing import Any

import pennylane as qml
import torch
from layer_timing import best_seconds, check_agreement, pennylane_seconds, training_step, use_cores
from torch import Tensor

import hqnn
from hqnn.config.data import DataConfig
from hqnn.data import load_splits

TEMPLATES: dict[str, Any] = {
    "random": qml.RandomLayers,
    "basic": qml.BasicEntanglerLayers,
    "strong": qml.StronglyEntanglingLayers,
}
# Inputs per call, where the whole batch would be slower for the peer or exhaust the memory.
TENSORCIRCUIT_CHUNKS = {4: (980,), 9: (81,), 16: (7,)}
DEFAULT_QUBIT_CHUNKS = {4: 980, 9: 405, 16: 2}


def make_layer(family: str, qubits: int, layers: int) -> hqnn.QuantumLayer:
    @qml.qnode(qml.device("default.qubit", wires=qubits))
    def circuit(inputs: Tensor, weights: Tensor) -> Any:
        qml.AngleEmbedding(2 * inputs, range(qubits), rotation="Y")
        TEMPLATES[family](weights, wires=range(qubits))
        return [qml.expval(qml.Z(wire)) for wire in range(qubits)]

    return hqnn.QuantumLayer(
        circuit, {"weights": (layers, qubits, 3) if family == "strong" else (layers, qubits)}
    )


def mnist_patches(qubits: int) -> Tensor:
    kernel, images = math.isqrt(qubits), torch.tensor(load_splits(DataConfig()).train.features[:5])
    return (
        torch.nn.functional.unfold(images, kernel, stride=kernel).transpose(1, 2).flatten(0, 1).contiguous()
    )


def tensorcircuit_seconds(
    family: str, layer: hqnn.QuantumLayer, batches: list[Tensor], upstream: Tensor, budget: float
) -> float:
    """Its time does not depend on the inputs' values, so one figure serves both kinds of batch."""
    import jax.numpy as jnp
    from layer_tensorcircuit import compiled_step

    qubits, times = upstream.shape[1], []
    for chunk, searched in itertools.product(
        TENSORCIRCUIT_CHUNKS[qubits], (True, False) if qubits == 4 else (True,)
    ):
        step = compiled_step(TEMPLATES[family], layer.weights.shape, qubits, searched)
        for inputs in batches:
            arrays = [
                jnp.asarray(part.detach().numpy())
                for part in (layer.weights, inputs[:chunk], upstream[:chunk])
            ]
            theirs = [torch.from_dlpack(part) for part in step(*arrays)]
            check_agreement("TensorCircuit", training_step(layer, inputs[:chunk], upstream[:chunk])(), theirs)
        times.append(best_seconds(partial(step, *arrays), budget) / chunk)
    return min(times)


def measure(family: str, qubits: int, layers: int, peers: list[str], budget: float) -> dict[str, float]:
    """Microseconds per input."""
    torch.manual_seed(0)
    layer, patches = make_layer(family, qubits, layers), mnist_patches(qubits)
    distinct, upstream = torch.rand_like(patches), torch.randn_like(patches)

    def ours(inputs: Tensor) -> float:
        step = training_step(layer.to(inputs.device), inputs, upstream.to(inputs.device))
        step()
        return best_seconds(step, budget) / len(inputs)

    seconds = {"hqnn": ours(distinct), "hqnn MNIST": ours(patches)}
    if "tensorcircuit" in peers:
        seconds["TensorCircuit"] = tensorcircuit_seconds(family, layer, [patches, distinct], upstream, budget)
    if "pennylane" in peers:
        few = 2 if qubits == 16 else 20
        chunks = {"lightning.qubit": few, "default.qubit": DEFAULT_QUBIT_CHUNKS[qubits]}
        chunks |= {"lightning.gpu": few} if torch.cuda.is_available() else {}
        for device, chunk in chunks.items():
            seconds[device] = pennylane_seconds(device, layer, distinct[:chunk], upstream[:chunk], budget)
    if torch.cuda.is_available():
        expected = training_step(layer, distinct, upstream)()
        seconds["hqnn cuda"] = ours(distinct.cuda())
        check_agreement("cuda", expected, training_step(layer, distinct.cuda(), upstream.cuda())())
    return {name: 1e6 * value for name, value in seconds.items()}


def ratios(times: dict[str, float]) -> dict[str, float]:
    found = {}
    if "TensorCircuit" in times:
        found["× TensorCircuit"] = times["TensorCircuit"] / times["hqnn"]
        found["× on MNIST"] = times["TensorCircuit"] / times["hqnn MNIST"]
    if "default.qubit" in times:
        found["× PennyLane"] = min(times["lightning.qubit"], times["default.qubit"]) / times["hqnn"]
    if "lightning.gpu" in times:
        found["× lightning.gpu"] = times["lightning.gpu"] / times["hqnn cuda"]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--families", nargs="+", choices=list(TEMPLATES), default=list(TEMPLATES))
    parser.add_argument("--qubits", nargs="+", type=int, choices=[4, 9, 16], default=[4, 9, 16])
    parser.add_argument("--layers", nargs="+", type=int, default=[2, 4, 6])
    parser.add_argument(
        "--peers", nargs="*", choices=["tensorcircuit", "pennylane"], default=["tensorcircuit", "pennylane"]
    )
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument(
        "--seconds", type=float, default=0.4, help="spent timing each contestant in each cell"
    )
    options = parser.parse_args()
    use_cores(options.cores)
    rows = []
    for qubits, family, layers in itertools.product(options.qubits, options.families, options.layers):
        times = measure(family, qubits, layers, options.peers, options.seconds)
        rows.append(ratios(times))
        if len(rows) == 1:
            header = ["Circuit", "Qubits", "Layers", *(f"{name} µs" for name in times), *rows[0]]
            print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
        figures = (f"{float(f'{value:.3g}'):g}" for value in (*times.values(), *rows[-1].values()))
        print("|", " | ".join([family, str(qubits), str(layers), *figures]), "|", flush=True)
    for name in rows[0]:
        column = [row[name] for row in rows]
        print(f"{name}: least {min(column):.1f}, geometric mean {geometric_mean(column):.1f}")


if __name__ == "__main__":
    main()
