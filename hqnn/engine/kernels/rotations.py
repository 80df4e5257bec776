"""RY gates on the lowest bits of a block, two at a time.

RY is real, so it treats real and imaginary parts alike, and three shears apply it with three multiplications.
"""

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.layout import Machine
from hqnn.engine.kernels.vectors import spaced
from hqnn.engine.lanes import Pointer, Vector, fma, load, splat, store

Four = tuple[Vector, Vector, Vector, Vector]


@inlined
def _sheared(a: Vector, b: Vector, shear: Vector, sin: Vector) -> tuple[Vector, Vector]:

    a = fma(-shear, b, a)
    b = fma(sin, a, b)
    return fma(-shear, b, a), b


@inlined
def _both_sheared(four: Four, shear: Vector, sin: Vector, upper_shear: Vector, upper_sin: Vector) -> Four:
    a, b = _sheared(four[0], four[1], shear, sin)
    c, d = _sheared(four[2], four[3], shear, sin)
    a, c = _sheared(a, c, upper_shear, upper_sin)
    b, d = _sheared(b, d, upper_shear, upper_sin)
    return a, b, c, d


@inlined
def _load_four(block: Pointer, at: int, stride: int) -> Four:
    return (
        load(block, at),
        load(block, at + stride),
        load(block, at + 2 * stride),
        load(block, at + 3 * stride),
    )


@inlined
def _store_four(block: Pointer, at: int, stride: int, four: Four) -> None:
    store(block, at, four[0])
    store(block, at + stride, four[1])
    store(block, at + 2 * stride, four[2])
    store(block, at + 3 * stride, four[3])


@routine
def rotate(machine: Machine, bits: int, angles: Pointer, count: int) -> None:
    block = machine.block
    for bit in range(0, count, 2):
        stride, shear, sin = 2 << bit, load(machine.shears, angles[bit]), load(machine.sines, angles[bit])
        if bit + 1 < count:
            upper_shear, upper_sin = (
                load(machine.shears, angles[bit + 1]),
                load(machine.sines, angles[bit + 1]),
            )
            for index in range(1 << (bits - 1)):
                at = spaced(index, stride, 2)
                four = _both_sheared(_load_four(block, at, stride), shear, sin, upper_shear, upper_sin)
                _store_four(block, at, stride, four)
        else:
            for index in range(1 << bits):
                at = spaced(index, stride, 1)
                a, b = _sheared(load(block, at), load(block, at + stride), shear, sin)
                store(block, at, a)
                store(block, at + stride, b)


@routine
def rotate_back(machine: Machine, bits: int, angles: Pointer, count: int) -> None:
    """Undo `rotate` on the block and its adjoint, adding up each angle's slope Re⟨adjoint|-iY|block⟩."""
    block, adjoint, slopes = machine.block, machine.adjoint_block, machine.slopes
    for bit in range(0, count, 2):
        stride, shear, sin = 2 << bit, -load(machine.shears, angles[bit]), -load(machine.sines, angles[bit])
        slope = upper_slope = splat(block, 0.0)
        if bit + 1 < count:
            upper = angles[bit + 1]
            upper_shear, upper_sin = -load(machine.shears, upper), -load(machine.sines, upper)
            for index in range(1 << (bits - 1)):
                at = spaced(index, stride, 2)
                a, b, c, d = four = _load_four(block, at, stride)
                e, f, g, h = adjoint_four = _load_four(adjoint, at, stride)
                slope = slope + fma(f, a, fma(-e, b, fma(h, c, -(g * d))))
                upper_slope = upper_slope + fma(g, a, fma(-e, c, fma(h, b, -(f * d))))
                _store_four(block, at, stride, _both_sheared(four, shear, sin, upper_shear, upper_sin))
                _store_four(
                    adjoint, at, stride, _both_sheared(adjoint_four, shear, sin, upper_shear, upper_sin)
                )
            store(slopes, upper, load(slopes, upper) + upper_slope)
        else:
            for index in range(1 << bits):
                at = spaced(index, stride, 1)
                a, b, e, f = (
                    load(block, at),
                    load(block, at + stride),
                    load(adjoint, at),
                    load(adjoint, at + stride),
                )
                slope = slope + fma(f, a, -(e * b))
                (a, b), (e, f) = _sheared(a, b, shear, sin), _sheared(e, f, shear, sin)
                store(block, at, a)
                store(block, at + stride, b)
                store(adjoint, at, e)
                store(adjoint, at + stride, f)
        store(slopes, angles[bit], load(slopes, angles[bit]) + slope)
