"""The `Fold` and `Twist` steps, the only ones that move numbers between lanes."""

from typing import Any

from hqnn.engine.jit import routine
from hqnn.engine.kernels.layout import Machine
from hqnn.engine.kernels.vectors import load_row, store_row, xor_of
from hqnn.engine.lanes import Pointer, crossed, skip, splat, width


@routine
def fold(machine: Machine, step: Any, state: Pointer) -> None:
    lanes, offsets = width(state), skip(machine.integers, step.inner)
    for row in range((1 << step.bits) // lanes):
        for lane in range(1, lanes):
            for part in range(2):
                state[(2 * row + part) * lanes + lane] = state[(2 * (row ^ offsets[lane]) + part) * lanes]


@routine
def unfold(machine: Machine, step: Any, state: Pointer, share: float) -> None:
    """Every lane gets this `share` of the whole state."""
    lanes, offsets = width(state), skip(machine.integers, step.inner)
    for row in range((1 << step.bits) // lanes):
        for lane in range(lanes - 1, -1, -1):  # lane 0 overwrites the row that is being read
            real, imag = state[2 * row * lanes + lane], state[(2 * row + 1) * lanes + lane]
            store_row(state, row ^ offsets[lane], (splat(state, share * real), splat(state, share * imag)))


@routine
def twist(machine: Machine, step: Any, state: Pointer) -> None:
    """Its own inverse."""
    bits, inner = step.block_bits, skip(machine.integers, step.inner)
    for block in range(1 << (step.bits - bits)):
        base = xor_of(skip(machine.integers, step.outer), block)
        for at in range(1 << bits):
            row, move = (block << bits) + at, base ^ inner[at]
            real, imag = load_row(state, row)
            store_row(state, row, (crossed(real, move), crossed(imag, move)))
