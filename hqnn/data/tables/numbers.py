"""Reads columns of numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hqnn.data.tables.raw_table import SAMPLED_ROWS, RawTable, as_mask

_MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none|\?|-|–|—|\.)$"
_SPACES = " '’\xa0\u202f\u2009"
_THOUSANDS = {"point": "," + _SPACES, "comma": "." + _SPACES}
_GRAMMAR = r"^[-+−]?((\d+|[1-9]\d?\d?([GROUP]\d\d\d)+)([MARK]\d*)?|[MARK]\d+)([eE][-+]?\d+)?$"
_NUMBER = {
    decimal: _GRAMMAR.replace("GROUP", _THOUSANDS[decimal]).replace("MARK", mark)
    for decimal, mark in (("point", "."), ("comma", ","))
}


def is_missing(text: str) -> bool:
    return bool(re.match(_MISSING, text))


def is_number_or_date(text: str) -> bool:
    return bool(re.fullmatch(r"[-+−.,]*\d[-+\d.,:/' TZ]*([eE][-+]?\d+)?", text))


def holds_numbers(raw: RawTable, column: int) -> bool:
    """Whether any cell starts like a number. One is enough: a typo must not turn numbers into categories."""
    cells = raw.cells[column]
    return column in raw.stored or any(
        pc.match_substring_regex(part, r"^\PL*\d").true_count for part in (cells[:SAMPLED_ROWS], cells)
    )


def holds_only_numbers(cells: pa.Array, decimal: str) -> bool:
    return not pc.match_substring_regex(cells, _NUMBER[decimal]).false_count


def find_decimal(raw: RawTable, columns: Sequence[int], option: str) -> str:
    """The decimal mark, from the numbers that read in one way only. `option` is how a user states it."""
    for rows in (SAMPLED_ROWS, len(raw)):
        points = commas = 0
        undecided = None
        for column in columns:
            cells = raw.cells[column][:rows]
            marked = pc.match_substring(cells, ",")
            if raw.header.separator != "," or rows == SAMPLED_ROWS:
                marked = pc.or_(marked, pc.match_substring(cells, "."))
            if not marked.true_count:
                continue
            point, comma = (
                pc.and_(marked, pc.match_substring_regex(cells, _NUMBER[mark])) for mark in _NUMBER
            )
            both = pc.and_(point, comma)
            points, commas = points + point.true_count, commas + comma.true_count
            if both.true_count and not undecided:
                undecided = int(as_mask(both).argmax()), column
        if points != commas:
            return "point" if points > commas else "comma"
    if undecided:
        problem = f"has either a decimal mark or a thousands separator. Say which: {option}"
        raw.problems.add(raw.error(*undecided, problem))
    return "point"


def read_numbers(raw: RawTable, column: int, decimal: str, remedy: str = "") -> np.ndarray:
    """float64, with NaN in missing cells. A cell that is no number is reported, and read as 0."""
    numbers = _written_numbers(raw, column, decimal, remedy)
    if (stored := raw.stored.get(column)) is not None:
        values = stored.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        numbers = np.where(as_mask(stored.is_valid()), values, numbers)
    raw.report_cells(np.isinf(numbers), column, "is infinite. Empty the cell to have it filled in.")
    return numbers


def _written_numbers(raw: RawTable, column: int, decimal: str, remedy: str) -> np.ndarray:
    cells, numbers = raw.cells[column], np.full(len(raw), np.nan)
    if column in raw.stored and not pc.max(pc.binary_length(cells)).as_py():
        return numbers
    if decimal == "point":
        with suppress(pa.ArrowInvalid):
            return _floats(cells)
    is_number = pc.match_substring_regex(cells, _NUMBER[decimal])
    if is_number.false_count:
        cells, others = cells.filter(is_number), cells.filter(pc.invert(is_number))
        wrong = ~as_mask(is_number)
        wrong[wrong] = ~as_mask(pc.match_substring_regex(others, _MISSING))
        raw.report_cells(wrong, column, f"is not a number with a decimal {decimal}. {remedy}".strip())
        numbers[wrong] = 0
    written = cells.buffers()[2].to_pybytes()
    for old, new in (*((separator, "") for separator in _THOUSANDS[decimal]), (",", "."), ("−", "-")):
        if old.encode() in written:
            cells = pc.replace_substring(cells, old, new)
    numbers[as_mask(is_number)] = _floats(cells)
    return numbers


def _floats(cells: pa.Array) -> np.ndarray:
    return np.from_dlpack(cells.cast(pa.float64()))  # to_numpy() would import pandas
