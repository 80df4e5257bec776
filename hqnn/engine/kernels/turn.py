"""The `Turn` step and its adjoint, block by block."""

from typing import Any

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.layout import Machine
from hqnn.engine.kernels.phases import block_phases, phase_at, phased
from hqnn.engine.kernels.rotations import (
    Rows,
    both_sheared,
    cached_rows,
    four_places,
    gate_pair,
    load_four,
    pair_steps,
    rotate,
    rotate_back,
    store_four,
)
from hqnn.engine.kernels.vectors import collect, load_row, store_row, times, xor_of
from hqnn.engine.lanes import Pointer, fma, skip, store


@inlined
def _state_rows(machine: Machine, step: Any, state: Pointer, index: int) -> Rows:
    base = xor_of(skip(machine.integers, step.outer), index)
    return Rows(state, machine.adjoint, skip(machine.integers, step.inner), base)


@routine
def turn(machine: Machine, step: Any, state: Pointer, part: int) -> None:
    cached = cached_rows(machine)
    blocks = 1 << (step.part_bits - step.block_bits)
    for index in range(part * blocks, (part + 1) * blocks):
        rows = _state_rows(machine, step, state, index)
        if step.n_terms:
            _phases_and_first_pair(machine, step, index, rows, rows if step.n_turns <= 2 else cached)
            rotate(machine, step, np.int64(2), cached, rows)
        else:
            rotate(machine, step, np.int64(0), rows, rows)


@routine
def _phases_and_first_pair(machine: Machine, step: Any, index: int, source: Rows, target: Rows) -> None:
    phases, (gates, _) = block_phases(machine, step, index), gate_pair(machine, step, np.int64(0), 1.0)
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
def turn_back(machine: Machine, step: Any, state: Pointer, part: int) -> None:
    cached = cached_rows(machine)
    blocks = 1 << (step.part_bits - step.block_bits)
    for index in range(part * blocks, (part + 1) * blocks):
        rows = _state_rows(machine, step, state, index)
        rotate_back(machine, step, rows, cached if step.n_terms else rows)
        if step.n_terms:
            _undo_phases(machine, step, index, rows)


@routine
def _undo_phases(machine: Machine, step: Any, index: int, target: Rows) -> None:
    """From the cached block and its adjoint into `target`, adding up the phases' slopes."""
    phases, sums = block_phases(machine, step, index), machine.sums
    for at in range(1 << step.block_bits):
        (a, b), (e, f) = load_row(machine.block, at), load_row(machine.adjoint_block, at)
        (cos, sin), row = phase_at(phases, at), target.base ^ target.order[at]
        store(sums, at, fma(e, b, -(f * a)))  # Im(conj(adjoint)·state): its parities are the slopes
        store_row(target.state, row, times(a, b, cos, sin))
        store_row(target.adjoint, row, times(e, f, cos, sin))
    if step.has_phase_slopes:
        collect(
            sums, step.block_bits, index, skip(machine.integers, step.terms), step.n_terms, machine.slopes
        )
