"""The RZ gates of a `Rotate` step, as one phase per position.

Phases that all inputs share are tabled once per batch. Others are worked out block by block.
"""

from typing import Any

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.arithmetic import Factor, cos_sin, multiplied, spread
from hqnn.engine.kernels.flat_plan import BLOCK_ROWS, SMALLEST_TABLE, Workspace
from hqnn.engine.lanes import (
    Pair,
    Pointer,
    advance,
    load,
    paired,
    parity,
    skip,
    splat,
    splat_pair,
    store,
    width,
)

Phases = tuple[bool, Pointer, Pointer]  # whether all inputs share them, their cosines, their sines


@routine
def fill_table(workspace: Workspace, step: Any, terms: Pointer) -> None:
    """The cosines, then the sines, of phases that all inputs share. Here the lanes hold adjacent positions.

    `terms` is scratch memory for the step's terms.
    """
    lanes, values = width(workspace.tables), workspace.slopes
    lane_bits = 3 if lanes == 8 else 2
    given = skip(workspace.integers, step.terms)
    for term in range(step.n_terms):
        mask, half_angle = given[2 * term], workspace.half_angles[given[2 * term + 1] * lanes]
        terms[2 * term], terms[2 * term + 1] = mask >> lane_bits, term
        for lane in range(lanes):
            values[term * lanes + lane] = half_angle * (1 - 2 * parity(mask & lane))
    cosines, sines = _table(workspace, step, 0)
    bits = max(step.bits - lane_bits, 0)
    block_bits = min(bits, step.block_bits)
    for block in range(1 << (bits - block_bits)):
        spread(workspace.sums, block_bits, block, terms, step.n_terms, values)
        for at in range(1 << block_bits):
            cos, sin = cos_sin(load(workspace.sums, at))
            store(cosines, (block << block_bits) + at, cos)
            store(sines, (block << block_bits) + at, sin)


@inlined
def _table(workspace: Workspace, step: Any, block: int) -> tuple[Pointer, Pointer]:
    cosines = skip(workspace.tables, step.table + (block << step.block_bits))
    return cosines, skip(cosines, max(1 << step.bits, SMALLEST_TABLE))


@routine
def block_phases(workspace: Workspace, step: Any, block: int) -> Phases:
    """Each input's own phases overwrite `workspace.sums`."""
    if step.table >= 0 or not step.n_terms:
        cosines, sines = _table(workspace, step, block)
        return True, cosines, sines
    cosines, sines = workspace.sums, advance(workspace.sums, BLOCK_ROWS)
    spread(
        cosines,
        step.block_bits,
        block,
        skip(workspace.integers, step.terms),
        step.n_terms,
        workspace.half_angles,
    )
    for at in range(1 << step.block_bits):
        cos, sin = cos_sin(load(cosines, at))
        store(cosines, at, cos)
        store(sines, at, sin)
    return False, cosines, sines


@inlined
def phase_at(phases: Phases, at: int, sign: float) -> Factor:
    """With a `sign` of -1 it applies the gates, and with 1 it undoes them."""
    are_shared, cosines, sines = phases
    signs = paired(splat(sines, -sign), splat(sines, sign))
    if are_shared:
        return splat_pair(cosines, cosines[at]), signs * splat_pair(sines, sines[at])
    cos, sin = load(cosines, at), load(sines, at)
    return paired(cos, cos), signs * paired(sin, sin)


@inlined
def phased(phases: Phases, at: int, row: Pair) -> Pair:
    return multiplied(row, phase_at(phases, at, -1.0))
