"""Plans for batches too small to fill the vector lanes: one input's amplitudes take all the lanes instead.

With eight lanes, each holds an eighth of the rows. It sees an ordinary state with three qubits fewer, in
which some angles have the opposite sign, so the usual kernels run it.

The `section` says which rows lane 0 holds, and the `offsets` how the other lanes' rows differ from those:
lane l of striped row x holds the plan's row `image(section, x) ^ image(offsets, l)`. An RY mixes two rows,
which must be in one lane, so before each `Rotate` a `SwapLanes` changes the section to suit.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hqnn.engine.circuit import Angle
from hqnn.engine.planning import StatevectorPlan
from hqnn.engine.planning.bits import (
    eliminate,
    image,
    in_basis,
    independent,
    inverse,
    smallest_basis,
    span,
)
from hqnn.engine.planning.steps import (
    AddQubit,
    Marginal,
    Parities,
    Rotate,
    Start,
    Step,
    Stripe,
    SwapLanes,
    step_cycles,
)

SMALLEST_STRIPED = 14
_STRIPE_BITS = 13  # until a state is this large, all lanes hold copies of it
_ATTEMPTS = 32


class StripedPlan(NamedTuple):
    """`plan` takes one row of parameters per lane. The arrays are (lanes, …) and serve one input."""

    plan: StatevectorPlan
    angles: list[Angle]  # for each batched column of `plan`, the original angle
    angle_signs: np.ndarray
    amplitudes: np.ndarray  # the given amplitudes that each lane starts from
    targets: np.ndarray  # the original output that each of the lane's outputs adds to
    weights: np.ndarray


def plan_striped(plan: StatevectorPlan, lanes: int) -> StripedPlan | None:
    """None for a small state, and for a circuit so deep that every choice of offsets is one of its flips."""
    if plan.bits < SMALLEST_STRIPED:
        return None
    lane_bits = lanes.bit_length() - 1
    low = max(len(plan.circuit.prepared), min(_STRIPE_BITS, plan.bits - lane_bits)) - lane_bits
    flips = {
        flip for step in plan.steps if isinstance(step, Rotate) for flip in step.basis[: len(step.ry_angles)]
    }
    chance = random.Random(0)
    for _ in range(_ATTEMPTS):
        offsets = [1 << low + bit | chance.getrandbits(low) for bit in range(lane_bits)]
        if flips.isdisjoint(span(offsets).tolist()):
            return _Striper(offsets, low).striped(plan)
    return None


class _Striper:
    """The bits from `low` upwards that lead the `offsets` are the ones that the lanes replace."""

    def __init__(self, offsets: list[int], low: int) -> None:
        self._offsets, self._low = offsets, low
        self._lanes, self._bits = 1 << len(offsets), low + len(offsets)
        self._section: list[int] = []  # empty while the lanes hold copies
        self._columns: dict[tuple[Angle, int], int] = {}
        self._outputs: list[tuple[int, np.ndarray, np.ndarray]] = []  # first column, targets, weights

    def striped(self, plan: StatevectorPlan) -> StripedPlan:
        steps = tuple(new for step in plan.steps for new in self._steps(step))
        circuit = replace(plan.circuit, n_shared=0, n_batched=len(self._columns))
        given = len(circuit.prepared)
        shifts = span(self._offsets) if given == self._bits else np.zeros(self._lanes, np.int64)
        striped = StatevectorPlan(
            circuit, steps, max(step.bits for step in steps), sum(map(step_cycles, steps))
        )
        shape = self._lanes, striped.n_outputs
        targets, weights = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        for first, each, weight in self._outputs:
            columns = slice(first, first + each.shape[1])
            targets[:, columns], weights[:, columns] = first + each, weight
        return StripedPlan(
            striped,
            [angle for angle, _ in self._columns],
            self._signs([lane_mask for _, lane_mask in self._columns]),
            shifts[:, None] ^ np.arange(1 << steps[0].bits),
            targets,
            weights,
        )

    def _steps(self, step: Step) -> Iterator[Step]:
        match step:
            case Start(bits):
                self._section = [1 << bit for bit in range(self._low)] if bits == self._bits else []
                yield Start(len(self._section) or bits)
            case AddQubit(bits, gates):
                self._section += [1 << bits - 1] if self._section else []
                gates = tuple(gate._replace(angle=self._column(gate.angle, 0)) for gate in gates)
                yield AddQubit(len(self._section) or bits, gates)
                if bits == self._bits:
                    self._section = [1 << bit for bit in range(self._low)]
                    yield Stripe(bits, tuple(self._offsets))
            case Rotate(bits, basis, phases, ry_angles) if not self._section:
                phases = tuple((mask, self._column(angle, 0)) for mask, angle in phases)
                yield Rotate(bits, basis, phases, tuple(self._column(angle, 0) for angle in ry_angles))
            case Rotate():
                yield from self._rotates(step)
            case Marginal():
                yield self._marginal(step)
            case Parities(bits, readings):
                section, offsets, weight = self._reading(bits)
                for mask, column in readings:
                    signs = weight * self._signs([in_basis(mask, offsets)])
                    self._outputs.append((column, np.zeros((self._lanes, 1), np.int64), signs))
                yield Parities(len(section), tuple((in_basis(mask, section), c) for mask, c in readings))

    def _rotates(self, rotate: Rotate) -> Iterator[Step]:
        """Gates whose flips differ only by a lane cannot share a step."""
        bits, basis, phases, ry_angles = rotate
        flips = [self._row(flip) for flip in basis[: len(ry_angles)]]
        count = next((n for n in range(len(flips)) if len(independent(flips[: n + 1])) <= n), len(flips))
        yield from self._swap_lanes(basis[:count])
        yield self._rotate(Rotate(bits, basis, phases, ry_angles[:count]))
        if count < len(ry_angles):
            yield from self._rotates(Rotate(bits, basis[count:] + basis[:count], (), ry_angles[count:]))

    def _swap_lanes(self, flips: tuple[int, ...]) -> Iterator[SwapLanes]:
        lane_bits = len(self._offsets)
        table = independent((self._row(flip) << lane_bits | self._lane(flip) for flip in flips), reduced=True)
        moves = [eliminate(1 << lane_bits + bit, table) % self._lanes for bit in range(len(self._section))]
        if any(moves):
            pairs = zip(self._section, moves, strict=True)
            self._section = [vector ^ image(self._offsets, move) for vector, move in pairs]
            yield SwapLanes(len(moves), tuple(moves))

    def _rotate(self, rotate: Rotate) -> Rotate:
        count, bits, position = len(rotate.ry_angles), len(self._section), inverse(rotate.basis)
        flips = [self._row(flip) for flip in rotate.basis[:count]]

        def place(row: int) -> int:
            return image(position, image(self._section, row))

        # The other directions must leave the rotated wires alone.
        others = independent([*flips, *(1 << bit for bit in range(bits))])[count:]
        basis = (*flips, *smallest_basis(row ^ image(flips, place(row)) for row in others))
        places, lanes = list(map(place, basis)), [image(position, offset) for offset in self._offsets]
        return Rotate(
            bits,
            basis,
            tuple(
                (in_basis(m, places), self._column(angle, in_basis(m, lanes))) for m, angle in rotate.phases
            ),
            tuple(
                self._column(angle, in_basis(1 << bit, lanes)) for bit, angle in enumerate(rotate.ry_angles)
            ),
        )

    def _marginal(self, step: Marginal) -> Marginal:
        section, offsets, weight = self._reading(step.bits)
        if len(step.masks) <= len(section):
            masks, outcomes = (
                [in_basis(mask, section) for mask in step.masks],
                np.arange(2 ** len(step.masks)),
            )
        else:  # a lane has fewer rows than there are outcomes, so it reports its rows
            masks = [1 << bit for bit in reversed(range(len(section)))]
            outcomes = span([image(step.images, vector) for vector in section])
        shifts = span([image(step.images, offset) for offset in offsets])
        self._outputs.append((step.column, shifts[:, None] ^ outcomes, np.full((1, 1), weight)))
        return Marginal(len(section), tuple(masks), step.column)

    def _reading(self, bits: int) -> tuple[list[int], list[int], float]:
        """The section, the offsets and each lane's share. A state that stayed small is still in copies."""
        if self._section:
            return self._section, self._offsets, 1.0
        return [1 << bit for bit in range(bits)], [0] * len(self._offsets), 1 / self._lanes

    def _row(self, vector: int) -> int:
        """The striped row that holds the plan's row `vector`. `_lane` gives its lane."""
        vector ^= image(self._offsets, vector >> self._low)
        return vector >> self._bits << self._low | vector % (1 << self._low)

    def _lane(self, vector: int) -> int:
        return ((vector ^ image(self._section, self._row(vector))) >> self._low) % self._lanes

    def _column(self, angle: Angle, lane_mask: int) -> Angle:
        """The angle, negated in the lanes of odd parity under `lane_mask`."""
        return Angle(batched=((self._columns.setdefault((angle, lane_mask), len(self._columns)), 1.0),))

    def _signs(self, lane_masks: list[int]) -> np.ndarray:
        odd = np.bitwise_count(np.arange(self._lanes)[:, None] & np.array(lane_masks, np.int64)) & 1
        return 1.0 - 2.0 * odd
