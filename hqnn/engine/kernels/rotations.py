"""RY gates on the lowest bits of a block, two at a time.

RY is real, so it treats real and imaginary parts alike, and three shears apply it with three multiplications.
"""

from typing import Any

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.layout import Machine
from hqnn.engine.kernels.vectors import spaced
from hqnn.engine.lanes import Pointer, Vector, fma, load, skip, splat, store

Four = tuple[Vector, Vector, Vector, Vector]


@inlined
def _sheared(a: Vector, b: Vector, shear: Vector, sin: Vector) -> tuple[Vector, Vector]:

    a = fma(-shear, b, a)
    b = fma(sin, a, b)
    return fma(-shear, b, a), b


@inlined
def both_sheared(four: Four, gates: Four) -> Four:
    shear, sin, upper_shear, upper_sin = gates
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


@inlined
def both_slopes(four: Four, adjoint: Four, first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """Add Re⟨adjoint|-iY|four⟩ on each of the two bits to the slopes so far."""
    (a, b, c, d), (e, f, g, h) = four, adjoint
    return first + fma(f, a, fma(-e, b, fma(h, c, -(g * d)))), second + fma(
        g, a, fma(-e, c, fma(h, b, -(f * d)))
    )


@routine
def rotate(machine: Machine, step: Any, first_bit: int) -> None:
    block, bits, angles = machine.block, step.block_bits, skip(machine.integers, step.turns)
    for bit in range(first_bit, step.n_turns, 2):
        stride, shear, sin = 2 << bit, load(machine.shears, angles[bit]), load(machine.sines, angles[bit])
        if bit + 1 < step.n_turns:
            gates = (shear, sin, load(machine.shears, angles[bit + 1]), load(machine.sines, angles[bit + 1]))
            for index in range(1 << (bits - 1)):
                at = spaced(index, stride, 2)
                _store_four(block, at, stride, both_sheared(_load_four(block, at, stride), gates))
        else:
            for index in range(1 << bits):
                _shear_pair(block, spaced(index, stride, 1), stride, shear, sin)


@routine
def rotate_back(machine: Machine, step: Any, first_bit: int) -> None:
    """Undo `rotate` on the block and its adjoint, adding up the angles' slopes."""
    block, adjoint, slopes = machine.block, machine.adjoint_block, machine.slopes
    bits, angles = step.block_bits, skip(machine.integers, step.turns)
    for bit in range(first_bit, step.n_turns, 2):
        stride, shear, sin = 2 << bit, -load(machine.shears, angles[bit]), -load(machine.sines, angles[bit])
        slope = upper_slope = splat(block, 0.0)
        if bit + 1 < step.n_turns:
            upper = angles[bit + 1]
            gates = (shear, sin, -load(machine.shears, upper), -load(machine.sines, upper))
            for index in range(1 << (bits - 1)):
                at = spaced(index, stride, 2)
                four, adjoint_four = _load_four(block, at, stride), _load_four(adjoint, at, stride)
                slope, upper_slope = both_slopes(four, adjoint_four, slope, upper_slope)
                _store_four(block, at, stride, both_sheared(four, gates))
                _store_four(adjoint, at, stride, both_sheared(adjoint_four, gates))
            store(slopes, upper, load(slopes, upper) + upper_slope)
        else:
            for index in range(1 << bits):
                at = spaced(index, stride, 1)
                (a, b), (e, f) = (
                    _shear_pair(block, at, stride, shear, sin),
                    _shear_pair(adjoint, at, stride, shear, sin),
                )
                slope = slope + fma(f, a, -(e * b))
        store(slopes, angles[bit], load(slopes, angles[bit]) + slope)


@inlined
def _shear_pair(block: Pointer, at: int, stride: int, shear: Vector, sin: Vector) -> tuple[Vector, Vector]:
    a, b = _sheared(load(block, at), load(block, at + stride), shear, sin)
    store(block, at, a)
    store(block, at + stride, b)
    return a, b
