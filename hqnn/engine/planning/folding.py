"""Plans for batches too small to fill the vector lanes: one input's amplitudes take all the lanes instead.

Lane l of a folded row x holds the plan's row `image(section, x) ^ image(offsets, l)`. A lane then sees an
ordinary, smaller state, in which some angles have the opposite sign. Before each `Turn`, a `Twist` changes
the section so that no RY pairs two different lanes.
"""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hqnn.engine.circuit import Angle
from hqnn.engine.planning import Plan
from hqnn.engine.planning.bits import (
    eliminate,
    image,
    in_basis,
    independent,
    inverse,
    smallest_basis,
    span,
)
from hqnn.engine.planning.steps import Attach, Fold, Marginal, Parities, Start, Step, Turn, Twist, step_cycles

SMALLEST_FOLDED = 14
_FOLD_BITS = 13  # until a state is this large, all lanes hold copies of it
_ATTEMPTS = 32


class Folded(NamedTuple):
    """`plan` takes one row of parameters per lane. The arrays are (lanes, …) and serve one input."""

    plan: Plan
    angles: list[Angle]  # for each batched column of `plan`, the original angle
    angle_signs: np.ndarray
    amplitudes: np.ndarray  # the given amplitudes that each lane starts from
    targets: np.ndarray  # the original output that each of the lane's outputs adds to
    weights: np.ndarray


def fold(plan: Plan, lanes: int) -> Folded | None:
    """None for a small state, and for a circuit so deep that every choice of offsets is one of its flips."""
    if plan.bits < SMALLEST_FOLDED:
        return None
    lane_bits = lanes.bit_length() - 1
    low = max(len(plan.circuit.prepared), min(_FOLD_BITS, plan.bits - lane_bits)) - lane_bits
    flips = {flip for step in plan.steps if isinstance(step, Turn) for flip in step.basis[: len(step.turns)]}
    chance = random.Random(0)
    for _ in range(_ATTEMPTS):
        offsets = [1 << low + bit | chance.getrandbits(low) for bit in range(lane_bits)]
        if flips.isdisjoint(span(offsets).tolist()):
            return _Folder(offsets, low).folded(plan)
    return None


class _Folder:
    """The bits from `low` upwards that lead the `offsets` are the ones that the lanes replace."""

    def __init__(self, offsets: list[int], low: int) -> None:
        self._offsets, self._low = offsets, low
        self._lanes, self._bits = 1 << len(offsets), low + len(offsets)
        self._section: list[int] = []  # empty while the lanes hold copies
        self._columns: dict[tuple[Angle, int], int] = {}
        self._outputs: list[tuple[int, np.ndarray, np.ndarray]] = []  # first column, targets, weights

    def folded(self, plan: Plan) -> Folded:
        steps = tuple(new for step in plan.steps for new in self._steps(step))
        circuit = replace(plan.circuit, n_shared=0, n_batched=len(self._columns))
        given = len(circuit.prepared)
        shifts = span(self._offsets) if given == self._bits else np.zeros(self._lanes, np.int64)
        folded = Plan(circuit, steps, max(step.bits for step in steps), sum(map(step_cycles, steps)))
        shape = self._lanes, folded.n_outputs
        targets, weights = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        for first, each, weight in self._outputs:
            columns = slice(first, first + each.shape[1])
            targets[:, columns], weights[:, columns] = first + each, weight
        return Folded(
            folded,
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
            case Attach(bits, gates):
                self._section += [1 << bits - 1] if self._section else []
                gates = tuple(gate._replace(angle=self._column(gate.angle, 0)) for gate in gates)
                yield Attach(len(self._section) or bits, gates)
                if bits == self._bits:
                    self._section = [1 << bit for bit in range(self._low)]
                    yield Fold(bits, tuple(self._offsets))
            case Turn(bits, basis, phases, turns) if not self._section:
                phases = tuple((mask, self._column(angle, 0)) for mask, angle in phases)
                yield Turn(bits, basis, phases, tuple(self._column(angle, 0) for angle in turns))
            case Turn():
                yield from self._turns(step)
            case Marginal():
                yield self._marginal(step)
            case Parities(bits, readings):
                section, offsets, weight = self._reading(bits)
                for mask, column in readings:
                    signs = weight * self._signs([in_basis(mask, offsets)])
                    self._outputs.append((column, np.zeros((self._lanes, 1), np.int64), signs))
                yield Parities(len(section), tuple((in_basis(mask, section), c) for mask, c in readings))

    def _turns(self, turn: Turn) -> Iterator[Step]:
        """Gates whose flips differ only by a lane cannot share a step."""
        bits, basis, phases, turns = turn
        flips = [self._row(flip) for flip in basis[: len(turns)]]
        count = next((n for n in range(len(flips)) if len(independent(flips[: n + 1])) <= n), len(flips))
        yield from self._twist(basis[:count])
        yield self._turn(Turn(bits, basis, phases, turns[:count]))
        if count < len(turns):
            yield from self._turns(Turn(bits, basis[count:] + basis[:count], (), turns[count:]))

    def _twist(self, flips: tuple[int, ...]) -> Iterator[Twist]:
        lane_bits = len(self._offsets)
        table = independent((self._row(flip) << lane_bits | self._lane(flip) for flip in flips), reduced=True)
        moves = [eliminate(1 << lane_bits + bit, table) % self._lanes for bit in range(len(self._section))]
        if any(moves):
            pairs = zip(self._section, moves, strict=True)
            self._section = [vector ^ image(self._offsets, move) for vector, move in pairs]
            yield Twist(len(moves), tuple(moves))

    def _turn(self, turn: Turn) -> Turn:
        count, bits, position = len(turn.turns), len(self._section), inverse(turn.basis)
        flips = [self._row(flip) for flip in turn.basis[:count]]

        def place(row: int) -> int:
            return image(position, image(self._section, row))

        # The other directions must leave the turned wires alone.
        others = independent([*flips, *(1 << bit for bit in range(bits))])[count:]
        basis = (*flips, *smallest_basis(row ^ image(flips, place(row)) for row in others))
        places, lanes = list(map(place, basis)), [image(position, offset) for offset in self._offsets]
        return Turn(
            bits,
            basis,
            tuple((in_basis(m, places), self._column(angle, in_basis(m, lanes))) for m, angle in turn.phases),
            tuple(self._column(angle, in_basis(1 << bit, lanes)) for bit, angle in enumerate(turn.turns)),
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
