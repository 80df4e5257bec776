"""Reads workbooks, Parquet files and DataFrames, whose numbers never pass through text."""

import datetime
import logging
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError
from python_calamine import SheetVisibleEnum as Visibility

from hqnn.data.dataset import check_size, listing
from hqnn.data.tables.header import PADDING, SEARCHED_ROWS, Header, Record, find_header, tidy
from hqnn.data.tables.problems import Problems
from hqnn.data.tables.raw_table import RawTable, check_bytes
from hqnn.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

Cells = tuple[pa.Array, pa.Array | None]
"""A column's text and its stored numbers, as a `RawTable` has them."""

logger = logging.getLogger(__name__)


def read_workbook(path: Path, wanted: Sequence[str], has_header: bool) -> RawTable:
    """The first visible sheet that has the `wanted` columns."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(f"{path}, unpacked,", sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            names = [each.name for each in book.sheets_metadata if each.visible == Visibility.Visible]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is no .xlsx workbook, or is damaged or locked: {error}") from error
    starts = {sheet.name: list(islice(_records(sheet), SEARCHED_ROWS)) for sheet in sheets}
    fits = {
        name: max(Header(row).holds(wanted) for _, row in start) for name, start in starts.items() if start
    }
    if not fits:
        raise UserError(f"{path} is empty.")
    name, *alike = (name for name, fit in fits.items() if fit == max(fits.values()))
    if alike and (fits[name] or not has_header):
        logger.warning("%s: only the sheet %r is read, and not %s.", path, name, listing(alike))
    source = f"{path}, sheet {name!r}" if len(sheets) > 1 else str(path)
    header = find_header(source, {"": starts[name]}, wanted, has_header)
    sheet = sheets[names.index(name)]
    rows = _rows(sheet)
    body = [(line, row) for line, row in rows if line > header.line and not all(map(_is_empty, row))]
    if not body:
        raise UserError(f"{source} has no rows below its header.")
    columns = [_from_values(values) for values in zip(*(row for _, row in body), strict=True)]
    return _table(source, header, columns, [line for line, _ in body])


def read_parquet(path: Path, wanted: Sequence[str], has_header: bool) -> RawTable:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_size(file.metadata.num_rows * file.metadata.num_columns, str(path))
            table = file.read(use_threads=False)
    except pa.ArrowException as error:
        raise UserError(f"{path} is no Parquet file, or is damaged: {error}") from error
    named = [
        (name, _from_arrow(column))
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")  # pandas' unnamed index
    ]
    return _named_table(str(path), named, table.num_rows, wanted, has_header)


def read_frame(frame: "pd.DataFrame", wanted: Sequence[str], has_header: bool) -> RawTable:
    named = [(str(name), _from_series(series)) for name, series in frame.items()]
    return _named_table("The DataFrame", named, len(frame), wanted, has_header)


def _named_table(
    source: str, named: list[tuple[str, Cells]], rows: int, wanted: Sequence[str], has_header: bool
) -> RawTable:
    if not named or not rows:
        raise UserError(f"{source} is empty.")
    header = Header([tidy(name) for name, _ in named])
    if not header.is_taken(wanted, has_header):
        header = Header.numbered(len(named))
    return _table(source, header, [cells for _, cells in named], range(1, rows + 1))


def _table(source: str, header: Header, columns: list[Cells], lines: Sequence[int]) -> RawTable:
    cells = [pc.utf8_trim(text.fill_null(""), PADDING) for text, _ in columns]
    stored = {
        index: numbers
        for index, (_, numbers) in enumerate(columns)
        if numbers is not None and numbers.null_count < len(numbers)
    }
    return RawTable(Problems(source), header, cells, lambda: lines, stored)


def _rows(sheet: CalamineSheet, most: int | None = None) -> list[tuple[int, list[Any]]]:
    """Each row with its number. A cell merged downwards counts in all of its rows."""
    top, left = sheet.start or (0, 0)
    rows: list[list[Any]] = sheet.to_python(nrows=most, preserve_errors=True)
    for (first, column), (last, _) in sheet.merged_cell_ranges:
        if first >= top and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return list(enumerate(rows, top + 1))


def _records(sheet: CalamineSheet) -> Iterator[Record]:
    for line, row in _rows(sheet, most=10 * SEARCHED_ROWS):
        if not all(map(_is_empty, row)):
            yield line, [f"{cell:.15g}" if isinstance(cell, float) else _written(cell) for cell in row]


def _is_empty(cell: Any) -> bool:
    return isinstance(cell, str) and not cell.strip(PADDING)


def _from_series(series: "pd.Series") -> Cells:
    if series.dtype != object:
        with suppress(pa.ArrowException):  # Arrow has no type for complex numbers or mixed categories
            return _from_arrow(pa.chunked_array([pa.array(series)]))
    return _from_values(series.astype(object).where(series.notna(), None).tolist())


def _from_arrow(column: pa.ChunkedArray) -> Cells:
    values = column.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        return values.cast(pa.string()), None
    if pa.types.is_integer(values.type):
        return pa.nulls(len(values), pa.string()), values
    if pa.types.is_floating(values.type):
        return pa.nulls(len(values), pa.string()), _without_nan(values)
    return _from_values(values.to_pylist())


def _from_values(values: Sequence[Any]) -> Cells:
    numbers = [float(value) if isinstance(value, float | Decimal) else math.nan for value in values]
    texts = [None if isinstance(value, float | Decimal) else _written(value) for value in values]
    return pa.array(texts, pa.string()), _without_nan(pa.array(numbers, pa.float64()))


def _without_nan(numbers: pa.Array) -> pa.Array:
    """With null for NaN. Whole numbers become integers, which as names are written without an exponent."""
    numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
    with suppress(pa.ArrowInvalid):
        return numbers.cast(pa.int64())
    return numbers


def _written(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.timetz() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else value.value if isinstance(value, CellError) else str(value)
