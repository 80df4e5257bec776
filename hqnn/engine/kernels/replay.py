"""The kernel that replays a plan for a range of inputs, one vector of them at a time."""

import numpy as np

from hqnn.engine.jit import kernel, routine
from hqnn.engine.kernels import flat_plan
from hqnn.engine.kernels.add_qubit import add_qubit, add_qubit_back
from hqnn.engine.kernels.angles import evaluate_angles, pass_on_slopes
from hqnn.engine.kernels.arithmetic import store_row
from hqnn.engine.kernels.flat_plan import BLOCK_ROWS, Workspace
from hqnn.engine.kernels.fused_ending import fused_ending, fused_ending_back
from hqnn.engine.kernels.lane_moves import stripe, swap_lanes, unstripe
from hqnn.engine.kernels.measure import read_marginal, read_parities, seed_marginal, seed_parities
from hqnn.engine.kernels.phases import fill_table
from hqnn.engine.kernels.rotate import rotate, rotate_back
from hqnn.engine.lanes import Pointer, advance, aligned, clear, data, skip, splat, transpose, width

FILL_TABLES, FORWARD, BACKWARD = range(3)


def scratch_vectors(sizes: np.ndarray) -> int:
    """How many vectors of `scratch` one call of `replay` needs, alignment included."""
    states = sizes[flat_plan.ALL_STATES] + sizes[flat_plan.LARGEST_STATE]
    return (
        int(5 * sizes[flat_plan.N_ANGLES] + sizes[flat_plan.MOST_TERMS] + sizes[flat_plan.N_OUTPUTS] + states)
        + 7 * BLOCK_ROWS
    )


@kernel
def replay(
    shared: np.ndarray,
    batched: np.ndarray,
    amplitudes: np.ndarray,
    steps: np.ndarray,
    integers: np.ndarray,
    angle_terms: np.ndarray,
    angle_values: np.ndarray,
    sizes: np.ndarray,
    tables: np.ndarray,
    kept: np.ndarray,
    n_kept: int,
    outputs: np.ndarray,
    shared_gradient: np.ndarray,
    batched_gradient: np.ndarray,
    amplitude_gradient: np.ndarray,
    scratch: np.ndarray,
    numbers: np.ndarray,
    mode: int,
    start: int,
    stop: int,
) -> None:
    """Run inputs `start` to `stop`; `start` is a multiple of the vector width.

    FORWARD writes `outputs`, and leaves the final states of the first `n_kept` vectors of inputs in `kept`.
    BACKWARD reads the upstream gradient from `outputs`, which may lack the last marginals, uses up `kept`,
    and adds to those gradients that are not empty. `amplitudes` holds real and imaginary parts alternately.
    `numbers` is integer scratch: one per lane, and two per term of a step.
    """
    lanes, n_angles, n_common = width(shared), sizes[flat_plan.N_ANGLES], sizes[flat_plan.N_COMMON_ANGLES]
    # The gaps keep the blocks off each other's cache sets.
    block = aligned(scratch)
    adjoint_block = advance(block, 2 * BLOCK_ROWS + 32)
    sums = advance(adjoint_block, 2 * BLOCK_ROWS + 16)
    adjoint = advance(sums, 2 * BLOCK_ROWS)
    spare_states = advance(adjoint, sizes[flat_plan.LARGEST_STATE])
    values = advance(spare_states, sizes[flat_plan.ALL_STATES])
    angles = advance(values, sizes[flat_plan.N_OUTPUTS])
    workspace = Workspace(
        data(integers), data(tables), angles, advance(angles, n_angles), advance(angles, 2 * n_angles),
        advance(angles, 3 * n_angles), advance(angles, 4 * n_angles),
        values, block, adjoint_block, sums, adjoint,
    )  # fmt: skip
    terms, coefficients, n_shared = data(angle_terms), data(angle_values), len(shared)
    rows, columns = data(numbers), outputs.shape[1]
    angle_sources = (terms, coefficients, data(shared), n_shared, data(batched), rows)
    evaluate_angles(workspace, np.int64(0), n_common, *angle_sources)
    if mode == FILL_TABLES:
        for step in steps:
            if step.table >= 0:
                fill_table(workspace, step, skip(rows, lanes))
        return

    clear(workspace.slopes, n_angles)
    for first in range(start, stop, lanes):
        inputs, is_kept = min(lanes, stop - first), first // lanes < n_kept
        states = (
            advance(aligned(kept), first // lanes * sizes[flat_plan.ALL_STATES]) if is_kept else spare_states
        )
        for lane in range(lanes):
            rows[lane] = (first + min(lane, inputs - 1)) * batched.shape[1]
        evaluate_angles(workspace, n_common, n_angles, *angle_sources)
        own_outputs, own_amplitudes = skip(data(outputs), first * columns), first * amplitudes.shape[1]
        if mode == FORWARD:
            clear(values, columns)
        if mode == FORWARD or not is_kept:
            for index, step in enumerate(steps):
                state = advance(states, step.state)
                if step.kind == flat_plan.ROTATE:
                    # A chain's first step runs the whole chain, one part of the state at a time.
                    for part in range(0 if step.before else 1 << (step.bits - step.part_bits)):
                        for link in range(index, index + step.after + 1):
                            rotate(workspace, steps[link], state, part)
                elif step.kind == flat_plan.ADD_QUBIT:
                    add_qubit(workspace, step, state)
                elif step.kind == flat_plan.SWAP_LANES:
                    swap_lanes(workspace, step, state)
                elif step.kind == flat_plan.STRIPE:
                    stripe(workspace, step, state)
                elif step.kind == flat_plan.START and step.bits:
                    to_lanes(state, 2 << step.bits, skip(data(amplitudes), own_amplitudes), inputs)
                elif step.kind == flat_plan.START:
                    store_row(state, np.int64(0), (splat(state, 1.0), splat(state, 0.0)))
                elif mode == FORWARD and step.kind == flat_plan.PARITIES:
                    read_parities(workspace, step, state)
                elif mode == FORWARD and step.kind == flat_plan.FUSED_ENDING:
                    fused_ending(workspace, step, state)
                elif mode == FORWARD:
                    read_marginal(workspace, step, state)
        if mode == FORWARD:
            from_lanes(values, columns, own_outputs, inputs)
            continue

        to_lanes(values, columns, own_outputs, inputs)
        for index in range(len(steps) - 1, -1, -1):
            step = steps[index]
            state = advance(states, step.state)
            if step.kind == flat_plan.ROTATE:
                for part in range(0 if step.after else 1 << (step.bits - step.part_bits)):
                    for link in range(index, index - step.before - 1, -1):
                        rotate_back(workspace, steps[link], state, part)
            elif step.kind == flat_plan.ADD_QUBIT:
                add_qubit_back(workspace, step, state)
            elif step.kind == flat_plan.SWAP_LANES:
                swap_lanes(workspace, step, state)
                swap_lanes(workspace, step, adjoint)
            elif step.kind == flat_plan.STRIPE:
                unstripe(workspace, step, state, np.float64(1))
                unstripe(workspace, step, adjoint, 1 / lanes)
            elif step.kind == flat_plan.FUSED_ENDING:
                fused_ending_back(workspace, step, state)
            elif step.kind == flat_plan.PARITIES:
                seed_parities(workspace, step, state)
            elif step.kind == flat_plan.MARGINAL and step.column < columns:
                seed_marginal(workspace, step, state)
            elif step.kind == flat_plan.START and step.bits and amplitude_gradient.size:
                _add_from_lanes(
                    adjoint, 2 << step.bits, skip(data(amplitude_gradient), own_amplitudes), inputs
                )
        # Sums over inputs end at fixed places, so that rounding does not depend on the threads.
        portion, place = divmod(first // lanes, sizes[flat_plan.VECTORS_PER_PORTION])
        ends_portion = place + 1 == sizes[flat_plan.VECTORS_PER_PORTION] or first + lanes >= stop
        pass_on_slopes(
            workspace, 0 if ends_portion else n_common, n_angles, terms, coefficients,
            skip(data(shared_gradient), portion * n_shared), n_shared,
            data(batched_gradient), rows, inputs if batched_gradient.size else 0,
        )  # fmt: skip


@routine
def to_lanes(vectors: Pointer, columns: int, table: Pointer, inputs: int) -> None:
    """Lanes beyond `inputs` get zeros."""
    lanes = width(vectors)
    for column in range(columns):
        for lane in range(lanes):
            vectors[column * lanes + lane] = table[lane * columns + column] if lane < inputs else 0.0


@routine
def from_lanes(vectors: Pointer, columns: int, table: Pointer, inputs: int) -> None:
    lanes = width(vectors)
    whole = columns - columns % lanes if inputs == lanes else 0
    for column in range(0, whole, lanes):
        transpose(advance(vectors, column), skip(table, column), columns)
    for column in range(whole, columns):
        for lane in range(lanes):
            if lane < inputs:
                table[lane * columns + column] = vectors[column * lanes + lane]


@routine
def _add_from_lanes(vectors: Pointer, columns: int, table: Pointer, inputs: int) -> None:
    for lane in range(inputs):
        for column in range(columns):
            table[lane * columns + column] += vectors[column * width(vectors) + lane]
