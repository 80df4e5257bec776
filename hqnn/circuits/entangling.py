"""Which pairs of qubits a layer entangles, and with which gate."""

from collections.abc import Callable
from itertools import combinations

import pennylane as qml

_GATES = {"cnot": qml.CNOT, "cz": qml.CZ, "cy": qml.CY, "iswap": qml.ISWAP}

Pair = tuple[int, int]


def entangle(entangler: str, pair: Pair) -> None:
    if entangler != "none":
        _GATES[entangler](wires=list(pair))


def pairs(topology: str, qubits: int, layer: int) -> list[Pair]:
    """The (control, target) pairs of one layer, in order."""
    line = [(wire, wire + 1) for wire in range(qubits - 1)]
    if qubits == 1 or topology == "line":
        return line
    if topology == "ring":
        return line if qubits == 2 else [*line, (qubits - 1, 0)]
    if topology == "shifted":
        reach = layer % (qubits - 1) + 1
        return [(wire, (wire + reach) % qubits) for wire in range(qubits)]
    if topology == "brick":
        return line[::2] + line[1::2]
    if topology == "star":
        return [(0, wire) for wire in range(1, qubits)]
    if topology == "tree":
        return _tree(list(range(qubits)))
    return list(combinations(range(qubits), 2))


def _tree(wires: list[int]) -> list[Pair]:
    if len(wires) == 1:
        return []
    joined = list(zip(wires[::2], wires[1::2], strict=False))
    return joined + _tree([target for _, target in joined] + wires[2 * len(joined) :])


def without_entanglers(gates: Callable[[], None]) -> None:
    """Queue `gates` with their fixed gates on several wires left out.

    A gate or template with parameters is decomposed first, so that its one-qubit rotations remain.
    """
    pending = qml.tape.make_qscript(gates)().operations[::-1]
    while pending:
        gate = pending.pop()
        if len(gate.wires) <= 1 or isinstance(gate, qml.operation.StatePrepBase):
            qml.apply(gate)
        elif gate.num_params and gate.has_decomposition:
            with qml.QueuingManager.stop_recording():
                pending += gate.decomposition()[::-1]
