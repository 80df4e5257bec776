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


@inlined
def _by_fours(mask: int) -> tuple[int, int, int]:
    """The two lowest bits and the others. Where there are fewer, some of the four groups are the same."""
    low = mask & -mask
    high = (mask - low) & (low - mask)
    return low, high, mask - low - high


@inlined
def scaled(factor: Vector, row: Four) -> Four:
    return factor * row[0], factor * row[1], factor * row[2], factor * row[3]


@routine
def exchange(state: Pointer, mask: int, pairs: Pointer, scales: Pointer, count: int) -> None:
    """Its own transpose."""
    low, high, mask = _by_fours(mask)
    group = 0
    while True:
        entries = advance(state, group)
        for pair in range(count):
            one, other, scale = pairs[2 * pair], pairs[2 * pair + 1], splat(state, scales[pair])
            first, second = four(entries, one, low, high), four(entries, other, low, high)
            store_four(entries, one, low, high, scaled(scale, second))
            store_four(entries, other, low, high, scaled(scale, first))
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def mix(state: Pointer, mask: int, pairs: Pointer, scales: Pointer, rows: int, spare: Pointer) -> None:
    """The first `rows` pairs are a target and where its terms end. `spare` has room for 64 vectors."""
    low, high, mask = _by_fours(mask)
    group = 0
    while True:
        entries, term = advance(state, group), rows
        for row in range(rows):
            total = scaled(splat(state, scales[term]), four(entries, pairs[2 * term], low, high))
            term += 1
            while term < pairs[2 * row + 1]:
                total = add_scaled(
                    total, splat(state, scales[term]), four(entries, pairs[2 * term], low, high)
                )
                term += 1
            store_four(spare, 4 * row, 1, 2, total)
        for row in range(rows):
            store_four(entries, pairs[2 * row], low, high, four(spare, 4 * row, 1, 2))
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def gather(state: Pointer, mask: int, tile: Pointer) -> None:
    low, high, mask = _by_fours(mask)
    group = 0
    while True:
        store_four(tile, 0, 1, 2, four(state, group, low, high))
        group, tile = (group - mask) & mask, advance(tile, 4)
        if group == 0:
            return


@routine
def scatter(tile: Pointer, state: Pointer, mask: int) -> None:
    low, high, mask = _by_fours(mask)
    group = 0
    while True:
        store_four(state, group, low, high, four(tile, 0, 1, 2))
        group, tile = (group - mask) & mask, advance(tile, 4)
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
