"""The averaging rules for regression. Values are (members, samples)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemble import learned

VALUE_RULES = ("average", "weighted_average", "greedy", "stacking")


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted sum of the members' values. `fit_values` makes one."""

    rule: str
    weights: np.ndarray  # (members,)
    bias: float = 0.0

    def predict(self, values: ArrayLike) -> np.ndarray:
        array = _as_values(values)
        if len(array) != len(self.weights):
            raise ValueError(f"the rule was fitted to {len(self.weights)} members, but got {len(array)}")
        return self.weights @ array + self.bias

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {"rule": self.rule, "weights": self.weights.tolist(), "bias": self.bias}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return cls(values["rule"], np.array(values["weights"], dtype=np.float64), values["bias"])


def fit_values(rule: str, values: ArrayLike, targets: ArrayLike) -> Blend:
    """Fit `rule` to the members' values on validation data and the true ones, by squared error."""
    if rule not in VALUE_RULES:
        raise ValueError(f"unknown rule {rule!r}; the rules for values are {', '.join(VALUE_RULES)}")
    array, truth = _as_values(values), np.asarray(targets, dtype=np.float64)
    if truth.shape != array.shape[1:] or not truth.size or not np.isfinite(truth).all():
        raise ValueError(
            f"targets must be {array.shape[1]} finite numbers (at least 1), got shape {truth.shape}"
        )
    if rule == "average":
        return Blend(rule, np.full(len(array), 1 / len(array)))
    if rule == "stacking":
        return Blend(rule, *learned.stacked(array, truth))
    errors = array - truth
    if rule == "greedy":
        return Blend(rule, learned.greedy_error_weights(errors))
    squares = np.vecdot(errors, errors)
    precision = squares.min() / squares if squares.min() else (squares == 0) * 1.0
    return Blend(rule, precision / precision.sum())


def _as_values(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 2 or not len(array) or not np.isfinite(array).all():
        raise ValueError(f"values must be finite and of shape (members, samples), got shape {array.shape}")
    return array
