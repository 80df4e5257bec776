"""RY gates on the lowest bits of a block, two at a time.

RY is real, so it treats a row's real and imaginary parts as one pair of vectors, and three shears
(a += factor·b) apply it in three multiplications, where the matrix takes four. The first and the last two
gates also carry the rows between the state and the block in the cache.
"""

from typing import Any, NamedTuple

import numpy as np

from hqnn.engine.jit import HAS_PAIRS, inlined, routine
from hqnn.engine.kernels.arithmetic import added_halves, spaced
from hqnn.engine.kernels.flat_plan import Workspace
from hqnn.engine.lanes import (
    Pair,
    Pointer,
    advance,
    fma,
    load,
    load_pair,
    lower,
    paired,
    skip,
    splat,
    splat_pair,
    store,
    width,
)

Four = tuple[Pair, Pair, Pair, Pair]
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
def _sheared(a: Pair, b: Pair, shear: Pair, sin: Pair) -> tuple[Pair, Pair]:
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
def _gate(workspace: Workspace, step: Any, bit: int, sign: float) -> tuple[Pair, Pair]:
    angle, factor = workspace.integers[step.ry_angles + bit], splat(workspace.sines, sign)
    shear, sin = factor * load(workspace.shears, angle), factor * load(workspace.sines, angle)
    return paired(shear, shear), paired(sin, sin)


@inlined
def gate_pair(workspace: Workspace, step: Any, bit: int, sign: float) -> tuple[Four, int]:
    """Shears and sines for `bit` and for the bit returned. An odd gate pairs with the identity."""
    shear, sin = _gate(workspace, step, bit, sign)
    if bit + 1 == step.n_ry:
        return (shear, sin, splat_pair(sin, 0.0), splat_pair(sin, 0.0)), abs(bit - 1)
    other_shear, other_sin = _gate(workspace, step, bit + 1, sign)
    return (shear, sin, other_shear, other_sin), bit + 1


@inlined
def pair_steps(rows: BlockRows, bit: int, other: int) -> tuple[int, int]:
    return 2 * width(rows.state) * rows.order[1 << bit], 2 * width(rows.state) * rows.order[1 << other]


@inlined
def four_places(rows: BlockRows, at: int, steps: tuple[int, int]) -> Places:
    """Counted in numbers rather than vectors, since addressing scales by those for free."""
    first, (one, two) = 2 * width(rows.state) * (rows.base ^ rows.order[at]), steps
    return first, first ^ one, first ^ two, first ^ one ^ two


def _loading_four(load_one: Any) -> Any:
    @inlined
    def load_four(state: Pointer, at: Places) -> Four:
        a, b, c, d = skip(state, at[0]), skip(state, at[1]), skip(state, at[2]), skip(state, at[3])
        return load_one(a, 0), load_one(b, 0), load_one(c, 0), load_one(d, 0)

    return load_four


load_four = _loading_four(load_pair)
# Eight rows as pairs would fill the registers of a processor that splits them. It takes half a row at a time.
_PARTS, _load_parts = (1, load_four) if HAS_PAIRS else (2, _loading_four(load))
_as_part = inlined(lambda pair: pair) if HAS_PAIRS else lower
_as_pair = _as_part if HAS_PAIRS else inlined(lambda part: paired(part, splat(part, 0.0)))


@inlined
def store_four(state: Pointer, at: Places, four: Four) -> None:
    store(skip(state, at[0]), 0, four[0])
    store(skip(state, at[1]), 0, four[1])
    store(skip(state, at[2]), 0, four[2])
    store(skip(state, at[3]), 0, four[3])


@inlined
def with_slopes(slopes: tuple[Pair, Pair], four: Four, adjoint: Four) -> tuple[Pair, Pair]:
    """Add Re⟨adjoint|-iY|state⟩ for each of the two gates."""
    (a, b, c, d), (e, f, g, h) = four, adjoint
    return (
        slopes[0] + fma(f, a, fma(-e, b, fma(h, c, -(g * d)))),
        slopes[1] + fma(g, a, fma(-e, c, fma(h, b, -(f * d)))),
    )


@inlined
def add_slopes(workspace: Workspace, step: Any, bit: int, slopes: tuple[Pair, Pair]) -> None:
    for gate in range(bit, min(bit + 2, step.n_ry)):
        angle, added = workspace.integers[step.ry_angles + gate], slopes[0] if gate == bit else slopes[1]
        store(workspace.slopes, angle, load(workspace.slopes, angle) + added_halves(added))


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
            store_four(target.state, write, both_sheared(load_four(source.state, read), gates))


@routine
def undo_ry(workspace: Workspace, step: Any, first_bit: int, first: BlockRows, last: BlockRows) -> None:
    """Undo those gates on the state and its adjoint, adding up their slopes."""
    for bit in range(first_bit, step.n_ry, 2):
        source = first if bit == first_bit else cached_rows(workspace)
        target = last if bit + 2 >= step.n_ry else cached_rows(workspace)
        pairs, other = gate_pair(workspace, step, bit, -1.0)
        reads, writes, stride = (
            pair_steps(source, bit, other),
            pair_steps(target, bit, other),
            1 << min(bit, other),
        )
        gates = _as_part(pairs[0]), _as_part(pairs[1]), _as_part(pairs[2]), _as_part(pairs[3])
        slopes = _as_part(splat_pair(workspace.slopes, 0.0)), _as_part(splat_pair(workspace.slopes, 0.0))
        for index in range(1 << (step.block_bits - 2)):
            at = spaced(index, stride, 2)
            read, write = four_places(source, at, reads), four_places(target, at, writes)
            for part in range(_PARTS):
                four = _load_parts(advance(source.state, part), read)
                adjoint = _load_parts(advance(source.adjoint, part), read)
                slopes = with_slopes(slopes, four, adjoint)
                store_four(advance(target.state, part), write, both_sheared(four, gates))
                store_four(advance(target.adjoint, part), write, both_sheared(adjoint, gates))
        add_slopes(workspace, step, bit, (_as_pair(slopes[0]), _as_pair(slopes[1])))
