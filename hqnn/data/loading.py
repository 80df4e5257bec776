"""From a `data` config to three preprocessed splits."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache, cached

from hqnn.config.data import DataConfig
from hqnn.data.dataset import Dataset, listing
from hqnn.data.preprocessing import Preprocessor
from hqnn.data.sources import load_dataset, source_stamp
from hqnn.data.splitting import SPLITS, split_rows
from hqnn.errors import UserError

_CACHE_BYTES = 256 << 20
_ATTEMPTS = 3


class _TornReadError(Exception):
    """The source changed as it was read, so the features and their fingerprint may be of two versions."""


@dataclass(frozen=True)
class Split:
    ids: np.ndarray
    """(N,) int64: each sample's position in its source. A bag repeats some."""
    features: np.ndarray
    """float32: (N, C, H, W) for images, (N, F) for tables and after PCA."""
    labels: np.ndarray
    """(N,) int64 indexes into `Splits.classes`."""


@dataclass(frozen=True)
class Splits:
    classes: tuple[int, ...] | tuple[str, ...]
    train: Split
    val: Split
    test: Split
    preprocessor: Preprocessor
    fingerprint: str
    """Hashes the raw content of all three splits and how it is preprocessed, but no path."""
    holdout_fingerprint: str
    """Hashes the raw validation and test samples alone: trials that share it can vote together."""


def load_splits(config: DataConfig) -> Splits:
    """Loads, splits and preprocesses. Calls share their result until a file changes: do not write to it."""
    for _ in range(_ATTEMPTS):
        with suppress(_TornReadError):
            return _load_splits(config, source_stamp(config))
    raise UserError(f"data.path={config.path} keeps changing as it is read. Wait until it is written.")


def _cache_share(splits: Splits) -> int:
    """By size, since a sweep can return to hundreds of small splits. The latest is kept however large."""
    features = (getattr(splits, name).features for name in SPLITS)
    components = splits.preprocessor.components
    return min(_CACHE_BYTES, sum(array.nbytes for array in (*features, components) if array is not None))


@cached(LRUCache(_CACHE_BYTES, getsizeof=_cache_share))
def _load_splits(config: DataConfig, stamp: int) -> Splits:
    dataset = load_dataset(config, stamp)
    classes, labels = _encode_labels(dataset, config)
    rows = split_rows(labels, dataset.parts, config)
    _check_every_class_trains(classes, labels, rows["train"])

    raw = {name: dataset.samples[rows[name]] for name in SPLITS}
    preprocessor, train_features = Preprocessor.fit(replace(dataset, samples=raw["train"]), config)
    features = {"train": train_features} | {name: preprocessor.transform(raw[name]) for name in SPLITS[1:]}

    # Raw values are hashed because fitted ones can differ in their last bit from one machine to the next.
    content = {name: _digest(rows[name], labels[rows[name]], raw[name]) for name in SPLITS}
    holdout = _digest(classes, content["val"], content["test"])
    if source_stamp(config) != stamp:
        raise _TornReadError
    return Splits(
        classes=classes,
        preprocessor=preprocessor,
        fingerprint=_digest(holdout, content["train"], preprocessor.describe()),
        holdout_fingerprint=holdout,
        **{name: Split(rows[name], features[name], labels[rows[name]]) for name in SPLITS},
    )


def _encode_labels(dataset: Dataset, config: DataConfig) -> tuple[tuple, np.ndarray]:
    """The chosen classes in sorted order, and each row's index into them (-1 for other classes)."""
    found, codes = np.unique(dataset.labels, return_inverse=True)
    kept = np.ones(len(found), bool)
    if config.classes is not None:
        wanted = [str(name) for name in config.classes]
        if unknown := sorted(set(wanted) - set(found.astype(str))):
            raise UserError(
                f"data.classes={list(config.classes)}: the data has no class {listing(unknown)}. "
                f"Its classes are {listing(found.tolist())}."
            )
        kept = np.isin(found.astype(str), wanted)
    if kept.sum() < 2:
        raise UserError(f"The data needs two or more classes, but has only: {listing(found.tolist())}.")
    return tuple(found[kept].tolist()), np.where(kept, np.cumsum(kept) - 1, -1)[codes]


def _check_every_class_trains(classes: tuple, labels: np.ndarray, train: np.ndarray) -> None:
    counts = np.bincount(labels[labels >= 0])
    rare = (counts < 2) | (np.bincount(labels[train], minlength=len(classes)) == 0)
    if rare.any():
        first = int(rare.argmax())
        raise UserError(
            f"Too few samples to train on class {listing(classes[i] for i in np.flatnonzero(rare))}: "
            f"{classes[first]!r} has {counts[first]:,} of the data's {counts.sum():,} samples, and "
            f"training takes {len(train):,}. Check the labels, raise data.train or choose data.classes."
        )


def _digest(*items: object) -> str:
    digest = hashlib.sha256()
    for item in items:
        if not isinstance(item, np.ndarray):
            digest.update(json.dumps(item).encode())
        elif item.dtype.kind == "U":
            for path in item.tolist():
                with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs more than the read)
                    digest.update(file.read())
        else:
            digest.update(f"{item.dtype.str}{item.shape}".encode())
            digest.update(np.ascontiguousarray(item).data)
    return digest.hexdigest()[:16]
