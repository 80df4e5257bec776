"""RY gates on the lowest bits of a block, two at a time.

RY is real, so it treats real and imaginary parts alike, and three shears (a += factor·b) apply it in three
multiplications, where the matrix takes four. The first and the last pair of gates also carry the rows
between the state and the block in the cache.
"""

from typing import Any, NamedTuple

import numpy as np

from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.arithmetic import spaced
from hqnn.engine.kernels.flat_plan import Workspace
from hqnn.engine.lanes import Pointer, Vector, fma, load, skip, splat, store, width

Four = tuple[Vector, Vector, Vector, Vector]
Places = tuple[int, int, int, int]


class BlockRows(NamedTuple):
    """Where a block is: position j in row `base ^ order[j]` of `state`, and likewise of `adjoint`."""

    state: Pointer
    adjoint: Pointer
    order: Pointer
    base: Any


@inlined
def cached_rows(workspace: Workspace) -> BlockRows:
    return BlockRows(workspace.block, workspace.adjoint_block, workspace.integers, np.int64(0))


@inlined
def _sheared(a: Vector, b: Vector, shear: Vector, sin: Vector) -> tuple[Vector, Vector]:
    a = fma(-shear, b, a)
    b = fma(sin, a, b)
    return fma(-shear, b, a), b


@inlined
def both_sheared(four: Four, gates: Four) -> Four:
    shear, sin, other_shear, other_sin = gates
    a, b = _sheared(four[0], four[1], shear, sin)
    c, d = _sheared(four[2], four[3], shear, sin)
    a, c = _sheared(a, c, other_shear, other_sin)
    b, d = _sheared(b, d, other_shear, other_sin)
    return a, b, c, d


@inlined
def gate_pair(workspace: Workspace, step: Any, bit: int, sign: float) -> tuple[Four, int]:
    """Shears and sines for `bit` and for the bit returned. An odd gate pairs with the identity."""
    angles, factor = skip(workspace.integers, step.ry_angles), splat(workspace.sines, sign)
    shear, sin = factor * load(workspace.shears, angles[bit]), factor * load(workspace.sines, angles[bit])
    if bit + 1 == step.n_ry:
        return (shear, sin, splat(sin, 0.0), splat(sin, 0.0)), abs(bit - 1)
    other = angles[bit + 1]
    return (
        shear,
        sin,
        factor * load(workspace.shears, other),
        factor * load(workspace.sines, other),
    ), bit + 1


@inlined
def pair_steps(rows: BlockRows, bit: int, other: int) -> tuple[int, int]:
    return 2 * width(rows.state) * rows.order[1 << bit], 2 * width(rows.state) * rows.order[1 << other]


@inlined
def four_places(rows: BlockRows, at: int, steps: tuple[int, int]) -> Places:
    """Counted in numbers rather than vectors, since addressing scales by those for free."""
    first, (one, two) = 2 * width(rows.state) * (rows.base ^ rows.order[at]), steps
    return first, first ^ one, first ^ two, first ^ one ^ two


@inlined
def load_four(state: Pointer, part: int, at: Places) -> Four:
    """The real (0) or imaginary (1) parts."""
    a, b, c, d = skip(state, at[0]), skip(state, at[1]), skip(state, at[2]), skip(state, at[3])
    return load(a, part), load(b, part), load(c, part), load(d, part)


@inlined
def store_four(state: Pointer, part: int, at: Places, four: Four) -> None:
    store(skip(state, at[0]), part, four[0])
    store(skip(state, at[1]), part, four[1])
    store(skip(state, at[2]), part, four[2])
    store(skip(state, at[3]), part, four[3])


@routine
def apply_ry(workspace: Workspace, step: Any, first_bit: int, first: BlockRows, last: BlockRows) -> None:
    """Apply the gates from `first_bit` on, reading the rows from `first` and leaving them in `last`."""
    for bit in range(first_bit, step.n_ry, 2):
        source = first if bit == first_bit else cached_rows(workspace)
        target = last if bit + 2 >= step.n_ry else cached_rows(workspace)
        gates, other = gate_pair(workspace, step, bit, 1.0)
        reads, writes, stride = (
            pair_steps(source, bit, other),
            pair_steps(target, bit, other),
            1 << min(bit, other),
        )
        for index in range(1 << (step.block_bits - 2)):
            at = spaced(index, stride, 2)
            read, write = four_places(source, at, reads), four_places(target, at, writes)
            real, imag = load_four(source.state, 0, read), load_four(source.state, 1, read)
            store_four(target.state, 0, write, both_sheared(real, gates))
            store_four(target.state, 1, write, both_sheared(imag, gates))


@routine
def undo_ry(workspace: Workspace, step: Any, first: BlockRows, last: BlockRows) -> None:
    """Undo all gates on the state and its adjoint, adding up the slopes Re⟨adjoint|-iY|state⟩."""
    for bit in range(0, step.n_ry, 2):
        source = first if bit == 0 else cached_rows(workspace)
        target = last if bit + 2 >= step.n_ry else cached_rows(workspace)
        gates, other = gate_pair(workspace, step, bit, -1.0)
        reads, writes, stride = (
            pair_steps(source, bit, other),
            pair_steps(target, bit, other),
            1 << min(bit, other),
        )
        slope = other_slope = splat(workspace.slopes, 0.0)
        for index in range(1 << (step.block_bits - 2)):
            at = spaced(index, stride, 2)
            read, write = four_places(source, at, reads), four_places(target, at, writes)
            for part in range(2):
                a, b, c, d = four = load_four(source.state, part, read)
                e, f, g, h = adjoint = load_four(source.adjoint, part, read)
                slope = slope + fma(f, a, fma(-e, b, fma(h, c, -(g * d))))
                other_slope = other_slope + fma(g, a, fma(-e, c, fma(h, b, -(f * d))))
                store_four(target.state, part, write, both_sheared(four, gates))
                store_four(target.adjoint, part, write, both_sheared(adjoint, gates))
        for gate in range(bit, min(bit + 2, step.n_ry)):
            angle = workspace.integers[step.ry_angles + gate]
            store(
                workspace.slopes,
                angle,
                load(workspace.slopes, angle) + (slope if gate == bit else other_slope),
            )
