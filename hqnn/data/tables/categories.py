"""Reads columns of text: labels and categories."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from hqnn.data.dataset import listing, text_labels
from hqnn.data.tables.header import tidy
from hqnn.data.tables.raw_table import RawTable

_NO_LABEL = {"?", "na", "n/a", "#n/a", "nan", "null"}
_KEEP_APART = "Spell them alike, or list the column in data.categorical to keep them apart."
_MOST_CLASHES = 20

logger = logging.getLogger(__name__)


def read_labels(raw: RawTable, column: int, as_written: bool, are_chosen: bool) -> np.ndarray:
    """`are_chosen` says that the user lists the classes, and so decides whether NA is one."""
    names, codes = _distinct(raw, column, as_written)
    raw.report_cells((np.array(names) == "")[codes], column, "is no label. Label the row or delete it.")
    # Among codes such as EU and AS, NA is one more.
    if not (as_written or are_chosen or _are_codes(names)):
        raw.report_cells(
            np.array([name.casefold() in _NO_LABEL for name in names])[codes],
            column,
            "is no label. Label the row or delete it; if it is a class, list the column in data.categorical.",
        )
    elif "NA" in names and not (as_written or are_chosen):
        logger.warning("%s: 'NA' is read as a class. data.classes can leave it out.", _where(raw, column))
    return text_labels(np.array(names))[codes]


def read_categories(raw: RawTable, column: int, as_written: bool) -> tuple[tuple[str, ...], np.ndarray]:
    """The categories and each row's index into them, NaN for an empty cell."""
    names, codes = _distinct(raw, column, as_written)
    categories = tuple(filter(None, names))
    return categories, _indexes(names, categories)[codes]


def match_categories(raw: RawTable, column: int, categories: tuple[str, ...]) -> np.ndarray:
    """As `read_categories`, for new rows and the categories that a model was trained with."""
    names, codes = _distinct(raw, column, as_written=True)
    known, alike = set(categories), _grouped(categories, loosely=True)
    for code, name in enumerate(names):
        if name not in known and len(matches := alike.get(_plainly(_loosely(name)), [])) == 1:
            names[code] = matches[0]
    if unknown := sorted(set(names) - {"", *categories}):
        where = _where(raw, column)
        logger.warning("%s: treated as missing, since training never saw them: %s", where, listing(unknown))
    return _indexes(names, categories)[codes]


def _distinct(raw: RawTable, column: int, as_written: bool) -> tuple[list[str], np.ndarray]:
    encoded = raw.text(column).dictionary_encode()
    # Exporters write the whole numbers of a column with gaps as 1.0. But 1.000 may be a thousand.
    spellings = [re.sub(r"^(-?\d+)[.,]00?$", r"\1", tidy(cell)) for cell in encoded.dictionary.to_pylist()]
    rows: np.ndarray = np.from_dlpack(encoded.indices)
    counts: Counter[str] = Counter()
    if not as_written:
        for spelling, count in zip(spellings, np.bincount(rows).tolist(), strict=True):
            counts[spelling] += count
        if usual := _usual_spellings(counts):
            changes = listing((f"{rare} as {common}" for rare, common in usual.items()), 5)
            logger.warning("%s: read %s. data.categorical keeps them apart.", _where(raw, column), changes)
            spellings = [usual.get(spelling, spelling) for spelling in spellings]
    names = sorted(set(spellings), key=lambda name: (_loosely(name), name))
    codes = _indexes(spellings, tuple(names)).astype(np.int64)[rows]
    clashes = (
        [] if as_written else [pair for each in _grouped(names, True).values() for pair in pairwise(each)]
    )
    for pair in clashes[:_MOST_CLASHES]:
        common, rare = sorted(pair, key=counts.__getitem__, reverse=True)
        problem = f"looks like another spelling of {common!r}. {_KEEP_APART}"
        raw.problems.add(raw.error(int((codes == names.index(rare)).argmax()), column, problem))
    return names, codes


def _usual_spellings(counts: Counter[str]) -> dict[str, str]:
    """For names that differ from a more common one only in case or spaces, that one.

    Case may be all that tells symbols apart: a and A, mW and MW, the genotypes AaBb and AABb.
    """
    clashes = [names for names in _grouped(counts, loosely=False).values() if len(names) > 1]
    are_symbols = bool(clashes) and all(sum(map(str.isalpha, name)) <= 2 for name in counts)
    usual: dict[str, str] = {}
    for names in clashes:
        casings = {name.replace(" ", "") for name in names}
        unusual = {name for name in names if name not in (name.lower(), name.upper(), name.title())}
        unusual = {name.replace(" ", "") for name in unusual if name != name.capitalize()}
        if len(casings) == 1 or not (are_symbols or len(unusual) > 1):
            common = max(names, key=counts.__getitem__)
            usual |= {name: common for name in names if name != common}
    return usual


def _grouped(names: Iterable[str], loosely: bool) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[_plainly(_loosely(name) if loosely else name)].append(name)
    return groups


def _plainly(name: str) -> str:
    """Without case, and without spaces except between digits."""
    return re.sub(r"(?<!\d) | (?!\d)", "", name.casefold()) if " " in name else name.casefold()


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".,;") or name


def _are_codes(names: list[str]) -> bool:
    return all(re.fullmatch("([A-Z]{2})?", name) for name in names)


def _indexes(names: list[str], categories: tuple[str, ...]) -> np.ndarray:
    index = {name: position for position, name in enumerate(categories)}
    return np.array([index.get(name, np.nan) for name in names], np.float64)


def _where(raw: RawTable, column: int) -> str:
    return f"{raw.source}, column {raw.header.names[column]!r}"
