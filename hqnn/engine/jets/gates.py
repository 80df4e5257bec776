"""Gates on a jet: a state together with its mixed derivatives along some directions.

Part p of a jet is the derivative along those directions whose bits are set in p, so part 0 is the state. A
product's part p is the sum, over the ways to split p in two, of the factors' parts.
"""

from typing import Any, NamedTuple

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.arithmetic import load_row, store_row, times
from hqnn.engine.lanes import (
    Pair,
    Pointer,
    Vector,
    advance,
    fma,
    load,
    load_pair,
    lower,
    paired,
    parity,
    skip,
    splat,
    splat_pair,
    store,
    swapped,
    upper,
)

Turn = tuple[Vector, Vector, Vector, Vector]  # w, x, y and z of the matrix w - i(xX + yY + zZ)
Matrix = tuple[Pair, Pair, Pair, Pair]
Rows = tuple[Pair, Pair]
Bloch = tuple[Vector, Vector, Vector]


class Jet(NamedTuple):
    """What the kernel keeps for one vector of inputs."""

    order: int  # the number of directions
    wanted: int  # bit p is set if part p of the gradient is needed
    stride: int  # vectors from one part of a state to the next
    n_gates: int
    state: Pointer
    adjoint: Pointer
    angles: Pointer  # each gate's, then its speed along each direction
    cosines: Pointer  # of half the angles
    sines: Pointer
    slopes: Pointer  # for each part, each gate's
    spare: Pointer
    axes: Pointer
    moved: Pointer  # for each gate, a bit for each direction that changes it


@inlined
def _two_rows(index: int, mask: int, flip: int) -> tuple[int, int]:
    """The `index`-th two rows that differ in one wire alone, first the one where it is 0."""
    row = index + (index & -(flip & -flip))  # a 0 is put in at the lowest bit of `flip`
    row ^= flip * parity(row & mask)
    return row, row ^ flip


@inlined
def _as_matrix(turn: Turn) -> Matrix:
    """The factors of a row, and of the row with its real and imaginary parts swapped."""
    w, x, y, z = turn
    return paired(w, w), paired(x, -x), paired(y, y), paired(z, -z)


@inlined
def _load_two(state: Pointer, zero: int, one: int) -> Rows:
    return load_pair(state, 2 * zero), load_pair(state, 2 * one)


@inlined
def _store_two(state: Pointer, zero: int, one: int, rows: Rows) -> None:
    store(state, 2 * zero, rows[0])
    store(state, 2 * one, rows[1])


@inlined
def _turned(matrix: Matrix, rows: Rows) -> Rows:
    (w, x, y, z), (u, v) = matrix, rows
    swapped_u, swapped_v = swapped(u), swapped(v)
    return (
        fma(w, u, fma(z, swapped_u, fma(x, swapped_v, -y * v))),
        fma(w, v, fma(-z, swapped_v, fma(x, swapped_u, y * u))),
    )


@routine
def _turn(jet: Jet, step: Any, turn: Turn) -> None:
    pairs, mask, flip, matrix = 1 << (step[1] - 1), step[4], step[5], _as_matrix(turn)
    for part in range(1 << jet.order):
        state = advance(jet.state, part * jet.stride)
        for index in range(pairs):
            zero, one = _two_rows(index, mask, flip)
            _store_two(state, zero, one, _turned(matrix, _load_two(state, zero, one)))


@routine
def _move(jet: Jet, states: Pointer, step: Any, gate: int, factor: float) -> None:
    """What a rotation adds to the derivatives, since its angle changes along the directions."""
    pairs, mask, flip, nothing = 1 << (step[1] - 1), step[4], step[5], splat(states, 0.0)
    for direction in range(jet.order if jet.moved[gate] else 0):
        speed = load(jet.angles, (direction + 1) * jet.n_gates + gate) * splat(states, factor)
        matrix = _as_matrix(_about(jet.axes[gate], nothing, speed))
        for part in range(1 << jet.order):
            if (part & jet.moved[gate]) >> direction & 1:
                source = advance(states, (part ^ 1 << direction) * jet.stride)
                target = advance(states, part * jet.stride)
                for index in range(pairs):
                    zero, one = _two_rows(index, mask, flip)
                    (u, v), (p, q) = (
                        _turned(matrix, _load_two(source, zero, one)),
                        _load_two(target, zero, one),
                    )
                    _store_two(target, zero, one, (u + p, v + q))


@inlined
def _about(axis: int, cos: Vector, sin: Vector) -> Turn:
    zero = splat(cos, 0.0)
    return cos, sin if axis == 0 else zero, sin if axis == 1 else zero, sin if axis == 2 else zero


@routine
def _product(jet: Jet, first: int, stop: int) -> Turn:
    zero = splat(jet.sines, 0.0)
    w, x, y, z = splat(zero, 1.0), zero, zero, zero
    for gate in range(first, stop):
        a, b, c, d = _about(jet.axes[gate], load(jet.cosines, gate), load(jet.sines, gate))
        w, x, y, z = (
            a * w - b * x - c * y - d * z,
            a * x + b * w + c * z - d * y,
            a * y + c * w + d * x - b * z,
            a * z + d * w + b * y - c * x,
        )
    return w, x, y, z


@routine
def turns(jet: Jet, step: Any) -> None:
    """Neighbouring rotations that no direction changes take one pass together."""
    first = step[2]
    for gate in range(step[2], step[3]):
        if gate + 1 == step[3] or jet.moved[gate] or jet.moved[gate + 1]:
            _turn(jet, step, _product(jet, first, gate + 1))
            _move(jet, jet.state, step, gate, 0.5)
            first = gate + 1


@routine
def turns_back(jet: Jet, step: Any) -> None:
    stop, last = step[3], (1 << jet.order) - 1
    for gate in range(step[3] - 1, step[2] - 1, -1):
        if gate == step[2] or jet.moved[gate] or jet.moved[gate - 1]:
            w, x, y, z = _product(jet, gate, stop)
            inverse = _as_matrix((w, -x, -y, -z))
            for part in range(last):
                if jet.wanted >> part & 1:
                    _note_slopes(jet, gate, stop, part, _overlaps(jet, step, part, inverse, False))
            # The last part meets every part of both states once, so its pass undoes the gates too.
            _note_slopes(jet, gate, stop, last, _overlaps(jet, step, last, inverse, True))
            for states in (jet.state, jet.adjoint):
                _move(jet, states, step, gate, -0.5)
            stop = gate


@inlined
def _overlaps(jet: Jet, step: Any, part: int, inverse: Matrix, undoes: bool) -> Bloch:
    """One part of Im⟨adjoint|σ|state⟩ for each σ."""
    pairs, mask, flip = 1 << (step[1] - 1), step[4], step[5]
    xs = ys = zs = splat_pair(jet.state, 0.0)
    for share in range(part + 1):
        adjoint = advance(jet.adjoint, share * jet.stride)
        state = advance(jet.state, (part ^ share) * jet.stride)
        for index in range(pairs if share & part == share else 0):
            zero, one = _two_rows(index, mask, flip)
            (p, q), (u, v) = _load_two(adjoint, zero, one), _load_two(state, zero, one)
            xs = xs + fma(p, swapped(v), q * swapped(u))
            ys = ys + fma(q, u, -(p * v))
            zs = zs + fma(p, swapped(u), -(q * swapped(v)))
            if undoes:
                _store_two(adjoint, zero, one, _turned(inverse, (p, q)))
                _store_two(state, zero, one, _turned(inverse, (u, v)))
    return lower(xs) - upper(xs), lower(ys) + upper(ys), lower(zs) - upper(zs)


@routine
def _note_slopes(jet: Jet, first: int, stop: int, part: int, overlaps: Bloch) -> None:
    """The overlaps are twice the last gate's slope. For earlier ones they turn as a Bloch vector does."""
    x, y, z = overlaps
    for gate in range(stop - 1, first - 1, -1):
        axis, half_cos, half_sin = jet.axes[gate], load(jet.cosines, gate), load(jet.sines, gate)
        slope = x if axis == 0 else y if axis == 1 else z
        store(jet.slopes, part * jet.n_gates + gate, slope * splat(x, 0.5))
        cos, sin = half_cos * half_cos - half_sin * half_sin, (half_sin + half_sin) * half_cos
        if axis == 0:
            y, z = times(y, z, cos, -sin)
        elif axis == 1:
            z, x = times(z, x, cos, -sin)
        else:
            x, y = times(x, y, cos, -sin)


@routine
def signs(jet: Jet, states: Pointer, step: Any) -> None:
    for part in range(1 << jet.order):
        state = advance(states, part * jet.stride)
        for row in range(1 << step[1]):
            sign = splat(state, 1 - 2 * (parity(row & step[4]) & parity(row & step[5])))
            real, imag = load_row(state, row)
            store_row(state, row, (sign * real, sign * imag))


@inlined
def _is_corner(row: int, masks: Pointer, n_wires: int) -> bool:
    """Whether all of a matrix's wires are 0 in this row."""
    found = 0
    for wire in range(n_wires):
        found |= parity(row & masks[wire])
    return found == 0


@routine
def multiply(jet: Jet, states: Pointer, step: Any, integers: Pointer, back: int) -> None:
    """By a matrix, or with `back` by its conjugate transpose."""
    masks, size = skip(integers, step[4]), 1 << step[5]
    offsets, sign = skip(masks, step[5]), splat(states, 1 - 2 * back)
    down, across = (1, size) if back else (size, 1)
    for part in range((1 << jet.order) - 1, -1, -1):
        for row in range(1 << step[1]):
            if not _is_corner(row, masks, step[5]):
                continue
            for out in range(size):
                real = imag = splat(states, 0.0)
                for term in range(jet.order + 1):  # the matrix itself, then its speed along each direction
                    bit = 1 << term >> 1
                    if part & bit == bit:
                        entries = advance(jet.angles, term * jet.n_gates + step[2])
                        source = advance(states, (part ^ bit) * jet.stride)
                        for given in range(size):
                            a, b = load_row(entries, out * down + given * across)
                            c, d = load_row(source, row ^ offsets[given])
                            c, d = times(c, d, a, sign * b)
                            real, imag = real + c, imag + d
                store_row(jet.spare, out, (real, imag))
            for out in range(size):
                store_row(advance(states, part * jet.stride), row ^ offsets[out], load_row(jet.spare, out))


@routine
def note_entry_slopes(jet: Jet, step: Any, integers: Pointer) -> None:
    """From the state before a matrix and the adjoint after it."""
    masks, size = skip(integers, step[4]), 1 << step[5]
    offsets = skip(masks, step[5])
    for part in range(1 << jet.order):
        slopes = advance(jet.slopes, part * jet.n_gates + step[2])
        for share in range(part + 1 if jet.wanted >> part & 1 else 0):
            adjoint = advance(jet.adjoint, share * jet.stride)
            state = advance(jet.state, (part ^ share) * jet.stride)
            for row in range(1 << step[1] if share & part == share else 0):
                for out in range(size if _is_corner(row, masks, step[5]) else 0):
                    a, b = load_row(adjoint, row ^ offsets[out])
                    for given in range(size):
                        c, d = load_row(state, row ^ offsets[given])
                        (c, d), (e, f) = times(a, b, c, -d), load_row(slopes, out * size + given)
                        store_row(slopes, out * size + given, (c + e, d + f))
