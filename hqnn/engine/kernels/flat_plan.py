"""A plan as the flat arrays that the kernels read, so that a new circuit compiles nothing."""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from hqnn.engine.circuit import Angle, AngleMap
from hqnn.engine.lanes import Pointer
from hqnn.engine.planning import StatevectorPlan
from hqnn.engine.planning.bits import image, in_basis, span
from hqnn.engine.planning.cache_chains import PART_BITS, chains
from hqnn.engine.planning.steps import (
    BLOCK_BITS,
    AddQubit,
    Marginal,
    Parities,
    Rotate,
    Start,
    Step,
    Stripe,
    SwapLanes,
)

START, ADD_QUBIT, ROTATE, MARGINAL, PARITIES, FUSED_ENDING, STRIPE, SWAP_LANES = range(8)
AXIS_X, AXIS_Y, AXIS_Z = range(3)
BLOCK_ROWS = 2 ** (BLOCK_BITS + 1)
_SMALL_BLOCK_BITS = 6  # unless more bits are rotated; it leaves the cache room for the state itself
_SMALLEST_FUSED = 12  # smaller states fit the second-level cache anyway
_MOST_JOINING = 6
_CACHE_SET_BITS = 10  # of a second-level cache
SMALLEST_TABLE = 8  # one vector of float32
_MOST_TABLE_ENTRIES = 2**25
_CYCLES_PER_PORTION = 100_000  # the least work that a thread takes on

# One record per step. `state` and `adjoint` say where those begin, counted in vectors. A list such as `terms`
# is stored in `FlatPlan.integers`, and its field says where.
STEP = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("kind", "bits", "block_bits", "state", "adjoint"),
            *("terms", "n_terms"),  # (mask, angle) or (axis, angle) pairs
            *("readings", "n_readings"),  # (mask, output column) pairs
            *("ry_angles", "n_ry"),  # the angles of the RY gates
            *("outer", "inner"),  # position j of block b is row xor_of(outer, b) ^ inner[j]
            "table",  # where the phases shared by all inputs are kept, or -1
            *("before", "after", "part_bits"),  # its neighbours in a chain, which runs part by part
            "column",  # a marginal's first output
            "low_bits",  # in a fused ending, the qubits of the state before the last ones join
            "shuffle",  # the low address bits that an added qubit flips too: see `_places`
            "has_phase_slopes",  # whether any phase depends on a parameter
        )
    ]
)


class FlatPlan(NamedTuple):
    steps: np.ndarray
    integers: np.ndarray
    angle_terms: np.ndarray  # each angle's first term; then every term's column
    angle_values: np.ndarray  # each angle's constant; then every term's coefficient
    sizes: np.ndarray  # see the names below


# Angles that are the same for all inputs come first. States are counted in vectors.
N_ANGLES, N_COMMON_ANGLES, MOST_TERMS, N_OUTPUTS, ALL_STATES, LARGEST_STATE, TABLES, VECTORS_PER_PORTION = (
    range(8)
)


class Workspace(NamedTuple):
    """One thread's view of the plan and its scratch memory."""

    integers: Pointer
    tables: Pointer
    half_angles: Pointer
    cosines: Pointer
    sines: Pointer
    shears: Pointer  # tan(angle / 4), for `ry_gates`
    slopes: Pointer  # the gradient of each angle
    outputs: Pointer  # or their upstream gradients
    block: Pointer  # the rows being worked on, copied side by side
    adjoint_block: Pointer
    sums: Pointer
    adjoint: Pointer


def flatten(plan: StatevectorPlan) -> FlatPlan:
    angles, circuit = plan.angles(), plan.circuit
    writer = _Writer({angle: index for index, angle in enumerate(angles)})
    starts = [index for index, step in enumerate(plan.steps) if isinstance(step, Start)]
    for start, stop in pairwise([*starts, len(plan.steps)]):
        writer.add_state(plan.steps[start:stop])
    steps = np.array(
        [tuple(fields.get(name, 0) for name in STEP.names or ()) for fields in writer.steps], STEP
    )
    terms = AngleMap.of(angles, circuit.n_shared, circuit.n_batched)
    first_terms = len(angles) + 1 + np.searchsorted(terms.angle, np.arange(len(angles) + 1))
    counts = [
        len(angles),
        sum(not angle.batched for angle in angles),
        steps["n_terms"].max(),
        plan.n_outputs,
    ]
    return FlatPlan(
        steps,
        np.array(writer.integers, np.int64),
        np.concatenate([first_terms, terms.column]),
        np.concatenate([terms.constant, [0.0], terms.coefficient]),
        np.array(
            [
                *counts,
                sum(writer.states),
                max(writer.states),
                writer.tables,
                1 + _CYCLES_PER_PORTION // plan.cycles,
            ]
        ),
    )


def _places(given: int, stored: int, bits: int) -> tuple[int, ...]:
    """For each bit of a row's number, the bits that it flips in the row's address.

    Rows that differ only in high bits would all share a few cache sets, so each such bit flips a low one too.
    Bits of `given` amplitudes, and those beyond the `stored` state, stay. The map is its own inverse.
    """
    shuffled = range(max(given, _CACHE_SET_BITS), stored)
    return tuple(1 << bit | (bit in shuffled) << (bit - _CACHE_SET_BITS) % 8 for bit in range(bits))


class _Writer:
    """Collects the records of steps, and the lists of integers that they point to."""

    def __init__(self, angle_numbers: dict[Angle, int]) -> None:
        self.steps: list[dict[str, int]] = []
        self.integers = list(range(BLOCK_ROWS))  # the order of a block in the cache
        self.states: list[int] = []
        self.tables = 0
        self._numbers = angle_numbers
        self._places: tuple[int, ...] = ()

    def add_state(self, steps: Sequence[Step]) -> None:
        """`steps` run from a `Start` to its `Parities`."""
        *_, rotate, parities = steps
        joining = list(takewhile(lambda step: isinstance(step, AddQubit), steps[-3::-1]))[::-1]
        bits = max(step.bits for step in steps)
        if any(isinstance(step, Stripe) for step in steps) or not (
            joining
            and isinstance(rotate, Rotate)
            and isinstance(parities, Parities)
            and rotate.bits >= _SMALLEST_FUSED
        ):
            self._places = _places(steps[0].bits, bits, bits)
            self._add(steps)
            self.states.append(2 << bits)
            return
        # The joining qubits get a state of their own, just after that of the others.
        joining = joining[-_MOST_JOINING:]
        low_bits = rotate.bits - len(joining)
        self._places = _places(steps[0].bits, low_bits, rotate.bits)
        self._add(steps[: -2 - len(joining)])
        for step in (Start(low_bits), *joining):
            apart = {
                "bits": step.bits - low_bits,
                "state": sum(self.states) + (2 << low_bits),
                "adjoint": 2 << low_bits,
            }
            self.steps.append(self._fields(step) | apart)
        readings = [(in_basis(mask, rotate.basis), column) for mask, column in parities.readings]
        fields = self._fields(rotate) | self._pairs("readings", readings)
        self.steps.append(fields | {"kind": FUSED_ENDING, "low_bits": low_bits})
        self.states.append((2 << low_bits) + (2 << len(joining)))

    def _add(self, steps: Sequence[Step]) -> None:
        for chain in chains(steps):
            part_bits = PART_BITS if len(chain) > 1 else chain[0].bits
            for before, step in enumerate(chain):
                place = {"before": before, "after": len(chain) - 1 - before, "part_bits": part_bits}
                self.steps.append(self._fields(step) | place)

    def _fields(self, step: Step) -> dict[str, int]:
        block = min(step.bits, max(len(step.ry_angles) if isinstance(step, Rotate) else 0, _SMALL_BLOCK_BITS))
        fields = {"bits": step.bits, "block_bits": block, "state": sum(self.states), "table": -1}
        match step:
            case Start():
                return fields | {"kind": START}
            case AddQubit(gates=gates):
                pairs = [("XYZ".index(gate.name[1]), self._numbers[gate.angle]) for gate in gates]
                return (
                    fields
                    | {"kind": ADD_QUBIT, "shuffle": self._places[step.bits - 1] ^ 1 << step.bits - 1}
                    | self._pairs("terms", pairs)
                )
            case Rotate(bits, basis, phases, ry_angles):
                entries = 2 * max(2**bits, SMALLEST_TABLE)
                is_shared = phases and not any(angle.batched for _, angle in phases)
                if is_shared and self.tables + entries <= _MOST_TABLE_ENTRIES:
                    fields["table"], self.tables = self.tables, self.tables + entries
                fields["has_phase_slopes"] = not all(angle.is_constant for _, angle in phases)
                fields |= {
                    "ry_angles": self._put([self._numbers[angle] for angle in ry_angles]),
                    "n_ry": len(ry_angles),
                }
                fields |= self._pairs("terms", [(mask, self._numbers[angle]) for mask, angle in phases])
                return (
                    fields
                    | {"kind": ROTATE}
                    | self._row_map([image(self._places, row) for row in basis], block)
                )
            case Marginal(bits, _, column):
                images = [image(step.images, place) for place in self._places[:bits]]
                return fields | {"kind": MARGINAL, "column": column} | self._row_map(images, block)
            case Parities(readings=readings):
                placed = [(in_basis(mask, self._places), column) for mask, column in readings]
                return fields | {"kind": PARITIES} | self._pairs("readings", placed)
            case Stripe(offsets=offsets):
                places = span([image(self._places, offset) for offset in offsets])
                return fields | {"kind": STRIPE, "inner": self._put(places.tolist())}
            case SwapLanes(bits, moves):
                images = [image(moves, place) for place in self._places[:bits]]
                return fields | {"kind": SWAP_LANES} | self._row_map(images, block)

    def _put(self, values: Sequence[int]) -> int:
        self.integers += values
        return len(self.integers) - len(values)

    def _pairs(self, name: str, pairs: Sequence[tuple[int, int]]) -> dict[str, int]:
        return {name: self._put([value for pair in pairs for value in pair]), f"n_{name}": len(pairs)}

    def _row_map(self, images: Sequence[int], block_bits: int) -> dict[str, int]:
        inner = span(images[:block_bits]).tolist()
        return {"inner": self._put(inner), "outer": self._put(images[block_bits:])}
