"""Passes over eight pure states, one on each lane. An amplitude is two vectors, real and imaginary.

`(group - mask) & mask` steps through all indexes whose bits lie within `mask`, ending on 0 again.
"""

from hqnn.engine.jit import inlined, routine
from hqnn.engine.lanes import Pointer, Vector, fma, load, splat, store

Amplitude = tuple[Vector, Vector]


@inlined
def _at(state: Pointer, index: int) -> Amplitude:
    return load(state, 2 * index), load(state, 2 * index + 1)


@inlined
def _put(state: Pointer, index: int, value: Amplitude) -> None:
    store(state, 2 * index, value[0])
    store(state, 2 * index + 1, value[1])


@inlined
def _add_product(total: Amplitude, a: Amplitude, b: Amplitude) -> Amplitude:
    return fma(a[0], b[0], fma(-a[1], b[1], total[0])), fma(a[0], b[1], fma(a[1], b[0], total[1]))


@inlined
def _row_times(matrix: Pointer, row: int, four: tuple) -> Amplitude:
    (real, imag), (x, y) = _at(matrix, row), four[0]
    total = _add_product((fma(real, x, -imag * y), fma(real, y, imag * x)), _at(matrix, row + 1), four[1])
    return _add_product(_add_product(total, _at(matrix, row + 2), four[2]), _at(matrix, row + 3), four[3])


@inlined
def _four(state: Pointer, group: int, high: int, low: int) -> tuple:
    return (
        _at(state, group),
        _at(state, group + low),
        _at(state, group + high),
        _at(state, group + high + low),
    )


@routine
def join(state: Pointer, mask: int, bit: int) -> None:
    group, zero = 0, splat(state, 0)
    while True:
        _put(state, group + bit, (zero, zero))
        group = (group - mask) & mask
        if group == 0:
            return


@routine
def apply(state: Pointer, mask: int, high: int, low: int, matrix: Pointer) -> None:
    """Each lane has a 4×4 matrix of its own."""
    group = 0
    while True:
        four = _four(state, group, high, low)
        a, b = _row_times(matrix, 0, four), _row_times(matrix, 4, four)
        c, d = _row_times(matrix, 8, four), _row_times(matrix, 12, four)
        _put(state, group, a)
        _put(state, group + low, b)
        _put(state, group + high, c)
        _put(state, group + high + low, d)
        group = (group - mask) & mask
        if group == 0:
            return


@inlined
def _add_outer(total: Amplitude, a: Amplitude, b: Amplitude) -> Amplitude:
    return _add_product(total, a, (b[0], -b[1]))


@inlined
def _add_square(total: Vector, a: Amplitude) -> Vector:
    return fma(a[0], a[0], fma(a[1], a[1], total))


@routine
def pair_density(state: Pointer, mask: int, high: int, low: int, out: Pointer) -> None:
    """The upper triangle of the two qubits' density matrix."""
    aa = bb = cc = dd = zero = splat(state, 0)
    ab = ac = ad = bc = bd = cd = (zero, zero)
    group = 0
    while True:
        a, b, c, d = _four(state, group, high, low)
        aa, bb, cc, dd = _add_square(aa, a), _add_square(bb, b), _add_square(cc, c), _add_square(dd, d)
        ab, ac, ad = _add_outer(ab, a, b), _add_outer(ac, a, c), _add_outer(ad, a, d)
        bc, bd, cd = _add_outer(bc, b, c), _add_outer(bd, b, d), _add_outer(cd, c, d)
        group = (group - mask) & mask
        if group == 0:
            break
    for entry, square in enumerate((aa, bb, cc, dd)):
        _put(out, 5 * entry, (square, zero))
    for entry, value in ((1, ab), (2, ac), (3, ad), (6, bc), (7, bd), (11, cd)):
        _put(out, entry, value)


@routine
def weigh(state: Pointer, mask: int, bit: int, out: Pointer) -> None:
    """The squared norms of the two halves of the state."""
    clear = filled = splat(state, 0)
    group = 0
    while True:
        clear, filled = _add_square(clear, _at(state, group)), _add_square(filled, _at(state, group + bit))
        group = (group - mask) & mask
        if group == 0:
            break
    _put(out, 0, (clear, filled))


@routine
def collapse(state: Pointer, mask: int, bit: int, factors: Pointer) -> None:
    """Add up the two halves, each times its factor."""
    of_clear, of_filled = _at(factors, 0)
    group = 0
    while True:
        a, b = _at(state, group), _at(state, group + bit)
        _put(state, group, (fma(of_clear, a[0], of_filled * b[0]), fma(of_clear, a[1], of_filled * b[1])))
        group = (group - mask) & mask
        if group == 0:
            return
