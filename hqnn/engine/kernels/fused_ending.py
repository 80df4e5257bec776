"""The last `AddQubit` steps, a `Rotate` and `Parities` as one step that never stores the full state.

Passes over a large state wait on memory. Here each block is formed in the cache, as the product of the state
so far and the small state of the joining qubits, and is measured there.
"""

from typing import Any

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.arithmetic import collect, load_row, store_row, times, xor_of
from hqnn.engine.kernels.flat_plan import Workspace
from hqnn.engine.kernels.measure import read_block, seed_block
from hqnn.engine.kernels.phases import block_phases, phase_at, phased
from hqnn.engine.kernels.ry_gates import apply_ry, cached_rows, undo_ry
from hqnn.engine.lanes import Pointer, Vector, advance, clear, fma, skip, store


@routine
def _form_block(workspace: Workspace, step: Any, state: Pointer, index: int) -> None:
    bits, block, low_bits = step.block_bits, workspace.block, step.low_bits
    inner, base = skip(workspace.integers, step.inner), xor_of(skip(workspace.integers, step.outer), index)
    joining, phases = advance(state, 2 << low_bits), block_phases(workspace, step, index)
    for at in range(1 << bits):
        row = base ^ inner[at]
        (a, b), (c, d) = load_row(state, row & ((1 << low_bits) - 1)), load_row(joining, row >> low_bits)
        real, imag = times(a, b, c, d)
        store_row(block, at, phased(phases, at, real, imag) if step.n_terms else (real, imag))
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
    cached = cached_rows(workspace)
    clear(adjoint, (2 << low_bits) + (2 << (step.bits - low_bits)))
    for index in range(1 << (step.bits - bits)):
        _form_block(workspace, step, state, index)
        seed_block(workspace, step, block, adjoint_block, index)
        undo_ry(workspace, step, cached, cached)
        phases = block_phases(workspace, step, index)
        base = xor_of(skip(workspace.integers, step.outer), index)
        for at in range(1 << bits):
            (a, b), (e, f) = load_row(block, at), load_row(adjoint_block, at)
            if step.n_terms:
                cos, sin = phase_at(phases, at)
                store(sums, at, fma(e, b, -(f * a)))
                e, f = times(e, f, cos, sin)
            row = base ^ inner[at]
            low, high = row & ((1 << low_bits) - 1), row >> low_bits
            _add_product(adjoint, low, load_row(joining, high), e, f)
            _add_product(joining_adjoint, high, load_row(state, low), e, f)
        if step.has_phase_slopes:
            collect(sums, bits, index, terms, step.n_terms, workspace.slopes)


@inlined
def _add_product(
    sums: Pointer, row: int, conjugated: tuple[Vector, Vector], real: Vector, imag: Vector
) -> None:
    (a, b), (c, d) = load_row(sums, row), times(real, imag, conjugated[0], -conjugated[1])
    store_row(sums, row, (a + c, b + d))
