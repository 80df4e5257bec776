"""What a plan consists of.

A state of `bits` qubits is 2**bits rows, one per amplitude. A mask picks bits of a row's number, and the
row's parity under it is whether an odd number of those are set.
"""

from typing import NamedTuple

from hqnn.engine.circuit import Angle, Gate
from hqnn.engine.planning.bits import in_basis

BLOCK_BITS = 8  # a block of this many qubits stays in the first-level cache


class Start(NamedTuple):
    """A new state: the given amplitudes, or the number 1 if `bits` is 0."""

    bits: int


class AddQubit(NamedTuple):
    """A qubit, brought from |0⟩ by `gates`, becomes the state's highest bit. `bits` includes it."""

    bits: int
    gates: tuple[Gate, ...]


class Rotate(NamedTuple):
    """One layer of the circuit: its CNOT gates as `basis`, its RZ gates as `phases`, then its RY gates.

    CNOT gates move no data. The step visits the rows in another order instead: position j is the row
    `image(basis, j)`. Each (mask, angle) of `phases` multiplies it by exp(∓i·angle/2), by the parity of j
    under the mask. Then `ry_angles[i]` mixes each two positions that differ only in bit i.
    """

    bits: int
    basis: tuple[int, ...]
    phases: tuple[tuple[int, Angle], ...]
    ry_angles: tuple[Angle, ...]


class Marginal(NamedTuple):
    """The distribution of the parities `masks`, the first most significant, as outputs from `column`."""

    bits: int
    masks: tuple[int, ...]
    column: int

    @property
    def images(self) -> tuple[int, ...]:
        """A row's outcome is the XOR of these over its set bits."""
        return tuple(in_basis(1 << bit, reversed(self.masks)) for bit in range(self.bits))


class Parities(NamedTuple):
    """The mean of ±1 by parity for each (mask, output column). It is the last step on every state."""

    bits: int
    readings: tuple[tuple[int, int], ...]


class Stripe(NamedTuple):
    """All lanes hold the same state. Afterwards, lane l of row x holds its row x ^ image(offsets, l)."""

    bits: int  # before it; the state loses one bit for each of the offsets
    offsets: tuple[int, ...]


class SwapLanes(NamedTuple):
    """In row x, lane l changes places with lane l ^ image(moves, x)."""

    bits: int
    moves: tuple[int, ...]


Step = Start | AddQubit | Rotate | Marginal | Parities | Stripe | SwapLanes


def cycles(kind: type, bits: int, n_ry: int = 0, has_phases: bool = False, per_input: bool = False) -> int:
    """About how long a step takes on one vector of inputs, forward and back."""
    per_row = {Start: 30, AddQubit: 14, Rotate: 18, Marginal: 20, Parities: 14, Stripe: 12, SwapLanes: 14}[
        kind
    ]
    return 120 + ((per_row + 6 * n_ry + 12 * has_phases + 36 * per_input) << bits)


def step_cycles(step: Step) -> int:
    if isinstance(step, Rotate):
        per_input = any(angle.batched for _, angle in step.phases)
        return cycles(Rotate, step.bits, len(step.ry_angles), bool(step.phases), per_input)
    return cycles(type(step), step.bits)
