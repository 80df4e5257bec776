"""Rules whose members answer binary questions: one-vs-one and QUILT.

A member's target names the classes it was trained on: a pair for one-vs-one, one class for
one-vs-all, and none for a member that scores every class, such as a QUILT core.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ensemble.tally import weighted_sum, winners

Targets = tuple[tuple[int, ...], ...]

_THRESHOLDS = np.linspace(0, 1, 21)


def class_pairs(classes: int) -> Targets:
    """(0, 1), (0, 2), ..., (1, 2), ...: the order in which one-vs-one members are numbered."""
    return tuple(combinations(range(classes), 2))


def class_bits(classes: int) -> np.ndarray:
    """(classes, bits): each class's number in binary, lowest bit first, as -1 for 0 and +1 for 1."""
    return 2.0 * (np.arange(classes)[:, None] >> np.arange((classes - 1).bit_length()) & 1) - 1


def pair_targets(targets: Sequence[Sequence[int]] | None, members: int, classes: int) -> Targets:
    pairs = class_pairs(classes)
    given = pairs if targets is None else _sorted(targets)
    if len(given) != members or set(given) != set(pairs):
        raise ValueError(
            f"one_vs_one needs a member for each of the {len(pairs)} pairs of {classes} classes; got "
            f"{members} members" + ("" if targets is None else f" with targets {list(given)}")
        )
    return given


def quilt_targets(targets: Sequence[Sequence[int]] | None, members: int, classes: int) -> Targets:
    singles = tuple((index,) for index in range(classes))
    given = ((),) * (members - classes) + singles if targets is None else _sorted(targets)
    if len(given) != members or set(given) != {(), *singles}:
        raise ValueError(
            f"quilt needs at least one core and a one-vs-all member for each of the {classes} classes; got "
            f"{members} members" + ("" if targets is None else f" with targets {list(given)}")
        )
    return given


def one_vs_one_totals(scores: np.ndarray, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    """Shares of the duels won, and summed margins. Members for the same pair share that pair's vote."""
    votes, margins = np.zeros((2, *scores.shape[:0:-1]))
    copies = Counter(targets)
    for member, (first, second) in zip(scores, targets, strict=True):
        share = 1 / (copies[first, second] * len(copies))
        margin = member[:, first].astype(np.float64) - member[:, second]
        for index, lead in ((first, margin), (second, -margin)):
            votes[index] += share * (1 + np.sign(lead)) / 2
            margins[index] += share * lead
    return votes, margins


def quilt_totals(
    scores: np.ndarray, targets: Targets, weights: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Support from the cores' bits, redivided by the one-vs-all members where a bit is in doubt."""
    return _settle(*_quilt_evidence(scores, targets, weights), threshold)


def quilt_threshold(scores: np.ndarray, labels: np.ndarray, targets: Targets, weights: np.ndarray) -> float:
    """The lowest threshold with the best accuracy on these scores."""
    evidence = _quilt_evidence(scores, targets, weights)
    right = [(winners(_settle(*evidence, threshold), 0) == labels).sum() for threshold in _THRESHOLDS]
    return float(_THRESHOLDS[np.argmax(right)])


def _quilt_evidence(
    scores: np.ndarray, targets: Targets, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cores' mean bits in [-1, 1], (bits, samples), and the one-vs-all scores, (classes, samples)."""
    if scores.size and scores.min() < 0:
        raise ValueError("quilt reads bits from class probabilities, but some scores are negative")
    classes = scores.shape[2]
    cores = weighted_sum(scores, weights * [not target for target in targets])
    bits = class_bits(classes).T @ (cores / np.maximum(cores.sum(axis=0), np.finfo(float).tiny))
    speaks_for = np.array([[target == (index,) for index in range(classes)] for target in targets])
    return bits, weighted_sum(scores, speaks_for / speaks_for.sum(axis=0))


def _settle(bits: np.ndarray, one_vs_all: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    classes = len(one_vs_all)
    support = np.prod((1 + class_bits(classes)[:, :, None] * bits) / 2, axis=1)
    decoded = winners((support, one_vs_all), 0)
    rival = decoded ^ (1 << np.abs(bits).argmin(axis=0))
    # Unless the classes are a power of two, the doubtful bit may lead to no class at all.
    doubtful = np.flatnonzero((np.abs(bits).min(axis=0) < threshold) & (rival < classes))
    candidates = np.stack([decoded, rival])[:, doubtful]
    support[:, doubtful] = 0
    support[candidates, doubtful] = one_vs_all[candidates, doubtful] + np.finfo(float).tiny
    return support, one_vs_all


def _sorted(targets: Sequence[Sequence[int]]) -> Targets:
    return tuple(tuple(sorted(int(index) for index in target)) for target in targets)
