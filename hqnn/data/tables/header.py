"""Finds the header among a table's first rows, or where the rows start if it has none."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hqnn.errors import UserError

SEARCHED_ROWS = 50
PADDING = ' \t\n"\0\xa0\u202f\u200b\ufeff'  # a quote is left on a cell where a space came before it
NO_HEADER = "Add a row of column names, or use data.header=false, which names them column_1, column_2, …"

Record = tuple[int, list[str]]
"""A row that is not empty, after the line on which it ends."""


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str = ""
    line: int = 0
    """The last line before the rows, counted from 1."""
    is_written: bool = True

    @classmethod
    def numbered(cls, width: int, separator: str = "", line: int = 0) -> "Header":
        return cls([numbered_name(index) for index in range(width)], separator, line, is_written=False)

    def holds(self, wanted: Sequence[str]) -> int:
        """How many of these names it has."""
        return len({*map(folded, wanted)} & {*map(folded, self.names)})

    def is_taken(self, wanted: Sequence[str], has_header: bool) -> bool:
        """A table that was to have no header may still spell out the names that hqnn would give it."""
        return has_header or self.holds([name for name in wanted if column_number(name)]) > 0


def numbered_name(index: int) -> str:
    return f"column_{index + 1}"


def column_number(name: str) -> int | None:
    found = re.fullmatch(r"column ([1-9]\d{0,8})", folded(name))
    return int(found[1]) if found else None


def tidy(text: str) -> str:
    """One spelling for texts that look alike."""
    return " ".join(unicodedata.normalize("NFC", text).strip(PADDING).split())


def folded(name: str) -> str:
    return tidy(name.replace("_", " ").lstrip("#")).casefold()


def find_header(
    source: str, readings: Mapping[str, list[Record]], wanted: Sequence[str], has_header: bool
) -> Header:
    """The row that holds most of the `wanted` names. `readings` has the first rows under each separator."""
    candidates = [
        Header([tidy(cell) for cell in row], separator, line)
        for separator, records in readings.items()
        for line, row in records
    ]
    if not candidates:
        raise UserError(f"{source} is empty.")
    header = max(candidates, key=lambda header: (header.holds(wanted), sum(map(bool, header.names))))
    if not header.is_taken(wanted, has_header):
        return _first_row(readings)
    for line, row in readings[header.separator]:
        if line < header.line and len(row) == len(header.names) and _is_mostly_numbers(row):
            unit = "line" if header.separator else "row"
            raise UserError(f"{source}, {unit} {line}: data before any header. {NO_HEADER}")
    return header


def _first_row(readings: Mapping[str, list[Record]]) -> Header:
    """Under the separator that parts most rows alike. Commas come last, since they may be decimal marks."""
    fits = []
    for separator, records in readings.items():
        for width, rows in Counter(len(row) for _, row in records).most_common(1):
            fits.append((width > 1 and 2 * rows >= len(records), separator != ",", width, separator))
    *_, width, separator = max(fits)
    start = 0
    for line, row in readings[separator]:
        if width == 1 or any(map(tidy, row[1:])) or _is_mostly_numbers(row[:1]):
            break
        start = line  # a title
    return Header.numbered(width, separator, start)


def _is_mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(bool(re.fullmatch(r"[-+]?[\d.,]+", tidy(cell))) for cell in cells) > len(cells)
