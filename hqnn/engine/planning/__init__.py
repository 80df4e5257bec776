"""Plans a circuit: which outputs share a state, and the steps that each state goes through."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from hqnn.engine.circuit import Angle, Circuit, Gate, Wires
from hqnn.engine.planning.gate_order import GateOrder, Reading, order_gates, steps_of
from hqnn.engine.planning.rewrite import in_x_basis, light_cone, merged
from hqnn.engine.planning.steps import AddQubit, Marginal, Rotate, Step, step_cycles


class StatevectorPlan(NamedTuple):
    """The steps that simulate `circuit` without noise. Each `Start` among them begins a new state."""

    circuit: Circuit
    steps: tuple[Step, ...]
    bits: int  # of the largest state
    cycles: int  # estimated, for one vector of inputs, forward and back

    @property
    def n_outputs(self) -> int:
        ends = [step.column + 2 ** len(step.masks) for step in self.steps if isinstance(step, Marginal)]
        return max([len(self.circuit.parities), *ends])

    def angles(self) -> list[Angle]:
        """The distinct angles of the steps, those that all inputs share first."""
        used = [gate.angle for step in self.steps if isinstance(step, AddQubit) for gate in step.gates]
        for step in self.steps:
            if isinstance(step, Rotate):
                used += [*step.ry_angles, *(angle for _, angle in step.phases)]
        return sorted(dict.fromkeys(used), key=lambda angle: bool(angle.batched))


class _Cone(NamedTuple):
    """Readings that share a state, with the gates (by index) and the wires that can affect them."""

    readings: tuple[Reading, ...]
    gates: frozenset[int]
    wires: frozenset[int]

    def __or__(self, other: "_Cone") -> "_Cone":
        return _Cone(self.readings + other.readings, self.gates | other.gates, self.wires | other.wires)

    @property
    def rough_cost(self) -> int:
        return (len(self.gates) + 8) * (2 ** len(self.wires) + 6)


@lru_cache(maxsize=256)
def plan_statevector(circuit: Circuit) -> StatevectorPlan:
    """Simulate each output on its own light cone, together with others wherever that is cheaper."""
    gates = merged(circuit.gates)
    cones = _cones(circuit, gates)
    groupings = [_grouped(cones)]
    if len(groupings[0]) > 1:
        groupings.append([reduce(or_, cones)])
    options = [[(_best_order(gates, cone, circuit.prepared), cone) for cone in each] for each in groupings]
    chosen = min(options, key=lambda parts: sum(part.cycles for part, _ in parts))
    steps = tuple(step for part, cone in chosen for step in steps_of(part, cone.readings))
    return StatevectorPlan(circuit, steps, max(step.bits for step in steps), sum(map(step_cycles, steps)))


def independent_columns(circuit: Circuit) -> list[list[Reading]]:
    """The outputs in sets whose light cones share no wire, so that their shots are independent."""
    groups: list[_Cone] = []
    for cone in _cones(circuit, merged(circuit.gates)):
        touching = [group for group in groups if group.wires & cone.wires]
        groups = [*(group for group in groups if group not in touching), reduce(or_, touching, cone)]
    return [sorted(group.readings, key=lambda reading: reading.column) for group in groups]


def _cones(circuit: Circuit, gates: Sequence[Gate]) -> list[_Cone]:
    sizes = [1] * len(circuit.parities) + [2 ** len(wires) for wires in circuit.marginals]
    cones = []
    for index, (wires, column) in enumerate(
        zip(circuit.parities + circuit.marginals, accumulate(sizes, initial=0), strict=False)
    ):
        reading = Reading(wires, column, index >= len(circuit.parities))
        kept = light_cone(gates, _words([reading]))
        touched = {*wires, *circuit.prepared, *(wire for index in kept for wire in gates[index].wires)}
        cones.append(_Cone((reading,), frozenset(kept), frozenset(touched)))
    return cones


def _words(readings: Sequence[Reading]) -> list[Wires]:
    """The products of Z that decide the readings. A marginal needs one for each of its wires."""
    return [
        word
        for wires, _, is_marginal in readings
        for word in (zip(wires, strict=True) if is_marginal else [wires])
    ]


def _grouped(cones: list[_Cone]) -> list[_Cone]:
    groups: list[_Cone] = []
    for cone in sorted(cones, key=lambda cone: -cone.rough_cost):
        added = [(group | cone).rough_cost - group.rough_cost for group in groups]
        if added and min(added) <= cone.rough_cost:
            groups[added.index(min(added))] |= cone
        else:
            groups.append(cone)
    return groups


def _best_order(all_gates: Sequence[Gate], cone: _Cone, prepared: Wires) -> GateOrder:
    words = _words(cone.readings)

    def pruned(gates: Sequence[Gate]) -> list[Gate]:
        return [gates[index] for index in light_cone(gates, words)]

    forms = [pruned(all_gates)]
    if any(gate.name == "RX" or (gate.name == "RY" and gate.angle.is_constant) for gate in forms[0]):
        wires = tuple(sorted(cone.wires.union(*(gate.wires for gate in forms[0]))))
        forms.append(pruned(merged(in_x_basis(forms[0], wires))))
    measured = tuple(wire for word in words for wire in word)
    return min((order_gates(gates, prepared, measured) for gates in forms), key=lambda option: option.cycles)
