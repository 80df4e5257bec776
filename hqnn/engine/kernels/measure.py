"""The `Parities` and `Marginal` steps, and the adjoint state that their upstream gradients give."""

from typing import Any

from hqnn.engine.jit import routine
from hqnn.engine.kernels.layout import Machine
from hqnn.engine.kernels.vectors import collect, load_row, spread, store_row, xor_of
from hqnn.engine.lanes import Pointer, advance, fma, load, skip, store


@routine
def read_parities(machine: Machine, step: Any, state: Pointer) -> None:
    for index in range(1 << (step.bits - step.block_bits) if step.n_readings else 0):
        read_block(machine, step, advance(state, 2 * index << step.block_bits), index)


@routine
def seed_parities(machine: Machine, step: Any, state: Pointer) -> None:
    for index in range(1 << (step.bits - step.block_bits)):
        first = 2 * index << step.block_bits
        seed_block(machine, step, advance(state, first), advance(machine.adjoint, first), index)


@routine
def read_block(machine: Machine, step: Any, block: Pointer, index: int) -> None:
    bits, sums = step.block_bits, machine.sums
    for at in range(1 << bits):
        real, imag = load_row(block, at)
        store(sums, at, fma(real, real, imag * imag))
    collect(sums, bits, index, skip(machine.integers, step.readings), step.n_readings, machine.outputs)


@routine
def seed_block(machine: Machine, step: Any, block: Pointer, adjoint: Pointer, index: int) -> None:
    bits, sums = step.block_bits, machine.sums
    spread(sums, bits, index, skip(machine.integers, step.readings), step.n_readings, machine.outputs)
    for at in range(1 << bits):
        (real, imag), weight = load_row(block, at), load(sums, at)
        store_row(adjoint, at, (weight * real, weight * imag))


@routine
def read_marginal(machine: Machine, step: Any, state: Pointer) -> None:
    bits, inner, outputs = (
        step.block_bits,
        skip(machine.integers, step.inner),
        advance(machine.outputs, step.column),
    )
    for block in range(1 << (step.bits - bits)):
        base = xor_of(skip(machine.integers, step.outer), block)
        for at in range(1 << bits):
            (real, imag), outcome = load_row(state, (block << bits) + at), base ^ inner[at]
            store(outputs, outcome, fma(real, real, fma(imag, imag, load(outputs, outcome))))


@routine
def seed_marginal(machine: Machine, step: Any, state: Pointer) -> None:
    bits, inner, outputs = (
        step.block_bits,
        skip(machine.integers, step.inner),
        advance(machine.outputs, step.column),
    )
    for block in range(1 << (step.bits - bits)):
        base = xor_of(skip(machine.integers, step.outer), block)
        for at in range(1 << bits):
            row, weight = (block << bits) + at, load(outputs, base ^ inner[at])
            (real, imag), (e, f) = load_row(state, row), load_row(machine.adjoint, row)
            store_row(machine.adjoint, row, (fma(weight, real, e), fma(weight, imag, f)))
