"""Finds a table's separator and header, and reads its cells as text."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hqnn.data.dataset import listing
from hqnn.errors import UserError

MAX_BYTES = 500_000_000
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 50
_HEADER_SEARCH_CHARACTERS = 1 << 20
_PADDING = ' \t\n"\0\xa0\u202f\u200b\ufeff'  # a quote is left on a cell where a space came before it


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    line: int
    """The last line that the header takes up, counted from 1."""


@dataclass(frozen=True)
class RawTable:
    path: Path
    header: Header
    cells: list[pa.Array]
    """Each column's cells without padding. Empty rows are left out."""

    def find(self, name: str) -> int:
        """The index of a column, by its exact name or else whatever its case."""
        matches = self._by_name.get((True, name)) or self._by_name.get((False, _folded(name)), [])
        if len(matches) != 1:
            raise UserError(
                f"{self.path} has {len(matches) or 'no'} columns named {name!r}. "
                f"Its header, on line {self.header.line}, has {listing(self.header.names, 40)}."
            )
        return matches[0]

    @cached_property
    def _by_name(self) -> dict[tuple[bool, str], list[int]]:
        indexes = defaultdict(list)
        for index, name in enumerate(self.header.names):
            indexes[True, name or f"column_{index + 1}"].append(index)
            indexes[False, _folded(name)].append(index)
        return indexes

    def error(self, row: int, column: int, problem: str) -> UserError:
        """Names the line and the cell. Lines are counted only here, to keep reading fast."""
        line, _ = next(islice(_body(_read_text(self.path), self.header), row, None))
        value = self.cells[column][row].as_py()[:60]
        return UserError(
            f"{self.path}, line {line}, column {self.header.names[column]!r}: {value!r} {problem}"
        )


def read_raw_table(path: Path, wanted: Sequence[str]) -> RawTable:
    """The header is the row that holds most of the `wanted` names. Titles and notes above it are skipped."""
    text = _read_text(path)
    header = _find_header(path, text, wanted)
    cells = [pc.utf8_trim(column, _PADDING) for column in _parse(path, text, header)]
    filled = reduce(pc.or_, (pc.binary_length(column).cast(pa.bool_()) for column in cells))
    if not filled.true_count:
        raise UserError(f"{path} has no rows below its header on line {header.line}.")
    raw = RawTable(path, header, [column.filter(filled) for column in cells] if filled.false_count else cells)
    if '"' in text:
        _refuse_swallowed_rows(raw)
    return raw


def tidy(text: str) -> str:
    """One spelling for texts that look alike."""
    return " ".join(unicodedata.normalize("NFC", text).strip(_PADDING).split())


def _folded(name: str) -> str:
    return tidy(name.replace("_", " ").lstrip("#")).casefold()


def _read_text(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_BYTES:
        raise UserError(f"{path} has {size:,} bytes; the limit for a table is {MAX_BYTES:,}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f'{path} is not UTF-8 text ({error.reason}). Save it as "CSV UTF-8".') from error


def _records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it ends."""
    reader = csv.reader(lines, delimiter=separator)
    return ((reader.line_num, row) for row in reader if any(cell.strip(_PADDING) for cell in row))


def _body(text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    return (record for record in _records(io.StringIO(text), header.separator) if record[0] > header.line)


def _find_header(path: Path, text: str, wanted: Sequence[str]) -> Header:
    candidates = []
    for separator in _SEPARATORS:
        with suppress(csv.Error):  # under the wrong separator, a wide row is one overlong cell
            records = _records(io.StringIO(text[:_HEADER_SEARCH_CHARACTERS]), separator)
            for line, row in islice(records, _HEADER_SEARCH_ROWS):
                candidates.append(Header([tidy(cell) for cell in row], separator, line))
    if not candidates:
        raise UserError(f"{path} is empty.")
    folded = set(map(_folded, wanted))

    def fit(header: Header) -> tuple[int, int]:
        return len(folded & set(map(_folded, header.names))), sum(map(bool, header.names))

    header = max(candidates, key=fit)
    for other in candidates:
        above = other.separator == header.separator and other.line < header.line
        if above and len(other.names) == len(header.names) and _is_mostly_numbers(other.names):
            raise UserError(f"{path}, line {other.line}: data before any header. Add a row of column names.")
    return header


def _is_mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(bool(re.fullmatch(r"[-+]?[\d.,]+", cell)) for cell in cells) > len(cells)


def _parse(path: Path, text: str, header: Header) -> list[pa.Array]:
    body = text.split("\n", header.line)[header.line :]
    names = [str(index) for index in range(len(header.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(f"{''.join(body)}\n".encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(_PADDING + header.separator) else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        with suppress(csv.Error):
            for line, row in _body(text, header):
                if len(row) != len(names):
                    raise UserError(
                        f"{path}, line {line}: {len(row)} cells, starting with {row[0][:40]!r}, but "
                        f"the header on line {header.line} has {len(names)}. Look for a note below the "
                        f"table, an unclosed quote, or a {header.separator!r} too many or too few."
                    ) from error
        raise UserError(f"{path} cannot be read as a table; look for an unclosed quote. {error}") from error
    return [column.combine_chunks() for column in table.columns]


def _refuse_swallowed_rows(raw: RawTable) -> None:
    """A stray quote turns the rows after it into one cell, and they would vanish without a word."""
    whole_row = rf"\n([^\n]*[{raw.header.separator}]){{{min(len(raw.cells) - 1, 50)}}}"
    for column, cells in enumerate(raw.cells):
        if pc.match_substring(cells, "\n").true_count:
            swallowing = pc.match_substring_regex(cells, whole_row)
            if swallowing.true_count:
                raise raw.error(first(swallowing), column, "spans whole rows. Look for an unclosed quote.")


def first(mask: pa.Array) -> int:
    """The first row where `mask` is true."""
    return pc.indices_nonzero(mask)[0].as_py()
