"""Runs of `Turn` steps that can all be applied to one part of a large state while it is in the cache."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import xor

from hqnn.engine.planning.schedule import in_basis
from hqnn.engine.planning.steps import Step, Turn

PART_BITS = 11  # a part and its adjoint take half of a second-level cache
_SMALLEST_CHAINED = 14


def chains(steps: Sequence[Step]) -> list[list[Step]]:
    """The steps in groups. Within a group of several, position >> PART_BITS names the same rows."""
    groups: list[list[Step]] = []
    run: list[Turn] = []
    for step in steps:
        if run and not (isinstance(step, Turn) and len(_flips([*run, step])) <= PART_BITS):
            groups.append(_on_common_parts(run))
            run = []
        if isinstance(step, Turn) and step.bits >= _SMALLEST_CHAINED:
            run.append(step)
        else:
            groups.append([step])
    return [*groups, _on_common_parts(run)] if run else groups


def _flips(run: Sequence[Turn]) -> list[int]:
    return _independent(vector for turn in run for vector in turn.basis[: len(turn.turns)])


def _on_common_parts(run: list[Turn]) -> list[Step]:
    if len(run) == 1:
        return [*run]
    common = _independent([*_flips(run), *(1 << bit for bit in range(run[0].bits))])
    return [_rebased(turn, [*sorted(common[:PART_BITS]), *common[PART_BITS:]]) for turn in run]


def _rebased(turn: Turn, vectors: list[int]) -> Turn:
    """The same step with `vectors` after its own flips, each changed to leave the turned wires alone."""
    count, bits = len(turn.turns), turn.bits
    # Each row is a vector above its coordinates in the old basis: eliminating one yields the other.
    table = _independent(
        (vector << bits | 1 << index for index, vector in enumerate(turn.basis)), reduced=True
    )
    others = _independent([*turn.basis[:count], *vectors])[count:]
    coordinates = [1 << index for index in range(count)]
    coordinates += [_reduce(vector << bits, table) >> count << count for vector in others]
    basis = tuple(image(turn.basis, chosen) for chosen in coordinates)
    phases = tuple((in_basis(mask, tuple(coordinates)), angle) for mask, angle in turn.phases)
    return Turn(bits, basis, phases, turn.turns)


def _independent(vectors: Iterable[int], reduced: bool = False) -> list[int]:
    """The vectors that are no XOR of earlier ones; if `reduced`, what is left of each after elimination."""
    kept: list[int] = []
    rests: list[int] = []
    for vector in vectors:
        if rest := _reduce(vector, rests):
            kept.append(vector)
            rests.append(rest)
    return rests if reduced else kept


def _reduce(vector: int, rests: list[int]) -> int:
    for rest in rests:
        vector = min(vector, vector ^ rest)
    return vector


def image(images: Sequence[int], chosen: int) -> int:
    """The XOR of `images[i]` over the set bits i of `chosen`."""
    return reduce(xor, (each for bit, each in enumerate(images) if chosen >> bit & 1), 0)
