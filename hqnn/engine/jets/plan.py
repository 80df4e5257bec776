"""A circuit as arrays for the jet kernel. As in `engine.planning`, a CNOT only renames the rows."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import NamedTuple

import numpy as np

from hqnn.engine.circuit import AngleMap, Circuit, Gate, Wires
from hqnn.engine.jets.circuit import ENTRY, StateCircuit
from hqnn.engine.planning.bits import in_basis, span
from hqnn.engine.planning.rewrite import light_cone, merged

TURNS, SIGNS, MATRIX = range(3)
_AXES = {"RX": 0, "RY": 1, "RZ": 2, ENTRY: 3}


class JetPlan(NamedTuple):
    """Each step is (kind, bits, first gate, last gate + 1, mask, flip), on the first 2**bits rows.

    TURNS are rotations of the wire whose value is a row's parity under `mask`, and which XOR with `flip`
    flips. SIGNS is a CZ, with the other wire's mask as `flip`. A MATRIX has `flip` wires, and from
    `integers[mask]` on their masks, then what XOR takes a row to each of their values.
    """

    steps: np.ndarray
    integers: np.ndarray
    axes: np.ndarray  # of each gate
    constants: np.ndarray
    first_terms: np.ndarray
    columns: np.ndarray
    coefficients: np.ndarray
    parities: np.ndarray  # the mask and the output of each
    outcomes: np.ndarray  # for each marginal, each row's output
    bits: int
    n_angle_columns: int  # the amplitudes follow them
    gives_state: bool


def needed_gates(circuit: Circuit) -> Sequence[Gate]:
    if isinstance(circuit, StateCircuit):
        return circuit.gates
    gates = merged(circuit.gates)
    words = [*circuit.parities, *((wire,) for wires in circuit.marginals for wire in wires)]
    return [gates[index] for index in light_cone(gates, words)]


def count_bits(circuit: Circuit, gates: Sequence[Gate]) -> int:
    return len({*circuit.prepared, *circuit.measured, *(wire for gate in gates for wire in gate.wires)})


def plan_jets(circuit: Circuit, gates: Sequence[Gate]) -> JetPlan:
    """`gates` are the circuit's `needed_gates`."""
    steps, at = _Steps(circuit.prepared), 0
    while at < len(gates):
        count = 2 * 4 ** len(gates[at].wires) if gates[at].name == ENTRY else 1
        steps.add(gates[at : at + count])
        at += count
    steps.settle((*circuit.measured, *steps.waiting))
    mask, bits = steps.mask, len(steps.mask)
    angles = AngleMap.of([gate.angle for gate in steps.gates], circuit.n_shared, circuit.n_batched)
    outcomes, first = np.empty((len(circuit.marginals), 1 << bits), np.int64), len(circuit.parities)
    for table, wires in zip(outcomes, circuit.marginals, strict=True):
        masks = [mask[wire] for wire in reversed(wires)]
        table[:] = first + span(tuple(in_basis(1 << bit, masks) for bit in range(bits)))
        first += 2 ** len(wires)
    parities = [(reduce(xor, map(mask.__getitem__, wires)), at) for at, wires in enumerate(circuit.parities)]
    return JetPlan(
        np.array(steps.steps, np.int64).reshape(-1, 6),
        np.array(steps.integers, np.int64),
        np.array([_AXES[gate.name] for gate in steps.gates], np.int64),
        angles.constant,
        np.searchsorted(angles.angle, np.arange(len(steps.gates) + 1)),
        angles.column,
        angles.coefficient,
        np.array(parities, np.int64).reshape(-1, 2),
        outcomes,
        bits,
        circuit.n_shared + circuit.n_batched,
        isinstance(circuit, StateCircuit) and circuit.gives_state,
    )


class _Steps:
    """A wire's rotations wait until another gate needs the wire. Only then does it join the state."""

    def __init__(self, prepared: Wires) -> None:
        self.mask = {wire: 1 << bit for bit, wire in enumerate(reversed(prepared))}
        self.flip = dict(self.mask)
        self.waiting: dict[int, list[Gate]] = defaultdict(list)
        self.steps: list[tuple[int, ...]] = []
        self.gates: list[Gate] = []
        self.integers: list[int] = []

    def add(self, gates: Sequence[Gate]) -> None:
        """One gate, or all entries of one matrix."""
        name, wires = gates[0].name, gates[0].wires
        if name in ("RX", "RY", "RZ"):
            self.waiting[wires[0]] += gates
            return
        self.settle(wires)
        if name == "CNOT":
            self.mask[wires[1]] ^= self.mask[wires[0]]
            self.flip[wires[0]] ^= self.flip[wires[1]]
        elif name == "CZ":
            self._step(SIGNS, [], self.mask[wires[0]], self.mask[wires[1]])
        else:
            self._step(MATRIX, gates, len(self.integers), len(wires))
            self.integers += [self.mask[wire] for wire in wires]
            self.integers += span(tuple(self.flip[wire] for wire in reversed(wires))).tolist()

    def settle(self, wires: Wires) -> None:
        for wire in wires:
            if wire not in self.mask:
                self.mask[wire] = self.flip[wire] = 1 << len(self.mask)
            if turns := self.waiting.pop(wire, None):
                self._step(TURNS, turns, self.mask[wire], self.flip[wire])

    def _step(self, kind: int, gates: Sequence[Gate], mask: int, flip: int) -> None:
        self.steps.append((kind, len(self.mask), len(self.gates), len(self.gates) + len(gates), mask, flip))
        self.gates += gates
