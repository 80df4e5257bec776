"""Replays a `DensityPlan` with one input on each vector lane.

Noise cannot be undone stably, so unlike an ideal adjoint pass this one keeps the states it will need on a
tape. `(group - mask) & mask` steps through all indexes whose bits lie within `mask`, ending on 0 again.
"""

import numpy as np

from hqnn.engine.density.plan import COUNT, FIRST, IS_COUPLING, LINK, MASK, STRIDE, TAPE
from hqnn.engine.jit import inlined, kernel, routine
from hqnn.engine.lanes import Pointer, Vector, advance, aligned, clear, data, fma, load, skip, splat, store

Array = np.ndarray
Four = tuple[Vector, Vector, Vector, Vector]


@inlined
def _four(values: Pointer, first: int, stride: int) -> Four:
    return (
        load(values, first),
        load(values, first + stride),
        load(values, first + 2 * stride),
        load(values, first + 3 * stride),
    )


@inlined
def _dot(row: Four, column: Four) -> Vector:
    return fma(row[0], column[0], fma(row[1], column[1], fma(row[2], column[2], row[3] * column[3])))


@inlined
def _mix(link: Pointer, stride: int, z: Vector, x: Vector, y: Vector) -> Vector:
    """Three of a link's numbers, `stride` apart, as weights."""
    return fma(splat(z, link[0]), z, fma(splat(z, link[stride]), x, splat(z, link[2 * stride]) * y))


@inlined
def _mix_transposed(link: Pointer, z: Vector, x: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    return _mix(skip(link, 1), 4, z, x, y), _mix(skip(link, 2), 4, z, x, y), _mix(skip(link, 3), 4, z, x, y)


@routine
def _multiply_out(links: Pointer, rotations: Pointer, count: int, matrix: Pointer, rotated: Pointer) -> None:
    """Multiply a step's links and rotations into `matrix`, 3×4, noting its X and Y rows after each RZ."""
    for entry in range(12):
        store(matrix, entry, splat(matrix, links[entry]))
    for rotation in range(count):
        cos, sin, link = (
            load(rotations, 2 * rotation),
            load(rotations, 2 * rotation + 1),
            skip(links, 12 * rotation + 12),
        )
        for column in range(4):
            z, x, y = load(matrix, column), load(matrix, 4 + column), load(matrix, 8 + column)
            x, y = cos * x - sin * y, sin * x + cos * y
            store(rotated, 8 * rotation + column, x)
            store(rotated, 8 * rotation + 4 + column, y)
            for row in range(0, 12, 4):
                value = _mix(skip(link, row + 1), 1, z, x, y)
                store(matrix, row + column, value + splat(z, link[row]) if column == 0 else value)


@routine
def _rotation_slopes(
    links: Pointer, rotations: Pointer, count: int, slope: Pointer, rotated: Pointer, out: Pointer
) -> None:
    """From the gradient of a step's matrix, in `slope`, to that of its rotations."""
    for rotation in range(count - 1, -1, -1):
        cos, sin, link = (
            load(rotations, 2 * rotation),
            load(rotations, 2 * rotation + 1),
            skip(links, 12 * rotation + 12),
        )
        total = splat(out, 0)
        for column in range(4):
            z, x, y = load(slope, column), load(slope, 4 + column), load(slope, 8 + column)
            z, x, y = _mix_transposed(link, z, x, y)
            total = fma(y, load(rotated, 8 * rotation + column), total)
            total = total - x * load(rotated, 8 * rotation + 4 + column)
            store(slope, column, z)
            store(slope, 4 + column, cos * x + sin * y)
            store(slope, 8 + column, cos * y - sin * x)
        store(out, rotation, total)


@routine
def _apply(state: Pointer, mask: int, stride: int, matrix: Pointer, tape: Pointer, record: bool) -> None:
    z, x, y = _four(matrix, 0, 1), _four(matrix, 4, 1), _four(matrix, 8, 1)
    group = 0
    while True:
        before = _four(state, group, stride)
        if record:
            for entry in range(4):
                store(tape, entry, before[entry])
            tape = advance(tape, 4)
        store(state, group + stride, _dot(z, before))
        store(state, group + 2 * stride, _dot(x, before))
        store(state, group + 3 * stride, _dot(y, before))
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def _apply_transposed(state: Pointer, mask: int, stride: int, matrix: Pointer) -> None:
    z, x, y = _four(matrix, 0, 1), _four(matrix, 4, 1), _four(matrix, 8, 1)
    group = 0
    while True:
        i, dz, dx, dy = _four(state, group, stride)
        store(state, group, fma(z[0], dz, fma(x[0], dx, fma(y[0], dy, i))))
        store(state, group + stride, fma(z[1], dz, fma(x[1], dx, y[1] * dy)))
        store(state, group + 2 * stride, fma(z[2], dz, fma(x[2], dx, y[2] * dy)))
        store(state, group + 3 * stride, fma(z[3], dz, fma(x[3], dx, y[3] * dy)))
        group = (group - mask) & mask
        if group == 0:
            return


@inlined
def _add_scaled(sums: Four, factor: Vector, row: Four) -> Four:
    return (
        fma(factor, row[0], sums[0]),
        fma(factor, row[1], sums[1]),
        fma(factor, row[2], sums[2]),
        fma(factor, row[3], sums[3]),
    )


@routine
def _matrix_slope(adjoint: Pointer, mask: int, stride: int, tape: Pointer, slope: Pointer) -> None:
    zero = splat(slope, 0)
    z = x = y = (zero, zero, zero, zero)
    group = 0
    while True:
        before = _four(tape, 0, 1)
        tape = advance(tape, 4)
        z = _add_scaled(z, load(adjoint, group + stride), before)
        x = _add_scaled(x, load(adjoint, group + 2 * stride), before)
        y = _add_scaled(y, load(adjoint, group + 3 * stride), before)
        group = (group - mask) & mask
        if group == 0:
            break
    for column in range(4):
        store(slope, column, z[column])
        store(slope, 4 + column, x[column])
        store(slope, 8 + column, y[column])


@routine
def _couple(state: Pointer, mask: int, pairs: Pointer, scales: Pointer, count: int) -> None:
    """Its own transpose."""
    group = 0
    while True:
        entries = advance(state, group)
        for pair in range(count):
            one, other, scale = pairs[2 * pair], pairs[2 * pair + 1], splat(state, scales[pair])
            first, second = load(entries, one), load(entries, other)
            store(entries, one, second * scale)
            store(entries, other, first * scale)
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def _evolve(plan: tuple, rotations: Pointer, memory: tuple, size: int, record_from: int, stop: int) -> None:
    """From the start to step `stop`."""
    steps, links, pairs, scales = plan
    state, matrices, rotated, tape = memory
    clear(state, size)
    store(state, 0, splat(state, 1))
    for index in range(stop):
        step = skip(steps, (TAPE + 1) * index)
        first, count = step[FIRST], step[COUNT]
        if step[IS_COUPLING]:
            _couple(state, step[MASK], skip(pairs, 2 * first), skip(scales, first), count)
            continue
        matrix = advance(matrices, 12 * index)
        _multiply_out(
            skip(links, 12 * step[LINK]),
            advance(rotations, 2 * first),
            count,
            matrix,
            advance(rotated, 8 * first),
        )
        record = count > 0 and index >= record_from
        _apply(state, step[MASK], step[STRIDE], matrix, advance(tape, step[TAPE]), record)


@inlined
def _memory(scratch: Array, size: int, n_steps: int, n_rotations: int) -> tuple:
    state = aligned(scratch)
    matrices = advance(state, size)
    rotated = advance(matrices, 12 * n_steps)
    return state, matrices, rotated, advance(rotated, 8 * n_rotations)


def scratch_vectors(size: int, n_steps: int, n_rotations: int, tape_entries: int | None) -> int:
    """The scratch memory of `forward`, or with a tape of `backward`, with room to align it."""
    return (
        2 + size + 12 * n_steps + 8 * n_rotations + (0 if tape_entries is None else tape_entries + size + 12)
    )


@kernel
def forward(rotations: Array, arrays: tuple, readout: Array, size: int, scratch: Array, out: Array) -> None:
    """`rotations` is (vectors, rotations, cos and sin, lanes), and `out` (vectors, readout, lanes)."""
    steps, links, pairs, scales = arrays
    plan = data(steps), data(links), data(pairs), data(scales)
    memory = _memory(scratch, size, len(steps), rotations.shape[1])
    for vector in range(len(rotations)):
        _evolve(plan, data(rotations[vector]), memory, size, len(steps), len(steps))
        for index in range(len(readout)):
            store(data(out), vector * len(readout) + index, load(memory[0], readout[index]))


@kernel
def backward(
    rotations: Array,
    arrays: tuple,
    readout: Array,
    size: int,
    segments: Array,
    upstream: Array,
    scratch: Array,
    out: Array,
) -> None:
    """From `upstream`, (vectors, readout, lanes), to the angles' gradient, (vectors, rotations, lanes)."""
    steps, links, pairs, scales = arrays
    plan = data(steps), data(links), data(pairs), data(scales)
    state, matrices, rotated, adjoint = _memory(scratch, size, len(steps), rotations.shape[1])
    slope, tape = advance(adjoint, size), advance(adjoint, size + 12)
    for vector in range(len(rotations)):
        own, slopes = data(rotations[vector]), data(out[vector])
        clear(adjoint, size)
        for index in range(len(readout)):
            store(adjoint, readout[index], load(data(upstream), vector * len(readout) + index))
        for segment in range(len(segments) - 1, 0, -1):
            start, stop = segments[segment - 1], segments[segment]
            _evolve(plan, own, (state, matrices, rotated, tape), size, start, stop)
            for index in range(stop - 1, start - 1, -1):
                step = skip(plan[0], (TAPE + 1) * index)
                mask, first, count = step[MASK], step[FIRST], step[COUNT]
                if step[IS_COUPLING]:
                    _couple(adjoint, mask, skip(plan[2], 2 * first), skip(plan[3], first), count)
                    continue
                if count:
                    _matrix_slope(adjoint, mask, step[STRIDE], advance(tape, step[TAPE]), slope)
                    own_links, noted = skip(plan[1], 12 * step[LINK]), advance(rotated, 8 * first)
                    _rotation_slopes(
                        own_links, advance(own, 2 * first), count, slope, noted, advance(slopes, first)
                    )
                _apply_transposed(adjoint, mask, step[STRIDE], advance(matrices, 12 * index))
