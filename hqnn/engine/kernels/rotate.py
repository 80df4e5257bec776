"""The `Rotate` step, forward and back: each block gets its phases and RY gates while it is in the cache."""

from typing import Any

import numpy as np

from hqnn.engine.jit import HAS_PAIRS, inlined, routine
from hqnn.engine.kernels.arithmetic import collect, multiplied, phase_slope, xor_of
from hqnn.engine.kernels.flat_plan import Workspace
from hqnn.engine.kernels.phases import Phases, block_phases, phase_at, phased
from hqnn.engine.kernels.ry_gates import (
    BlockRows,
    add_slopes,
    apply_ry,
    both_sheared,
    cached_rows,
    four_places,
    gate_pair,
    load_four,
    pair_steps,
    store_four,
    undo_ry,
    with_slopes,
)
from hqnn.engine.lanes import Pair, Pointer, skip, splat_pair, store

_JOINED = 2 if HAS_PAIRS else 0  # RY gates undone in one pass with the phases, where the registers suffice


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
        a, b, c, d = load_four(source.state, read)
        a, b = phased(phases, at, a), phased(phases, at + 1, b)
        c, d = phased(phases, at + 2, c), phased(phases, at + 3, d)
        store_four(target.state, write, both_sheared((a, b, c, d), gates))


@routine
def rotate_back(workspace: Workspace, step: Any, state: Pointer, part: int) -> None:
    cached = cached_rows(workspace)
    blocks = 1 << (step.part_bits - step.block_bits)
    for index in range(part * blocks, (part + 1) * blocks):
        rows = _state_rows(workspace, step, state, index)
        if step.n_terms:
            undo_ry(workspace, step, np.int64(_JOINED), rows, cached)
            _undo_phases(workspace, step, index, rows if step.n_ry <= _JOINED else cached, rows)
        else:
            undo_ry(workspace, step, np.int64(0), rows, rows)


@inlined
def _unphased(
    phases: Phases, sums: Pointer, at: int, row: Pair, adjoint: Pair, target: BlockRows, place: int
) -> None:
    factor = phase_at(phases, at, 1.0)
    store(sums, at, phase_slope(row, adjoint))
    store(skip(target.state, place), 0, multiplied(row, factor))
    store(skip(target.adjoint, place), 0, multiplied(adjoint, factor))


@routine
def _undo_phases(workspace: Workspace, step: Any, index: int, source: BlockRows, target: BlockRows) -> None:
    phases, (gates, _) = block_phases(workspace, step, index), gate_pair(workspace, step, np.int64(0), -1.0)
    reads, writes, sums = pair_steps(source, 0, 1), pair_steps(target, 0, 1), workspace.sums
    slopes = splat_pair(sums, 0.0), splat_pair(sums, 0.0)
    for at in range(0, 1 << step.block_bits, 4):
        read, write = four_places(source, at, reads), four_places(target, at, writes)
        four, adjoint = load_four(source.state, read), load_four(source.adjoint, read)
        if _JOINED:
            slopes = with_slopes(slopes, four, adjoint)
            four, adjoint = both_sheared(four, gates), both_sheared(adjoint, gates)
        (a, b, c, d), (e, f, g, h) = four, adjoint
        _unphased(phases, sums, at, a, e, target, write[0])
        _unphased(phases, sums, at + 1, b, f, target, write[1])
        _unphased(phases, sums, at + 2, c, g, target, write[2])
        _unphased(phases, sums, at + 3, d, h, target, write[3])
    add_slopes(workspace, step, np.int64(0), slopes)
    if step.has_phase_slopes:
        collect(
            sums, step.block_bits, index, skip(workspace.integers, step.terms), step.n_terms, workspace.slopes
        )
