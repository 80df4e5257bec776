"""Runs of `Turn` steps that can all be applied to one part of a large state while it is in the cache."""

from collections.abc import Sequence

from hqnn.engine.planning.bits import image, in_basis, independent, inverse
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
    return independent(vector for turn in run for vector in turn.basis[: len(turn.turns)])


def _on_common_parts(run: list[Turn]) -> list[Step]:
    if len(run) == 1:
        return [*run]
    common = independent([*_flips(run), *(1 << bit for bit in range(run[0].bits))])
    return [_rebased(turn, [*sorted(common[:PART_BITS]), *common[PART_BITS:]]) for turn in run]


def _rebased(turn: Turn, vectors: list[int]) -> Turn:
    """The same step with `vectors` after its own flips, each changed to leave the turned wires alone."""
    count, position = len(turn.turns), inverse(turn.basis)
    others = independent([*turn.basis[:count], *vectors])[count:]
    coordinates = [1 << index for index in range(count)]
    coordinates += [image(position, vector) >> count << count for vector in others]
    basis = tuple(image(turn.basis, chosen) for chosen in coordinates)
    phases = tuple((in_basis(mask, coordinates), angle) for mask, angle in turn.phases)
    return Turn(turn.bits, basis, phases, turn.turns)
