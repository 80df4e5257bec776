"""How members do alone and how they differ. A member whose top classes tie picks among them at random."""

import numpy as np
from numpy.typing import ArrayLike

from ensemble.checks import as_labels, as_scores
from ensemble.tally import ballots, blocks


def member_hits(scores: ArrayLike, labels: ArrayLike) -> np.ndarray:
    """(members, samples): 1 where a member's top class is right, 1/k where it is one of k tied, else 0."""
    array = as_scores(scores)
    members, samples, _ = array.shape
    positions = as_labels(labels, array) * samples + np.arange(samples)
    hits = np.empty((members, samples), dtype=np.float32)
    for rows, block in blocks(array):
        hits[rows] = ballots(block).reshape(len(block), -1).take(positions, axis=1)
    return hits


def member_accuracies(scores: ArrayLike, labels: ArrayLike) -> np.ndarray:
    """Each member's accuracy, (members,)."""
    return member_hits(scores, labels).mean(axis=1, dtype=np.float64)


def disagreement(scores: ArrayLike) -> float:
    """The chance that two different members vote differently on a sample; 0 for a single member."""
    array = as_scores(scores)
    members, samples, classes = array.shape
    if members == 1 or not samples:
        return 0.0
    # Agreeing pairs are the square of the votes less each member paired with itself: no loop over pairs.
    votes, with_itself = np.zeros((classes, samples)), 0.0
    for _, block in blocks(array):
        cast = ballots(block)
        votes += cast.sum(axis=0)
        with_itself += np.count_nonzero(cast) if cast.dtype == bool else np.square(cast).sum()
    return float(1 - (np.square(votes).sum() - with_itself) / (members * (members - 1) * samples))


def impact_factors(scores: ArrayLike) -> np.ndarray:
    """(members, samples): the gap between a member's two highest scores, as Qin et al. define it."""
    array = as_scores(scores)
    gaps = np.empty(array.shape[:2], dtype=array.dtype)
    for rows, block in blocks(array):
        first, second = block[:, 0], np.full_like(block[:, 0], -np.inf)
        for score in block.transpose(1, 0, 2)[1:]:
            first, second = np.maximum(first, score), np.maximum(second, np.minimum(first, score))
        gaps[rows] = first - second
    return gaps
