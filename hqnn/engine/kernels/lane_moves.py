"""The `Stripe` and `SwapLanes` steps, the only ones that move numbers between lanes."""

from typing import Any

from hqnn.engine.jit import routine
from hqnn.engine.kernels.arithmetic import load_row, store_row, xor_of
from hqnn.engine.kernels.flat_plan import Workspace
from hqnn.engine.lanes import Pointer, crossed, skip, splat, width


@routine
def stripe(workspace: Workspace, step: Any, state: Pointer) -> None:
    """All lanes hold the same state. Each keeps only its own share of the rows."""
    lanes, offsets = width(state), skip(workspace.integers, step.inner)
    for row in range((1 << step.bits) // lanes):
        for lane in range(1, lanes):
            for part in range(2):
                state[(2 * row + part) * lanes + lane] = state[(2 * (row ^ offsets[lane]) + part) * lanes]


@routine
def unstripe(workspace: Workspace, step: Any, state: Pointer, share: float) -> None:
    """Every lane gets this `share` of the whole state."""
    lanes, offsets = width(state), skip(workspace.integers, step.inner)
    for row in range((1 << step.bits) // lanes):
        for lane in range(lanes - 1, -1, -1):  # lane 0 overwrites the row that is being read
            real, imag = state[2 * row * lanes + lane], state[(2 * row + 1) * lanes + lane]
            store_row(state, row ^ offsets[lane], (splat(state, share * real), splat(state, share * imag)))


@routine
def swap_lanes(workspace: Workspace, step: Any, state: Pointer) -> None:
    """Its own inverse."""
    bits, inner = step.block_bits, skip(workspace.integers, step.inner)
    for block in range(1 << (step.bits - bits)):
        base = xor_of(skip(workspace.integers, step.outer), block)
        for at in range(1 << bits):
            row, move = (block << bits) + at, base ^ inner[at]
            real, imag = load_row(state, row)
            store_row(state, row, (crossed(real, move), crossed(imag, move)))
