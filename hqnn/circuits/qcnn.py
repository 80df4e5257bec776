"""A quantum convolutional network (Cong, Choi and Lukin, arXiv:1810.03787)."""

from functools import partial
from typing import Any

import pennylane as qml

from hqnn.circuits.ansatz import Ansatz
from hqnn.circuits.entangling import entangle, pairs
from hqnn.config.circuit import CircuitConfig, pooling_levels

_CONVOLUTION_WEIGHTS, _POOLING_WEIGHTS = 4, 3


def qcnn(config: CircuitConfig, qubits: int, layers: int) -> Ansatz:
    """At each level, `layers` convolutions and a pooling. All pairs of one of them share its weights.

    A convolution is RZ and RY on both wires of a pair, then an entangler. A pooling turns the dropped wire
    by RY, and then the kept one by RY, an entangler, RY and an entangler: with CNOTs, by an angle for each
    value of the dropped wire. Weights: (levels, 4 × layers + 3).
    """
    levels = pooling_levels(config, qubits)
    shape = (len(levels) - 1, _CONVOLUTION_WEIGHTS * layers + _POOLING_WEIGHTS)
    return Ansatz(shape, partial(_layer, config, levels, layers))


def _layer(
    config: CircuitConfig, levels: list[tuple[int, ...]], layers: int, weights: Any, index: int
) -> None:
    """An equal share of all convolutions, so that `encoding=reupload` comes between them evenly."""
    share = len(levels) - 1
    for step in range(index * share, (index + 1) * share):
        level, turn = divmod(step, layers)
        wires, own = levels[level], weights[level]
        for first, second in pairs(config.topology, len(wires), turn):
            for side, wire in enumerate((wires[first], wires[second])):
                qml.RZ(own[_CONVOLUTION_WEIGHTS * turn + 2 * side], wire)
                qml.RY(own[_CONVOLUTION_WEIGHTS * turn + 2 * side + 1], wire)
            entangle(config.entangler, (wires[first], wires[second]))
        if turn == layers - 1:
            _pool(config, wires, levels[level + 1], own[_CONVOLUTION_WEIGHTS * layers :])


def _pool(config: CircuitConfig, wires: tuple[int, ...], survivors: tuple[int, ...], angles: Any) -> None:
    for kept, dropped in zip(wires[::2], wires[1::2], strict=False):
        if dropped not in survivors:
            qml.RY(angles[0], dropped)
            for side in (1, 2):
                qml.RY(angles[side], kept)
                entangle(config.entangler, (dropped, kept))
