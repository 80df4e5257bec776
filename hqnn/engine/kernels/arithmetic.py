"""Arithmetic on vectors of inputs: sines, and sums of parities by the Walsh-Hadamard transform.

Phases and expectations are both sums of ±values, with the sign set by a position's parity under a mask. The
transform does many such sums at once. `terms` points at (mask, index) pairs. A block is the 2**bits
positions whose higher bits are `high`.
"""

from math import factorial, pi

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.lanes import (
    Pair,
    Pointer,
    Vector,
    clear,
    fma,
    load,
    load_pair,
    lower,
    nearest,
    paired,
    parity,
    splat,
    store,
    swapped,
    upper,
    width,
)

Factor = tuple[Pair, Pair]  # a complex number, ready for `multiplied`

_SINE = np.array([(-1) ** k / factorial(2 * k + 1) for k in range(12)])
_SIGNS = np.array([1, -1], np.float32)
_COSINE = np.array([(-1) ** k / factorial(2 * k) for k in range(12)])


@inlined
def cos_sin_small(x: Vector) -> tuple[Vector, Vector]:
    """For |x| ≤ π/2, where the Taylor series reach rounding error in 7 terms (float32) or 12 (float64)."""
    last = 6 if width(x) == 8 else 11
    square, cos, sin = x * x, splat(x, _COSINE[last]), splat(x, _SINE[last])
    for k in range(last - 1, -1, -1):
        cos, sin = fma(cos, square, splat(x, _COSINE[k])), fma(sin, square, splat(x, _SINE[k]))
    return cos, sin * x


@inlined
def cos_sin(x: Vector) -> tuple[Vector, Vector]:
    periods = nearest(x * splat(x, 0.5 / pi))
    cos, sin = cos_sin_small(fma(periods, splat(x, -pi), x * splat(x, 0.5)))
    return (cos - sin) * (cos + sin), (sin + sin) * cos


@inlined
def times(real: Vector, imag: Vector, cos: Vector, sin: Vector) -> tuple[Vector, Vector]:
    """(real + i·imag)·(cos + i·sin)."""
    return fma(real, cos, -(imag * sin)), fma(real, sin, imag * cos)


@inlined
def as_factor(real: Vector, imag: Vector) -> Factor:
    return paired(real, real), paired(-imag, imag)


@inlined
def multiplied(row: Pair, factor: Factor) -> Pair:
    """`times`, for a row as one pair."""
    return fma(row, factor[0], swapped(row) * factor[1])


@inlined
def added_halves(pair: Pair) -> Vector:
    return lower(pair) + upper(pair)


@inlined
def phase_slope(row: Pair, adjoint: Pair) -> Vector:
    """Im(conj(adjoint)·row). Its parities are the slopes of the phases."""
    product = adjoint * swapped(row)
    return lower(product) - upper(product)


@inlined
def load_row(state: Pointer, row: int) -> tuple[Vector, Vector]:
    """A row is a vector of real parts and one of imaginary parts: one cache line."""
    return load(state, 2 * row), load(state, 2 * row + 1)


@inlined
def store_row(state: Pointer, row: int, value: tuple[Vector, Vector]) -> None:
    store(state, 2 * row, value[0])
    store(state, 2 * row + 1, value[1])


@inlined
def spaced(index: int, stride: int, gap: int) -> int:
    """The `index`-th position whose `gap` bits from `stride` upwards are zero."""
    low = index & (stride - 1)
    return ((index - low) << gap) + low


@inlined
def _butterfly(pair: Pair) -> Pair:
    return fma(pair, paired(splat(pair, 1.0), splat(pair, -1.0)), swapped(pair))


@routine
def _walsh(block: Pointer, bits: int, piece: int) -> None:
    """Transform the lowest `piece` bits. The lowest of all is within a pair, and goes with the next two."""
    if piece < 3:
        for at in range(0, 1 << bits if piece else 0, 2):
            store(block, at, _butterfly(load_pair(block, at)))
    for bit in range(1, piece - 1, 2):
        stride = 1 << bit
        for index in range(0, 1 << (bits - 2), 2):
            at = spaced(index, stride, 2)
            a, b = load_pair(block, at), load_pair(block, at + stride)
            c, d = load_pair(block, at + 2 * stride), load_pair(block, at + 3 * stride)
            if bit == 1:
                a, b, c, d = _butterfly(a), _butterfly(b), _butterfly(c), _butterfly(d)
            a, b, c, d = a + b, a - b, c + d, c - d
            store(block, at, a + c)
            store(block, at + stride, b + d)
            store(block, at + 2 * stride, a - c)
            store(block, at + 3 * stride, b - d)
    if piece and not piece & 1:
        stride = 1 << (piece - 1)
        for index in range(0, 1 << (bits - 1), 2):
            at = spaced(index, stride, 1)
            a, b = load_pair(block, at), load_pair(block, at + stride)
            store(block, at, a + b)
            store(block, at + stride, a - b)


@inlined
def _piece_bits(bits: int, count: int) -> int:
    """A transform costs each position a step per bit, and each term a step per piece."""
    return min(bits, 3 if count <= 2 else 5 if count <= 16 else 7)


@routine
def spread(block: Pointer, bits: int, high: int, terms: Pointer, count: int, values: Pointer) -> None:
    """Set each position of `block` to the sum over terms of ±values[index], by its parity under the mask."""
    clear(block, 1 << bits)
    piece = _piece_bits(bits, count)
    for term in range(count):
        mask, value = terms[2 * term], load(values, terms[2 * term + 1])
        for index in range(1 << (bits - piece)):
            at = (index << piece) + (mask & ((1 << piece) - 1))
            store(
                block, at, fma(_sign(block, mask & (high << bits | index << piece)), value, load(block, at))
            )
    _walsh(block, bits, piece)


@routine
def collect(block: Pointer, bits: int, high: int, terms: Pointer, count: int, sums: Pointer) -> None:
    """The transpose of `spread`: add each term's signed sum of `block`, which is spoiled, to sums[index]."""
    piece = _piece_bits(bits, count)
    _walsh(block, bits, piece)
    for term in range(count):
        mask, added = terms[2 * term], splat(block, 0.0)
        for index in range(1 << (bits - piece)):
            at = (index << piece) + (mask & ((1 << piece) - 1))
            added = fma(_sign(block, mask & (high << bits | index << piece)), load(block, at), added)
        store(sums, terms[2 * term + 1], load(sums, terms[2 * term + 1]) + added)


@inlined
def _sign(like: Pointer, bits: int) -> Vector:
    return splat(like, _SIGNS[parity(bits)])


@inlined
def xor_of(vectors: Pointer, chosen: int) -> int:
    """The XOR of vectors[i] over the set bits i of `chosen`."""
    result = bit = 0
    while chosen >> bit:
        result ^= vectors[bit] * (chosen >> bit & 1)
        bit += 1
    return result
