"""What every loader returns: raw samples and their labels, before any split or preprocessing."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hqnn.errors import UserError

MAX_VALUES = 500_000_000  # samples × features: 2 GB as float32
_PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}


@dataclass(frozen=True)
class Column:
    """A table's column. A categorical one holds indexes into `categories`; NaN marks a missing cell."""

    name: str
    categories: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Dataset:
    samples: np.ndarray
    """(N, F) numbers, (N, C, H, W) pixels, or (N,) paths of image files, which are decoded only if chosen."""
    labels: np.ndarray
    """(N,) integers, text, or the numbers that a regression predicts."""
    parts: dict[str, np.ndarray] = field(default_factory=dict)
    """The rows that the source itself sets aside as "val" or "test"."""
    columns: tuple[Column, ...] | None = None
    groups: np.ndarray | None = None
    """(N,) integers: rows with the same one stay in one split."""
    times: np.ndarray | None = None
    """(N,) integers that rise with time."""

    @cached_property
    def fingerprint(self) -> str:
        """Of all rows, used or not. Image files count by their size, since most may never be read."""
        samples = self.samples
        if samples.dtype.kind == "U":
            samples = np.array([os.stat(path).st_size for path in samples.tolist()])  # noqa: PTH116
        names, codes = np.unique(self.labels, return_inverse=True)
        return content_digest(samples, names.tolist(), codes, self.groups, self.times, *self.parts.values())


def join_parts(parts: dict[str, tuple[np.ndarray, np.ndarray]], source: object) -> Dataset:
    """Joins the (samples, labels) of "train" and, where present, "val" and "test"."""
    names = [name for name in ("train", "val", "test") if name in parts]
    for name in names:
        samples, labels = parts[name]
        if len(samples) != len(labels):
            raise UserError(f"{source}: {len(samples):,} {name} samples but {len(labels):,} labels.")
        first = parts["train"][0]
        if samples.shape[1:] != first.shape[1:]:
            raise UserError(
                f"{source}: {name} samples have shape {samples.shape[1:]}, "
                f"but training samples have shape {first.shape[1:]}."
            )
    if names == ["train"]:
        return Dataset(*parts["train"])
    ends = np.cumsum([len(parts[name][1]) for name in names])
    return Dataset(
        np.concatenate([parts[name][0] for name in names]),
        np.concatenate([parts[name][1] for name in names]),
        {name: np.arange(start, end) for name, start, end in zip(names[1:], ends, ends[1:], strict=False)},
    )


def part_named(word: str) -> str | None:
    """The split that a folder, or a word in the name of a file or an array, stands for."""
    return _PART_NAMES.get(word.lower())


def text_labels(names: np.ndarray) -> np.ndarray:
    """Labels written as text: integers if that is how all of them read, so that 2 sorts before 10."""
    distinct, codes = np.unique(names, return_inverse=True)
    plain = all(n.removeprefix("-").isdecimal() and len(n) < 18 and str(int(n)) == n for n in distinct)
    return distinct.astype(np.int64)[codes] if plain else names


def check_size(values: int, what: str, remedy: str = "Use a part of it.") -> None:
    if values > MAX_VALUES:
        raise UserError(f"{what} holds {values:,} values; the limit is {MAX_VALUES:,}. {remedy}")


def listing(items: Iterable[object], most: int = 12) -> str:
    """The first few items, for a message."""
    names = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def content_digest(*items: object) -> str:
    """Of arrays and JSON values. An array of text holds paths, and counts by the files' content."""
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
