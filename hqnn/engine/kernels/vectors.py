"""Arithmetic on vectors of inputs: sines, and sums of parities by the Walsh-Hadamard transform.

`terms` points at (mask, index) pairs. A block is the 2**bits positions whose higher bits are `high`.
"""

from math import factorial, pi

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.lanes import Pointer, Vector, fma, load, nearest, parity, splat, store, width

_SINE = np.array([(-1) ** k / factorial(2 * k + 1) for k in range(12)])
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
    turns = nearest(x * splat(x, 0.5 / pi))
    cos, sin = cos_sin_small(fma(turns, splat(x, -pi), x * splat(x, 0.5)))
    return (cos - sin) * (cos + sin), (sin + sin) * cos


@inlined
def times(real: Vector, imag: Vector, cos: Vector, sin: Vector) -> tuple[Vector, Vector]:
    """(real + i·imag)·(cos + i·sin)."""
    return fma(real, cos, -(imag * sin)), fma(real, sin, imag * cos)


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


@routine
def clear(vectors: Pointer, count: int) -> None:
    for index in range(count):
        store(vectors, index, splat(vectors, 0.0))


@routine
def _walsh(block: Pointer, bits: int) -> None:
    for bit in range(0, bits - 1, 2):
        stride = 1 << bit
        for index in range(1 << (bits - 2)):
            at = spaced(index, stride, 2)
            a, b = load(block, at), load(block, at + stride)
            c, d = load(block, at + 2 * stride), load(block, at + 3 * stride)
            a, b, c, d = a + b, a - b, c + d, c - d
            store(block, at, a + c)
            store(block, at + stride, b + d)
            store(block, at + 2 * stride, a - c)
            store(block, at + 3 * stride, b - d)
    if bits & 1:
        stride = 1 << (bits - 1)
        for at in range(stride):
            a, b = load(block, at), load(block, at + stride)
            store(block, at, a + b)
            store(block, at + stride, a - b)


@routine
def spread(block: Pointer, bits: int, high: int, terms: Pointer, count: int, values: Pointer) -> None:
    """Set each position of `block` to the sum over terms of ±values[index], by its parity under the mask."""
    clear(block, 1 << bits)
    for term in range(count):
        mask, index = terms[2 * term], terms[2 * term + 1]
        sign, low = splat(block, 1 - 2 * parity(mask >> bits & high)), mask & ((1 << bits) - 1)
        store(block, low, fma(sign, load(values, index), load(block, low)))
    _walsh(block, bits)


@routine
def collect(block: Pointer, bits: int, high: int, terms: Pointer, count: int, sums: Pointer) -> None:
    """The transpose of `spread`: add each term's signed sum of `block`, which is spoiled, to sums[index]."""
    _walsh(block, bits)
    for term in range(count):
        mask, index = terms[2 * term], terms[2 * term + 1]
        sign, low = splat(block, 1 - 2 * parity(mask >> bits & high)), mask & ((1 << bits) - 1)
        store(sums, index, fma(sign, load(block, low), load(sums, index)))


@inlined
def xor_of(vectors: Pointer, chosen: int) -> int:
    """The XOR of vectors[i] over the set bits i of `chosen`."""
    result = bit = 0
    while chosen >> bit:
        result ^= vectors[bit] * (chosen >> bit & 1)
        bit += 1
    return result
