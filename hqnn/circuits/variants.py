"""Seeded variants of one ansatz, for the members of an ensemble (EQV, Qin et al.)."""

import math
from functools import partial
from itertools import count, permutations
from typing import Any, NamedTuple

import pennylane as qml

from hqnn.circuits.ansatz import Ansatz
from hqnn.circuits.entangling import entangle, pairs
from hqnn.config.circuit import CircuitConfig

_AXIS_PAIRS = list(permutations((qml.RX, qml.RY, qml.RZ), 2))


class Layout(NamedTuple):
    order: tuple[int, ...]  # the qubits along the chain of CNOTs
    axes: tuple[int, ...]  # for each qubit, an index into _AXIS_PAIRS


def variant(config: CircuitConfig, qubits: int, layers: int) -> Ansatz:
    """Two rotations on each qubit, then a chain of CNOTs through all qubits; rotations close the circuit.

    The seed picks the chain's path and each qubit's two axes. Every layer repeats them, so a device
    with a line of as many qubits needs no swaps. Weights: (layers + 1, qubits, 2).
    """
    return Ansatz((layers + 1, qubits, 2), partial(_layer, config, layout(config.seed, qubits), layers))


def layout(seed: int, qubits: int) -> Layout:
    """The layout numbered `seed`. All of the first qubits! × 6^qubits seeds give different ones."""
    total = math.factorial(qubits) * len(_AXIS_PAIRS) ** qubits
    # A stride coprime to the total visits every layout once; one near the golden section scatters them.
    golden = (math.isqrt(5 * total**2) - total) // 2
    number = (seed + 1) * next(step for step in count(golden) if math.gcd(step, total) == 1) % total
    unplaced, order, axes = list(range(qubits)), [], []
    while unplaced:
        number, place = divmod(number, len(unplaced))
        number, axis = divmod(number, len(_AXIS_PAIRS))
        order.append(unplaced.pop(place))
        axes.append(axis)
    return Layout(tuple(order), tuple(axes))


def _layer(config: CircuitConfig, chosen: Layout, layers: int, weights: Any, index: int) -> None:
    _rotate(chosen, weights[index])
    topology = "line" if config.topology == "auto" else config.topology
    for control, target in pairs(topology, len(chosen.order), index):
        entangle(config.entangler, (chosen.order[control], chosen.order[target]))
    if index == layers - 1:
        _rotate(chosen, weights[layers])


def _rotate(chosen: Layout, angles: Any) -> None:
    for wire, axes in enumerate(chosen.axes):
        for turn, rotation in enumerate(_AXIS_PAIRS[axes]):
            rotation(angles[wire, turn], wire)
