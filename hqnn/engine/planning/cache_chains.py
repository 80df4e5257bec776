"""Chains: consecutive `Rotate` steps that are all applied to one part of a large state before the next.

A state that outgrows the cache is then read from memory once per chain, not once per step.
"""

from collections.abc import Sequence

from hqnn.engine.planning.bits import image, in_basis, independent, inverse
from hqnn.engine.planning.steps import Rotate, Step

PART_BITS = 11  # a part and its adjoint take half of a second-level cache
_SMALLEST_CHAINED = 14


def chains(steps: Sequence[Step]) -> list[list[Step]]:
    """The steps in groups. Within a group of several, position >> PART_BITS names the same rows."""
    groups: list[list[Step]] = []
    chain: list[Rotate] = []
    for step in steps:
        if chain and not (isinstance(step, Rotate) and len(_flips([*chain, step])) <= PART_BITS):
            groups.append(_on_common_parts(chain))
            chain = []
        if isinstance(step, Rotate) and step.bits >= _SMALLEST_CHAINED:
            chain.append(step)
        else:
            groups.append([step])
    return [*groups, _on_common_parts(chain)] if chain else groups


def _flips(chain: Sequence[Rotate]) -> list[int]:
    return independent(vector for rotate in chain for vector in rotate.basis[: len(rotate.ry_angles)])


def _on_common_parts(chain: list[Rotate]) -> list[Step]:
    if len(chain) == 1:
        return [*chain]
    common = independent([*_flips(chain), *(1 << bit for bit in range(chain[0].bits))])
    return [_rebased(rotate, [*sorted(common[:PART_BITS]), *common[PART_BITS:]]) for rotate in chain]


def _rebased(rotate: Rotate, vectors: list[int]) -> Rotate:
    """The same step with `vectors` after its own flips, each changed to leave the rotated wires alone."""
    count, position = len(rotate.ry_angles), inverse(rotate.basis)
    others = independent([*rotate.basis[:count], *vectors])[count:]
    coordinates = [1 << index for index in range(count)]
    coordinates += [image(position, vector) >> count << count for vector in others]
    basis = tuple(image(rotate.basis, chosen) for chosen in coordinates)
    phases = tuple((in_basis(mask, coordinates), angle) for mask, angle in rotate.phases)
    return Rotate(rotate.bits, basis, phases, rotate.ry_angles)
