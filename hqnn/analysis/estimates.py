"""Means of scores and their differences, with intervals. docs/verdicts.md derives the rule.

A mean over trials is uncertain for two reasons. The rows that were tested are a sample: each row's influence,
summed over the trials that tested it, gives that variance, however the test sets overlap. And another seed,
fold, bag or split would train another model: the scatter between them gives that.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import special

from ensemble import Interval
from hqnn.task import Metric

LEVEL = 0.95
SPLIT = "split"
_HIDDEN = 4.0  # found by simulation: with 2, three seeds give a false "ahead" in over 6% of studies

Repeat = tuple[tuple[str, Hashable], ...]  # as (("seed", 1), ("data.fold", 0))


@dataclass(frozen=True, eq=False)
class Rows:
    """Scored rows. Those of one group, such as a patient or a stretch of time, are not independent."""

    ids: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None = None


class Measurement(NamedTuple):
    """One model's score. Without `influence`, as for a time, only the scatter between repeats counts."""

    split: str
    repeat: Repeat
    value: float
    rows: Rows
    influence: np.ndarray | None = None


@dataclass(frozen=True)
class Scatter:
    """The variance between the `count` values of one key, over `count`.

    Attributes:
        explained: The part that the luck of the rows predicts, which the rows' own variance holds already.
        excess: What was found beyond that, which by chance can be negative.
        usual: The excess of such sums throughout the study, known with `freedom` degrees of freedom.
    """

    key: str
    count: int
    explained: float
    excess: float
    usual: float
    freedom: float

    @property
    def variance(self) -> float:
        """What it adds. Among few repeats the rows' luck can hide a real scatter, so that has a floor."""
        return max(self.excess, self.usual, _HIDDEN * self.explained / self.freedom)

    @property
    def doubt(self) -> float:
        """Its term in Satterthwaite's rule. What is far beyond the usual, these repeats alone show."""
        usual = max(0.0, self.usual)
        unusual = max(0.0, self.excess - 2 * usual - self.explained)
        return usual**2 / self.freedom + unusual**2 / (self.count - 1)


@dataclass(frozen=True)
class Estimate:
    """`metric` is None for a plain quantity. `rows` counts distinct rows, and `worth` is `Metric.worth`."""

    value: float
    metric: Metric | None
    is_difference: bool
    rows: int
    worth: float
    row_variance: float
    row_freedom: float
    scatters: tuple[Scatter, ...]

    def interval(self, level: float = LEVEL) -> Interval:
        """NaN bounds mean that nothing is known of the uncertainty: one repeat of a plain quantity."""
        value, metric = self.value, self.metric
        if metric is None and not self.scatters:
            return Interval(value, math.nan, math.nan)
        centre, error = self._centre_and_error
        half = float(special.stdtrit(self._freedom, (1 + level) / 2)) * error
        if metric is None or (self.is_difference and not metric.is_rate):
            return Interval(value, value - half, value + half)
        if not metric.is_rate:  # a loss is skewed and ends at perfection, so its logarithm is the steadier
            gap = value - metric.perfect
            factor = math.exp(min(half / abs(gap), 50)) if gap else 1.0
            return Interval(value, *sorted((metric.perfect + gap / factor, metric.perfect + gap * factor)))
        if not self.is_difference:  # Wilson's interval, with this variance for the binomial one
            pull = float(special.ndtri((1 + level) / 2)) ** 2 / self.worth
            if 0 < value < 1:  # groups and scatter leave the rows worth less, and the score more skewed
                pull = max(pull, half**2 / (value * (1 - value)))
            centre, half = (value + pull / 2) / (1 + pull), math.hypot(half, pull / 2) / (1 + pull)
        floor = -1.0 if self.is_difference else 0.0
        return Interval(value, max(floor, min(value, centre - half)), min(1.0, max(value, centre + half)))

    def p_value(self) -> float:
        """Of "no difference". It is below 0.05 just where the 95% interval leaves out zero."""
        centre, error = self._centre_and_error
        return float(2 * special.stdtr(self._freedom, -abs(centre) / error)) if error else float(not centre)

    def count(self, key: str) -> int:
        """Over how many values of a repeat key, or of `SPLIT`, this is a mean."""
        return next((scatter.count for scatter in self.scatters if scatter.key == key), 1)

    def among(self, neighbours: Sequence["Estimate"]) -> "Estimate":
        """The same, with the scatter that the differences along a chain of the study's models show.

        Three seeds alone can agree by chance, and say too little of their scatter for a narrow interval.
        """
        scatters = []
        for own in self.scatters:
            others = [each for found in neighbours for each in found.scatters if each.key == own.key]
            # Each difference shares a model with the next, which leaves two thirds of the freedom.
            if (freedom := 2 / 3 * sum(each.count - 1 for each in others)) > own.freedom:
                of_two = fmean(each.excess * each.count for each in others) / own.count
                own = replace(own, usual=of_two if self.is_difference else of_two / 2, freedom=freedom)
            scatters.append(own)
        return replace(self, scatters=tuple(scatters))

    def grown(self, rows: float = 1.0, repeats: float = 1.0) -> "Estimate":
        """The same finding, had it come from so many times the rows and the repeats."""
        scatters = tuple(
            Scatter(
                each.key,
                count := round(each.count * repeats),
                each.explained / rows / repeats,
                each.excess / repeats,
                each.usual / repeats,
                each.freedom * (count - 1) / (each.count - 1),
            )
            for each in self.scatters
        )
        return replace(
            self,
            worth=self.worth * rows,
            row_variance=self.row_variance / rows,
            row_freedom=self.row_freedom * rows,
            scatters=scatters,
        )

    @property
    def _imagined_rows(self) -> int:
        """One win and one loss, after Bonett and Price: agreement on few rows is not certainty."""
        return 2 if self.is_difference and self.metric and self.metric.is_rate else 0

    @property
    def _variance(self) -> float:
        imagined = self._imagined_rows and self._imagined_rows / self.worth**2
        return self.row_variance + imagined + sum(scatter.variance for scatter in self.scatters)

    @property
    def _centre_and_error(self) -> tuple[float, float]:
        shrink = self.worth / (self.worth + self._imagined_rows) if self._imagined_rows else 1.0
        return shrink * self.value, shrink * math.sqrt(self._variance)

    @property
    def _freedom(self) -> float:
        """Satterthwaite's degrees of freedom. Scatter that the rows explain is known, and costs none."""
        doubt = self.row_variance**2 / self.row_freedom
        doubt += sum(each.doubt for each in self.scatters)
        return min(1e9, self._variance**2 / doubt) if doubt else 1e9


Side = tuple[float, Sequence[Measurement]]


def estimate(metric: Metric | None, measurements: Sequence[Measurement]) -> Estimate:
    """The mean over the splits of each split's mean."""
    return _Sum([(1.0, measurements)]).estimate(metric, is_difference=False)


def contrast(metric: Metric | None, *sides: Side) -> Estimate:
    """A weighted sum of such means, on the splits that all sides have. The weights add up to zero."""
    shared = set.intersection(*({each.split for each in side} for _, side in sides))
    kept = [(weight, [each for each in side if each.split in shared]) for weight, side in sides]
    return _Sum(kept).estimate(metric, is_difference=True)


def lead(metric: Metric, ours: Sequence[Measurement], theirs: Sequence[Measurement]) -> Estimate:
    """By how much ours is the better, so that for a loss too a positive lead is good."""
    return contrast(metric, (metric.sign, ours), (-metric.sign, theirs))


def overlap_term(row_sets: Iterable[Rows]) -> float:
    """What Nadeau and Bengio add to 1 / splits, from the share of its rows that a split has with another."""
    ids = [rows.ids for rows in row_sets]
    if len(ids) < 2:
        return 0.0
    uses = np.unique(np.concatenate(ids), return_counts=True)[1]
    shared = float((uses * (uses - 1)).sum() / ((len(ids) - 1) * uses.sum()))
    return min(shared, 0.5) / (1 - min(shared, 0.5))


class _Sum:
    """Weighted means of measurements, whose influences are laid out over all the distinct rows."""

    def __init__(self, sides: Sequence[Side]) -> None:
        self._sides = sides
        self._all = [each for _, side in sides for each in side]
        self._row_sets = list(dict.fromkeys(each.rows for each in self._all if each.influence is not None))
        ids = np.concatenate([np.empty(0, int), *(rows.ids for rows in self._row_sets)])
        self._ids, self._first, places = np.unique(ids, return_index=True, return_inverse=True)
        ends = np.cumsum([len(rows.ids) for rows in self._row_sets], dtype=int)
        self._places = dict(zip(self._row_sets, np.split(places, ends), strict=False))

    def estimate(self, metric: Metric | None, is_difference: bool) -> Estimate:
        value, influence = self._total(lambda _: True)
        variance = self._row_variance(influence)
        scatters = []
        for key, levels in self._keys().items():
            spread, explained = self._spread(key, levels)
            factor = 1 / len(levels)
            if key == SPLIT:
                overlap = overlap_term({each.split: each.rows for each in self._all}.values())
                # Influences show the test rows that splits share, but not that one trains on another's.
                variance = max(variance, (factor + overlap / 2) * explained)
                factor += 0.0 if self._row_sets else overlap
            excess = factor * (spread - explained)
            scatters.append(Scatter(key, len(levels), factor * explained, excess, excess, len(levels) - 1))
        is_binomial = metric is None or (metric.is_rate and self._groups is None)
        return Estimate(
            value,
            metric,
            is_difference,
            len(self._ids),
            metric.worth(self._of_rows("labels")) if metric else 0.0,
            variance,
            math.inf if is_binomial else _freedom(self._by_group(influence)),
            tuple(scatters),
        )

    def _total(self, wanted: Callable[[Measurement], bool]) -> tuple[float, np.ndarray]:
        """A side with none of the wanted measurements, as a baseline has no seeds, counts whole."""
        value, sums = 0.0, dict.fromkeys(self._row_sets, np.zeros(1))
        for weight, side in self._sides:
            chosen = [each for each in side if wanted(each)] or side
            sizes = Counter(each.split for each in chosen)
            for each in chosen:
                share = weight / (len(sizes) * sizes[each.split])
                value += share * each.value
                if each.influence is not None:
                    sums[each.rows] = sums[each.rows] + share * each.influence
        influence = np.zeros(len(self._ids))
        for rows, summed in sums.items():
            influence[self._places[rows]] += summed
        return value, influence

    def _keys(self) -> dict[str, list[Hashable]]:
        """The values of each key that varies, but for those that only follow another."""
        names = dict.fromkeys([SPLIT, *(key for each in self._all for key, _ in each.repeat)])
        kept: dict[str, list[Hashable]] = {}
        for name in names:
            having = [each for each in self._all if _level(each, name) is not None]
            levels = list(dict.fromkeys(_level(each, name) for each in having))
            if len(levels) > 1 and not any(_follows(having, name, earlier) for earlier in kept):
                kept[name] = levels
        return kept

    def _spread(self, key: str, levels: Sequence[Hashable]) -> tuple[float, float]:
        """The variance between the levels' sums, and what the luck of the rows alone would make it."""
        values, total, squares = [], np.zeros(len(self._ids)), np.zeros(2)
        for level in levels:
            value, influence = self._total(lambda each, level=level: _level(each, key) == level)  # type: ignore[misc]
            values.append(value)
            total += influence
            squares += self._squares(influence)
        explained = (squares - self._squares(total) / len(levels)).max() / (len(levels) - 1)
        return float(np.var(values, ddof=1)), max(0.0, float(explained))

    def _row_variance(self, influence: np.ndarray) -> float:
        return float(self._squares(influence).max())

    def _squares(self, influence: np.ndarray) -> np.ndarray:
        """By row and by group. The larger counts, since a few groups may agree by chance."""
        grouped = self._by_group(influence)
        return np.array([influence @ influence, grouped @ grouped])

    def _by_group(self, influence: np.ndarray) -> np.ndarray:
        """Scaled as by the jackknife, since a large group draws the mean to itself and so looks usual."""
        if self._groups is None:
            return influence
        others = np.maximum(1, len(influence) - np.bincount(self._groups)) / len(influence)
        return math.sqrt(1 - 1 / len(others)) * np.bincount(self._groups, influence) / others

    @cached_property
    def _groups(self) -> np.ndarray | None:
        if not self._row_sets or any(rows.groups is None for rows in self._row_sets):
            return None
        return np.unique(self._of_rows("groups"), return_inverse=True)[1]

    def _of_rows(self, part: str) -> np.ndarray:
        return np.concatenate([getattr(rows, part) for rows in self._row_sets])[self._first]


def _level(measurement: Measurement, key: str) -> Hashable:
    return measurement.split if key == SPLIT else dict(measurement.repeat).get(key)


def _follows(measurements: Sequence[Measurement], key: str, leader: str) -> bool:
    pairs = {(_level(each, leader), _level(each, key)) for each in measurements}
    return len(pairs) == len({first for first, _ in pairs})


def _freedom(influence: np.ndarray) -> float:
    """Of a sum of squares: the number of its terms, or fewer where a few large ones make up most of it."""
    total = influence @ influence
    unevenness = ((influence**2 / total) ** 2).sum() - 1 / len(influence) if total else 0.0
    return max(1.0, min(len(influence) - 1, 2 / max(unevenness, 1e-12)))
