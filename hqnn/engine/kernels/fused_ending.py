"""The last `AddQubit` steps, a `Rotate` and `Parities` as one step that never stores the full state.

Passes over a large state wait on memory. Here each block is formed in the cache, as the product of the state
so far and the small state of the joining qubits, and is measured there.
"""

from typing import Any

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.arithmetic import as_factor, collect, load_row, multiplied, phase_slope, xor_of
from hqnn.engine.kernels.flat_plan import Workspace
from hqnn.engine.kernels.measure import read_block, seed_block
from hqnn.engine.kernels.phases import block_phases, phase_at, phased
from hqnn.engine.kernels.ry_gates import apply_ry, cached_rows, undo_ry
from hqnn.engine.lanes import Pair, Pointer, Vector, advance, clear, load_pair, skip, store


@routine
def _form_block(workspace: Workspace, step: Any, state: Pointer, index: int) -> None:
    bits, block, low_bits, has_phases = step.block_bits, workspace.block, step.low_bits, step.n_terms > 0
    inner, base = skip(workspace.integers, step.inner), xor_of(skip(workspace.integers, step.outer), index)
    joining, phases = advance(state, 2 << low_bits), block_phases(workspace, step, index)
    for at in range(1 << bits):
        row = base ^ inner[at]
        real, imag = load_row(joining, row >> low_bits)
        product = multiplied(load_pair(state, 2 * (row & ((1 << low_bits) - 1))), as_factor(real, imag))
        store(block, 2 * at, phased(phases, at, product) if has_phases else product)
    cached = cached_rows(workspace)
    apply_ry(workspace, step, np.int64(0), cached, cached)


@routine
def fused_ending(workspace: Workspace, step: Any, state: Pointer) -> None:
    for index in range(1 << (step.bits - step.block_bits)):
        _form_block(workspace, step, state, index)
        read_block(workspace, step, workspace.block, index)


@routine
def fused_ending_back(workspace: Workspace, step: Any, state: Pointer) -> None:
    bits, block, sums, low_bits = step.block_bits, workspace.block, workspace.sums, step.low_bits
    adjoint, adjoint_block = workspace.adjoint, workspace.adjoint_block
    joining, joining_adjoint = advance(state, 2 << low_bits), advance(adjoint, 2 << low_bits)
    inner, terms = skip(workspace.integers, step.inner), skip(workspace.integers, step.terms)
    cached, has_phases = cached_rows(workspace), step.n_terms > 0
    clear(adjoint, (2 << low_bits) + (2 << (step.bits - low_bits)))
    for index in range(1 << (step.bits - bits)):
        _form_block(workspace, step, state, index)
        seed_block(workspace, step, block, adjoint_block, index)
        undo_ry(workspace, step, np.int64(0), cached, cached)
        phases = block_phases(workspace, step, index)
        base = xor_of(skip(workspace.integers, step.outer), index)
        for at in range(1 << bits):
            upstream = load_pair(adjoint_block, 2 * at)
            if has_phases:
                factor = phase_at(phases, at, 1.0)  # first, since each input's own phases are in `sums`
                store(sums, at, phase_slope(load_pair(block, 2 * at), upstream))
                upstream = multiplied(upstream, factor)
            row = base ^ inner[at]
            low, high = row & ((1 << low_bits) - 1), row >> low_bits
            _add_product(adjoint, low, load_row(joining, high), upstream)
            _add_product(joining_adjoint, high, load_row(state, low), upstream)
        if step.has_phase_slopes:
            collect(sums, bits, index, terms, step.n_terms, workspace.slopes)


@inlined
def _add_product(sums: Pointer, row: int, conjugated: tuple[Vector, Vector], value: Pair) -> None:
    store(
        sums, 2 * row, load_pair(sums, 2 * row) + multiplied(value, as_factor(conjugated[0], -conjugated[1]))
    )
