"""Stratified, disjoint splits that disturb each other as little as possible.

The samples are put in one seeded order, every stretch of which holds the classes in the same proportions.
Validation takes the middle of it, test the front and training the back. Enlarging the test or the training
split therefore never changes another split. Enlarging validation does so only where another split has grown
past the middle.
"""

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.errors import UserError

SPLITS = ("train", "val", "test")
HELD_OUT_SHARE = 0.2


def split_rows(labels: np.ndarray, parts: dict[str, np.ndarray], config: DataConfig) -> dict[str, np.ndarray]:
    """The rows of each split. `labels` are class indexes, -1 in rows to leave out."""
    shuffled = np.random.default_rng(config.seed).permutation(len(labels))
    shuffled = shuffled[labels[shuffled] >= 0]
    rows = {}
    for name, part in parts.items():
        inside = np.isin(shuffled, part)
        order = _stratified(shuffled[inside], labels)
        rows[name] = order[: _sizes(config, (name,), len(order), f"the data's own {name} part")[name]]
        shuffled = shuffled[~inside]

    order = _stratified(shuffled, labels)
    drawn = tuple(name for name in SPLITS if name not in parts)
    sizes = _sizes(config, drawn, len(order), "the data's training part" if parts else "the data")
    if "val" in drawn:
        # Outwards from the middle, so that a larger split begins with the smaller one.
        middle = np.argsort(abs(np.arange(len(order)) - len(order) / 2 + 0.25))[: sizes["val"]]
        rows["val"], order = order[middle], np.delete(order, middle)
    if "test" in drawn:
        rows["test"] = order[: sizes["test"]]
    rows["train"] = order[::-1][: sizes["train"]].copy()
    if config.bag is not None:
        rows["train"] = _bagged(rows["train"], labels, config)
    return rows


def _stratified(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Spreads each class evenly over the order, keeping the order within the class."""
    rows = rows[np.argsort(labels[rows], kind="stable")]
    counts = np.bincount(labels[rows])
    rank = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rows[np.argsort((rank + 0.5) / np.repeat(counts, counts), kind="stable")]


def _sizes(config: DataConfig, names: tuple[str, ...], available: int, pool: str) -> dict[str, int]:
    """How many `available` samples each split gets. The first name takes the rest if it has no size."""
    asked = {name: size for name in names if (size := getattr(config, name)) is not None}
    sizes = {
        name: size if isinstance(size, int) else int(size * available + 1e-6) for name, size in asked.items()
    }
    unsized = [name for name in names if name not in asked]
    left = available - sum(sizes.values())
    for name in unsized:
        sizes[name] = min(round(HELD_OUT_SHARE * available), left // len(unsized))
    if names[0] in unsized:
        sizes[names[0]] += available - sum(sizes.values())
    if left < 0 or min(sizes.values()) < 1:
        wanted = ", ".join(f"data.{name}={asked.get(name, 'null')}" for name in names)
        raise UserError(
            f"{wanted}: {pool} has {available:,} samples of the chosen classes. "
            "The splits must fit in these together, with at least one sample each."
        )
    return sizes


def _bagged(rows: np.ndarray, labels: np.ndarray, config: DataConfig) -> np.ndarray:
    """A resample within each class, so that no bag lacks one."""
    rng = np.random.default_rng([config.seed, 1 + (config.bag or 0)])
    classes = (rows[labels[rows] == label] for label in np.unique(labels[rows]))
    draws = [
        rng.choice(members, max(1, round(config.bag_fraction * len(members))), replace=config.bag_replace)
        for members in classes
    ]
    return _stratified(np.concatenate(draws), labels)
