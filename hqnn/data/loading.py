"""From a `data` config to three preprocessed splits."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache, cached

from hqnn.config.data import ALL_FOLDS, DataConfig
from hqnn.data.dataset import content_digest
from hqnn.data.preprocessing import Preprocessor
from hqnn.data.sources import load_dataset, source_stamp
from hqnn.data.splitting import SPLITS, split_rows
from hqnn.data.targets import read_targets
from hqnn.errors import UserError
from hqnn.task import Classification, Metric, Task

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
    """(N,) int64 indexes into the task's classes, or the float64 values of a regression."""
    groups: np.ndarray | None = None
    """(N,) integers, equal for rows that are not independent: one `data.group`, or a stretch of time."""
    weights: np.ndarray | None = None
    """(N,) how much each row counts in the loss, if not all the same."""

    def take(self, rows: np.ndarray) -> "Split":
        optional = (None if part is None else part[rows] for part in (self.groups, self.weights))
        return Split(self.ids[rows], self.features[rows], self.labels[rows], *optional)


@dataclass(frozen=True)
class Splits:
    task: Task
    train: Split
    val: Split
    test: Split
    preprocessor: Preprocessor
    fingerprints: dict[str, str]
    """Hashes of content, never of a path. `data`: all three splits and their preprocessing. `holdout`: the
    validation and test samples. `test`: which rows are tested. `source`: all rows, and the task."""
    usual_metric: Metric
    needs_balance: bool
    """What `auto` means for `metric` and `trainer.class_weight`. All splits of one source agree."""


def load_splits(config: DataConfig, task: str = Classification.name) -> Splits:
    """Loads, splits and preprocesses. Calls share their result until a file changes: do not write to it."""
    for _ in range(_ATTEMPTS):
        with suppress(_TornReadError):
            return _load_splits(config, task, source_stamp(config))
    raise UserError(f"data.path={config.path} keeps changing as it is read. Wait until it is written.")


def _warn_of_repeats(config: DataConfig, raw: dict[str, np.ndarray], labels: dict[str, np.ndarray]) -> None:
    keys = {name: _row_keys(raw[name], labels[name]) for name in SPLITS}
    held_out, trained = np.sort(np.concatenate([keys["val"], keys["test"]])), np.sort(keys["train"])
    repeats = np.count_nonzero(trained.take(trained.searchsorted(held_out), mode="clip") == held_out)
    if repeats > 1:  # even Iris has one by chance
        logging.getLogger(__name__).warning(
            "%s: %s of the %s validation and test rows are identical to a training row. If these are "
            "duplicates, the scores are too high: delete them%s.",
            *(config.path, f"{repeats:,}", f"{len(held_out):,}"),
            ", or keep them together with data.group" if config.name == "csv" and not config.group else "",
        )


def _row_keys(samples: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row, since sorting whole rows would take longer than reading them."""
    # Round numbers differ only in their highest bits, most of which a product would lose.
    halves = np.ascontiguousarray(samples).view(np.uint32)
    factors = np.random.default_rng(0).integers(2**64, size=halves.shape[1] + 2, dtype=np.uint64)
    label_halves = np.ascontiguousarray(labels[:, None]).view(np.uint32)
    return np.einsum("ij,j", halves, factors[2:]) + label_halves @ factors[:2]


def _cache_share(splits: Splits) -> int:
    """By size, since a sweep can return to hundreds of small splits. The latest is kept however large."""
    features = (getattr(splits, name).features for name in SPLITS)
    components = splits.preprocessor.components
    return min(_CACHE_BYTES, sum(array.nbytes for array in (*features, components) if array is not None))


@cached(LRUCache(_CACHE_BYTES, getsizeof=_cache_share))
def _load_splits(config: DataConfig, task_name: str, stamp: int) -> Splits:
    dataset = load_dataset(config, task_name, stamp)
    targets = read_targets(dataset, config, task_name)
    rows, groups = split_rows(targets.strata, dataset, config)
    task, labels = targets.task(rows["train"]), targets.labels

    raw = {name: dataset.samples[rows[name]] for name in SPLITS}
    if config.path and dataset.samples.ndim == 2 and config.fold != ALL_FOLDS:
        _warn_of_repeats(config, raw, {name: labels[rows[name]] for name in SPLITS})
    preprocessor, train_features = Preprocessor.fit(replace(dataset, samples=raw["train"]), config)
    features = {"train": train_features} | {name: preprocessor.transform(raw[name]) for name in SPLITS[1:]}

    # Raw values are hashed because fitted ones can differ in their last bit from one machine to the next.
    content = {name: content_digest(rows[name], labels[rows[name]], raw[name]) for name in SPLITS}
    holdout = content_digest(task.classes, content["val"], content["test"])
    fingerprints = {
        "data": content_digest(holdout, content["train"], preprocessor.describe()),
        "holdout": holdout,
        "test": content_digest(np.sort(rows["test"])),
        "source": content_digest(dataset.fingerprint, task.name, task.classes),
    }
    if source_stamp(config) != stamp:
        raise _TornReadError
    used = labels[targets.strata >= 0]
    splits = {
        name: Split(ids, features[name], labels[ids], None if groups is None else groups[ids])
        for name, ids in rows.items()
    }
    train, val, test = (splits[name] for name in SPLITS)
    metric, needs_balance = task.usual_metric(used), task.needs_balance(used)
    return Splits(task, train, val, test, preprocessor, fingerprints, metric, needs_balance)
