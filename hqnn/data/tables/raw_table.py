"""A table's cells before any column has a role, whatever format they came in."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hqnn.data.dataset import listing
from hqnn.data.tables.header import Header, folded, numbered_name
from hqnn.data.tables.problems import Problems, TableError
from hqnn.errors import UserError

MAX_BYTES = 500_000_000
SAMPLED_ROWS = 200
_MOST_EXAMPLES = 3

Rows: TypeAlias = int | np.ndarray | pa.Array
"""One row, or a mask over all."""


@dataclass(frozen=True)
class RawTable:
    problems: Problems
    header: Header
    cells: list[pa.Array]
    """Each column's text without padding, and empty where the cell is stored as a number."""
    count_lines: Callable[[], Sequence[int]]
    """Each row's line in its file. It is called only for a message, to keep reading fast."""
    stored: dict[int, pa.Array] = field(default_factory=dict)
    """By column, the numbers that a typed format holds, with null in other cells."""

    def __len__(self) -> int:
        return len(self.cells[0])

    @property
    def source(self) -> str:
        return self.problems.source

    def text(self, column: int, rows: int | None = None) -> pa.Array:
        """The first `rows` cells, with stored numbers written out."""
        cells = self.cells[column][:rows]
        if column not in self.stored:
            return cells
        return pc.coalesce(self.stored[column][:rows].cast(pa.string()), cells)

    def filled(self, column: int) -> pa.Array:
        written = pc.binary_length(self.cells[column]).cast(pa.bool_())
        return pc.or_(written, self.stored[column].is_valid()) if column in self.stored else written

    def without_empty_rows(self) -> "RawTable":
        """The lines that `count_lines` gives must leave them out already."""
        kept = reduce(pc.or_, map(self.filled, range(len(self.cells))))
        if not kept.true_count:
            self.problems.refuse()
            raise UserError(f"{self.source} has no rows below its header.")
        if not kept.false_count:
            return self
        stored = {column: numbers.filter(kept) for column, numbers in self.stored.items()}
        return replace(self, cells=[cells.filter(kept) for cells in self.cells], stored=stored)

    def find(self, name: str) -> int | None:
        """The index of a column, by its exact name or else whatever its case. None counts as a problem."""
        matches = self._by_name.get((True, name)) or self._by_name.get((False, folded(name)), [])
        if len(matches) == 1:
            return matches[0]
        where = f" on {self._unit} {self.header.line}" if self.header.line and self.header.is_written else ""
        self.report(
            f"header{where}: {len(matches) or 'no'} columns named {name!r} "
            f"among {listing(self.header.names, 40)}."
        )
        return None

    @cached_property
    def _by_name(self) -> dict[tuple[bool, str], list[int]]:
        indexes = defaultdict(list)
        for index, name in enumerate(self.header.names):
            indexes[True, name or numbered_name(index)].append(index)
            indexes[False, folded(name)].append(index)
        return indexes

    def place(self, row: int) -> str:
        return f"{self._unit} {self._lines[min(row, len(self._lines) - 1)]}"

    @cached_property
    def _lines(self) -> Sequence[int]:
        return self.count_lines()

    @property
    def _unit(self) -> str:
        return "line" if self.header.separator else "row"

    def error(self, rows: Rows, column: int, problem: str) -> TableError:
        """Names the line and the cell of the first of `rows`, and of a few more."""
        found = [rows] if isinstance(rows, int) else np.flatnonzero(as_mask(rows)).tolist()
        text = self.text(column, found[:_MOST_EXAMPLES][-1] + 1)
        (place, value), *others = (
            (self.place(row), text[row].as_py()[:60]) for row in found[:_MOST_EXAMPLES]
        )
        message = f"{place}, column {self.header.names[column]!r}: {value!r} {problem}"
        if others:
            more = f" and {len(found) - _MOST_EXAMPLES:,} more" if len(found) > _MOST_EXAMPLES else ""
            message += f" Likewise {', '.join(f'{place} ({value!r})' for place, value in others)}{more}."
        return TableError(message, tuple(found), column)

    def report(self, text: str) -> None:
        self.problems.add(TableError(text))

    def report_cells(self, rows: np.ndarray | pa.Array, column: int, problem: str) -> None:
        """Does nothing where the mask holds no row."""
        if as_mask(rows).any():
            self.problems.add(self.error(rows, column, problem))

    def refuse_problems(self, numeric: Collection[int]) -> None:
        """Raises with all that was reported. `numeric` are the columns that were read as numbers."""
        for row in self.problems.take_stray_rows(numeric):
            cells = (self.text(column, row + 1)[row].as_py()[:20] for column in range(len(self.cells)))
            self.report(
                f"{self.place(row)}: {listing(filter(None, cells), 4)} is no sample. "
                "Delete rows of units, column names or notes."
            )
        self.problems.refuse()


def as_mask(flags: np.ndarray | pa.Array) -> np.ndarray:
    # to_numpy() would import pandas
    return flags if isinstance(flags, np.ndarray) else np.from_dlpack(flags.cast(pa.uint8())).view(bool)


def check_bytes(source: object, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{source} has {size:,} bytes; the limit for a table is {MAX_BYTES:,}.")
