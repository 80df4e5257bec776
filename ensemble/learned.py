"""Weights learned from validation scores: greedy selection and stacking."""

from functools import cache

import numpy as np

_GREEDY_STEPS = 30
_LEAST_GAIN = 1e-6  # above rounding, so that repeating one mixture does not count as progress


def greedy_weights(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Forward selection with replacement (Caruana et al., 2004); the weights are shares of the picks.

    It maximises the cosine between the summed scores, centred on each sample, and the truth. Accuracy
    would tie often, and squared error would pick the boldest member where noise has flattened the rest.
    """
    members, samples, classes = scores.shape
    # Either of the last two axes may be the contiguous one, and flattening must not copy.
    by_class = scores.transpose(0, 2, 1)
    flat = (by_class if by_class.flags.c_contiguous else scores).reshape(members, -1)
    means = np.einsum("mnc->mn", scores) / classes
    rows = np.arange(samples)
    on_truth = np.array([member[rows, labels].sum(dtype=np.float64) for member in scores])
    on_truth -= means.sum(axis=1, dtype=np.float64)

    def overlaps(others: int | slice) -> np.ndarray:
        # Unlike a matrix product, vecdot rounds every member alike, wherever it stands.
        return np.vecdot(flat, flat[others]).astype(np.float64) - classes * np.vecdot(means, means[others])

    def cosine(along_truth: np.ndarray, square: np.ndarray) -> np.ndarray:
        return along_truth / np.sqrt(samples * np.maximum(square, 1e-12))

    squares, overlaps_with = overlaps(slice(None)), cache(overlaps)
    picks, with_sum = np.zeros(members), np.zeros(members)
    # Many weak members can beat any few of them, so a selection must improve on taking all.
    everyone = scores.sum(axis=0, dtype=np.float64)
    best_cosine = float(cosine(on_truth.sum(), everyone.var(axis=1).sum() * classes))
    best_picks = np.full(members, 1 / members)
    for size in range(1, _GREEDY_STEPS + 1):
        grown = cosine(picks @ on_truth + on_truth, picks @ with_sum + 2 * with_sum + squares)
        tied = np.flatnonzero(grown == grown.max())  # they share the pick, so that order cannot matter
        picks[tied] += 1 / tied.size
        with_sum += sum(overlaps_with(member) for member in tied) / tied.size
        reached = float(cosine(picks @ on_truth, picks @ with_sum))
        if reached > best_cosine + _LEAST_GAIN:
            best_cosine, best_picks = reached, picks / size
    return best_picks


def stacking_weights(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per class, a ridge regression of "is this class" on the members' scores for it.

    Returns weights (members, classes) and biases (classes,). The penalty pulls towards the plain
    average and grows with the member count, so a small validation set falls back to averaging.
    """
    fits = [stacked(scores[:, :, index], labels == index) for index in range(scores.shape[2])]
    return np.column_stack([weights for weights, _ in fits]), np.array([bias for _, bias in fits])


def stacked(values: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, float]:
    """One such regression: the weights, (members,), and the bias."""
    members, samples = values.shape
    weights, means = np.full(members, 1 / members), values.mean(axis=1, dtype=np.float64)
    centred = values - means[:, None].astype(values.dtype)
    residual = truth - truth.mean() - centred.mean(axis=0, dtype=np.float64)
    penalty = members * float(np.vecdot(centred, centred).sum()) / samples
    if penalty > 0:
        weights += _ridge(centred, residual.astype(values.dtype), penalty)
    return weights, float(truth.mean() - weights @ means)


def greedy_error_weights(errors: np.ndarray) -> np.ndarray:
    """The same selection for values, by the squared error of their mean. `errors` is (members, samples)."""
    members, squares = len(errors), np.vecdot(errors, errors)
    picks, total = np.zeros(members), np.zeros(errors.shape[1])
    best_picks, lowest = np.full(members, 1 / members), float(np.square(errors.mean(axis=0)).sum())
    for size in range(1, _GREEDY_STEPS + 1):
        member = int((2 * errors @ total + squares).argmin())
        picks[member], total = picks[member] + 1, total + errors[member]
        if (reached := float(total @ total) / size**2) < lowest * (1 - _LEAST_GAIN):
            best_picks, lowest = picks / size, reached
    return best_picks


def _ridge(rows: np.ndarray, target: np.ndarray, penalty: float) -> np.ndarray:
    """Solves through the smaller of the two Gram matrices."""
    members, samples = rows.shape
    if members <= samples:
        return np.linalg.solve(rows @ rows.T + penalty * np.eye(members), rows @ target)
    return rows @ np.linalg.solve(rows.T @ rows + penalty * np.eye(samples), target)
