"""One input's channels as Kraus operators, and the choice among them. Matrices are 4×4, row by row.

A channel's first operator K has at least the probability `floor` ≤ λ_min(K†K) on any state. So with that
probability it is applied without a look at the state, and only the rest, an event, needs a choice.
"""

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.lanes import Pointer, skip
from hqnn.engine.paulis import PAULIS
from hqnn.engine.trajectories.plan import (
    BASIS,
    COUNT,
    FIRST,
    KIND,
    KRAUS,
    LINK,
    N_KRAUS,
    NEGLIGIBLE,
    PLACE,
    PREPARATION,
    SIDE,
)

_TO_CHOI = np.einsum("iac,jdb->abcdij", PAULIS, PAULIS).reshape(16, 16)[:, 4:].copy() / 2
_DEPOLARISED_CHOI = np.eye(4).ravel() / 2  # what the transfer matrix's constant first row gives


@routine
def multiply(left: Pointer, right: Pointer, out: Pointer) -> None:
    """`out` may be `right`."""
    for column in range(4):
        a, b, c, d = right[column], right[4 + column], right[8 + column], right[12 + column]
        for row in range(0, 16, 4):
            out[row + column] = left[row] * a + left[row + 1] * b + left[row + 2] * c + left[row + 3] * d


@inlined
def set_identity(matrix: Pointer) -> None:
    for entry in range(16):
        matrix[entry] = entry % 5 == 0


@routine
def floor_of(operator: Pointer) -> float:
    """By Gershgorin's circles."""
    floor = 1.0
    for row in range(4):
        bound = 0.0
        for column in range(4):
            entry = 0j
            for inner in range(0, 16, 4):
                entry += operator[inner + row].conjugate() * operator[inner + column]
            bound += entry.real if row == column else -abs(entry.real) - abs(entry.imag)
        floor = min(floor, bound)
    return max(floor, 0.0)


@routine
def _embed(a: complex, b: complex, c: complex, d: complex, side: int, out: Pointer) -> None:
    """[[a, b], [c, d]] on one qubit of two."""
    for entry in range(16):
        out[entry] = 0
    own, other = 2 - side, 1 + side
    for corner in (0, 5 * other):
        out[corner], out[corner + own], out[corner + 4 * own], out[corner + 5 * own] = a, b, c, d


@routine
def _along(z: float, x: float, y: float) -> tuple[float, complex, complex]:
    """The length of a Bloch vector, and the amplitudes of the pure state that points its way."""
    length = np.sqrt(z * z + x * x + y * y)
    if length < NEGLIGIBLE:
        return length, 1 + 0j, 0j
    upper, lower = (complex(length + z), complex(x, y)) if z >= 0 else (complex(x, -y), complex(length - z))
    scale = 1 / np.sqrt(2 * length * (length + abs(z)))
    return length, upper * scale, lower * scale


@routine
def _factorise(transfer: Pointer, side: int, choi: Pointer, out: Pointer) -> None:
    """Pivoted Cholesky factors of the Choi matrix. For weak noise the first is nearly all of it."""
    for entry in range(16):
        total = complex(_DEPOLARISED_CHOI[entry])
        for term in range(12):
            total += _TO_CHOI[entry, term] * transfer[4 + term]
        choi[entry] = total
    for operator in range(4):
        pivot = 0
        for index in range(1, 4):
            pivot = index if choi[5 * index].real > choi[5 * pivot].real else pivot
        weight = choi[5 * pivot].real
        scale = 1 / np.sqrt(weight) if weight > NEGLIGIBLE else 0.0
        factor = (
            choi[pivot] * scale,
            choi[4 + pivot] * scale,
            choi[8 + pivot] * scale,
            choi[12 + pivot] * scale,
        )
        _embed(factor[0], factor[1], factor[2], factor[3], side, skip(out, 16 * operator))
        for entry in range(16):
            choi[entry] -= factor[entry >> 2] * factor[entry & 3].conjugate()


@routine
def unravel(
    channel: Pointer, rotations: tuple, columns: Pointer, kraus: Pointer, ones: Pointer, spare: tuple
) -> None:
    """Fill in a stretch's Kraus operators.

    The first stretch of a qubit only prepares one of two opposite states. The last only turns a basis, and
    `ones` gets the chance that each of its states is read as 1.
    """
    (links, which, constants, firsts, sources, coefficients), (transfer, choi) = rotations, spare
    link, out, side = skip(links, 16 * channel[LINK]), skip(kraus, 16 * channel[KRAUS]), channel[SIDE]
    for entry in range(16):
        transfer[entry] = link[entry]
    for rotation in range(channel[COUNT]):
        index = which[channel[FIRST] + rotation]
        angle = constants[index]
        for term in range(firsts[index], firsts[index + 1]):
            angle += coefficients[term] * columns[sources[term]]
        cos, sin = np.cos(angle), np.sin(angle)
        for column in range(8, 12):
            x, y = transfer[column], transfer[column + 4]
            transfer[column], transfer[column + 4] = cos * x - sin * y, sin * x + cos * y
        multiply(skip(link, 16 * rotation + 16), transfer, transfer)
    if channel[KIND] == PREPARATION:
        length, a, b = _along(
            transfer[4] + transfer[5], transfer[8] + transfer[9], transfer[12] + transfer[13]
        )
        kept, flipped = np.sqrt((1 + length) / 2), np.sqrt(max(1 - length, 0.0) / 2)
        c, d = -b.conjugate(), a.conjugate()
        _embed(kept * a, kept * c, kept * b, kept * d, side, out)
        _embed(flipped * c, flipped * a, flipped * d, flipped * b, side, skip(out, 16))
    elif channel[KIND] == BASIS:
        length, a, b = _along(transfer[5], transfer[6], transfer[7])
        _embed(a.conjugate(), b.conjugate(), -b, a, side, out)
        ones[2 * channel[PLACE]] = (1 - transfer[4] - length) / 2
        ones[2 * channel[PLACE] + 1] = (1 - transfer[4] + length) / 2
    else:
        _factorise(transfer, side, choi, out)


@routine
def weight_of(operator: Pointer, density: Pointer) -> float:
    """tr(K ρ K†), from the upper triangle of ρ."""
    total = 0.0
    for row in range(0, 16, 4):
        for first in range(4):
            own = operator[row + first]
            partial = 0.5 * density[5 * first].real * own.conjugate()
            for second in range(first + 1, 4):
                partial += density[4 * first + second] * operator[row + second].conjugate()
            total += (own * partial).real
    return 2 * total


@routine
def choose(
    channel: Pointer, kraus: Pointer, product: Pointer, density: Pointer, share: float, spare: Pointer
) -> None:
    """Multiply `product`, which has acted on `density` so far, by the operator that `share` falls on."""
    left, chosen = share * weight_of(product, density), channel[KRAUS]
    for operator in range(channel[KRAUS], channel[KRAUS] + channel[N_KRAUS]):
        multiply(skip(kraus, 16 * operator), product, spare)
        weight = weight_of(spare, density)
        chosen = operator if weight > 0 else chosen  # rounding may leave a little beyond the last
        left -= weight
        if left < 0:
            break
    multiply(skip(kraus, 16 * chosen), product, product)
