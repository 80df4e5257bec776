"""Opens a table by its format, and makes sure that its header is one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hqnn.data.dataset import listing
from hqnn.data.tables.header import NO_HEADER, folded, tidy
from hqnn.data.tables.numbers import is_missing, is_number_or_date
from hqnn.data.tables.raw_table import SAMPLED_ROWS, RawTable, check_bytes
from hqnn.data.tables.text_files import read_text_file
from hqnn.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".gz")


def open_table(source: "Path | pd.DataFrame", wanted: Sequence[str], has_header: bool) -> RawTable:
    """The header is the row that holds most of the `wanted` names. Titles and notes above it are skipped."""
    if not isinstance(source, Path):
        from hqnn.data.tables.typed_formats import read_frame

        return read_frame(source, wanted, has_header)
    check_bytes(source, source.stat().st_size)
    suffix = source.suffix.lower()
    if suffix in _UNREAD:
        raise UserError(f"{source}: {suffix} files are not read. Save the table as .csv, .xlsx or .parquet.")
    if suffix not in (*_WORKBOOKS, *_PARQUET):
        return read_text_file(source, wanted, has_header)
    from hqnn.data.tables.typed_formats import read_parquet, read_workbook

    return (read_workbook if suffix in _WORKBOOKS else read_parquet)(source, wanted, has_header)


def refuse_data_as_header(raw: RawTable, label: str | None) -> None:
    """The first sample would be lost. A row is one if its cells could stand in the columns below them."""
    if not (raw.header.is_written and raw.header.line) or _counts_evenly(raw.header.names):
        return
    fitting = 0
    for column, name in enumerate(raw.header.names):
        below = [*filter(None, raw.text(column, 5 * SAMPLED_ROWS).to_pylist())]
        if any(map(is_number_or_date, below)):
            if not (is_number_or_date(name) or is_missing(name)):
                return
            fitting += is_number_or_date(name)
        elif name in map(tidy, below):
            fitting += 1
        elif label and folded(name) == folded(label):
            return
    if 2 * fitting > sum(map(bool, raw.header.names)):
        raise UserError(
            f"{raw.source}: its header ({listing(raw.header.names, 5)}) looks like a row of data. {NO_HEADER}"
        )


def _counts_evenly(names: list[str]) -> bool:
    """As pandas' 0, 1, 2 do, or years or wavelengths."""
    steps = np.diff([int(name) for name in names if name.isdecimal() and len(name) < 10])
    return 2 * len(steps) >= len(names) and len(steps) > 1 and steps[0] > 0 and (steps == steps[0]).all()
