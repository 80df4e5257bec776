"""Confidences for new samples, or the first sample that has none."""

from collections.abc import Sequence

import numpy as np

from hqnn.errors import UserError
from hqnn.models.base import Model
from hqnn.training.evaluation import predict_scores
from hqnn.training.probes import probe_inputs, spends_device_time
from hqnn.training.runtime import DivergedError

_ADVICE = "Check its values and their units against the training data."


class UnscorableRowError(UserError):
    """`row` counts from 0."""

    def __init__(self, rows: Sequence[int], reason: str) -> None:
        others = f" {len(rows) - 1:,} later rows fail too." if len(rows) > 1 else ""
        super().__init__(f"{reason}{others}")
        self.row = rows[0]


def score_rows(model: Model, features: np.ndarray) -> np.ndarray:
    """`predict_scores`, with a failure traced to its row."""
    if rows := _not_finite(features):
        raise UnscorableRowError(rows, f"after preprocessing, a value is too large for float32. {_ADVICE}")
    try:
        scores = predict_scores(model, features)
        rows = _not_finite(scores)
    except DivergedError as error:
        rows = list(error.rows)
    except ValueError:
        if spends_device_time(model) or _failure(model, probe_inputs(model).cpu().numpy()):
            raise  # no row is to blame, or finding it would cost money
        row = _first_failing(model, features)
        if not (failure := _failure(model, features[row : row + 1])):
            raise
        raise UnscorableRowError([row], str(failure)) from failure
    if rows:
        raise UnscorableRowError(rows, f"the model's outputs are NaN or infinite. {_ADVICE}")
    return scores


def _not_finite(values: np.ndarray) -> list[int]:
    return np.flatnonzero(~np.isfinite(values).reshape(len(values), -1).all(1)).tolist()


def _first_failing(model: Model, features: np.ndarray) -> int:
    low, high = 0, len(features)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _failure(model, features[low:middle]) else (middle, high)
    return low


def _failure(model: Model, features: np.ndarray) -> ValueError | None:
    try:
        predict_scores(model, features)
    except ValueError as error:
        return error
    return None
