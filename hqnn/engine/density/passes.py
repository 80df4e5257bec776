"""One step's pass over a state, and its transpose over the adjoint.

`(group - mask) & mask` steps through all indexes whose bits lie within `mask`, ending on 0 again. The
adjoint is zero wherever an index has a bit that is not alive.
"""

from hqnn.engine.jit import inlined, routine
from hqnn.engine.lanes import Pointer, Vector, advance, clear, fma, load, splat, store

Four = tuple[Vector, Vector, Vector, Vector]


@inlined
def four(values: Pointer, first: int, z: int, x: int) -> Four:
    return load(values, first), load(values, first + z), load(values, first + x), load(values, first + z + x)


@inlined
def store_four(values: Pointer, first: int, z: int, x: int, entries: Four) -> None:
    store(values, first, entries[0])
    store(values, first + z, entries[1])
    store(values, first + x, entries[2])
    store(values, first + z + x, entries[3])


@inlined
def dot(row: Four, column: Four) -> Vector:
    return fma(row[0], column[0], fma(row[1], column[1], fma(row[2], column[2], row[3] * column[3])))


@inlined
def add_scaled(sums: Four, factor: Vector, row: Four) -> Four:
    return (
        fma(factor, row[0], sums[0]),
        fma(factor, row[1], sums[1]),
        fma(factor, row[2], sums[2]),
        fma(factor, row[3], sums[3]),
    )


@inlined
def times_row(identity: Vector, factor: Vector, row: Four) -> Four:
    return fma(factor, row[0], identity), factor * row[1], factor * row[2], factor * row[3]


@routine
def join(state: Pointer, mask: int, z: int, x: int, matrix: Pointer, tape: Pointer, record: bool) -> None:
    to_z, to_x, to_y = load(matrix, 0), load(matrix, 4), load(matrix, 8)
    group = 0
    while True:
        before = load(state, group)
        if record:
            store(tape, 0, before)
            tape = advance(tape, 1)
        store(state, group + z, to_z * before)
        store(state, group + x, to_x * before)
        store(state, group + z + x, to_y * before)
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def join_back(
    adjoint: Pointer, mask: int, z: int, x: int, matrix: Pointer, tape: Pointer, slope: Pointer, taped: bool
) -> None:
    to_z, to_x, to_y = load(matrix, 0), load(matrix, 4), load(matrix, 8)
    of_z = of_x = of_y = zero = splat(slope, 0)
    group = 0
    while True:
        di, dz, dx, dy = four(adjoint, group, z, x)
        if taped:
            before, tape = load(tape, 0), advance(tape, 1)
            of_z, of_x, of_y = fma(dz, before, of_z), fma(dx, before, of_x), fma(dy, before, of_y)
        store_four(adjoint, group, z, x, (fma(to_z, dz, fma(to_x, dx, fma(to_y, dy, di))), zero, zero, zero))
        group = (group - mask) & mask
        if group == 0:
            break
    clear(slope, 12)
    store(slope, 0, of_z)
    store(slope, 4, of_x)
    store(slope, 8, of_y)


@routine
def stretch(state: Pointer, mask: int, z: int, x: int, matrix: Pointer, tape: Pointer, record: bool) -> None:
    to_z, to_x, to_y = four(matrix, 0, 1, 2), four(matrix, 4, 1, 2), four(matrix, 8, 1, 2)
    group = 0
    while True:
        before = four(state, group, z, x)
        if record:
            store_four(tape, 0, 1, 2, before)
            tape = advance(tape, 4)
        store(state, group + z, dot(to_z, before))
        store(state, group + x, dot(to_x, before))
        store(state, group + z + x, dot(to_y, before))
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def stretch_back(
    adjoint: Pointer, mask: int, z: int, x: int, matrix: Pointer, tape: Pointer, slope: Pointer, taped: bool
) -> None:
    to_z, to_x, to_y = four(matrix, 0, 1, 2), four(matrix, 4, 1, 2), four(matrix, 8, 1, 2)
    zero = splat(slope, 0)
    of_z = of_x = of_y = (zero, zero, zero, zero)
    group = 0
    while True:
        di, dz, dx, dy = four(adjoint, group, z, x)
        if taped:
            before, tape = four(tape, 0, 1, 2), advance(tape, 4)
            of_z, of_x = add_scaled(of_z, dz, before), add_scaled(of_x, dx, before)
            of_y = add_scaled(of_y, dy, before)
        store_four(adjoint, group, z, x, add_scaled(add_scaled(times_row(di, dz, to_z), dx, to_x), dy, to_y))
        group = (group - mask) & mask
        if group == 0:
            break
    store_four(slope, 0, 1, 2, of_z)
    store_four(slope, 4, 1, 2, of_x)
    store_four(slope, 8, 1, 2, of_y)


@routine
def leave(state: Pointer, mask: int, z: int, x: int, matrix: Pointer, tape: Pointer, record: bool) -> None:
    to_z = four(matrix, 0, 1, 2)
    group = 0
    while True:
        before = four(state, group, z, x)
        if record:
            store_four(tape, 0, 1, 2, before)
            tape = advance(tape, 4)
        store(state, group + z, dot(to_z, before))
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def leave_back(
    adjoint: Pointer, mask: int, z: int, x: int, matrix: Pointer, tape: Pointer, slope: Pointer, taped: bool
) -> None:
    to_z, zero = four(matrix, 0, 1, 2), splat(slope, 0)
    of_z = (zero, zero, zero, zero)
    group = 0
    while True:
        dz = load(adjoint, group + z)
        if taped:
            of_z, tape = add_scaled(of_z, dz, four(tape, 0, 1, 2)), advance(tape, 4)
        store_four(adjoint, group, z, x, times_row(load(adjoint, group), dz, to_z))
        group = (group - mask) & mask
        if group == 0:
            break
    clear(slope, 12)
    store_four(slope, 0, 1, 2, of_z)


@routine
def exchange(state: Pointer, mask: int, pairs: Pointer, scales: Pointer, count: int) -> None:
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
def mix(state: Pointer, mask: int, pairs: Pointer, scales: Pointer, count: int, spare: Pointer) -> None:
    """`spare` has room for 16 vectors."""
    group, zero = 0, splat(state, 0)
    while True:
        entries, total, row = advance(state, group), zero, 0
        for term in range(count):
            total = fma(splat(state, scales[term]), load(entries, pairs[2 * term]), total)
            if pairs[2 * term + 1] >= 0:
                store(spare, row, total)
                total, row = zero, row + 1
        row = 0
        for term in range(count):
            if pairs[2 * term + 1] >= 0:
                store(entries, pairs[2 * term + 1], load(spare, row))
                row += 1
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def copy(source: Pointer, target: Pointer, count: int) -> None:
    for index in range(count):
        store(target, index, load(source, index))


@routine
def move(state: Pointer, mask: int, source: int, target: int) -> None:
    """Leaves zeros behind."""
    group = 0
    while True:
        store(state, group + target, load(state, group + source))
        store(state, group + source, splat(state, 0))
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def to_distribution(outputs: Pointer, size: int) -> None:
    """From the parity of each subset of some qubits to the probability of each outcome. Its own transpose."""
    half, bit = splat(outputs, 0.5), 1
    while bit < size:
        for low in range(size):
            if not low & bit:
                first, second = half * load(outputs, low), half * load(outputs, low + bit)
                store(outputs, low, first + second)
                store(outputs, low + bit, first - second)
        bit *= 2
