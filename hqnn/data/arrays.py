"""Samples and labels from NumPy files."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.data.dataset import MAX_VALUES, Dataset, check_size, join_parts, listing, part_named, text_labels
from hqnn.errors import UserError

_SAMPLE_WORDS = {"x", "images", "features", "samples", "data"}
_LABEL_WORDS = {"y", "labels", "label", "targets", "target"}
_MAX_BYTES = 8 * MAX_VALUES


def load(path: Path, config: DataConfig) -> Dataset:
    with _opened(path) as arrays:
        samples, labels = (
            _keys_by_part(arrays, _SAMPLE_WORDS, path),
            _keys_by_part(arrays, _LABEL_WORDS, path),
        )
        if "train" not in samples or samples.keys() != labels.keys():
            raise UserError(
                f"{path} holds the arrays {listing(arrays)}. It needs x and y, or x_train and y_train with "
                "x_val, y_val, x_test and y_test where you have them: numpy.savez(path, x=..., y=...)"
            )
        parts = {
            part: (as_samples(arrays[key], f"{path}: {key}"), as_labels(arrays[labels[part]], path))
            for part, key in samples.items()
        }
    return join_parts(parts, path)


def read_samples(path: Path) -> np.ndarray:
    """New samples: a .npy file, or the only array or only array of samples in a .npz file."""
    with _opened(path) as arrays:
        keys = list(arrays) if len(arrays) == 1 else list(_keys_by_part(arrays, _SAMPLE_WORDS, path).values())
        if len(keys) != 1:
            raise UserError(
                f"{path} holds the arrays {listing(arrays)}. Save the new samples alone, or as x."
            )
        return as_samples(arrays[keys[0]], str(path))


def as_samples(array: np.ndarray, source: str) -> np.ndarray:
    """(N, F) float64, or images as (N, C, H, W)."""
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3, 4) or not array.size:
        raise UserError(
            f"{source} is {array.dtype} of shape {array.shape}. Samples are numbers of shape (N, features), "
            "(N, height, width), (N, height, width, channels) or (N, channels, height, width)."
        )
    check_size(array.size, source)
    if array.dtype.kind == "f":
        bad = np.isinf(array) if array.ndim == 2 else ~np.isfinite(array)
        if bad.any():
            where = np.unravel_index(bad.argmax(), bad.shape)
            raise UserError(f"{source} holds {array[where]} at index {list(map(int, where))}.")
    if array.ndim == 2:
        return array.astype(np.float64, copy=False)
    if array.ndim == 3:
        return array[:, None]
    channels_last = array.shape[3] < min(array.shape[1:3])
    return np.moveaxis(array, 3, 1) if channels_last else array


def as_labels(array: np.ndarray, source: Path) -> np.ndarray:
    """(N,) numbers or text, from those, a column of them, or one-hot rows."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
        array = array.argmax(1)
    if array.ndim != 1:
        raise UserError(f"{source}: labels of shape {array.shape}. Give one label or one-hot row per sample.")
    if array.dtype.kind in "SU":
        return text_labels(np.strings.decode(array) if array.dtype.kind == "S" else array)
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        index = np.isfinite(array).argmin() if array.dtype.kind == "f" else 0
        raise UserError(f"{source}: label {index} is {array[index]}. Labels are finite numbers or text.")
    is_whole = (array % 1 == 0).all() and abs(array.astype(np.float64)).max(initial=0) < 2**63
    return array.astype(np.int64 if is_whole else np.float64)


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, np.ndarray]]:
    try:
        if path.suffix.lower() == ".npy":
            yield {"x": np.load(path, mmap_mode="r")}
            return
        with zipfile.ZipFile(path) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > _MAX_BYTES:
                raise UserError(f"{path} unpacks to {size:,} bytes; the limit is {_MAX_BYTES:,}.")
        with np.load(path) as arrays:
            yield arrays
    except UserError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is not a NumPy file of plain numbers or text: {error}") from error


def _keys_by_part(arrays: Mapping[str, np.ndarray], words: set[str], path: Path) -> dict[str, str]:
    """Finds x, X_train, test_images and the like."""
    keys: dict[str, str] = {}
    for key in arrays:
        pieces = re.split(r"[_\-. ]", key.lower())
        rest = [piece for piece in pieces if not part_named(piece)]
        if len(rest) == 1 and rest[0] in words:
            part = next(filter(None, map(part_named, pieces)), "train")
            if keys.setdefault(part, key) != key:
                raise UserError(f"{path} holds both {keys[part]} and {key}. Keep one of them.")
    return keys
