"""Reads columns of text: labels and categories."""

import logging
import re
import unicodedata

import numpy as np

from hqnn.data.dataset import listing, text_labels
from hqnn.data.tables.raw_table import RawTable, tidy

_NO_LABEL = {"", "?", "na", "n/a", "#n/a", "nan", "null"}

logger = logging.getLogger(__name__)


def read_labels(raw: RawTable, column: int, as_written: bool) -> np.ndarray:
    names, codes = _distinct(raw, column, as_written)
    for code, name in enumerate(names):
        if not name or (name.casefold() in _NO_LABEL and not as_written):
            raise raw.error(_first(codes, code), column, "is no label. Label the row or delete it.")
    return text_labels(np.array(names))[codes]


def read_categories(raw: RawTable, column: int, as_written: bool) -> tuple[tuple[str, ...], np.ndarray]:
    """The categories and each row's index into them, NaN for an empty cell."""
    names, codes = _distinct(raw, column, as_written)
    categories = tuple(filter(None, names))
    return categories, _indexes(names, categories)[codes]


def match_categories(raw: RawTable, column: int, categories: tuple[str, ...]) -> np.ndarray:
    """As `read_categories`, for new rows and the categories that a model was trained with."""
    names, codes = _distinct(raw, column, as_written=True)
    spelling = {_loosely(name): name for name in categories} | {name: name for name in categories}
    names = [spelling.get(name) or spelling.get(_loosely(name), name) for name in names]
    if unknown := sorted(set(names) - {"", *categories}):
        where = f"{raw.path}, column {raw.header.names[column]!r}"
        logger.warning("%s: treated as missing, since training never saw them: %s", where, listing(unknown))
    return _indexes(names, categories)[codes]


def _distinct(raw: RawTable, column: int, as_written: bool) -> tuple[list[str], np.ndarray]:
    encoded = raw.cells[column].dictionary_encode()
    # Exporters write the whole numbers of a column with gaps as 1.0. But 1.000 may be a thousand.
    spellings = [re.sub(r"^(-?\d+)[.,]00?$", r"\1", tidy(cell)) for cell in encoded.dictionary.to_pylist()]
    names = sorted(set(spellings), key=lambda name: (_loosely(name), name))
    rows: np.ndarray = np.from_dlpack(encoded.indices)
    codes = _indexes(spellings, tuple(names)).astype(np.int64)[rows]
    for code in range(1, len(names)):
        if not as_written and _loosely(names[code]) == _loosely(names[code - 1]):
            rare, common = sorted((code, code - 1), key=lambda code: np.count_nonzero(codes == code))
            raise raw.error(
                _first(codes, rare),
                column,
                f"looks like another spelling of {names[common]!r}. "
                "Spell them alike, or list the column in data.categorical to keep them apart.",
            )
    return names, codes


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".,;") or name


def _indexes(names: list[str], categories: tuple[str, ...]) -> np.ndarray:
    index = {name: position for position, name in enumerate(categories)}
    return np.array([index.get(name, np.nan) for name in names], np.float64)


def _first(codes: np.ndarray, code: int) -> int:
    return int((codes == code).argmax())
