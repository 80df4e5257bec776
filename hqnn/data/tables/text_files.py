"""Reads CSV and TSV files into cells of text."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hqnn.data.dataset import listing
from hqnn.data.tables.header import PADDING, SEARCHED_ROWS, Header, Record, find_header
from hqnn.data.tables.problems import Problems, TableError
from hqnn.data.tables.raw_table import RawTable
from hqnn.errors import UserError
from hqnn.wording import count

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SEPARATORS = ",;\t|"
_SEARCHED_CHARACTERS = 1 << 20
_MOST_RAGGED_ROWS = 5  # with more, it is no use reading on


def read_text_file(path: Path, wanted: Sequence[str], has_header: bool) -> RawTable:
    text = _read_text(path)
    readings: dict[str, list[Record]] = {separator: [] for separator in _SEPARATORS}
    start = io.StringIO(text[:_SEARCHED_CHARACTERS])
    for separator, records in readings.items():
        start.seek(0)
        records += islice(_records(start, separator), SEARCHED_ROWS)
    header, problems = find_header(str(path), readings, wanted, has_header), Problems(str(path))
    has_quotes, cells = '"' in text, _parse(text, header, problems)

    def count_lines() -> list[int]:
        lines = [line for line, row in _body(_read_text(path), header) if len(row) == len(header.names)]
        return [*lines, (lines or [header.line])[-1] + 1]  # an overlong cell ends the count

    raw = RawTable(problems, header, cells, count_lines).without_empty_rows()
    if has_quotes:
        _refuse_swallowed_rows(raw)
    return raw


def _read_text(path: Path) -> str:
    # Given one character to judge by, it weighs no language and takes the first encoding that fits.
    text = charset_normalizer.from_path(
        path, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is None:
        raise UserError(f'{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8".')
    return io.IncrementalNewlineDecoder(None, translate=True).decode(str(text), final=True)


def _records(text: io.StringIO, separator: str) -> Iterator[Record]:
    reader = csv.reader(text, delimiter=separator)
    with suppress(csv.Error):  # under the wrong separator or an unclosed quote, a cell is overlong
        yield from ((reader.line_num, row) for row in reader if any(cell.strip(PADDING) for cell in row))


def _body(text: str, header: Header) -> Iterator[Record]:
    return (record for record in _records(io.StringIO(text), header.separator) if record[0] > header.line)


def _parse(text: str, header: Header, problems: Problems) -> list[pa.Array]:
    """Rows with too many or too few cells are left out and reported."""
    body = "".join(text.split("\n", header.line)[header.line :])
    names, ragged = [str(index) for index in range(len(header.names))], []

    def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(PADDING + header.separator):
            ragged.append(row)
        return "skip" if len(ragged) <= _MOST_RAGGED_ROWS else "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode() or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator, newlines_in_values=True, invalid_row_handler=on_ragged_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        problems.add(_ragged_rows(text, header))
        raise problems.error() from error
    if ragged:
        problems.add(_ragged_rows(text, header))
    is_padded = any(mark in body for mark in PADDING if mark not in ("\n", header.separator))
    columns = (column.combine_chunks() for column in table.columns)
    return [pc.utf8_trim(cells, PADDING) if is_padded else cells for cells in columns]


def _ragged_rows(text: str, header: Header) -> TableError:
    width = len(header.names)
    found = [(line, len(row), row[0]) for line, row in _body(text, header) if len(row) != width]
    if not found:
        return TableError(f"below line {header.line}: the rows cannot be read. Look for an unclosed quote.")
    line, cells, first = found[0]
    others = f" Likewise line {listing(line for line, *_ in found[1:])}." if found[1:] else ""
    norm = f"the header on line {header.line} has" if header.is_written else "most rows have"
    return TableError(
        f"line {line}: {count(cells, 'cell')}, starting with {first[:40]!r}, but {norm} {width}. Look for a "
        f"note below the table, an unclosed quote, or a {header.separator!r} too many or too few.{others}"
    )


def _refuse_swallowed_rows(raw: RawTable) -> None:
    """A stray quote turns the rows after it into one cell, and they would vanish without a word."""
    whole_row = rf"\n([^\n]*[{raw.header.separator}]){{{min(len(raw.cells) - 1, 50)}}}"
    for column, cells in enumerate(raw.cells):
        if pc.match_substring(cells, "\n").true_count:
            swallowing = pc.match_substring_regex(cells, whole_row)
            if swallowing.true_count:
                raw.report_cells(swallowing, column, "spans whole rows. Look for an unclosed quote.")
                raise raw.problems.error()
