"""Disjoint splits: stratified, by group or in time, and with a rotating validation split under `data.folds`.

Without a time column the samples, or their groups, are put in one seeded order, every stretch of which holds
the classes in the same proportions. Validation takes the middle of it, test the front and training the back.
Enlarging the test or the training split therefore never changes another split. Enlarging validation does so
only where another split has grown past the middle.
"""

import math
import warnings
from dataclasses import replace

import numpy as np

from hqnn.config.data import ALL_FOLDS, DataConfig
from hqnn.data.dataset import Dataset
from hqnn.errors import UserError

SPLITS = ("train", "val", "test")
HELD_OUT_SHARE = 0.2
_TEST_STRETCHES = 8  # more would be too short for errors that stay alike for long
_FEWEST_VALIDATION_ROWS = 5

Rows = dict[str, np.ndarray]


def split_rows(strata: np.ndarray, dataset: Dataset, config: DataConfig) -> tuple[Rows, np.ndarray | None]:
    """The rows of each split, and for each row of the source the group that it is not independent of.

    `strata` are class indexes, or zeros for a regression, and -1 in rows to leave out.
    """
    groups = dataset.groups
    if config.fold == ALL_FOLDS:
        rows, groups = split_rows(strata, dataset, replace(config, folds=None, fold=None, bag=None))
        pool = np.concatenate([rows["train"], rows["val"]])
        rows["train"] = rows["val"] = _stratified(pool, strata)
    elif dataset.times is not None:
        rows, groups = _in_time(strata, dataset.times, groups, config)
    elif groups is not None:
        rows = _by_group(strata, groups, config)
    else:
        rows = _rotated(_at_random(strata, dataset.parts, config), strata, config)
    if config.bag is not None:
        rows["train"] = _bagged(rows["train"], strata, config)
    return rows, groups


def validation_rows(strata: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation rows where nothing is tested. Too few to part serve as both."""
    order = _stratified(np.random.default_rng(seed).permutation(len(strata)), strata)
    val, train = np.split(order, [round(HELD_OUT_SHARE * len(order))])
    is_enough = len(val) >= _FEWEST_VALIDATION_ROWS and np.isin(strata, strata[train]).all()
    return (train, val) if is_enough else (order, order)


def _at_random(labels: np.ndarray, parts: Rows, config: DataConfig) -> Rows:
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
        middle = _middle_first(len(order))[: sizes["val"]]
        rows["val"], order = order[middle], np.delete(order, middle)
    if "test" in drawn:
        rows["test"] = order[: sizes["test"]]
    rows["train"] = order[::-1][: sizes["train"]].copy()
    return rows


def _middle_first(length: int) -> np.ndarray:
    """Outwards from the middle, so that a larger split begins with the smaller one."""
    return np.argsort(abs(np.arange(length) - length / 2 + 0.25))


def _pool(rows: Rows, config: DataConfig, fewest: int) -> np.ndarray:
    """What the folds share out."""
    pool = np.concatenate([rows["train"], rows["val"]])
    if len(pool) < fewest:
        unit = "times" if config.time else "groups" if config.group else "samples"
        raise UserError(f"data.folds={config.folds}: training and validation have only {len(pool)} {unit}.")
    return pool


def _rotated(rows: Rows, strata: np.ndarray, config: DataConfig, in_order: bool = False) -> Rows:
    """Training and validation together, cut again into one of `data.folds` folds."""
    if config.folds is None:
        return rows
    from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

    pool = _pool(rows, config, config.folds + in_order)
    pool = pool if config.shuffle_folds else np.sort(pool)
    can_stratify = np.bincount(strata[pool]).max() >= config.folds
    splitter = TimeSeriesSplit if in_order else StratifiedKFold if can_stratify else KFold
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer samples than there are folds
        train, val = list(splitter(config.folds).split(pool, strata[pool]))[int(config.fold or 0)]
    return rows | {"train": _stratified(pool[train], strata), "val": _stratified(pool[val], strata)}


def _by_group(strata: np.ndarray, groups: np.ndarray, config: DataConfig) -> Rows:
    """The same split, of whole groups. Each stands for its rarest class, which is the one to share out."""
    used = np.flatnonzero(strata >= 0)
    names, unit = np.unique(groups[used], return_inverse=True)
    if len(names) < len(SPLITS):
        raise UserError(f"data.group={config.group} has {len(names)} different values. It needs 3 or more.")
    rarity = np.argsort(np.argsort(np.bincount(strata[used]), kind="stable"))
    unit_strata = np.full(len(names), len(rarity))
    np.minimum.at(unit_strata, unit, rarity[strata[used]])

    members, wanted = np.bincount(unit), _sizes(config, SPLITS, len(used), "the data")
    order = _stratified(np.random.default_rng(config.seed).permutation(len(names)), unit_strata)
    chosen = {"val": _filled(order[_middle_first(len(order))], members, wanted["val"], spared=2)}
    order = order[~np.isin(order, chosen["val"])]
    chosen["test"] = _filled(order, members, wanted["test"], spared=1)
    order = order[~np.isin(order, chosen["test"])][::-1]
    chosen["train"] = order if config.train is None else _filled(order, members, wanted["train"], spared=0)
    if config.folds:
        pool = _pool(chosen, config, config.folds)
        is_val = _dealt(unit_strata[pool], members[pool], config.folds) == (config.fold or 0)
        chosen |= {"train": pool[~is_val], "val": pool[is_val]}
    return {name: _stratified(used[np.isin(unit, chosen[name])], strata) for name in SPLITS}


def _filled(order: np.ndarray, members: np.ndarray, wanted: int, spared: int) -> np.ndarray:
    """The first groups that fit into `wanted` rows, then the smallest other one if that comes nearer."""
    sizes, is_taken, room = members[order], np.zeros(len(order), bool), len(order) - spared
    for index, size in enumerate(sizes.tolist()):
        if size <= wanted and room:
            is_taken[index], wanted, room = True, wanted - size, room - 1
    if room:
        smallest = np.where(is_taken, np.inf, sizes).argmin()
        is_taken[smallest] = sizes[smallest] < 2 * wanted or not is_taken.any()
    return order[is_taken]


def _dealt(strata: np.ndarray, sizes: np.ndarray, folds: int) -> np.ndarray:
    """Each group's fold: from the largest on, the one with the fewest rows of its class, and then in all.

    `StratifiedGroupKFold` deals alike, but takes seconds for ten thousand groups.
    """
    dealt, loads = np.empty(len(sizes), int), np.zeros((strata.max() + 1, folds), int)
    for index in np.argsort(-sizes, kind="stable"):
        dealt[index] = fold = np.lexsort((loads.sum(0), loads[strata[index]]))[0]
        loads[strata[index], fold] += sizes[index]
    return dealt


def _in_time(
    strata: np.ndarray, times: np.ndarray, groups: np.ndarray | None, config: DataConfig
) -> tuple[Rows, np.ndarray]:
    """Test is the latest, validation before it, training before that. A cut parts no time and no group."""
    order = np.flatnonzero(strata >= 0)
    order = order[np.argsort(times[order], kind="stable")]
    last = np.maximum(_last_alike(times[order]), 0 if groups is None else _last_alike(groups[order]))
    cuts = np.flatnonzero(np.maximum.accumulate(last) == np.arange(len(order))) + 1
    starts = np.concatenate([[0], cuts[:-1]])
    if len(starts) < len(SPLITS):
        cause = (
            f"the groups of data.group={config.group} overlap in time and leave" if config.group else "it has"
        )
        raise UserError(
            f"data.time={config.time}: {cause} {len(starts)} of the 3 stretches that splits need."
        )

    sizes, units, end = _sizes(config, SPLITS, len(order), "the data"), {}, len(starts)
    for earlier, name in reversed(list(enumerate(SPLITS))):
        wanted = 0 if name == "train" and config.train is None else cuts[end - 1] - sizes[name]
        start = earlier + int(abs(starts[earlier:end] - wanted).argmin())
        units[name], end = np.arange(start, end), start
    units = _rotated(units, np.zeros(len(starts), int), config, in_order=True)
    unit = np.searchsorted(cuts, np.arange(len(order)), side="right")
    rows = {name: order[np.isin(unit, chosen)] for name, chosen in units.items()}
    rows["train"] = _stratified(rows["train"], strata)

    # Neighbours in time are alike, so intervals count stretches and not rows.
    stretches = np.zeros(len(strata), int)
    stretches[order] = starts[unit] // math.ceil(len(rows["test"]) / _TEST_STRETCHES)
    return rows, stretches


def _last_alike(codes: np.ndarray) -> np.ndarray:
    """For each position, the last one with the same code."""
    last = np.zeros(codes.max() + 1, int)
    np.maximum.at(last, codes, np.arange(len(codes)))
    return last[codes]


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
