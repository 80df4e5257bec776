"""The `Parities` and `Marginal` steps.

`read_…` gives the outputs. `seed_…` starts the backward pass: the adjoint is the final state, with each row
weighted by the upstream gradients of the outputs that it counts towards.
"""

from typing import Any

from hqnn.engine.jit import routine
from hqnn.engine.kernels.arithmetic import collect, load_row, spread, store_row, xor_of
from hqnn.engine.kernels.flat_plan import Workspace
from hqnn.engine.lanes import Pointer, advance, fma, load, load_pair, paired, skip, store


@routine
def read_parities(workspace: Workspace, step: Any, state: Pointer) -> None:
    for index in range(1 << (step.bits - step.block_bits) if step.n_readings else 0):
        read_block(workspace, step, advance(state, 2 * index << step.block_bits), index)


@routine
def seed_parities(workspace: Workspace, step: Any, state: Pointer) -> None:
    for index in range(1 << (step.bits - step.block_bits)):
        first = 2 * index << step.block_bits
        seed_block(workspace, step, advance(state, first), advance(workspace.adjoint, first), index)


@routine
def read_block(workspace: Workspace, step: Any, block: Pointer, index: int) -> None:
    bits, sums = step.block_bits, workspace.sums
    for at in range(1 << bits):
        real, imag = load_row(block, at)
        store(sums, at, fma(real, real, imag * imag))
    collect(sums, bits, index, skip(workspace.integers, step.readings), step.n_readings, workspace.outputs)


@routine
def seed_block(workspace: Workspace, step: Any, block: Pointer, adjoint: Pointer, index: int) -> None:
    bits, sums = step.block_bits, workspace.sums
    spread(sums, bits, index, skip(workspace.integers, step.readings), step.n_readings, workspace.outputs)
    for at in range(1 << bits):
        weight = load(sums, at)
        store(adjoint, 2 * at, paired(weight, weight) * load_pair(block, 2 * at))


@routine
def read_marginal(workspace: Workspace, step: Any, state: Pointer) -> None:
    bits, inner, outputs = (
        step.block_bits,
        skip(workspace.integers, step.inner),
        advance(workspace.outputs, step.column),
    )
    for block in range(1 << (step.bits - bits)):
        base = xor_of(skip(workspace.integers, step.outer), block)
        for at in range(1 << bits):
            (real, imag), outcome = load_row(state, (block << bits) + at), base ^ inner[at]
            store(outputs, outcome, fma(real, real, fma(imag, imag, load(outputs, outcome))))


@routine
def seed_marginal(workspace: Workspace, step: Any, state: Pointer) -> None:
    bits, inner, outputs = (
        step.block_bits,
        skip(workspace.integers, step.inner),
        advance(workspace.outputs, step.column),
    )
    for block in range(1 << (step.bits - bits)):
        base = xor_of(skip(workspace.integers, step.outer), block)
        for at in range(1 << bits):
            row, weight = (block << bits) + at, load(outputs, base ^ inner[at])
            (real, imag), (e, f) = load_row(state, row), load_row(workspace.adjoint, row)
            store_row(workspace.adjoint, row, (fma(weight, real, e), fma(weight, imag, f)))
