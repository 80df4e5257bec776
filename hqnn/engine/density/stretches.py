"""A stretch as one 3×4 matrix for each lane, and from that matrix's gradient back to the parameters.

`angles` is (constants, first terms, columns, coefficients): each angle as a sum over the parameters'
`columns`, which hold one vector each.
"""

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.arithmetic import cos_sin
from hqnn.engine.lanes import Pointer, Vector, advance, fma, load, skip, splat, store

MATRIX, PER_ROTATION = 12, 10  # the vectors in a stretch's notes


@inlined
def _mix(link: Pointer, stride: int, z: Vector, x: Vector, y: Vector) -> Vector:
    """Three of a link's numbers, `stride` apart, as weights."""
    return fma(splat(z, link[0]), z, fma(splat(z, link[stride]), x, splat(z, link[2 * stride]) * y))


@routine
def multiply_out(
    links: Pointer, which: Pointer, count: int, angles: tuple, columns: Pointer, notes: Pointer, spacing: int
) -> None:
    """Multiply the links and rotations into the first 12 vectors of `notes`.

    The cosine, the sine and the matrix's X and Y rows after each rotation follow, `spacing` vectors apart.
    """
    constants, firsts, sources, coefficients = angles
    for entry in range(12):
        store(notes, entry, splat(notes, links[entry]))
    for rotation in range(count):
        angle = splat(notes, constants[which[rotation]])
        for term in range(firsts[which[rotation]], firsts[which[rotation] + 1]):
            angle = fma(splat(notes, coefficients[term]), load(columns, sources[term]), angle)
        cos, sin = cos_sin(angle)
        link, noted = skip(links, 12 * rotation + 12), advance(notes, MATRIX + spacing * rotation)
        store(noted, 0, cos)
        store(noted, 1, sin)
        for column in range(4):
            z, x, y = load(notes, column), load(notes, 4 + column), load(notes, 8 + column)
            x, y = cos * x - sin * y, sin * x + cos * y
            store(noted, 2 + column, x)
            store(noted, 6 + column, y)
            for row in range(0, 12, 4):
                value = _mix(skip(link, row + 1), 1, z, x, y)
                store(notes, row + column, value + splat(z, link[row]) if column == 0 else value)


@routine
def pass_on_slope(
    links: Pointer, which: Pointer, count: int, angles: tuple, slope: Pointer, notes: Pointer, out: Pointer
) -> None:
    """Add to the columns' gradient, `out`, what follows from that of the matrix, which is in `slope`."""
    _, firsts, sources, coefficients = angles
    for rotation in range(count - 1, -1, -1):
        link, noted = skip(links, 12 * rotation + 12), advance(notes, MATRIX + PER_ROTATION * rotation)
        cos, sin, total = load(noted, 0), load(noted, 1), splat(out, 0)
        for column in range(4):
            z, x, y = load(slope, column), load(slope, 4 + column), load(slope, 8 + column)
            z, x, y = (
                _mix(skip(link, 1), 4, z, x, y),
                _mix(skip(link, 2), 4, z, x, y),
                _mix(skip(link, 3), 4, z, x, y),
            )
            total = fma(y, load(noted, 2 + column), total) - x * load(noted, 6 + column)
            store(slope, column, z)
            store(slope, 4 + column, cos * x + sin * y)
            store(slope, 8 + column, cos * y - sin * x)
        for term in range(firsts[which[rotation]], firsts[which[rotation] + 1]):
            store(out, sources[term], fma(splat(out, coefficients[term]), total, load(out, sources[term])))
