"""Rewrites of a gate list that leave its measured outputs as they are."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import pi, remainder, tau

from hqnn.engine.circuit import Angle, Gate, Wires

_QUARTER, _HALF = Angle(pi / 2), Angle(pi)
_ROUNDING = 1e-14


def light_cone(gates: Sequence[Gate], words: Iterable[Wires]) -> list[int]:
    """The indexes of the gates that can affect the Z-parities `words` and their products.

    Carried backwards through the circuit, the observables stay within the span of some Pauli strings, and a
    gate that commutes with all of those has no effect. Bit i of `x[wire]` and `z[wire]` belongs to string i.
    """
    x: dict[int, int] = defaultdict(int)
    z: dict[int, int] = defaultdict(int)
    fresh = 1
    for word in words:
        for wire in word:
            z[wire] |= fresh
        fresh <<= 1
    kept = []
    for index in reversed(range(len(gates))):
        name, wires, angle = gates[index]
        first, last = wires[0], wires[-1]
        if name == "CNOT":
            hit = x[first] | z[last]
            x[last] ^= x[first]
            z[first] ^= z[last]
        elif name == "CZ":
            hit = x[first] | x[last]
            z[first] ^= x[last]
            z[last] ^= x[first]
        elif hit := (name != "RZ" and z[first]) ^ (name != "RX" and x[first]):
            if _is_multiple(angle, pi / 2):  # a Clifford gate maps strings to strings
                changed = 0 if _is_multiple(angle, pi) else hit
            else:
                changed, fresh = fresh, fresh << 1
            x[first] ^= changed if name != "RZ" else 0
            z[first] ^= changed if name != "RX" else 0
        if hit:
            kept.append(index)
    return kept[::-1]


def in_x_basis(gates: Sequence[Gate], wires: Wires) -> list[Gate]:
    """The same circuit between Hadamard gates, where RX is diagonal and CNOT points the other way."""
    changed = [gate for wire in wires for gate in (Gate("RZ", (wire,), _HALF), Gate("RY", (wire,), _QUARTER))]
    for name, on, angle in without_cz(gates):
        if name == "CNOT":
            changed.append(Gate(name, on[::-1]))
        elif name == "RY":
            changed.append(Gate(name, on, angle.times(-1)))
        else:
            changed.append(Gate("RZ" if name == "RX" else "RX", on, angle))
    back = _QUARTER.times(-1)
    return changed + [
        gate for wire in wires for gate in (Gate("RY", (wire,), back), Gate("RZ", (wire,), _HALF))
    ]


def without_cz(gates: Iterable[Gate]) -> list[Gate]:
    expanded = []
    for gate in gates:
        if gate.name == "CZ":
            cnot, target = Gate("CNOT", gate.wires), gate.wires[1:]
            expanded += [Gate("RZ", (wire,), _QUARTER) for wire in gate.wires]
            expanded += [cnot, Gate("RZ", target, _QUARTER.times(-1)), cnot]
        else:
            expanded.append(gate)
    return expanded


def without_rx(gates: Iterable[Gate]) -> list[Gate]:
    expanded = []
    for gate in gates:
        if gate.name == "RX":
            before, after = Gate("RZ", gate.wires, _QUARTER), Gate("RZ", gate.wires, _QUARTER.times(-1))
            expanded += [before, gate._replace(name="RY"), after]
        else:
            expanded.append(gate)
    return expanded


def merged(gates: Iterable[Gate]) -> list[Gate]:
    """Move each rotation ahead of the two-qubit gates it commutes with, and join those about one axis."""
    kept: dict[tuple[int, int], Gate] = {}  # by the index of the gate that it follows or is, then by its own
    on_wire: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for index, gate in enumerate(gates):
        if len(gate.wires) == 2:
            kept[index, index] = gate
            for wire in gate.wires:
                on_wire[wire].append((index, index))
            continue
        earlier = on_wire[gate.wires[0]]
        at = len(earlier)
        while at and _commutes(gate, kept[earlier[at - 1]]):
            at -= 1
        if at and kept[earlier[at - 1]].name == gate.name:
            at -= 1
            gate = gate._replace(angle=kept.pop(earlier.pop(at)).angle.plus(gate.angle))
        if not _is_multiple(gate.angle, tau):
            earlier.insert(at, (earlier[at - 1][0] if at else -1, index))
            kept[earlier[at]] = gate
    return [kept[key] for key in sorted(kept)]


def _commutes(rotation: Gate, other: Gate) -> bool:
    if other.name == "CNOT":
        return rotation.name == ("RZ" if rotation.wires[0] == other.wires[0] else "RX")
    return other.name == "CZ" and rotation.name == "RZ"


def split_prefix(gates: Iterable[Gate], prepared: Wires) -> tuple[dict[int, list[Gate]], list[Gate]]:
    """Each wire's gates while it is still apart from the others, and the rest."""
    prefix: dict[int, list[Gate]] = defaultdict(list)
    entangled, rest = set(prepared), []
    for gate in gates:
        if len(gate.wires) == 1 and gate.wires[0] not in entangled:
            prefix[gate.wires[0]].append(gate)
        else:
            entangled.update(gate.wires)
            rest.append(gate)
    return prefix, rest


def _is_multiple(angle: Angle, of: float) -> bool:
    return angle.is_constant and abs(remainder(angle.constant, of)) < _ROUNDING
