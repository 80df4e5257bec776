"""Sums over members, and the choice of a winner.

Totals are (classes, samples): NumPy reduces along a long axis many times faster than along a short one.
"""

from collections.abc import Iterator

import numpy as np

_BLOCK_SIZE = 1 << 17  # numbers handled at once, so that temporaries stay in the cache
_ROUNDING = 1e-11  # totals this close, relative to their size, differ only by the order of summation


def blocks(scores: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """A few members at a time, as contiguous (members, classes, samples)."""
    step = max(1, _BLOCK_SIZE // max(1, scores[0].size))
    for start in range(0, len(scores), step):
        members = slice(start, start + step)
        yield members, np.ascontiguousarray(scores[members].transpose(0, 2, 1))


def ballots(block: np.ndarray) -> np.ndarray:
    """Each member's one vote per sample, shared equally among its top classes."""
    top = block == block.max(axis=1, keepdims=True)
    if np.count_nonzero(top) == top[:, 0].size:
        return top
    return top / top.sum(axis=1, keepdims=True)


def weighted_sum(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum of the members' scores; `weights` is (members,) or (members, classes)."""
    members, samples, classes = scores.shape
    per_class = np.broadcast_to(weights.reshape(members, -1), (members, classes))
    total = np.zeros((classes, samples))
    for rows, block in blocks(scores):
        if per_class[rows].any():
            total += np.einsum("mc,mcn->cn", per_class[rows], block)
    return total


def weighted_votes(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = np.zeros(scores.shape[:0:-1])
    for rows, block in blocks(scores):
        total += np.einsum("m,mcn->cn", weights[rows], ballots(block))
    return total


def winners(totals: tuple[np.ndarray, ...], seed: int) -> np.ndarray:
    """The top class of the first total. Each later total breaks the ties left, and a fair draw the last."""
    leading = np.ones(totals[0].shape, dtype=bool)
    for total in totals:
        best = np.where(leading, total, -np.inf).max(axis=0)
        leading &= total >= best - _ROUNDING * np.abs(total).max(axis=0)
    labels = np.einsum("c,cn->n", np.arange(len(leading)), leading)  # right wherever one class is left
    tied = np.flatnonzero(leading.sum(axis=0) > 1)
    if tied.size:
        lots = 1 + np.random.default_rng(seed).random((tied.size, len(leading)))
        labels[tied] = (lots * leading[:, tied].T).argmax(axis=1)
    return labels
