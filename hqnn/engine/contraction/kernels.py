"""Replays a `FlatPlan` with one input, or one shot, on each vector lane.

Only the environments are kept. Going back, each pass is run again for its own tensors, and then undone on
their gradients, which have the same addresses in a memory of their own.
"""

from functools import partial

import numpy as np

from hqnn.engine.contraction.flat_plan import (
    ADDED,
    COUNT,
    FIRST,
    FIRST_PLACE,
    KIND,
    LAST_PLACE,
    LINK,
    NOTES,
    SIZE,
    SOURCE,
    START,
    STOP,
    TARGET,
    WHAT,
    ZEROS,
)
from hqnn.engine.contraction.plan import DOT, DRAW, SPARSE, STRETCH
from hqnn.engine.density import kernels as density_kernels
from hqnn.engine.density.passes import (
    Four,
    add_scaled,
    copy,
    dot,
    four,
    scaled,
    store_four,
    times_row,
    to_distribution,
)
from hqnn.engine.density.stretches import MATRIX, PER_ROTATION, multiply_out, pass_on_slope
from hqnn.engine.jit import Kernel, inlined, routine
from hqnn.engine.lanes import (
    Pointer,
    Vector,
    advance,
    aligned,
    clear,
    data,
    fma,
    load,
    skip,
    splat,
    store,
    width,
)

Array = np.ndarray
_kernel = partial(Kernel, calls=[density_kernels.replay])  # it shares their routines


@inlined
def _at(pointers: tuple, offset: int) -> Four:
    return (
        load(pointers[0], offset),
        load(pointers[1], offset),
        load(pointers[2], offset),
        load(pointers[3], offset),
    )


@inlined
def _four_places(tensor: Pointer, places: Pointer) -> tuple:
    return (
        advance(tensor, places[0]),
        advance(tensor, places[2]),
        advance(tensor, places[4]),
        advance(tensor, places[6]),
    )


@routine
def _sparse(source: Pointer, target: Pointer, row: Pointer, tables: tuple) -> None:
    terms, scales, places = tables
    for place in range(row[FIRST_PLACE], row[LAST_PLACE], 4):
        sources, targets = (
            _four_places(source, skip(places, 2 * place)),
            _four_places(target, skip(places, 2 * place + 1)),
        )
        for term in range(row[START], row[STOP]):
            own, a, b = (
                skip(terms, 4 * term),
                splat(source, scales[2 * term]),
                splat(source, scales[2 * term + 1]),
            )
            if own[3] == ZEROS:
                total = a, a, a, a
            else:
                first = _at(sources, own[0])
                total = add_scaled(_at(targets, own[2]), a, first) if own[3] == ADDED else scaled(a, first)
                total = add_scaled(total, b, _at(sources, own[1]))
            at = own[2]
            store(targets[0], at, total[0])
            store(targets[1], at, total[1])
            store(targets[2], at, total[2])
            store(targets[3], at, total[3])


@routine
def _stretch(source: Pointer, target: Pointer, size: int, matrix: Pointer, transposed: bool) -> None:
    to_z, to_x, to_y = four(matrix, 0, 1, 2), four(matrix, 4, 1, 2), four(matrix, 8, 1, 2)
    count = size >> 2
    if transposed:
        for index in range(count):
            i, z, x, y = four(source, index, count, 2 * count)
            store_four(
                target,
                index,
                count,
                2 * count,
                add_scaled(add_scaled(times_row(i, z, to_z), x, to_x), y, to_y),
            )
    else:
        for index in range(count):
            own = four(source, index, count, 2 * count)
            store_four(
                target, index, count, 2 * count, (own[0], dot(to_z, own), dot(to_x, own), dot(to_y, own))
            )


@routine
def _add_outer(rows: Pointer, columns: Pointer, size: int, slope: Pointer) -> None:
    of_z, of_x, of_y = four(slope, 0, 1, 2), four(slope, 4, 1, 2), four(slope, 8, 1, 2)
    count = size >> 2
    for index in range(count):
        (_, z, x, y), own = four(rows, index, count, 2 * count), four(columns, index, count, 2 * count)
        of_z, of_x, of_y = add_scaled(of_z, z, own), add_scaled(of_x, x, own), add_scaled(of_y, y, own)
    store_four(slope, 0, 1, 2, of_z)
    store_four(slope, 4, 1, 2, of_x)
    store_four(slope, 8, 1, 2, of_y)


@inlined
def _inner(left: Pointer, right: Pointer, size: int) -> Vector:
    total = splat(left, 0)
    for index in range(size):
        total = fma(load(left, index), load(right, index), total)
    return total


@inlined
def _add_times(target: Pointer, factor: Vector, source: Pointer, size: int) -> None:
    for index in range(size):
        store(target, index, fma(factor, load(source, index), load(target, index)))


@routine
def _draw(both: Pointer, right: Pointer, size: int, drawn: Pointer, spare: Pointer) -> None:
    """`drawn` holds uniform numbers, and gets the bits."""
    total, z = _inner(both, right, size), _inner(advance(both, size), right, size)
    store(spare, 0, z / total)
    for lane in range(width(spare)):
        drawn[lane] = 2 * drawn[lane] >= 1 + spare[lane]
    sign = fma(splat(z, -2), load(drawn, 0), splat(z, 1))
    scale = splat(z, 1) / fma(sign, z, total)
    for index in range(size):
        store(both, index, scale * fma(sign, load(both, size + index), load(both, index)))


@routine
def _run(plan: tuple, memory: tuple, outputs: Pointer, start: int, stop: int) -> None:
    (operations, maps, tables, stretches), (notes, tensors) = plan, memory
    for index in range(start, stop):
        operation = skip(operations, 5 * index)
        kind, size, what = operation[KIND], operation[SIZE], operation[WHAT]
        source, target = advance(tensors, operation[SOURCE]), advance(tensors, operation[TARGET])
        if kind == SPARSE:
            _sparse(source, target, skip(maps, 4 * what), tables)
        elif kind == DOT:
            store(outputs, what, _inner(source, target, size))
        elif kind == DRAW:
            _draw(source, target, size, advance(outputs, what), advance(tensors, -1))
        else:
            _stretch(source, target, size, advance(notes, stretches[4 * what + NOTES]), kind != STRETCH)


@routine
def _undo(plan: tuple, memory: tuple, adjoints: Pointer, upstream: Pointer, start: int, stop: int) -> None:
    (operations, maps, tables, stretches), (notes, tensors) = plan, memory
    last = skip(operations, 5 * (stop - 1))
    if last[KIND] == SPARSE:
        clear(advance(adjoints, last[SOURCE]), 4 * last[SIZE])
    for index in range(stop - 1, start - 1, -1):
        operation = skip(operations, 5 * index)
        kind, size, what = operation[KIND], operation[SIZE], operation[WHAT]
        source, of_source = advance(tensors, operation[SOURCE]), advance(adjoints, operation[SOURCE])
        of_target = advance(adjoints, operation[TARGET])
        if kind == SPARSE:
            _sparse(of_target, of_source, skip(maps, 4 * what + 4), tables)
        elif kind == DOT:
            _add_times(of_source, load(upstream, what), advance(tensors, operation[TARGET]), size)
            _add_times(of_target, load(upstream, what), source, size)
        else:
            matrix = advance(notes, stretches[4 * what + NOTES])
            if stretches[4 * what + COUNT]:
                rows, columns = (of_target, source) if kind == STRETCH else (source, of_target)
                _add_outer(rows, columns, size, advance(matrix, -MATRIX))
            _stretch(of_target, of_source, size, matrix, kind == STRETCH)


@inlined
def _unpack(flat_plan: tuple, angle_terms: tuple, scratch: Array) -> tuple:
    operations, _, maps, terms, scales, places, stretches, links, which, _, sizes = flat_plan
    constants, firsts, sources, coefficients = angle_terms
    plan = data(operations), data(maps), (data(terms), data(scales), data(places)), data(stretches)
    angles = data(constants), data(firsts), data(sources), data(coefficients)
    notes = aligned(scratch)
    rotations = data(stretches), len(stretches), data(links), data(which), angles
    return plan, rotations, (notes, advance(notes, sizes[0] + sizes[1]))


@routine
def _begin(rotations: tuple, memory: tuple, columns: Pointer) -> None:
    (stretches, count, links, which, angles), (notes, tensors) = rotations, memory
    store(tensors, 0, splat(tensors, 1))
    for index in range(count):
        row = skip(stretches, 4 * index)
        own, matrix = skip(links, 12 * row[LINK]), advance(notes, row[NOTES])
        clear(advance(matrix, -MATRIX), MATRIX)
        multiply_out(own, skip(which, row[FIRST]), row[COUNT], angles, columns, matrix, PER_ROTATION)


@routine
def _pass_on(rotations: tuple, notes: Pointer, out: Pointer) -> None:
    stretches, count, links, which, angles = rotations
    for index in range(count):
        row = skip(stretches, 4 * index)
        own, matrix = skip(links, 12 * row[LINK]), advance(notes, row[NOTES])
        pass_on_slope(own, skip(which, row[FIRST]), row[COUNT], angles, advance(matrix, -MATRIX), matrix, out)


@_kernel
def replay(
    columns: Array,
    flat_plan: tuple,
    angle_terms: tuple,
    scratch: Array,
    saved: Array,
    outputs: Array,
    gradient: Array,
) -> None:
    """As `density.kernels.replay`, with the environments as what is `saved`."""
    plan, rotations, memory = _unpack(flat_plan, angle_terms, scratch)
    passes, marginals, (_, own, environments) = flat_plan[1], flat_plan[-2], flat_plan[-1]
    adjoints, is_forward = advance(memory[1], environments + own), len(gradient) == 0
    for vector in range(len(columns)):
        values = advance(data(outputs), vector * outputs.shape[1])
        kept = advance(data(saved), vector * environments)
        _begin(rotations, memory, advance(data(columns), vector * columns.shape[1]))
        if is_forward:
            _run(plan, memory, values, 0, passes[-1, 2])
            copy(memory[1], kept, environments if len(saved) else 0)
        for marginal in range(len(marginals)):
            to_distribution(advance(values, marginals[marginal, 0]), marginals[marginal, 1])
        if is_forward:
            continue
        copy(kept, memory[1], environments)
        clear(adjoints, environments)
        for index in range(len(passes) - 1, -1, -1):
            start, needed, stop = passes[index, 0], passes[index, 1], passes[index, 2]
            _run(plan, memory, values, start, needed)
            _undo(plan, memory, adjoints, values, start, stop)
        _pass_on(rotations, memory[0], advance(data(gradient), vector * columns.shape[1]))


@_kernel
def draw_bits(
    columns: Array, flat_plan: tuple, angle_terms: tuple, scratch: Array, shared: int, drawn: Array
) -> None:
    """Turn uniform numbers, (vectors, wires, lanes), into bits. All lanes of `columns` hold one input.

    The first `shared` passes are the same for all its shots.
    """
    plan, rotations, memory = _unpack(flat_plan, angle_terms, scratch)
    passes = flat_plan[1]
    _begin(rotations, memory, data(columns))
    _run(plan, memory, data(drawn), 0, passes[shared, 0])
    for vector in range(len(drawn)):
        _run(plan, memory, advance(data(drawn), vector * drawn.shape[1]), passes[shared, 0], passes[-1, 2])
