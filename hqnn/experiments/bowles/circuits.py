"""The circuits and encodings that hqnn has no built-in for. Wire i is `wires[i]`, which is i."""

import math
from functools import cache

import numpy as np
import pennylane as qml
from torch import Tensor

from hqnn.circuits.entangling import pairs

Wires = list[int]


def repeated_iqp(inputs: Tensor, wires: Wires, repeats: int, couple_each: bool) -> None:
    """The authors' PennyLane had a fault that left the ZZ gates out of every repeat but the first."""
    for repeat in range(repeats):
        pattern = None if couple_each or repeat == 0 else ()
        qml.IQPEmbedding(inputs, wires[: inputs.shape[-1]], pattern=pattern)


def tilted(inputs: Tensor, wires: Wires) -> None:
    for wire in wires[: inputs.shape[-1]]:
        qml.RX(-math.pi / 4, wire)
        qml.RY(-inputs[..., wire], wire)


def heisenberg(inputs: Tensor, wires: Wires, time: float, steps: int, seed: int) -> None:
    """A random product state evolves under a chain whose couplings are the features."""
    for wire, angles in zip(wires, _random_rotations(seed, len(wires)), strict=True):
        qml.Rot(*angles, wire)
    features = inputs.shape[-1]
    for _ in range(steps):
        for wire in range(features):
            for gate in (qml.IsingXX, qml.IsingYY, qml.IsingZZ):
                gate(inputs[..., wire] * (time * features / steps), [wire, wire + 1])


@cache
def _random_rotations(seed: int, qubits: int) -> tuple[tuple[float, ...], ...]:
    rng = np.random.default_rng(seed)
    rng.integers(100_000)  # the authors' generator gives a key for JAX first
    return tuple(map(tuple, rng.uniform(0, 2 * math.pi, (qubits, 3)).tolist()))


def sink_cnots(weights: Tensor, wires: Wires) -> None:
    qml.Identity(wires[0])  # one qubit has no pair, and a circuit must queue a gate
    for pair in [*_neighbours(wires, 0), *zip(wires, wires[2:], strict=False)]:
        qml.CNOT(pair)


def reuploading(weights: Tensor, wires: Wires, inputs: Tensor) -> None:
    """Weights: (layers + 1, qubits, 2, 3), the factors of a qubit's three features and then its angles."""
    last = len(weights) - 1
    for layer in range(last + 1):
        for wire in wires:
            scaled = [weights[layer, wire, 0, at] * inputs[..., 3 * wire + at] for at in range(3)]
            angles = [weights[layer, wire, 1, at] for at in range(3)]
            if layer == last:
                qml.Rot(*(first + second for first, second in zip(scaled, angles, strict=True)), wire)
            else:
                qml.Rot(*scaled, wire)
                qml.Rot(*angles, wire)
        for pair in _neighbours(wires, layer % 2) if layer < last else ():
            qml.CZ(pair)


def lone_qubits(weights: Tensor, wires: Wires, inputs: Tensor) -> None:
    """Weights: (layers + 1, qubits, 3)."""
    for wire in wires:
        for layer in range(len(weights)):
            if layer and wire < inputs.shape[-1]:
                qml.RY(inputs[..., wire], wire)
            qml.Rot(*(weights[layer, wire, at] for at in range(3)), wire)


def ry_rings(weights: Tensor, wires: Wires, inputs: Tensor) -> None:
    """Weights: (layers, qubits)."""
    for wire in wires:
        qml.Hadamard(wire)
        qml.RY(inputs[..., wire], wire)
    for layer in range(len(weights)):
        for wire in wires:
            qml.RY(weights[layer, wire], wire)
        for pair in pairs("ring", len(wires), layer):
            qml.CNOT(pair)


def halving_tree(weights: Tensor, wires: Wires) -> None:
    """Weights: (2 × qubits − 1,)."""
    used = 0
    while wires:
        for wire in wires:
            qml.RY(weights[used], wire)
            used += 1
        joined = _neighbours(wires, 0)
        for kept, dropped in joined:
            qml.CNOT([dropped, kept])
        wires = [kept for kept, _ in joined]


def _neighbours(wires: Wires, first: int) -> list[tuple[int, int]]:
    return list(zip(wires[first::2], wires[first + 1 :: 2], strict=False))
