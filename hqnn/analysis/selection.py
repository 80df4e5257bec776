"""Choosing by validation data. Nothing here can see a test score."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median_high
from typing import Generic, Protocol, TypeVar

import numpy as np

from hqnn.analysis.estimates import Repeat
from hqnn.task import Metric


class Validated(Protocol):
    """A trained model or an ensemble. A pruned one is not complete, and counts as it stood."""

    @property
    def configuration(self) -> str: ...
    @property
    def split(self) -> str: ...
    @property
    def repeat(self) -> Repeat: ...
    @property
    def validation(self) -> float: ...
    @property
    def cost(self) -> float: ...
    @property
    def is_complete(self) -> bool: ...


T = TypeVar("T", bound=Validated)
Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Configuration(Generic[T]):
    """The repeats of one configuration that have a validation score, each once."""

    repeats: list[T]

    @property
    def key(self) -> str:
        return self.repeats[0].configuration

    @cached_property
    def complete(self) -> list[T]:
        return [each for each in self.repeats if each.is_complete]

    @cached_property
    def validation(self) -> float:
        return mean_over_splits(self.repeats, lambda each: each.validation)

    def mean(self, value: Callable[[T], float]) -> float:
        return mean_over_splits(self.complete, value)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def mean_over_splits(items: Sequence[T], value: Callable[[T], float]) -> float:
    mean = fmean(fmean(map(value, split)) for split in grouped(items, lambda each: each.split).values())
    return float(f"{mean:.12g}")  # so that equal scores tie, whatever order they were summed in


def configurations(items: Iterable[T]) -> list[Configuration[T]]:
    """Those with a complete repeat."""
    scored = sorted(
        (each for each in items if math.isfinite(each.validation)), key=lambda e: not e.is_complete
    )
    found = (
        Configuration([same[0] for same in grouped(group, lambda each: (each.split, each.repeat)).values()])
        for group in grouped(scored, lambda each: each.configuration).values()
    )
    return [configuration for configuration in found if configuration.complete]


def rank(items: Iterable[T], metric: Metric, preferred: Sequence[str] = ()) -> list[Configuration[T]]:
    """The configurations that compete, best first.

    One with fewer repeats than most does not, or a lucky seed would win an unfinished study.
    """
    found = configurations(items)
    usual = median_high(len(each.repeats) for each in found) if found else 0
    return in_order((each for each in found if len(each.repeats) >= usual), metric, preferred)


def in_order(
    found: Iterable[Configuration[T]], metric: Metric, preferred: Sequence[str] = ()
) -> list[Configuration[T]]:
    """Best first. Ties go to the earlier among the `preferred` keys, and then to the cheaper."""
    places = {key: place - len(preferred) for place, key in enumerate(preferred)}
    return sorted(
        found,
        key=lambda c: (
            -metric.sign * c.validation,
            places.get(c.key, 0),
            c.mean(lambda each: each.cost),
            c.key,
        ),
    )


def choose_by_split(
    items: Iterable[T], metric: Metric, preferred: Sequence[str] = ()
) -> dict[str, Configuration[T]]:
    """Each split's best by its own validation rows: those of another split may be its test rows."""
    ranked = {
        split: rank(own, metric, preferred) for split, own in grouped(items, lambda each: each.split).items()
    }
    return {split: found[0] for split, found in ranked.items() if found}


def undominated(costs: np.ndarray) -> list[int]:
    """The Pareto front: the rows, in rising order, that no other matches in all columns and beats in one."""
    front: list[int] = []
    for index in np.lexsort(costs.T):  # whatever beats a row comes before it
        rivals = costs[front]
        if not ((rivals <= costs[index]).all(axis=1) & (rivals < costs[index]).any(axis=1)).any():
            front.append(index)
    return sorted(front)
