"""Groups the steps on a large state, so that it passes through the cache once for several of them.

Steps that touch few bits between them do the same to each tile: the entries that differ in those bits
alone. A tile is copied out, goes through them all as a small state of its own, and is copied back.
"""

from itertools import groupby
from typing import NamedTuple

from hqnn.engine.density.network import Stretch
from hqnn.engine.density.plan import JOINT, STRETCH, Step

TILE_BITS = 12
_FEWEST_BITS = 14  # a smaller state stays in the cache as it is
_MOST_TAPED = 8  # stretches with rotations in one group, whose states must stay in the cache too


class Tiled(NamedTuple):
    inner: int  # the bits within a tile
    outer: int  # the other living bits
    steps: list[Step]  # with a tile's own bits


def has_rotations(step: Step) -> bool:
    return isinstance(step.what, Stretch) and bool(step.what.angles)


def in_tiles(steps: list[Step]) -> list[Step | Tiled]:
    result: list[Step | Tiled] = []
    for alive, run in groupby(
        steps, lambda step: step.mask + sum(step.bits) if step.kind in (STRETCH, JOINT) else 0
    ):
        if alive.bit_count() < _FEWEST_BITS:
            result += run
            continue
        group: list[Step] = []
        inner = lowest = alive & -alive  # so that whole cache lines are copied
        for step in run:
            is_full = has_rotations(step) and sum(map(has_rotations, group)) == _MOST_TAPED
            if is_full or (inner | sum(step.bits)).bit_count() > TILE_BITS:
                result.append(_tiled(group, inner, alive))
                group, inner = [], lowest
            group.append(step)
            inner |= sum(step.bits)
        result.append(_tiled(group, inner, alive))
    return result


def _tiled(steps: list[Step], inner: int, alive: int) -> Step | Tiled:
    if len(steps) == 1:
        return steps[0]
    while inner.bit_count() < TILE_BITS:
        inner |= (alive - inner) & (inner - alive)
    own = []
    for step in steps:
        bits = tuple(1 << (inner & bit - 1).bit_count() for bit in step.bits)
        own.append(step._replace(mask=(1 << TILE_BITS) - 1 - sum(bits), bits=bits))
    return Tiled(inner, alive - inner, own)
