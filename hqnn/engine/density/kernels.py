"""Replays a `FlatPlan` with one input on each vector lane.

Noise cannot be undone stably, so unlike an ideal adjoint pass this one keeps the states it will need on a
tape. The tape holds one segment of the plan, which is replayed from the state that was saved at its start.
"""

import numpy as np

from hqnn.engine.density import passes
from hqnn.engine.density.flat_plan import (
    COLUMNS,
    COUNT,
    EXCHANGE,
    FIRST,
    KIND,
    LINK,
    MASK,
    MIX,
    TAPE,
    X,
    Z,
)
from hqnn.engine.density.plan import FOLD, JOIN, LEAVE, READ, STRETCH
from hqnn.engine.density.stretches import MATRIX, PER_ROTATION, multiply_out, pass_on_slope
from hqnn.engine.jit import kernel, routine
from hqnn.engine.lanes import Pointer, advance, aligned, clear, data, load, skip, splat, store

Array = np.ndarray
SPARE = 24  # vectors, for a matrix and its gradient, or for `passes.mix`


@routine
def _evolve(plan: tuple, memory: tuple, outputs: Pointer, start: int, stop: int, record: bool) -> None:
    steps, links, which, pairs, scales, angles = plan
    columns, state, spare, tape = memory
    for index in range(start, stop):
        step = skip(steps, COLUMNS * index)
        kind, mask, z, x, first, count = step[KIND], step[MASK], step[Z], step[X], step[FIRST], step[COUNT]
        if kind <= LEAVE:
            taped = record and count > 0
            notes, spacing = (advance(tape, step[TAPE]), PER_ROTATION) if taped else (spare, 0)
            multiply_out(
                skip(links, 12 * step[LINK]), skip(which, first), count, angles, columns, notes, spacing
            )
            found = advance(notes, MATRIX + spacing * count)
            if kind == STRETCH:
                passes.stretch(state, mask, z, x, notes, found, taped)
            elif kind == JOIN:
                passes.join(state, mask, z, x, notes, found, taped)
            else:
                passes.leave(state, mask, z, x, notes, found, taped)
        elif kind == EXCHANGE:
            passes.exchange(state, mask, skip(pairs, 2 * first), skip(scales, first), count)
        elif kind == MIX:
            passes.mix(state, mask, skip(pairs, 2 * first), skip(scales, first), count, spare)
        elif kind == FOLD:
            passes.move(state, mask, z + x, z)
        elif kind == READ and not record:
            for pair in range(first, first + count):
                store(outputs, pairs[2 * pair + 1], load(state, pairs[2 * pair]))


@routine
def _go_back(plan: tuple, memory: tuple, upstream: Pointer, start: int, stop: int, out: Pointer) -> None:
    steps, links, which, pairs, scales, angles = plan
    columns, adjoint, spare, tape = memory
    slope = advance(spare, MATRIX)
    for index in range(stop - 1, start - 1, -1):
        step = skip(steps, COLUMNS * index)
        kind, mask, z, x, first, count = step[KIND], step[MASK], step[Z], step[X], step[FIRST], step[COUNT]
        if kind <= LEAVE:
            own, notes, taped = skip(links, 12 * step[LINK]), advance(tape, step[TAPE]), count > 0
            if not taped:
                notes = spare
                multiply_out(own, which, count, angles, columns, notes, count)
            found = advance(notes, MATRIX + PER_ROTATION * count)
            if kind == STRETCH:
                passes.stretch_back(adjoint, mask, z, x, notes, found, slope, taped)
            elif kind == JOIN:
                passes.join_back(adjoint, mask, z, x, notes, found, slope, taped)
            else:
                passes.leave_back(adjoint, mask, z, x, notes, found, slope, taped)
            pass_on_slope(own, skip(which, first), count, angles, slope, notes, out)
        elif kind == EXCHANGE:
            passes.exchange(adjoint, mask, skip(pairs, 2 * first), skip(scales, first), count)
        elif kind == MIX:
            first += count
            passes.mix(adjoint, mask, skip(pairs, 2 * first), skip(scales, first), step[LINK], spare)
        elif kind == FOLD:
            passes.move(adjoint, mask, z, z + x)
        elif kind == READ:
            for pair in range(first, first + count):
                entry = pairs[2 * pair]
                store(adjoint, entry, load(adjoint, entry) + load(upstream, pairs[2 * pair + 1]))
        else:
            store(adjoint, 0, splat(adjoint, 0))


@kernel
def replay(
    columns: Array,
    flat_plan: tuple,
    angle_terms: tuple,
    scratch: Array,
    saved: Array,
    outputs: Array,
    gradient: Array,
) -> None:
    """Fill `outputs`, or with room for a `gradient` take them as the upstream gradient and fill that.

    These and `columns` are (vectors, count, lanes). `saved` holds the state before each segment but the
    first, for each vector. Going forward it may be empty.
    """
    steps, links, which, pairs, scales, marginals, segments, sizes = flat_plan
    constants, firsts, sources, coefficients = angle_terms
    angles = data(constants), data(firsts), data(sources), data(coefficients)
    plan = data(steps), data(links), data(which), data(pairs), data(scales), angles
    size, last, is_forward = sizes[0], len(segments) - 2, len(gradient) == 0
    spare = aligned(scratch)
    state = advance(spare, SPARE)
    adjoint, tape = advance(state, size), advance(state, 2 * size)
    if not is_forward:
        clear(adjoint, size)
    for vector in range(len(columns)):
        own = advance(data(columns), vector * columns.shape[1])
        values = advance(data(outputs), vector * outputs.shape[1])
        states = advance(data(saved), vector * last * size)
        if is_forward:
            store(state, 0, splat(state, 1))
            for segment in range(last + 1):
                if segment and len(saved):
                    passes.copy(state, advance(states, (segment - 1) * size), size)
                _evolve(
                    plan, (own, state, spare, tape), values, segments[segment], segments[segment + 1], False
                )
        for marginal in range(len(marginals)):
            passes.to_distribution(advance(values, marginals[marginal, 0]), marginals[marginal, 1])
        if is_forward:
            continue
        for segment in range(last, -1, -1):
            start, stop = segments[segment], segments[segment + 1]
            if segment:
                passes.copy(advance(states, (segment - 1) * size), state, size)
            store(state, 0, splat(state, 1))
            _evolve(plan, (own, state, spare, tape), values, start, stop, True)
            out = advance(data(gradient), vector * columns.shape[1])
            _go_back(plan, (own, adjoint, spare, tape), values, start, stop, out)
