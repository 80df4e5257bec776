"""The kernel that takes a jet through a plan and back, one vector of inputs at a time."""

from functools import partial

import numpy as np

from hqnn.engine.jets.gates import Jet, multiply, note_entry_slopes, signs, turns, turns_back
from hqnn.engine.jets.plan import MATRIX, SIGNS, TURNS, JetPlan
from hqnn.engine.jit import Kernel, routine
from hqnn.engine.kernels.arithmetic import added_halves, collect, cos_sin, load_row, spread, store_row
from hqnn.engine.kernels.replay import from_lanes, replay, to_lanes
from hqnn.engine.lanes import (
    Pointer,
    advance,
    aligned,
    clear,
    data,
    fma,
    load,
    load_pair,
    paired,
    skip,
    splat,
    store,
    width,
)

_Ending = tuple[int, Pointer, int, Pointer, int, bool]  # the plan's outputs, as `_read` unpacks them
_GAP = 10  # vectors between a state's parts, which keeps them off each other's cache sets


def scratch_vectors(plan: JetPlan, order: int, n_columns: int, n_outputs: int) -> int:
    """How many vectors of `scratch` one call of `run_jets` needs, alignment included."""
    stride, n_gates = (2 << plan.bits) + _GAP, len(plan.axes)
    states = 2 + int((plan.steps[:, 0] == MATRIX).sum())
    return ((states * stride + n_gates) << order) + (order + 3) * n_gates + stride + n_columns + n_outputs + 2


@partial(Kernel, calls=[replay])  # it shares routines with that one
def run_jets(
    points: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    scratch: np.ndarray,
    moved: np.ndarray,
    wanted_values: int,
    wanted_gradients: int,
    start: int,
    stop: int,
    steps: np.ndarray,
    integers: np.ndarray,
    axes: np.ndarray,
    constants: np.ndarray,
    first_terms: np.ndarray,
    columns: np.ndarray,
    coefficients: np.ndarray,
    parities: np.ndarray,
    outcomes: np.ndarray,
    bits: int,
    n_angle_columns: int,
    gives_state: bool,
) -> None:
    """Run inputs `start` to `stop`. `points` is (1 + directions, batch, columns), the parameters first.

    It fills those parts of `values`, (parts, batch, outputs), whose bits are set in `wanted_values`, and so
    of `gradients`, (parts, batch, columns). These are the gradients of the values, weighted by `weights`.
    """
    (order, batch, n_columns), n_outputs, n_gates = points.shape, values.shape[2], len(axes)
    order, stride, n_amplitudes = order - 1, (2 << bits) + _GAP, n_columns - n_angle_columns
    size, state = stride << order, aligned(scratch)
    spare = advance(state, 2 * size)
    given = advance(spare, stride)
    outputs = advance(given, n_columns)
    cosines = advance(outputs, n_outputs)
    angles = advance(cosines, 2 * n_gates)
    slopes = advance(angles, (order + 1) * n_gates)
    jet = Jet(
        order, wanted_gradients, stride, n_gates, state, advance(state, size),
        angles, cosines, advance(cosines, n_gates), slopes, spare, data(axes), data(moved),
    )  # fmt: skip
    for first in range(start, stop, width(points)):
        inputs, saved = min(width(points), stop - first), advance(slopes, n_gates << order)
        clear(state, size)
        store(state, 0, splat(state, 1.0))
        moved[:] = 0
        for term in range(order + 1):
            to_lanes(given, n_columns, skip(data(points), (term * batch + first) * n_columns), inputs)
            bit = 1 << term >> 1
            _copy(advance(given, n_angle_columns), advance(state, bit * stride), n_amplitudes)
            for gate in range(n_gates):
                angle = splat(state, 0.0 if term else constants[gate])
                for at in range(first_terms[gate], first_terms[gate + 1]):
                    angle = fma(splat(state, coefficients[at]), load(given, columns[at]), angle)
                store(angles, term * n_gates + gate, angle)
                for lane in range(inputs if term else 0):
                    moved[gate] |= bit * (angles[(term * n_gates + gate) * width(points) + lane] != 0)
        for gate in range(n_gates):
            cos, sin = cos_sin(load(angles, gate) * splat(state, 0.5))
            store(cosines, gate, cos)
            store(jet.sines, gate, sin)

        for index in range(len(steps)):
            step = skip(data(steps), 6 * index)
            if step[0] == TURNS:
                turns(jet, step)
            elif step[0] == SIGNS:
                signs(jet, state, step)
            else:  # along a direction, a matrix need not stay unitary, so it cannot be undone
                _copy(state, saved, size if wanted_gradients else 0)
                saved = advance(saved, size)
                multiply(jet, state, step, data(integers), np.int64(0))
        ending = (bits, data(parities), len(parities), data(outcomes), len(outcomes), gives_state)
        for part in range(1 << order):
            if wanted_values >> part & 1:
                clear(outputs, n_outputs)
                _read(jet, part, outputs, ending)
                from_lanes(outputs, n_outputs, skip(data(values), (part * batch + first) * n_outputs), inputs)
        if not wanted_gradients:
            continue

        to_lanes(outputs, n_outputs, skip(data(weights), first * n_outputs), inputs)
        _seed(jet, outputs, ending)
        clear(slopes, n_gates << order)
        for index in range(len(steps) - 1, -1, -1):
            step = skip(data(steps), 6 * index)
            if step[0] == TURNS:
                turns_back(jet, step)
            elif step[0] == SIGNS:
                signs(jet, state, step)
                signs(jet, jet.adjoint, step)
            else:
                saved = advance(saved, -size)
                _copy(saved, state, size)
                note_entry_slopes(jet, step, data(integers))
                multiply(jet, jet.adjoint, step, data(integers), np.int64(1))
        for part in range(1 << order):
            if wanted_gradients >> part & 1:
                clear(given, n_angle_columns)
                _copy(advance(jet.adjoint, part * stride), advance(given, n_angle_columns), n_amplitudes)
                for gate in range(n_gates):
                    slope = load(slopes, part * n_gates + gate)
                    for at in range(first_terms[gate], first_terms[gate + 1]):
                        so_far = load(given, columns[at])
                        store(given, columns[at], fma(splat(state, coefficients[at]), slope, so_far))
                from_lanes(
                    given, n_columns, skip(data(gradients), (part * batch + first) * n_columns), inputs
                )


@routine
def _read(jet: Jet, part: int, outputs: Pointer, ending: _Ending) -> None:
    bits, parities, n_parities, outcomes, n_marginals, gives_state = ending
    if gives_state:
        for row in range(1 << bits):
            (a, b), (c, d) = (
                load_row(advance(jet.state, part * jet.stride), row),
                load_row(outputs, outcomes[row]),
            )
            store_row(outputs, outcomes[row], (a + c, b + d))
        return
    probabilities = jet.spare
    clear(probabilities, 1 << bits)
    for share in range(part + 1):
        left, right = advance(jet.state, share * jet.stride), advance(jet.state, (part ^ share) * jet.stride)
        for row in range(1 << bits if share & part == share else 0):
            product = added_halves(load_pair(left, 2 * row) * load_pair(right, 2 * row))
            store(probabilities, row, load(probabilities, row) + product)
    for at in range(n_marginals << bits):
        store(outputs, outcomes[at], load(outputs, outcomes[at]) + load(probabilities, at & (1 << bits) - 1))
    if n_parities:
        collect(probabilities, bits, np.int64(0), parities, n_parities, outputs)


@routine
def _seed(jet: Jet, weights: Pointer, ending: _Ending) -> None:
    """Start the adjoint as the gradient of the weighted outputs with respect to the final state."""
    bits, parities, n_parities, outcomes, n_marginals, gives_state = ending
    if gives_state:
        clear(jet.adjoint, jet.stride << jet.order)
        for row in range(1 << bits):
            store_row(jet.adjoint, row, load_row(weights, outcomes[row]))
        return
    spread(jet.spare, bits, np.int64(0), parities, n_parities, weights)
    for row in range(1 << bits):
        weight = load(jet.spare, row)
        for marginal in range(n_marginals):
            weight = weight + load(weights, outcomes[(marginal << bits) + row])
        doubled = paired(weight + weight, weight + weight)
        for part in range(1 << jet.order):
            at = part * jet.stride + 2 * row
            store(jet.adjoint, at, doubled * load_pair(jet.state, at))


@routine
def _copy(source: Pointer, target: Pointer, vectors: int) -> None:
    for index in range(vectors):
        store(target, index, load(source, index))
