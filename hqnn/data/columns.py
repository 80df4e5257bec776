"""Turns table rows into complete numeric features: fills gaps and one-hot encodes categories."""

from dataclasses import dataclass

import numpy as np

from hqnn.data.dataset import Column, check_size
from hqnn.errors import UserError


@dataclass(frozen=True)
class TableEncoder:
    columns: tuple[Column, ...] | None
    """None for plain arrays, whose columns have no names."""
    medians: tuple[float, ...]
    seen: tuple[tuple[int, ...], ...]
    """For each categorical column, the categories in the training split. Others encode as all zeros."""

    @classmethod
    def fit(cls, samples: np.ndarray, columns: tuple[Column, ...] | None) -> "TableEncoder":
        known = [values[~np.isnan(values)] for values in samples.T]
        for index, values in enumerate(known):
            if not len(values):
                name = repr(columns[index].name) if columns else index
                raise UserError(f"Column {name} is empty in the training split. Leave it out (data.ignore).")
        seen = tuple(tuple(np.unique(known[index]).astype(int).tolist()) for index in _categorical(columns))
        width = len(known) + sum(len(codes) - 1 for codes in seen)
        check_size(len(samples) * width, "The one-hot encoded table", "Leave out columns with data.ignore.")
        return cls(columns, tuple(float(np.median(values)) for values in known), seen)

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(samples), self.medians, samples)
        # Each categorical column is replaced where it stands, so that features keep the table's order.
        pieces, start = [], 0
        for index, codes in zip(_categorical(self.columns), self.seen, strict=True):
            pieces += [filled[:, start:index], samples[:, [index]] == codes]
            start = index + 1
        return np.hstack([*pieces, filled[:, start:]]) if pieces else filled


def _categorical(columns: tuple[Column, ...] | None) -> list[int]:
    return [index for index, column in enumerate(columns or ()) if column.categories is not None]
