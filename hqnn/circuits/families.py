"""The built-in ansätze. With `auto` gate and topology, most are PennyLane's templates, gate for gate."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pennylane as qml

from hqnn.circuits.ansatz import Ansatz
from hqnn.circuits.entangling import entangle, pairs
from hqnn.config.circuit import CircuitConfig
from hqnn.errors import UserError


def basic(config: CircuitConfig, qubits: int, layers: int) -> Ansatz:
    """`BasicEntanglerLayers`: RX on each qubit, then a ring. Weights: (layers, qubits)."""
    return Ansatz((layers, qubits), partial(_rotate_then_entangle, _rx, config, qubits))


def strong(config: CircuitConfig, qubits: int, layers: int) -> Ansatz:
    """`StronglyEntanglingLayers` (arXiv:1804.00633): Rot on each qubit, then a ring that reaches one
    qubit further with each layer. Weights: (layers, qubits, 3)."""
    return Ansatz((layers, qubits, 3), partial(_rotate_then_entangle, _rot, config, qubits))


def hardware_efficient(config: CircuitConfig, qubits: int, layers: int) -> Ansatz:
    """RY and RZ on each qubit, then a line of neighbours. Weights: (layers, qubits, 2)."""
    return Ansatz((layers, qubits, 2), partial(_rotate_then_entangle, _ry_rz, config, qubits))


def two_design(config: CircuitConfig, qubits: int, layers: int) -> Ansatz:
    """`SimplifiedTwoDesign` (arXiv:2001.00550): RY on each qubit, then a brickwork of CZ, RY, RY.

    Weights: one vector, with the first rotations and then two per pair and layer.
    """
    per_layer = 2 * len(pairs(config.topology, qubits, 0))
    return Ansatz((qubits + layers * per_layer,), partial(_two_design_layer, config, qubits))


def tree(config: CircuitConfig, qubits: int, layers: int) -> Ansatz:
    """`TTN` with blocks of RY, RY, CNOT, once per layer. Weights: (layers, qubits - 1, 2)."""
    if qubits < 2:
        raise UserError(f"qubits={qubits}: circuit=tree needs 2 or more")
    return Ansatz((layers, len(pairs(config.topology, qubits, 0)), 2), partial(_tree_layer, config, qubits))


def random(config: CircuitConfig, qubits: int, layers: int) -> Ansatz:
    """`RandomLayers`: random rotations, and three in ten gates an entangler. Weights: (layers, qubits)."""
    return Ansatz(
        (layers, qubits), partial(_random_layer, config, _random_layout(config.seed, qubits, layers))
    )


def _rx(angle: Any, wire: int) -> None:
    qml.RX(angle, wire)


def _rot(angles: Any, wire: int) -> None:
    qml.Rot(angles[0], angles[1], angles[2], wire)


def _ry_rz(angles: Any, wire: int) -> None:
    qml.RY(angles[0], wire)
    qml.RZ(angles[1], wire)


def _rotate_then_entangle(
    rotate: Callable[[Any, int], None], config: CircuitConfig, qubits: int, weights: Any, index: int
) -> None:
    for wire in range(qubits):
        rotate(weights[index, wire], wire)
    for pair in pairs(config.topology, qubits, index):
        entangle(config.entangler, pair)


def _two_design_layer(config: CircuitConfig, qubits: int, weights: Any, index: int) -> None:
    if index == 0:
        for wire in range(qubits):
            qml.RY(weights[wire], wire)
    joined = pairs(config.topology, qubits, index)
    for block, pair in enumerate(joined, index * len(joined)):
        entangle(config.entangler, pair)
        for side, wire in enumerate(pair):
            qml.RY(weights[qubits + 2 * block + side], wire)


def _tree_layer(config: CircuitConfig, qubits: int, weights: Any, index: int) -> None:
    for block, pair in enumerate(pairs(config.topology, qubits, index)):
        for side, wire in enumerate(pair):
            qml.RY(weights[index, block, side], wire)
        entangle(config.entangler, pair)


_Placed = tuple[type, tuple[int, ...], int | None]  # a gate, its wires, and the column of its weight


@cache
def _random_layout(seed: int, qubits: int, layers: int) -> tuple[tuple[_Placed, ...], ...]:
    """PennyLane's own layout, split by layer. It is immutable, so that a replay need not compare it."""
    columns = np.tile(np.arange(qubits), (layers, 1))
    with qml.QueuingManager.stop_recording():
        parts = qml.RandomLayers(columns, wires=range(qubits), seed=seed).decomposition()
    gates = tuple((type(g), tuple(map(int, g.wires)), int(g.data[0]) if g.data else None) for g in parts)
    ends = [at + 1 for at, (_, _, column) in enumerate(gates) if column == qubits - 1]
    return tuple(gates[start:end] for start, end in zip([0, *ends], ends, strict=False))


def _random_layer(
    config: CircuitConfig, layout: Sequence[Sequence[_Placed]], weights: Any, index: int
) -> None:
    allowed = pairs(config.topology, weights.shape[1], index)
    rng = np.random.default_rng([config.seed, index])
    for kind, wires, column in layout[index]:
        if column is not None:
            kind(weights[index, column], wires=wires)
        elif config.topology == "auto":
            entangle(config.entangler, (wires[0], wires[1]))
        else:
            entangle(config.entangler, allowed[rng.integers(len(allowed))])
