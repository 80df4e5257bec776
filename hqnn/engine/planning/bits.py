"""Linear algebra over bits. A vector is an integer, and XOR adds two.

CNOT gates map row numbers linearly in this sense, so any number of them is one list of `images`: what
becomes of each single bit.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import xor

import numpy as np


def image(images: Sequence[int], chosen: int) -> int:
    """The XOR of `images[i]` over the set bits i of `chosen`."""
    return reduce(xor, (each for bit, each in enumerate(images) if chosen >> bit & 1), 0)


def span(images: Sequence[int]) -> np.ndarray:
    """Entry j is `image(images, j)`."""
    table = np.zeros(1, np.int64)
    for each in images:
        table = np.concatenate([table, table ^ each])
    return table


def inverse(basis: Sequence[int]) -> list[int]:
    """The images that take a vector to its coordinates in `basis`, which spans all vectors of its length."""
    bits = len(basis)
    # Each row is a vector above its coordinates: eliminating one yields the other.
    table = independent((vector << bits | 1 << index for index, vector in enumerate(basis)), reduced=True)
    return [eliminate(1 << bits + bit, table) for bit in range(bits)]


def in_basis(mask: int, basis: Iterable[int]) -> int:
    """Bit i is the parity of the i-th vector of `basis` under `mask`."""
    return sum(((mask & vector).bit_count() & 1) << bit for bit, vector in enumerate(basis))


def eliminate(vector: int, rests: Iterable[int]) -> int:
    """What is left of `vector` once the leading bits of `rests` are cleared from it."""
    for rest in rests:
        vector = min(vector, vector ^ rest)
    return vector


def independent(vectors: Iterable[int], reduced: bool = False) -> list[int]:
    """The vectors that are no XOR of earlier ones; if `reduced`, what is left of each after elimination."""
    kept: list[int] = []
    rests: list[int] = []
    for vector in vectors:
        if rest := eliminate(vector, rests):
            kept.append(vector)
            rests.append(rest)
    return rests if reduced else kept


def smallest_basis(vectors: Iterable[int]) -> list[int]:
    """The smallest vectors with the same span, in rising order."""
    reduced: list[int] = []
    for vector in vectors:
        rest = eliminate(vector, reduced)
        reduced = [*(min(other, other ^ rest) for other in reduced), rest]
    return sorted(reduced)
