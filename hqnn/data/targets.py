"""A source's labels as a task's: indexes into the chosen classes, or the numbers of a regression."""

import re
from dataclasses import dataclass

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.data.dataset import Dataset, listing
from hqnn.errors import UserError
from hqnn.task import Classification, Regression, Task
from hqnn.task.kinds import Classes
from hqnn.task.metrics import positive_class

_MOST_NUMERIC_CLASSES = 20  # beyond, fractions or values seen only once are taken for measurements
_NUMBER = re.compile(r"[-+−]?[\d.,' ]*\d\.?([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Targets:
    """`strata` are what the splits are stratified by, and -1 in rows to leave out."""

    labels: np.ndarray
    strata: np.ndarray
    classes: Classes | None = None

    def task(self, train: np.ndarray) -> Task:
        """The task as the training rows pose it."""
        if self.classes is None:
            return Regression.fit(self.labels[train])
        counts = np.bincount(self.labels[self.labels >= 0])
        rare = (counts < 2) | (np.bincount(self.labels[train], minlength=len(self.classes)) == 0)
        if rare.any():
            first, names = int(rare.argmax()), listing(self.classes[i] for i in np.flatnonzero(rare))
            raise UserError(
                f"Too few samples to train on class {names}: "
                f"{self.classes[first]!r} has {counts[first]:,} of the data's {counts.sum():,} samples, and "
                f"training takes {len(train):,}. Check the labels, raise data.train or choose data.classes."
            )
        return Classification(self.classes, positive_class(counts))


def read_targets(dataset: Dataset, config: DataConfig, task: str) -> Targets:
    found, codes, counts = np.unique(dataset.labels, return_inverse=True, return_counts=True)
    kept = _chosen(found, config)
    if kept.sum() < 2:
        wanted = "values" if task == Regression.name else "classes"
        raise UserError(f"The data needs two or more {wanted}, but has only: {listing(found.tolist())}.")
    if task == Regression.name:
        try:
            return Targets(found.astype(np.float64)[codes], np.where(kept, 0, -1)[codes])
        except ValueError:
            raise UserError(
                f"task=regression predicts numbers, and the labels of data={config.name} are "
                f"{listing(found.tolist(), 5)}. Use task=classification."
            ) from None
    if _is_continuous(found[kept], counts[kept], is_declared=config.label in config.categorical):
        shown = [float(f"{each:.6g}") if isinstance(each, float) else each for each in found[kept].tolist()]
        raise UserError(
            f"The label{f' {config.label!r}' if config.label else ''} looks continuous: it has "
            f"{kept.sum():,} different numbers in {counts[kept].sum():,} rows "
            f"({listing(shown, 4)}). To predict it as a number, use task=regression."
        )
    labels = np.where(kept, np.cumsum(kept) - 1, -1)[codes]
    names = found.astype(str) if found.dtype.kind == "f" and (found % 1).any() else found
    return Targets(labels, labels, tuple(names[kept].tolist()))


def _chosen(found: np.ndarray, config: DataConfig) -> np.ndarray:
    if config.classes is None:
        return np.ones(len(found), bool)
    wanted = [str(name) for name in config.classes]
    if unknown := sorted(set(wanted) - set(found.astype(str))):
        raise UserError(
            f"data.classes={list(config.classes)}: the data has no class {listing(unknown)}. "
            f"Its classes are {listing(found.tolist())}."
        )
    return np.isin(found.astype(str), wanted)


def _is_continuous(found: np.ndarray, counts: np.ndarray, is_declared: bool) -> bool:
    names = found.astype(str).tolist()
    has_fractions = not is_declared and any(re.search(r"[.,]\d*[1-9]", name) for name in names)
    seen_once = np.mean(counts == 1)
    if len(found) <= _MOST_NUMERIC_CLASSES:
        return all(map(_NUMBER.fullmatch, names)) and has_fractions and seen_once > 0.5
    return all(map(_NUMBER.fullmatch, names)) and (has_fractions or seen_once > 0.1)
