"""Hydra's override syntax, read into axes: the values or the interval that each key takes."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override, QuotedString, RangeSweep
from hydra.errors import HydraException

from hqnn.errors import UserError
from hqnn.sweep.composing.spelling import quote_text
from hqnn.wording import show

MAX_CELLS = 100_000

Cell = dict[str, Any]  # one value for each key; a key keeps its `+` or `~`

_PLAIN_TEXT = re.compile(r"""(?P<key>\+{0,2}[\w.]+)=(?!\w+\()(?P<value>[^,\[\]{}'"]+)""")


@dataclass(frozen=True)
class Axis:
    """A key with its `values`, or with `interval` if it is continuous. A fixed key has one value."""

    key: str
    values: Sequence[Any] = ()
    interval: tuple[float, float] | None = None
    log: bool = False

    @property
    def name(self) -> str:
        return self.key.lstrip("+~")

    @property
    def is_swept(self) -> bool:
        return len(self.values) != 1


Grid = dict[str, Axis]  # by name


def parse_overrides(overrides: Iterable[str], loader: ConfigLoader) -> Grid:
    """The axes of `key=value` texts. As in Hydra, the last mention of a key wins."""
    parser = OverridesParser.create(config_loader=loader)
    axes = [_parse(text, parser) for text in overrides]
    return {axis.name: axis for axis in axes}


def parse_params(params: Mapping[str, Any], loader: ConfigLoader, prefix: str = "") -> Grid:
    """The axes of `hydra.sweeper.params`, where text is sweep syntax and anything else is a value."""
    grid: Grid = {}
    for key, value in params.items():
        if isinstance(value, Mapping):
            grid |= parse_params(value, loader, f"{prefix}{key}.")
        elif isinstance(value, str):
            grid |= parse_overrides([f"{prefix}{key}={value}"], loader)
        else:
            axis = Axis(f"{prefix}{key}", [value])
            grid[axis.name] = axis
    return grid


def _parse(text: str, parser: OverridesParser) -> Axis:
    try:
        axis = _axis(parser.parse_overrides([quote_text(text)])[0])
    except HydraException as error:
        # File names hold accents and parentheses, which Hydra's grammar takes only in quotes.
        if plain := _PLAIN_TEXT.fullmatch(text):
            return Axis(plain["key"], [plain["value"]])
        raise UserError(
            f"Cannot read {text!r}: {str(error).splitlines()[0]}. Write key=value, key=a,b,c, "
            "key=[a,b] for a list, 'key=range(2,7)' or 'key=interval(0.1,1)'."
        ) from None
    if not axis.values and not axis.interval:
        raise UserError(f"{text} has no values. A range leaves out its end: range(2,5) is 2, 3 and 4.")
    lowest = axis.interval[0] if axis.interval else axis.values[0]
    if axis.log and not (isinstance(lowest, int | float) and lowest > 0):
        raise UserError(f"{text}: a logarithmic range must start above 0.")
    return axis


def _axis(override: Override) -> Axis:
    key, value = override.get_key_element(), override.value()
    if not override.is_sweep_override():
        return Axis(key, [value])
    log = "log" in getattr(value, "tags", ())
    if isinstance(value, IntervalSweep):
        low, high = value.start, value.end
        if low is None or high is None or not -math.inf < low < high < math.inf:
            raise UserError(f"{override.input_line}: an interval needs finite ends, the lower one first.")
        if isinstance(low, int) and isinstance(high, int):
            return Axis(key, range(low, high + 1), log=log)
        return Axis(key, interval=(low, high), log=log)
    if isinstance(value, RangeSweep):
        if value.step == 0:
            raise UserError(f"{override.input_line}: the step of a range cannot be 0.")
        if isinstance(steps := value.range(), range):
            return Axis(key, steps, log=log)
        # Rounded, so that range(0.1,0.4,0.1) asks for the same trials as 0.1,0.2,0.3.
        rounded = [float(f"{step:.12g}") for step in itertools.islice(steps, MAX_CELLS + 1)]
        if len(rounded) > MAX_CELLS:
            raise UserError(f"{override.input_line} has over {MAX_CELLS:,} values. Search an interval().")
        return Axis(key, [step for step in rounded if step != value.stop], log=log)
    choices = {repr(each): each for each in override.sweep_iterator(_plain)}
    return Axis(key, list(choices.values()))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def count_cells(axes: Iterable[Axis]) -> float:
    """How many cells the axes span: infinitely many if one is continuous."""
    return math.prod(math.inf if axis.interval else len(axis.values) for axis in axes)


def cells(axes: Iterable[Axis]) -> Iterator[Cell]:
    """Every combination of the axes' values, the last axis changing fastest."""
    values = {axis.key: axis.values for axis in axes}
    return (dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values()))


def describe(cell: Mapping[str, Any], keys: Iterable[str]) -> str:
    """The named keys of a cell or of a trial's params, as they are typed."""
    return " ".join(f"{key}={show(cell[key])}" for key in keys if cell.get(key) is not None)
