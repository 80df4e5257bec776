"""What a report is made of. Sections hold plain text; each output format does its own escaping."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.figure import Figure

from ensemble import Interval
from hqnn.task import metric_of

Format = Callable[[Any], str]


@dataclass(frozen=True)
class Table:
    """CSV gets the values as they are; the page and LaTeX show them through `formats`, by column.

    A metric's column has its own format. A value may be an `Interval`, which CSV spreads over three columns.
    """

    name: str
    caption: str
    rows: Sequence[Mapping[str, Any]]
    formats: Mapping[str, Format] = field(default_factory=dict)
    folded: bool = False

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    def shown(self, row: Mapping[str, Any], column: str) -> str:
        value: Any = row.get(column)
        form = self.formats.get(column) or (metric.show if (metric := metric_of(column)) else plain)
        if not isinstance(value, Interval):
            return "" if is_missing(value) else form(value)
        bounds = "" if math.isnan(value.low) else f" [{form(value.low)}, {form(value.high)}]"
        return form(value.estimate) + bounds


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Headline:
    text: str


@dataclass(frozen=True)
class Command:
    text: str


Block = str | Table | Chart | Headline | Command


@dataclass(frozen=True)
class Section:
    """A section without blocks is left out."""

    title: str
    blocks: Sequence[Block]


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def plain(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"
