"""From a difference to a word, and what more it would take to find one."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Literal, NamedTuple

from ensemble import Interval
from hqnn.analysis.estimates import LEVEL, Estimate
from hqnn.task import Metric

Verdict = Literal["ahead", "behind", "level", "undecided"]

_MARGIN = 0.02
# A busy machine can halve a core's speed, so smaller ratios of times prove nothing.
LOAD_RATIO = 2.0
_SHORTEST_TELLING_SECONDS = 0.05
_ROW_FACTORS = [1.25**step for step in range(1, 32)]
_MORE_REPEATS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50)


class Remedy(NamedTuple):
    """About how many more test rows, or values of the repeat `key`, would decide.

    With `both`, neither does alone.
    """

    rows: int | None
    repeats: int | None
    key: str | None
    both: bool = False


def margin(metric: Metric, constant: float) -> float:
    """Differences within this count as level: 0.02 of a rate or of R², or 2% of the constant's loss."""
    return _MARGIN if metric.perfect else _MARGIN * constant


def shared_level(comparisons: int) -> float:
    """The level at which this many intervals all hold at once with a chance of 95% (Bonferroni)."""
    return 1 - (1 - LEVEL) / max(1, comparisons)


def verdict(lead: Interval, within: float) -> Verdict:
    if lead.low > 0 or lead.high < 0:
        return "ahead" if lead.low > 0 else "behind"
    return "level" if -within <= lead.low and lead.high <= within else "undecided"


def remedy(lead: Estimate, level: float, within: float) -> Remedy:
    """What would end "undecided" if the lead, and its scatter, stayed as measured."""
    widest = max(lead.scatters, key=lambda scatter: scatter.variance, default=None)
    key, count = (widest.key, widest.count) if widest else (None, 1)
    more = [each for each in _MORE_REPEATS if widest]

    def first(options: Iterable[tuple[float, int]]) -> tuple[int | None, int | None]:
        for factor, added in options:
            if verdict(lead.grown(factor, 1 + added / count).interval(level), within) != "undecided":
                return _rounded(lead.rows * (factor - 1)), added
        return None, None

    rows, repeats = first((each, 0) for each in _ROW_FACTORS)[0], first((1, each) for each in more)[1]
    if rows or repeats:
        return Remedy(rows, repeats, key)
    cheapest = sorted(product(_ROW_FACTORS, more), key=lambda option: option[0] * (count + option[1]))
    return Remedy(*first(cheapest), key, both=True)


def load_could_explain(seconds: Sequence[float]) -> bool:
    """Whether these times differ by no more than other work on the machine can cause."""
    return max(seconds) < max(LOAD_RATIO * min(seconds), _SHORTEST_TELLING_SECONDS)


def _rounded(rows: float) -> int:
    return max(1, int(float(f"{rows:.2g}")))
