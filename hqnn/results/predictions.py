"""A trial's scores on the validation and test splits: `predictions.npz`."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hqnn.errors import UserError

_PARTS = ("ids", "labels", "scores", "groups")


@dataclass(frozen=True)
class SplitPredictions:
    """`scores` is (samples, classes), and the rest (samples,). `labels` are indexes into the classes.

    A regression has no classes: its labels are the true values, its scores, (samples,), the predicted.
    Rows with equal `groups` are not independent.
    """

    ids: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    groups: np.ndarray | None = None

    @property
    def correct(self) -> np.ndarray:
        """Whether each sample's top class is its label."""
        return self.scores.argmax(axis=1) == self.labels


@dataclass(frozen=True)
class Predictions:
    classes: np.ndarray
    val: SplitPredictions
    test: SplitPredictions

    def save(self, path: Path) -> None:
        splits = {
            f"{split}_{part}": array
            for split in ("val", "test")
            for part, array in vars(getattr(self, split)).items()
            if array is not None
        }
        np.savez(path, allow_pickle=False, classes=self.classes, **splits)


def predictions_name(backend: str | None = None) -> str:
    """File name of the predictions on the training backend, or on an `eval_backend`."""
    return "predictions.npz" if backend is None else f"predictions.{backend}.npz"


def read_predictions(folder: Path, backend: str | None = None) -> Predictions:
    """Load a trial folder's predictions on its training backend, or on an `eval_backend`."""
    path = folder / predictions_name(backend)
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            val, test = (
                SplitPredictions(
                    **{part: arrays[key] for part in _PARTS if (key := f"{split}_{part}") in arrays}
                )
                for split in ("val", "test")
            )
            return Predictions(arrays["classes"], val, test)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}. Delete its folder and run the sweep again.") from error
