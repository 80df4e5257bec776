"""Turns what callers pass into checked arrays."""

import numpy as np
from numpy.typing import ArrayLike


def as_scores(scores: ArrayLike, name: str = "scores") -> np.ndarray:
    """Finite floats of shape (members, samples, classes); float32 and float64 are not copied."""
    try:
        array = np.asarray(scores)
    except ValueError:
        raise ValueError(f"{name}: every member needs the same number of samples and of classes") from None
    if array.ndim != 3 or array.shape[0] < 1 or array.shape[2] < 2 or array.dtype.kind not in "buif":
        raise ValueError(
            f"{name} must be real numbers of shape (members, samples, classes), with at least one member "
            f"and two classes; got {array.dtype} of shape {array.shape}"
        )
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.result_type(array.dtype, np.float32))
    # The extremes show any NaN or infinity without a mask as large as the input.
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        member = next(index for index, part in enumerate(array) if not np.isfinite(part).all())
        raise ValueError(f"{name} must be finite, but member {member} has NaN or infinity")
    return array


def as_labels(labels: ArrayLike, scores: np.ndarray) -> np.ndarray:
    """One class index for each sample of `scores`."""
    array = np.asarray(labels)
    _, samples, classes = scores.shape
    if array.shape != (samples,) or not samples:
        raise ValueError(f"labels must be one per sample ({samples}, at least 1), got shape {array.shape}")
    if array.dtype.kind not in "buif" or not np.isin(array, np.arange(classes)).all():
        raise ValueError(f"labels must be class indexes from 0 to {classes - 1}, got {np.unique(array)[:12]}")
    return array.astype(np.intp)


def as_weights(weights: ArrayLike, members: int) -> np.ndarray:
    array = np.asarray(weights, dtype=np.float64)
    if array.shape != (members,):
        raise ValueError(f"weights must be one per member ({members}), got shape {array.shape}")
    if not np.isfinite(array).all() or (array < 0).any() or not array.any():
        raise ValueError(f"weights must be finite, non-negative and not all zero, got {array}")
    return array
