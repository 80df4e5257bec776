"""Which members make up an ensemble of a given size."""

from collections.abc import Sequence

import numpy as np

from hqnn.voting.members import Member


def draw_ensembles(members: Sequence[Member], size: int, draws: int, seed: Sequence[int]) -> list[list[int]]:
    """Up to `draws` different ensembles, as rising indexes into `members`.

    As in EQV, the variants get as equal a number of copies as `size` allows, a variant's copies go to
    different devices, and chance decides the rest. No score is looked at.
    """
    variants = np.unique([member.variant for member in members], return_inverse=True)[1]
    devices = np.unique([member.device for member in members], return_inverse=True)[1]
    rng = np.random.default_rng([*seed, size])
    ensembles = {_draw(variants, devices, size, rng) for _ in range(draws if size < len(members) else 1)}
    return [list(ensemble) for ensemble in sorted(ensembles)]


def _draw(variants: np.ndarray, devices: np.ndarray, size: int, rng: np.random.Generator) -> tuple[int, ...]:
    if size == len(variants):
        return tuple(range(size))
    lots = rng.random(len(variants))
    taken, of_variant, of_pair, on_device = np.zeros((4, len(variants)), dtype=np.int64)
    for _ in range(size):
        chosen = np.lexsort((lots, on_device, of_pair, of_variant, taken))[0]  # the last key counts most
        same_variant, same_device = variants == variants[chosen], devices == devices[chosen]
        taken[chosen] = 1
        of_variant += same_variant
        of_pair += same_variant & same_device
        on_device += same_device
    return tuple(np.flatnonzero(taken).tolist())
