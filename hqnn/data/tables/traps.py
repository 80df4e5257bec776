"""Columns and rows that read without a fault, and yet would mislead a model or its user."""

import logging
import re
from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from hqnn.data.dataset import Column, listing
from hqnn.data.tables.raw_table import SAMPLED_ROWS, RawTable, as_mask

MAX_CATEGORIES = 100
_FEW_ROWS = 20
_FEWEST_SUMMANDS = 5
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|index|no|nr|number|key)\.?)|.*[a-z]I[Dd]")
# A currency before a number, any word before a fraction, or a month before a year.
_AMOUNT = re.compile(
    r"([A-Z]{3} |[A-Z]{0,3}[$€£¥] ?|(?i:kr|rs|fr|ca|approx|about)\.? ?)-?\d.*|\D+\d+[.,]\d.*"
)
_DATE = re.compile(r"(?i)(\w+,? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-. ]+\d.*")
_SUMMARY = (
    r"(?i)^((grand |sub[- ]?)?totals?\b.*|(sum|summe|gesamt|insgesamt|somme|suma|totale|totaal|average|mean|"
    r"median|mittelwert|moyenne):?)$"
)

logger = logging.getLogger(__name__)


def check_categories(raw: RawTable, column: Column) -> None:
    """Names teach a model nothing, and amounts lose their order."""
    names = column.categories or ()
    kinds = {"amounts": _AMOUNT, "dates": _DATE}
    held = [
        kind for kind, form in kinds.items() if 2 * sum(map(bool, map(form.fullmatch, names))) > len(names)
    ]
    remedy = {"amounts": "Write them as bare numbers, or", "dates": "Name it in data.time, or"}
    advice = f"{remedy[held[-1]]} list" if held else "List"
    if len(names) > min(MAX_CATEGORIES, max(_FEW_ROWS, len(raw) // 2)):
        raw.report(
            f"column {column.name!r}: {len(names):,} different texts in {len(raw):,} rows "
            f"({listing(names, 3)}). {advice} it in data.ignore, or in data.categorical to use it."
        )
    elif held:
        logger.warning(
            "%s: column %r holds %s (%s), which are read as categories. %s it in data.categorical.",
            *(raw.source, column.name, held[-1], listing(names, 3), advice),
        )


def warn_of_leak(source: str, column: Column, values: np.ndarray, labels: np.ndarray) -> None:
    """A copy of the label gives it away, and so does an id in a table that is sorted by class."""
    if len(values) <= _FEW_ROWS:
        return
    # Most columns are cleared by a few of their rows.
    for rows in (slice(None, None, max(1, len(values) // SAMPLED_ROWS)), slice(None)):
        is_copy = _copies(values[rows], labels[rows])
        is_id = column.categories is None and _identifies(column.name, values[rows])
        if not (is_copy or is_id):
            return
    trap = "copies the label" if is_copy else "counts the rows or is an id"
    logger.warning("%s: column %r %s. You may want it in data.ignore.", source, column.name, trap)


def _identifies(name: str, values: np.ndarray) -> bool:
    if not (np.floor(values) == values).all():
        return False
    steps = np.diff(np.sort(values) if _ID_NAME.fullmatch(name) else values)
    return bool((steps > 0).all() or (steps < 0).all())


def _copies(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether it is the classes under other names, or the number to predict in other units."""
    known = ~np.isnan(values)
    if 2 * known.sum() < len(known):
        return False
    values, labels = values[known], labels[known]
    if labels.dtype.kind == "f":
        return bool(np.ptp(values) and np.ptp(labels) and abs(np.corrcoef(values, labels)[0, 1]) > 0.99999)
    names, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return 1 < len(names) == len(np.unique(values[first])) and bool((values == values[first][codes]).all())


def rows_of_sums(numbers: list[np.ndarray]) -> list[int]:
    """The first row, or one of the last, that adds up the others in most of the columns that it fills."""
    length = len(numbers[0]) if numbers else 0
    spans = {row: slice(row) for row in range(max(2, length - 3), length)} | {0: slice(1, None)}
    return [row for row, others in spans.items() if length > 2 and _adds_up(numbers, row, others)]


def _adds_up(numbers: list[np.ndarray], row: int, others: slice) -> bool:
    filled = [(values[row], values[others]) for values in numbers if not np.isnan(values[row])]
    large = [(total, parts) for total, parts in filled if not (abs(parts[:SAMPLED_ROWS]) >= abs(total)).any()]
    sums = [parts for total, parts in large if np.isclose(np.nansum(parts), total, rtol=1e-3)]
    return 2 * len(sums) >= len(filled) and sum((abs(parts) > 0).sum() for parts in sums) >= _FEWEST_SUMMANDS


def rows_named_as_totals(raw: RawTable, columns: Iterable[int]) -> list[int]:
    """Those that say Total, Mean or the like. A word that returns is an ordinary value, unless subtotals."""
    rows: list[int] = []
    for column in columns:
        encoded = raw.cells[column].dictionary_encode()
        if (is_summary := pc.match_substring_regex(encoded.dictionary, _SUMMARY)).true_count:
            codes: np.ndarray = np.from_dlpack(encoded.indices)
            is_subtotal = as_mask(pc.starts_with(encoded.dictionary, "sub", ignore_case=True))
            rows += np.flatnonzero(
                (as_mask(is_summary) & (is_subtotal | (np.bincount(codes) == 1)))[codes]
            ).tolist()
    return rows


def warn_of_rows(raw: RawTable, rows: Iterable[int], text: str) -> None:
    if found := sorted(set(rows)):
        more = f" and {len(found) - 5:,} more" if len(found) > 5 else ""
        logger.warning("%s, %s%s: %s", raw.source, ", ".join(map(raw.place, found[:5])), more, text)
