"""What every loader returns: raw samples and their labels, before any split or preprocessing."""

from collections.abc import Iterable
from dataclasses import dataclass, field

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
    """(N,) integers or text."""
    parts: dict[str, np.ndarray] = field(default_factory=dict)
    """The rows that the source itself sets aside as "val" or "test"."""
    columns: tuple[Column, ...] | None = None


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
