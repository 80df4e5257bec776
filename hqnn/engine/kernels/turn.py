"""The `Turn` step and its adjoint: each block is gathered into the cache, worked on, and put back."""

from typing import Any

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.layout import SMALLEST_TABLE, Machine
from hqnn.engine.kernels.rotations import rotate, rotate_back
from hqnn.engine.kernels.vectors import collect, cos_sin, load_row, spread, store_row, times, xor_of
from hqnn.engine.lanes import Pointer, Vector, fma, load, parity, prefetch, skip, splat, store, width


@routine
def fill_table(machine: Machine, step: Any, terms: Pointer) -> None:
    """The cosines, then the sines, of phases that all inputs share. Here the lanes hold adjacent positions.

    `terms` is scratch memory for the step's terms.
    """
    lanes, values = width(machine.tables), machine.slopes
    lane_bits = 3 if lanes == 8 else 2
    given = skip(machine.integers, step.terms)
    for term in range(step.n_terms):
        mask, half_angle = given[2 * term], machine.half_angles[given[2 * term + 1] * lanes]
        terms[2 * term], terms[2 * term + 1] = mask >> lane_bits, term
        for lane in range(lanes):
            values[term * lanes + lane] = half_angle * (1 - 2 * parity(mask & lane))
    cosines, sines = _table(machine, step, 0)
    bits = max(step.bits - lane_bits, 0)
    block_bits = min(bits, step.block_bits)
    for block in range(1 << (bits - block_bits)):
        spread(machine.sums, block_bits, block, terms, step.n_terms, values)
        for at in range(1 << block_bits):
            cos, sin = cos_sin(load(machine.sums, at))
            store(cosines, (block << block_bits) + at, cos)
            store(sines, (block << block_bits) + at, sin)


@inlined
def _table(machine: Machine, step: Any, block: int) -> tuple[Pointer, Pointer]:
    cosines = skip(machine.tables, step.table + (block << step.block_bits))
    return cosines, skip(cosines, max(1 << step.bits, SMALLEST_TABLE))


@inlined
def _phase(
    is_shared: bool, cosines: Pointer, sines: Pointer, phases: Pointer, at: int
) -> tuple[Vector, Vector]:
    if is_shared:
        return splat(phases, cosines[at]), splat(phases, sines[at])
    return cos_sin(load(phases, at))


@routine
def turn(machine: Machine, step: Any, state: Pointer) -> None:
    bits, block, sums = step.block_bits, machine.block, machine.sums
    inner, outer = skip(machine.integers, step.inner), skip(machine.integers, step.outer)
    terms, n_terms, is_shared = skip(machine.integers, step.terms), step.n_terms, step.table >= 0
    blocks, base = 1 << (step.bits - bits), 0
    for index in range(blocks):
        following = xor_of(outer, (index + 1) & (blocks - 1))
        if n_terms:
            if not is_shared:
                spread(sums, bits, index, terms, n_terms, machine.half_angles)
            cosines, sines = _table(machine, step, index)
            for at in range(1 << bits):
                real, imag = load_row(state, base ^ inner[at])
                cos, sin = _phase(is_shared, cosines, sines, sums, at)
                store_row(block, at, times(real, imag, cos, -sin))
        else:
            for at in range(1 << bits):
                store_row(block, at, load_row(state, base ^ inner[at]))
        rotate(machine, bits, skip(machine.integers, step.turns), step.n_turns)
        for at in range(1 << bits):
            row = inner[at]
            prefetch(state, 2 * (following ^ row))
            store_row(state, base ^ row, load_row(block, at))
        base = following


@routine
def turn_back(machine: Machine, step: Any, state: Pointer) -> None:
    bits, block, sums = step.block_bits, machine.block, machine.sums
    adjoint, adjoint_block = machine.adjoint, machine.adjoint_block
    inner, outer = skip(machine.integers, step.inner), skip(machine.integers, step.outer)
    terms, n_terms, is_shared = skip(machine.integers, step.terms), step.n_terms, step.table >= 0
    blocks, base = 1 << (step.bits - bits), 0
    for index in range(blocks):
        following = xor_of(outer, (index + 1) & (blocks - 1))
        for at in range(1 << bits):
            row = base ^ inner[at]
            store_row(block, at, load_row(state, row))
            store_row(adjoint_block, at, load_row(adjoint, row))
        rotate_back(machine, bits, skip(machine.integers, step.turns), step.n_turns)
        if n_terms and not is_shared:
            spread(sums, bits, index, terms, n_terms, machine.half_angles)
        cosines, sines = _table(machine, step, index)
        for at in range(1 << bits):
            row = inner[at]
            prefetch(state, 2 * (following ^ row))
            prefetch(adjoint, 2 * (following ^ row))
            (a, b), (e, f) = load_row(block, at), load_row(adjoint_block, at)
            if n_terms:
                cos, sin = _phase(is_shared, cosines, sines, sums, at)
                store(sums, at, fma(e, b, -(f * a)))  # Im(conj(adjoint)·state): its parities are the slopes
                (a, b), (e, f) = times(a, b, cos, sin), times(e, f, cos, sin)
            store_row(state, base ^ row, (a, b))
            store_row(adjoint, base ^ row, (e, f))
        if n_terms:
            collect(sums, bits, index, terms, n_terms, machine.slopes)
        base = following
