"""Applies a trained trial, or a voted ensemble, to new samples with the preprocessing it was trained with."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hqnn.config import TrialConfig, load_config
from hqnn.config.data import DataConfig
from hqnn.data import Preprocessor, preprocessing
from hqnn.data.arrays import as_samples
from hqnn.data.new_samples import Encoder, check_array, read_frame, read_new_samples
from hqnn.errors import UserError
from hqnn.results import read_trained
from hqnn.results.folders import RECORD_FILE

if TYPE_CHECKING:
    import pandas as pd

    from hqnn.voting.saved import SavedEnsemble

Location = str | os.PathLike[str]


def predict(
    model: Location,
    inputs: "Location | Sequence[Location] | np.ndarray | pd.DataFrame",
    *,
    backend: str | None = None,
    decimal: str | None = None,
    budget_seconds: float | None = None,
    trust_code: bool = False,
) -> "pd.DataFrame":
    """Each sample's label and confidences, or its value. `inputs`: files, a folder, an array or a DataFrame.

    `model` is a trial's folder, or the folder of a study on which `hqnn vote` has run. Inputs are raw, as the
    training data was. `backend` replaces the backend of training, and `budget_seconds` the study's limit on
    hardware time; `decimal` is "point" or "comma". Code that somebody else's study names runs only with
    `trust_code`.
    """
    import pandas as pd

    columns = Prediction(model, inputs, backend, decimal, budget_seconds, trust_code).columns()
    return pd.DataFrame(columns, index=inputs.index if isinstance(inputs, pd.DataFrame) else None)


class Prediction:
    """Making one reads and checks the inputs, and imports no torch."""

    def __init__(
        self,
        model: Location,
        inputs: Any,
        backend: str | None = None,
        decimal: str | None = None,
        budget_seconds: float | None = None,
        trust_code: bool = False,
    ) -> None:
        self._trials, self._ensemble = _members(Path(model))
        self._backend, self._budget_seconds, self._trust_code = backend, budget_seconds, trust_code
        configs = [_checked_config(trial, backend) for trial in self._trials]
        self.has_circuits = any(config.has_circuit for config in configs)
        self._preprocessors = [Preprocessor.load(trial / preprocessing.FILE_NAME) for trial in self._trials]
        self._raw: dict[Any, tuple[list[np.ndarray], dict[str, np.ndarray]]] = {}
        self._name = "The DataFrame" if _is_frame(inputs) else "The array"
        for preprocessor, config in zip(self._preprocessors, configs, strict=True):
            if (key := _reading_key(preprocessor.encoder)) not in self._raw:
                self._raw[key] = _read(inputs, preprocessor.encoder, config.data, decimal)

    def columns(self) -> dict[str, np.ndarray]:
        """For files, the file and the row (from 1). Then the columns of the task."""
        from hqnn.training import load_model
        from hqnn.training.scoring import UnscorableRowError, score_rows

        member_scores, features, last = [], np.empty(0), None
        for trial, preprocessor in zip(self._trials, self._preprocessors, strict=True):
            batches, origin = self._raw[_reading_key(preprocessor.encoder)]
            if last is None or not preprocessor.equals(last):
                with np.errstate(over="ignore", invalid="ignore"):  # such a row is named below
                    features = np.concatenate([preprocessor.transform(batch) for batch in batches])
                last = preprocessor
            network = load_model(
                trial, backend=self._backend, budget_seconds=self._budget_seconds, trust_code=self._trust_code
            )
            try:
                member_scores.append(score_rows(network, features))
            except UnscorableRowError as error:
                file = origin["file"][error.row] if origin else self._name
                row = origin["row"][error.row] if origin else error.row + 1
                raise UserError(f"{file}, row {row} cannot be scored: {error}") from error
        scores, ensemble = np.stack(member_scores), self._ensemble
        return origin | network.task.columns(*(ensemble.combine(scores) if ensemble else (scores[0],)))


def _members(model: Path) -> tuple[list[Path], "SavedEnsemble | None"]:
    if (model / RECORD_FILE).exists():
        return [model], None
    if not (model / "trials").is_dir() and model.suffix != ".json":
        raise UserError(f"{model} is neither a trial's folder (outputs/STUDY/trials/ID) nor a study's.")
    from hqnn.voting.saved import load_ensemble

    ensemble = load_ensemble(model)
    return ensemble.trial_dirs, ensemble


def _checked_config(trial: Path, backend: str | None) -> TrialConfig:
    config = load_config(read_trained(trial).config)
    if backend is None and config.has_circuit and config.backend.is_hardware:
        raise UserError(
            f"{trial} was trained on {config.backend.name}. Name the backend to predict on: "
            f"native simulates, and {config.backend.name} spends device time."
        )
    return config


def _reading_key(encoder: Encoder) -> Any:
    """What of an encoder decides how inputs are read, so that an ensemble reads them once."""
    return getattr(encoder, "columns", None), getattr(encoder, "value_range", None)


def _is_frame(inputs: Any) -> bool:
    """Without importing pandas, which the command can do without."""
    return "pandas" in sys.modules and isinstance(inputs, sys.modules["pandas"].DataFrame)


def _read(
    inputs: Any, encoder: Encoder, trained: DataConfig, decimal: str | None
) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """One batch of raw samples for each input, and the columns that say where each sample came from."""
    if isinstance(inputs, np.ndarray):
        return [check_array(as_samples(inputs, "The array"), encoder, "The array")], {}
    if _is_frame(inputs):
        return [read_frame(inputs, encoder, trained, decimal)], {}
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UserError("The inputs should be a path, a list of paths, a NumPy array or a DataFrame.")
    batches = [read_new_samples(Path(path), encoder, trained, decimal) for path in paths]
    files, rows = [], []
    for path, batch in zip(paths, batches, strict=True):
        is_files = batch.dtype.kind == "U"
        files.append(batch if is_files else np.full(len(batch), str(path), dtype=object))
        rows.append(np.ones(len(batch), int) if is_files else np.arange(1, len(batch) + 1))
    return batches, {"file": np.concatenate(files), "row": np.concatenate(rows)}
