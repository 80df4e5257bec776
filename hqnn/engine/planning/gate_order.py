"""Orders RZ, RY and CNOT gates into stages, and writes the stages as steps."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import NamedTuple

from hqnn.engine.circuit import Angle, Gate, Wires
from hqnn.engine.planning.bits import in_basis, smallest_basis
from hqnn.engine.planning.rewrite import merged, split_prefix, without_cz, without_rx
from hqnn.engine.planning.steps import BLOCK_BITS, AddQubit, Marginal, Parities, Rotate, Start, Step, cycles

# How many qubits join at a time. Gates are cheaper while the state is small, but each stage has its price.
_GROWTH_RATES = (1, 2, 3, 5)
_IDLE_WIRE = -1


class Reading(NamedTuple):
    """One measurement: the parity of `wires`, or their distribution, as outputs from `column` on."""

    wires: Wires
    column: int
    is_marginal: bool


class Stage(NamedTuple):
    """New wires, then CNOT and RZ gates in order, then at most one RY per wire."""

    joining: Wires
    linear: list[Gate]
    ry_gates: list[Gate]


class GateOrder(NamedTuple):
    """`prefix` holds each wire's gates before its first two-qubit gate, and `stages` the rest."""

    cycles: int
    prepared: Wires
    prefix: dict[int, list[Gate]]
    stages: list[Stage]


def order_gates(gates: Sequence[Gate], prepared: Wires, measured: Wires) -> GateOrder:
    """The cheapest of a few ways to order the gates."""
    prefix, rest = split_prefix(merged(gates), prepared)
    rest = merged(without_rx(without_cz(rest)))
    in_order = dict.fromkeys([*(wire for gate in rest for wire in gate.wires), *measured])
    waiting = tuple(wire for wire in in_order if wire not in prepared)
    if len(prepared) == 1 and not waiting:
        waiting = (_IDLE_WIRE,)  # the kernels work on four rows at a time
    rates = [rate for rate in _GROWTH_RATES if rate < len(waiting) and len(in_order) > 4]
    orders = dict.fromkeys([waiting, _least_needed_last(rest, waiting)])
    options = [_stages(rest, prepared, waiting, len(waiting) or 1)]
    options += [_stages(rest, prepared, order, rate) for order in orders for rate in rates]
    best = min(options, key=lambda stages: _cycles(stages, len(prepared)))
    return GateOrder(_cycles(best, len(prepared)), prepared, prefix, best)


def _least_needed_last(gates: list[Gate], wires: Wires) -> Wires:
    """An order in which few RY gates have to wait for the last wires."""
    past = {wire: frozenset([wire]) for gate in gates for wire in gate.wires}
    waits: Counter[frozenset[int]] = Counter()
    for name, on, _ in gates:
        if name == "CNOT":
            past[on[0]] = past[on[1]] = past[on[0]] | past[on[1]]
        elif name == "RY":
            waits[past[on[0]]] += 1
    remaining, order = list(reversed(wires)), []
    while remaining:
        last = min(remaining, key=lambda wire: sum(count for needs, count in waits.items() if wire in needs))
        waits = Counter({needs: count for needs, count in waits.items() if last not in needs})
        remaining.remove(last)
        order.append(last)
    return tuple(reversed(order))


def _stages(gates: list[Gate], prepared: Wires, waiting: Wires, rate: int) -> list[Stage]:
    """Run every gate that the wires so far allow, as early as it can run, before more wires join."""
    stages: list[Stage] = []
    present = set(prepared)
    for stop in reversed(range(len(waiting), 0, -rate) or [0]):
        joining = waiting[max(stop - rate, 0) : stop]
        present.update(joining)
        level = dict.fromkeys(present, len(stages))
        stages.append(Stage(joining, [], []))
        postponed = []
        for gate in gates:
            first, last = gate.wires[0], gate.wires[-1]
            if first not in level or last not in level:
                postponed.append(gate)
                level.pop(first, None)
                level.pop(last, None)
                continue
            at = max(level[first], level[last])
            if at == len(stages):
                stages.append(Stage((), [], []))
            is_ry = gate.name == "RY"
            (stages[at].ry_gates if is_ry else stages[at].linear).append(gate)
            level[first] = level[last] = at + is_ry
        gates = postponed
    return stages


def _cycles(stages: list[Stage], bits: int) -> int:
    total, phases = cycles(Start, bits), list[Gate]()
    for stage in stages:
        total += sum(cycles(AddQubit, bits + 1 + index) for index in range(len(stage.joining)))
        bits += len(stage.joining)
        phases += [gate for gate in stage.linear if gate.name == "RZ"]
        for ry_gates in _in_blocks(stage.ry_gates, bits):
            total += cycles(
                Rotate, bits, len(ry_gates), bool(phases), any(gate.angle.batched for gate in phases)
            )
            phases = []
    return total + cycles(Parities, bits)


def block_bits(bits: int) -> int:
    """One qubit more than a block is still quicker whole than in two passes."""
    return bits if bits <= BLOCK_BITS + 1 else BLOCK_BITS


def _in_blocks(ry_gates: list[Gate], bits: int) -> list[list[Gate]]:
    size = block_bits(bits) or 1
    return [ry_gates[start : start + size] for start in range(0, len(ry_gates), size)]


def steps_of(chosen: GateOrder, readings: Sequence[Reading]) -> list[Step]:
    """A CNOT becomes no step: it only changes how a wire's value is found in a row's number.

    That value is the row's parity under `mask[wire]`, and XOR with `flip[wire]` flips that wire alone.
    """
    mask = {wire: 1 << bit for bit, wire in enumerate(reversed(chosen.prepared))}
    flip = dict(mask)
    phases: dict[int, Angle] = {}
    steps: list[Step] = [Start(len(mask))]
    for stage in chosen.stages:
        for wire in stage.joining:
            mask[wire] = flip[wire] = 1 << len(mask)
            steps.append(AddQubit(len(mask), tuple(chosen.prefix[wire])))
        for name, wires, angle in stage.linear:
            if name == "CNOT":
                mask[wires[1]] ^= mask[wires[0]]
                flip[wires[0]] ^= flip[wires[1]]
            else:
                phases[mask[wires[0]]] = phases.get(mask[wires[0]], Angle()).plus(angle)
        for ry_gates in _in_blocks(stage.ry_gates, len(mask)):
            rotated = [gate.wires[0] for gate in ry_gates]
            basis = (
                *(flip[wire] for wire in rotated),
                *smallest_basis(flip[w] for w in flip if w not in rotated),  # so that blocks lie close
            )
            seen = tuple((in_basis(each, basis), angle) for each, angle in phases.items() if angle != Angle())
            steps.append(Rotate(len(mask), basis, seen, tuple(gate.angle for gate in ry_gates)))
            phases = {}
    parities = []
    for wires, column, is_marginal in readings:
        if is_marginal:
            steps.append(Marginal(len(mask), tuple(mask[wire] for wire in wires), column))
        else:
            parities.append((reduce(xor, (mask[wire] for wire in wires)), column))
    return [*steps, Parities(len(mask), tuple(parities))]
