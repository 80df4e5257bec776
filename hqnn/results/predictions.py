"""A trial's class scores on the validation and test splits: `predictions.npz`."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hqnn.errors import UserError

_PARTS = ("ids", "labels", "scores")


@dataclass(frozen=True)
class SplitPredictions:
    """`ids` and `labels` (indexes into the classes) are (samples,); `scores` is (samples, classes)."""

    ids: np.ndarray
    labels: np.ndarray
    scores: np.ndarray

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
        splits = {f"{s}_{part}": getattr(getattr(self, s), part) for s in ("val", "test") for part in _PARTS}
        np.savez(path, allow_pickle=False, classes=self.classes, **splits)


def predictions_name(backend: str | None = None) -> str:
    """File name of the predictions on the training backend, or on an `eval_backend`."""
    return "predictions.npz" if backend is None else f"predictions.{backend}.npz"


def evaluated_backends(folder: Path) -> list[str]:
    """The `eval_backend`s for which a trial folder holds predictions."""
    return sorted(path.stem.removeprefix("predictions.") for path in folder.glob(predictions_name("*")))


def read_predictions(folder: Path, backend: str | None = None) -> Predictions:
    """Load a trial folder's predictions on its training backend, or on an `eval_backend`."""
    path = folder / predictions_name(backend)
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            val, test = (SplitPredictions(*(arrays[f"{s}_{p}"] for p in _PARTS)) for s in ("val", "test"))
            return Predictions(arrays["classes"], val, test)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}. Delete its folder and run the sweep again.") from error
