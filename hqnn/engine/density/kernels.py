"""Replays a `FlatPlan` with one input on each vector lane.

Noise cannot be undone stably, so unlike an ideal adjoint pass this one keeps the states it will need on a
tape. The tape holds one segment of the plan, which is replayed from the state that was saved at its start.
A group of steps on tiles notes only the state it found, and replays each tile on a short tape of its own.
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
    TILES,
    X,
    Z,
)
from hqnn.engine.density.plan import FOLD, JOIN, LEAVE, LOAD, READ, STRETCH
from hqnn.engine.density.stretches import MATRIX, PER_ROTATION, multiply_out, pass_on_slope
from hqnn.engine.density.tiling import TILE_BITS
from hqnn.engine.jit import kernel, routine
from hqnn.engine.lanes import Pointer, advance, aligned, clear, data, load, skip, splat, store

Array = np.ndarray
SPARE = 64  # vectors, for a matrix and its gradient, or for `passes.mix`
_TILE = 1 << TILE_BITS


@routine
def _evolve(
    plan: tuple, given: tuple, state: Pointer, tape: Pointer, start: int, stop: int, record: bool
) -> int:
    """Up to `stop` or the next step on tiles, whose number it returns."""
    (steps, links, which, pairs, scales, angles), (columns, outputs, spare) = plan, given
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
        elif kind == TILES:
            return index
        elif kind == FOLD:
            passes.move(state, mask, z + x, z)
        elif kind == LOAD:
            passes.copy(advance(columns, first), state, mask + 1)
        elif kind == READ and not record:
            for pair in range(first, first + count):
                store(outputs, pairs[2 * pair + 1], load(state, pairs[2 * pair]))
    return stop


@routine
def _go_back(
    plan: tuple, given: tuple, adjoint: Pointer, tape: Pointer, start: int, stop: int, out: Pointer
) -> int:
    """Down to `start` or to just after a step on tiles, which it returns."""
    (steps, links, which, pairs, scales, angles), (columns, upstream, spare) = plan, given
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
            passes.mix(adjoint, mask, skip(pairs, 2 * z), skip(scales, z), x, spare)
        elif kind == TILES:
            return index + 1
        elif kind == FOLD:
            passes.move(adjoint, mask, z, z + x)
        elif kind == LOAD:
            for entry in range(mask + 1):
                store(out, first + entry, load(out, first + entry) + load(adjoint, entry))
            clear(adjoint, mask + 1)
        elif kind == READ:
            for pair in range(first, first + count):
                entry = pairs[2 * pair]
                store(adjoint, entry, load(adjoint, entry) + load(upstream, pairs[2 * pair + 1]))
        else:
            store(adjoint, 0, splat(adjoint, 0))
    return start


@routine
def _segment(
    plan: tuple, given: tuple, state: Pointer, tape: Pointer, start: int, stop: int, record: bool
) -> None:
    tile = advance(given[2], SPARE)
    while True:
        start = _evolve(plan, given, state, tape, start, stop, record) + 1
        if start > stop:
            return
        step = skip(plan[0], COLUMNS * (start - 1))
        group, noted = 0, advance(tape, step[TAPE])
        while True:
            passes.gather(advance(state, group), step[Z], tile)
            if record and step[X]:
                passes.copy(tile, noted, _TILE)
            _evolve(plan, given, tile, tile, step[FIRST], step[FIRST] + step[COUNT], np.bool_(False))
            passes.scatter(tile, advance(state, group), step[Z])
            group, noted = (group - step[MASK]) & step[MASK], advance(noted, _TILE)
            if group == 0:
                break


@routine
def _segment_back(
    plan: tuple, given: tuple, adjoint: Pointer, tape: Pointer, start: int, stop: int, out: Pointer
) -> None:
    tile, tile_tape = advance(given[2], SPARE), advance(given[2], SPARE + _TILE)
    while True:
        stop = _go_back(plan, given, adjoint, tape, start, stop, out) - 1
        if stop < start:
            return
        step = skip(plan[0], COLUMNS * stop)
        group, noted = 0, advance(tape, step[TAPE])
        while True:
            if step[X]:
                passes.copy(noted, tile, _TILE)
                _evolve(plan, given, tile, tile_tape, step[FIRST], step[X], np.bool_(True))
            passes.gather(advance(adjoint, group), step[Z], tile)
            _go_back(plan, given, tile, tile_tape, step[FIRST], step[FIRST] + step[COUNT], out)
            passes.scatter(tile, advance(adjoint, group), step[Z])
            group, noted = (group - step[MASK]) & step[MASK], advance(noted, _TILE)
            if group == 0:
                break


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
    steps, links, which, pairs, scales, marginals, segments, (size, _, tile, tile_tape) = flat_plan
    constants, firsts, sources, coefficients = angle_terms
    angles = data(constants), data(firsts), data(sources), data(coefficients)
    plan = data(steps), data(links), data(which), data(pairs), data(scales), angles
    last, is_backward = len(segments) - 2, len(gradient) > 0
    state = advance(aligned(scratch), SPARE + tile + tile_tape)
    adjoint, tape = advance(state, size), advance(state, 2 * size)
    clear(adjoint, size * is_backward)
    for vector in range(len(columns)):
        values = advance(data(outputs), vector * outputs.shape[1])
        given = advance(data(columns), vector * columns.shape[1]), values, aligned(scratch)
        states = advance(data(saved), (vector * last - 1) * size)
        store(state, 0, splat(state, 1))
        for segment in range(0 if is_backward else last + 1):
            if segment and len(saved):
                passes.copy(state, advance(states, segment * size), size)
            _segment(plan, given, state, tape, segments[segment], segments[segment + 1], is_backward)
        for marginal in range(len(marginals)):
            passes.to_distribution(advance(values, marginals[marginal, 0]), marginals[marginal, 1])
        for segment in range(last if is_backward else -1, -1, -1):
            start, stop = segments[segment], segments[segment + 1]
            if segment:
                passes.copy(advance(states, segment * size), state, size)
            _segment(plan, given, state, tape, start, stop, is_backward)
            out = advance(data(gradient), vector * columns.shape[1])
            _segment_back(plan, given, adjoint, tape, start, stop, out)
