"""Gathers what is wrong with a table, so that one run tells all of it."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from hqnn.errors import UserError

_MOST_SHOWN = 20
_FEW = 3


class TableError(UserError):
    """One problem. `text` goes after the table's name; `rows` and `column` are the cells at fault, if any."""

    def __init__(self, text: str, rows: tuple[int, ...] = (), column: int | None = None) -> None:
        super().__init__(text)
        self.text, self.rows, self.column = text, rows, column


@dataclass
class Problems:
    source: str
    found: list[TableError] = field(default_factory=list)

    def add(self, problem: TableError) -> None:
        self.found.append(problem)

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except TableError as problem:
            self.add(problem)

    def take_stray_rows(self, numeric: Collection[int]) -> list[int]:
        """Rows that are wrong in most `numeric` columns. They are no longer reported cell by cell."""
        cells = {(row, each.column) for each in self.found if len(each.rows) <= _FEW for row in each.rows}
        faults = Counter(row for row, column in cells if column in numeric)
        stray = {row for row, count in faults.items() if count > 1 and 2 * count > len(numeric)}
        self.found = [each for each in self.found if not (each.rows and stray.issuperset(each.rows))]
        return sorted(stray)

    def error(self) -> UserError:
        texts = list(dict.fromkeys(each.text for each in self.found))
        if len(texts) == 1:
            return UserError(f"{self.source}, {texts[0]}")
        more = [f"and {len(texts) - _MOST_SHOWN:,} more"] * (len(texts) > _MOST_SHOWN)
        lines = [f"{self.source} has {len(texts):,} problems:", *texts[:_MOST_SHOWN], *more]
        return UserError("\n  ".join(lines))

    def refuse(self) -> None:
        """Raises if there are any."""
        if self.found:
            raise self.error()
