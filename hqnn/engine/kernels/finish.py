"""The last `Attach` steps, a `Turn` and `Parities` as one step that never stores the full state.

Passes over a large state wait on memory. Here each block is formed in the cache, as the product of the state
so far and the small state of the joining qubits, and is measured there.
"""

from typing import Any

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.layout import Machine
from hqnn.engine.kernels.measure import read_block, seed_block
from hqnn.engine.kernels.phases import block_phases, phase_at, phased
from hqnn.engine.kernels.rotations import cached_rows, rotate, rotate_back
from hqnn.engine.kernels.vectors import collect, load_row, store_row, times, xor_of
from hqnn.engine.lanes import Pointer, Vector, advance, clear, fma, skip, store


@routine
def _form_block(machine: Machine, step: Any, state: Pointer, index: int) -> None:
    bits, block, low_bits = step.block_bits, machine.block, step.low_bits
    inner, base = skip(machine.integers, step.inner), xor_of(skip(machine.integers, step.outer), index)
    joining, phases = advance(state, 2 << low_bits), block_phases(machine, step, index)
    for at in range(1 << bits):
        row = base ^ inner[at]
        (a, b), (c, d) = load_row(state, row & ((1 << low_bits) - 1)), load_row(joining, row >> low_bits)
        real, imag = times(a, b, c, d)
        store_row(block, at, phased(phases, at, real, imag) if step.n_terms else (real, imag))
    cached = cached_rows(machine)
    rotate(machine, step, np.int64(0), cached, cached)


@routine
def finish(machine: Machine, step: Any, state: Pointer) -> None:
    for index in range(1 << (step.bits - step.block_bits)):
        _form_block(machine, step, state, index)
        read_block(machine, step, machine.block, index)


@routine
def finish_back(machine: Machine, step: Any, state: Pointer) -> None:
    bits, block, sums, low_bits = step.block_bits, machine.block, machine.sums, step.low_bits
    adjoint, adjoint_block = machine.adjoint, machine.adjoint_block
    joining, joining_adjoint = advance(state, 2 << low_bits), advance(adjoint, 2 << low_bits)
    inner, terms = skip(machine.integers, step.inner), skip(machine.integers, step.terms)
    cached = cached_rows(machine)
    clear(adjoint, (2 << low_bits) + (2 << (step.bits - low_bits)))
    for index in range(1 << (step.bits - bits)):
        _form_block(machine, step, state, index)
        seed_block(machine, step, block, adjoint_block, index)
        rotate_back(machine, step, cached, cached)
        phases = block_phases(machine, step, index)
        base = xor_of(skip(machine.integers, step.outer), index)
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
            collect(sums, bits, index, terms, step.n_terms, machine.slopes)


@inlined
def _add_product(
    sums: Pointer, row: int, conjugated: tuple[Vector, Vector], real: Vector, imag: Vector
) -> None:
    (a, b), (c, d) = load_row(sums, row), times(real, imag, conjugated[0], -conjugated[1])
    store_row(sums, row, (a + c, b + d))
