"""Encoding, PCA and scaling: fitted on the training split, stored with the trial, applied to new samples."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
from threadpoolctl import ThreadpoolController

from hqnn.config.data import DataConfig
from hqnn.data.columns import TableEncoder
from hqnn.data.dataset import Column, Dataset, check_size
from hqnn.data.pixels import ImageEncoder
from hqnn.errors import UserError

FORMAT_VERSION = 1
FILE_NAME = "preprocessing.npz"
MAX_PCA_RANK = 5000
_BLOCK_VALUES = 1 << 20
_ARRAYS = ("centre", "components", "offset", "scale")


@dataclass(frozen=True)
class Preprocessor:
    """features = (((encoder(samples) - centre) @ components) - offset) / scale, with either step optional."""

    encoder: ImageEncoder | TableEncoder
    scaling: str = "none"
    centre: np.ndarray | None = None
    components: np.ndarray | None = None
    offset: np.ndarray | None = None
    scale: np.ndarray | None = None

    @classmethod
    def fit(cls, train: Dataset, config: DataConfig) -> tuple["Preprocessor", np.ndarray]:
        """The preprocessor and the training features, which would be costly to decode twice."""
        is_table = train.samples.ndim == 2
        if is_table and (config.size or config.deskew or config.color is not None):
            raise UserError("data.size, data.color and data.deskew apply to images, but the data is a table.")
        encoder = (
            TableEncoder.fit(train.samples, train.columns)
            if is_table
            else ImageEncoder.fit(train.samples, config)
        )
        scaling = config.scaling
        if scaling == "auto":
            scaling = "minmax" if is_table or config.pca else "none"
        fitted = cls(encoder, scaling)
        with _one_thread():
            values = _in_blocks(encoder, train.samples)
            if config.pca:
                # Columns in different units are standardised first; pixels share one unit.
                centre, components = _fit_pca(values, config.pca, standardise=is_table and scaling != "none")
                fitted = replace(fitted, centre=centre, components=components)
                values = _in_blocks(fitted._project, values)
            if scaling != "none":
                offset, scale = _fit_scaling(values, scaling)
                fitted = replace(fitted, offset=offset, scale=scale)
                values = _in_blocks(fitted._scale, values)
        return fitted, values.astype(np.float32, copy=False)

    def transform(self, samples: np.ndarray) -> np.ndarray:
        """float32 features of (N, F) rows, (N, C, H, W) pixels or (N,) paths of image files."""
        with _one_thread():
            return _in_blocks(lambda block: self._scale(self._project(self.encoder(block))), samples)

    def _project(self, values: np.ndarray) -> np.ndarray:
        if self.components is None:
            return values
        return (values.reshape(len(values), -1) - self.centre) @ self.components

    def _scale(self, values: np.ndarray) -> np.ndarray:
        scaled = values if self.scale is None else (values - self.offset) / self.scale
        return scaled.astype(np.float32, copy=False)

    def equals(self, other: "Preprocessor") -> bool:
        arrays = (np.array_equal(getattr(self, name), getattr(other, name)) for name in _ARRAYS)
        return self.encoder == other.encoder and all(arrays)

    def describe(self) -> dict[str, Any]:
        """All but the fitted arrays, as JSON values."""
        encoder = asdict(self.encoder)
        if isinstance(self.encoder, ImageEncoder) and self.encoder.white is None:
            del encoder["white"], encoder["heeds_tags"]  # so that stored fingerprints of 8-bit images hold
        return {
            "version": FORMAT_VERSION,
            "kind": "image" if isinstance(self.encoder, ImageEncoder) else "table",
            "encoder": encoder,
            "pca": None if self.components is None else self.components.shape[1],
            "scaling": self.scaling,
        }

    def save(self, path: Path | BinaryIO) -> None:
        arrays = {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}
        description = self.describe() | {"encoder": asdict(self.encoder)}
        np.savez(path, description=json.dumps(description), **arrays)

    @classmethod
    def load(cls, path: Path) -> "Preprocessor":
        try:
            with np.load(path) as stored:
                arrays = dict(stored)
            description = json.loads(str(arrays.pop("description")))
        except (OSError, ValueError, EOFError, KeyError, BadZipFile) as error:
            raise UserError(f"{path} is missing or damaged ({error}). Train the trial again.") from error
        if description["version"] != FORMAT_VERSION:
            raise UserError(f"{path} has format {description['version']}; this hqnn reads {FORMAT_VERSION}.")
        fields = description["encoder"]
        encoder: ImageEncoder | TableEncoder
        if description["kind"] == "image":
            # A trial stored without these two was trained on deep files as if all were plain 16-bit ones.
            depth = fields.get("white", 65535), fields.get("heeds_tags", False)
            shape, value_range = tuple(fields["shape"]), tuple(fields["value_range"])
            encoder = ImageEncoder(shape, value_range, fields["deskew"], *depth)
        else:
            columns = tuple(
                Column(column["name"], column["categories"] and tuple(column["categories"]))
                for column in fields["columns"] or ()
            )
            encoder = TableEncoder(
                columns or None, tuple(fields["medians"]), tuple(map(tuple, fields["seen"]))
            )
        return cls(encoder, description["scaling"], **arrays)


def _fit_pca(values: np.ndarray, count: int, standardise: bool) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the (features, count) projection. Works in blocks, where scikit-learn would copy all."""
    rows = values.reshape(len(values), -1)
    if count > min(rows.shape):
        raise UserError(
            f"data.pca={count}: it must be at most {min(rows.shape)}, as the training split has "
            f"{len(rows):,} samples of {rows.shape[1]:,} features."
        )
    if min(rows.shape) > MAX_PCA_RANK:
        raise UserError(
            f"data.pca needs at most {MAX_PCA_RANK:,} features or training samples. Lower data.size."
        )
    centre, spread = _fit_scaling(rows, "standard") if standardise else (rows.mean(0, dtype=np.float64), 1.0)
    if len(rows) >= rows.shape[1]:
        blocks = ((block - centre) / spread for block in _blocks(rows))
        axes = np.linalg.eigh(sum(block.T @ block for block in blocks)).eigenvectors[:, ::-1][:, :count]
    else:
        axes = np.linalg.svd((rows - centre) / spread, full_matrices=False).Vh[:count].T
    signs = np.sign(axes[abs(axes).argmax(0), np.arange(count)])
    return centre, axes * signs / np.reshape(spread, (-1, 1))


def _fit_scaling(values: np.ndarray, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    if scaling in ("minmax", "signed"):
        offset = values.min(0).astype(np.float64)
        scale = values.max(0) - offset
        if scaling == "signed":
            offset, scale = offset + scale / 2, scale / 2
    else:
        offset = values.mean(0, dtype=np.float64)
        scale = np.sqrt(sum(((block - offset) ** 2).sum(0) for block in _blocks(values)) / len(values))
        if scaling == "shared":
            scale = np.full_like(scale, scale.max())
    # A constant feature has only rounding error for its spread, which must not be blown up.
    return offset, np.where(scale > 1e-12 * np.maximum(abs(offset), min(1, scale.max())), scale, 1.0)


def _blocks(samples: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _BLOCK_VALUES // samples[0].size) if samples.ndim > 1 else 256
    return (samples[start : start + step] for start in range(0, len(samples), step))


def _in_blocks(function: Callable[[np.ndarray], np.ndarray], samples: np.ndarray) -> np.ndarray:
    """`function` of all samples, with temporaries that stay small."""
    blocks = map(function, _blocks(samples))
    first = next(blocks)
    check_size(len(samples) * first[0].size, "The preprocessed data", "Use fewer or smaller samples.")
    result = np.empty((len(samples), *first.shape[1:]), first.dtype)
    result[: len(first)] = first
    for index, block in enumerate(blocks, 1):
        result[index * len(first) :][: len(block)] = block
    return result


def _one_thread() -> Any:
    """BLAS rounds differently with the number of threads, which must not change a trial's result."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)
