"""The `Rotate` step, forward and back: each block gets its phases and RY gates while it is in the cache."""

from typing import Any

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.arithmetic import collect, load_row, store_row, times, xor_of
from hqnn.engine.kernels.flat_plan import Workspace
from hqnn.engine.kernels.phases import block_phases, phase_at, phased
from hqnn.engine.kernels.ry_gates import (
    BlockRows,
    apply_ry,
    both_sheared,
    cached_rows,
    four_places,
    gate_pair,
    load_four,
    pair_steps,
    store_four,
    undo_ry,
)
from hqnn.engine.lanes import Pointer, fma, skip, store


@inlined
def _state_rows(workspace: Workspace, step: Any, state: Pointer, index: int) -> BlockRows:
    base = xor_of(skip(workspace.integers, step.outer), index)
    return BlockRows(state, workspace.adjoint, skip(workspace.integers, step.inner), base)


@routine
def rotate(workspace: Workspace, step: Any, state: Pointer, part: int) -> None:
    cached = cached_rows(workspace)
    blocks = 1 << (step.part_bits - step.block_bits)
    for index in range(part * blocks, (part + 1) * blocks):
        rows = _state_rows(workspace, step, state, index)
        if step.n_terms:
            _phases_and_first_pair(workspace, step, index, rows, rows if step.n_ry <= 2 else cached)
            apply_ry(workspace, step, np.int64(2), cached, rows)
        else:
            apply_ry(workspace, step, np.int64(0), rows, rows)


@routine
def _phases_and_first_pair(
    workspace: Workspace, step: Any, index: int, source: BlockRows, target: BlockRows
) -> None:
    phases, (gates, _) = block_phases(workspace, step, index), gate_pair(workspace, step, np.int64(0), 1.0)
    reads, writes = pair_steps(source, 0, 1), pair_steps(target, 0, 1)
    for at in range(0, 1 << step.block_bits, 4):
        read, write = four_places(source, at, reads), four_places(target, at, writes)
        a, b, c, d = load_four(source.state, 0, read)
        e, f, g, h = load_four(source.state, 1, read)
        (a, e), (b, f) = phased(phases, at, a, e), phased(phases, at + 1, b, f)
        (c, g), (d, h) = phased(phases, at + 2, c, g), phased(phases, at + 3, d, h)
        store_four(target.state, 0, write, both_sheared((a, b, c, d), gates))
        store_four(target.state, 1, write, both_sheared((e, f, g, h), gates))


@routine
def rotate_back(workspace: Workspace, step: Any, state: Pointer, part: int) -> None:
    cached = cached_rows(workspace)
    blocks = 1 << (step.part_bits - step.block_bits)
    for index in range(part * blocks, (part + 1) * blocks):
        rows = _state_rows(workspace, step, state, index)
        undo_ry(workspace, step, rows, cached if step.n_terms else rows)
        if step.n_terms:
            _undo_phases(workspace, step, index, rows)


@routine
def _undo_phases(workspace: Workspace, step: Any, index: int, target: BlockRows) -> None:
    """From the cached block and its adjoint into `target`, adding up the phases' slopes."""
    phases, sums = block_phases(workspace, step, index), workspace.sums
    for at in range(1 << step.block_bits):
        (a, b), (e, f) = load_row(workspace.block, at), load_row(workspace.adjoint_block, at)
        (cos, sin), row = phase_at(phases, at), target.base ^ target.order[at]
        store(sums, at, fma(e, b, -(f * a)))  # Im(conj(adjoint)·state): its parities are the slopes
        store_row(target.state, row, times(a, b, cos, sin))
        store_row(target.adjoint, row, times(e, f, cos, sin))
    if step.has_phase_slopes:
        collect(
            sums, step.block_bits, index, skip(workspace.integers, step.terms), step.n_terms, workspace.slopes
        )
