"""Reads columns of numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hqnn.data.tables.raw_table import RawTable, first

_MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none|\?|-|–|—|\.)$"
_SPACES = " '’\xa0\u202f\u2009"
_THOUSANDS = {"point": "," + _SPACES, "comma": "." + _SPACES}
_GRAMMAR = r"^[-+−]?((\d+|[1-9]\d?\d?([GROUP]\d\d\d)+)([MARK]\d*)?|[MARK]\d+)([eE][-+]?\d+)?$"
_NUMBER = {
    decimal: _GRAMMAR.replace("GROUP", _THOUSANDS[decimal]).replace("MARK", mark)
    for decimal, mark in (("point", "."), ("comma", ","))
}
_SAMPLED_ROWS = 200


def holds_numbers(cells: pa.Array) -> bool:
    """Whether any cell starts like a number. One is enough: a typo must not turn numbers into categories."""
    return any(
        pc.match_substring_regex(part, r"^\PL*\d").true_count for part in (cells[:_SAMPLED_ROWS], cells)
    )


def holds_only_numbers(cells: pa.Array, decimal: str) -> bool:
    return not pc.match_substring_regex(cells, _NUMBER[decimal]).false_count


def find_decimal(raw: RawTable, columns: Sequence[int], option: str) -> str:
    """The decimal mark, from the numbers that read in one way only. `option` is how a user states it."""
    for rows in (_SAMPLED_ROWS, len(raw.cells[0])):
        points = commas = 0
        undecided = None
        for column in columns:
            cells = raw.cells[column][:rows]
            marked = pc.match_substring(cells, ",")
            if raw.header.separator != "," or rows == _SAMPLED_ROWS:
                marked = pc.or_(marked, pc.match_substring(cells, "."))
            if not marked.true_count:
                continue
            point, comma = (
                pc.and_(marked, pc.match_substring_regex(cells, _NUMBER[mark])) for mark in _NUMBER
            )
            both = pc.and_(point, comma)
            points, commas = points + point.true_count, commas + comma.true_count
            if both.true_count and not undecided:
                undecided = first(both), column
        if points != commas:
            return "point" if points > commas else "comma"
    if undecided:
        raise raw.error(
            *undecided, f"has either a decimal mark or a thousands separator. Say which: {option}"
        )
    return "point"


def read_numbers(raw: RawTable, column: int, decimal: str, remedy: str = "") -> np.ndarray:
    """float64, with NaN in missing cells."""
    cells = raw.cells[column]
    if decimal == "point":
        with suppress(pa.ArrowInvalid):
            return _finite(raw, column, _floats(cells))
    missing = pc.match_substring_regex(cells, _MISSING)
    present = cells.filter(pc.invert(missing))
    if not holds_only_numbers(present, decimal):
        wrong = pc.invert(pc.or_(missing, pc.match_substring_regex(cells, _NUMBER[decimal])))
        raise raw.error(first(wrong), column, f"is not a number with a decimal {decimal}. {remedy}".strip())
    for old, new in (*((separator, "") for separator in _THOUSANDS[decimal]), (",", "."), ("−", "-")):
        if old.encode() in present.buffers()[2].to_pybytes():
            present = pc.replace_substring(present, old, new)
    numbers = np.full(len(cells), np.nan)
    numbers[np.from_dlpack(missing.cast(pa.uint8())) == 0] = _floats(present)
    return _finite(raw, column, numbers)


def _floats(cells: pa.Array) -> np.ndarray:
    return np.from_dlpack(cells.cast(pa.float64()))  # to_numpy() would import pandas


def _finite(raw: RawTable, column: int, numbers: np.ndarray) -> np.ndarray:
    if (infinite := np.isinf(numbers)).any():
        raise raw.error(int(infinite.argmax()), column, "is infinite. Empty the cell to have it filled in.")
    return numbers
