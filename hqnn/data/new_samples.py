"""Reads the unlabelled samples that a trained model is applied to."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.data import arrays, folders, idx
from hqnn.data.columns import TableEncoder
from hqnn.data.pixels import ImageEncoder
from hqnn.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

Encoder = ImageEncoder | TableEncoder


def read_new_samples(
    path: Path, encoder: Encoder, trained: DataConfig, decimal: str | None = None
) -> np.ndarray:
    """Raw samples for a `Preprocessor` with this encoder."""
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    is_image = path.is_dir() or path.name.lower().endswith(folders.IMAGE_SUFFIXES)
    try:
        if path.suffix.lower() in (".npy", ".npz"):
            return check_array(arrays.read_samples(path), encoder, str(path))
        if idx.is_idx(path) and not is_image:
            return check_array(idx.read_samples(path), encoder, str(path))
        if isinstance(encoder, ImageEncoder) and is_image:
            return np.array(folders.list_images(path) if path.is_dir() else [str(path)])
        if isinstance(encoder, TableEncoder) and encoder.columns and not is_image:
            from hqnn.data import tables

            return tables.read_samples(path, encoder.columns, decimal, trained)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error}") from error
    raise UserError(f"{path}: {_expectation(encoder)}")


def read_frame(
    frame: "pd.DataFrame", encoder: Encoder, trained: DataConfig, decimal: str | None = None
) -> np.ndarray:
    if not (isinstance(encoder, TableEncoder) and encoder.columns):
        raise UserError(f"The DataFrame: {_expectation(encoder)}")
    from hqnn.data import tables

    return tables.read_samples(frame, encoder.columns, decimal or "point", trained)


def check_array(samples: np.ndarray, encoder: Encoder, source: str) -> np.ndarray:
    """Refuses arrays that would go through the encoder and come out as nonsense."""
    if isinstance(encoder, TableEncoder):
        has_text = any(column.categories for column in encoder.columns or ())
        if has_text or samples.shape[1:] != (len(encoder.medians),):
            raise UserError(f"{source} has shape {samples.shape}, but {_expectation(encoder)}")
        return samples
    if samples.ndim != 4:
        raise UserError(f"{source} has shape {samples.shape}, but {_expectation(encoder)}")
    (low, high), least, most = encoder.value_range, float(samples.min()), float(samples.max())
    margin = (high - low) / 2
    if least < low - margin or most > high + margin or 0 < most <= 1 < high / 8:
        raise UserError(
            f"{source} has pixels from {least:g} to {most:g}, but the model was trained on {low:g} to "
            f"{high:g}. Scale them alike."
        )
    return samples


def _expectation(encoder: Encoder) -> str:
    if isinstance(encoder, ImageEncoder):
        return "the model takes images, folders of them, or (N, height, width) arrays in NumPy or IDX files."
    if encoder.columns:
        return f"the model takes a table with the {len(encoder.columns)} columns it was trained on."
    return f"the model takes an (N, {len(encoder.medians)}) array, in a .npy or .npz file."
