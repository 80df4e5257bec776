"""Reads a column of times, as numbers or dates, into the order of its rows."""

import re
import warnings

import numpy as np

from hqnn.data.tables.header import tidy
from hqnn.data.tables.numbers import holds_only_numbers, read_numbers
from hqnn.data.tables.raw_table import SAMPLED_ROWS, RawTable

_DAY_AND_MONTH = re.compile(r"(?<![\d./:-])(\d\d?)([./ -]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_CLOCK = re.compile(r"\d\d?:\d\d[\d:.,]* ?([ap]\.?m\.?)? ?(z|utc|[-+]\d\d:?\d\d)?", re.IGNORECASE)
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", r"(0?[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
# 3.2024, 31012024 and 2024.3 beside 2024.10 are numbers too, but as such they fall in another order.
_YEAR_LAST = re.compile(rf"({_MONTH}\.|({_DAY}|[1-9]){_DAY}){_YEAR}")
_YEAR_AND_MONTH = re.compile(rf"{_YEAR}\.{_MONTH}")
_NUMBER = re.compile(r"[-+−]?\d+([.,]\d*)?")
_NAMED_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\w+, )?(\d+([-./] ?\d+){{2}}|(\d+\w?\w?\W*{_NAMED_MONTH}\W*|{_NAMED_MONTH}\W+\d+\w*\W+)\d+)",
    re.IGNORECASE,
)
_CLEAR = "Write the dates as 2024-01-31."


def read_times(raw: RawTable, column: int, decimal: str) -> np.ndarray:
    """Each row's rank among the distinct times. Raises a `TableError`."""
    cells = raw.text(column)
    encoded = cells.dictionary_encode()
    texts = [tidy(cell) for cell in encoded.dictionary.to_pylist()]
    codes: np.ndarray = np.from_dlpack(encoded.indices)

    def refuse(code: int, problem: str) -> Exception:
        return raw.error(int((codes == code).argmax()), column, problem)

    if "" in texts:
        raise raw.error(codes == texts.index(""), column, "is no time. Fill it in or delete the row.")
    if _are_dates_in_disguise(texts):
        raise refuse(0, f"may be a number or a date. {_CLEAR}")
    for mark in (decimal, "point", "comma"):
        if holds_only_numbers(cells, mark):
            return _ranks(read_numbers(raw, column, mark))
    if 2 * len(numbers := {text for text in texts if _NUMBER.fullmatch(text)}) > len(texts):
        stray = next((code for code, text in enumerate(texts) if text not in numbers), 0)
        raise refuse(stray, "is not a number like the other times. Correct it or delete the row.")
    for code, text in enumerate(texts):
        if _lacks_year(text):
            raise refuse(code, f"is no number, and no date with a clear year. {_CLEAR}")

    found = {code: match for code, text in enumerate(texts) if (match := _DAY_AND_MONTH.search(text))}
    days_first = [code for code, match in found.items() if int(match[1]) > 12 or match[2] == "."]
    months_first = [code for code, match in found.items() if int(match[3]) > 12]
    if days_first and months_first:
        raise refuse(months_first[0], f"has the month first, and {texts[days_first[0]]!r} the day. {_CLEAR}")
    orders = []
    for day_first in [bool(days_first)] if days_first or months_first or not found else [True, False]:
        instants = _instants(texts, [day_first and code in found for code in range(len(texts))])
        if (unread := np.isnat(instants)).any():
            raise raw.error(unread[codes], column, f"is no date or number. {_CLEAR}")
        orders.append(_ranks(instants))
    if (differs := orders[0] != orders[-1]).any():
        raise refuse(int(differs.argmax()), f"may have the day or the month first. {_CLEAR}")
    if _may_start_with_year(list(found.values())):
        instants = _instants(
            [_DAY_AND_MONTH.sub(r"20\1-\3-\4", text) for text in texts], [False] * len(texts)
        )
        if not np.isnat(instants).any() and (differs := _ranks(instants) != orders[0]).any():
            raise refuse(int(differs.argmax()), f"may have the year first or last. {_CLEAR}")
    return orders[0][codes]


def holds_dates(raw: RawTable, column: int) -> bool:
    """Whether the first cells all have a day, a month and a year."""
    return all(_DATE.match(cell.as_py()) for cell in raw.text(column, SAMPLED_ROWS))


def _are_dates_in_disguise(texts: list[str]) -> bool:
    if all(map(_YEAR_AND_MONTH.fullmatch, texts)):
        return len(set(map(len, texts))) > 1
    return all(map(_YEAR_LAST.fullmatch, texts))


def _lacks_year(text: str) -> bool:
    """As Jan-24 does, which pandas takes for a day. A time of day alone needs none."""
    if re.search(r"\d{4}", date := _CLOCK.sub("", text).strip()) or not date:
        return False
    return len(re.findall(r"\d+", date)) + any(map(str.isalpha, date)) < 3


def _may_start_with_year(dates: list[re.Match[str]]) -> bool:
    """Of 24-01-31 and its like, where the first number varies no more than the last."""
    is_short = bool(dates) and all(len(date[1]) == len(date[4]) == 2 and date[2] != "." for date in dates)
    return is_short and len({date[1] for date in dates}) <= len({date[4] for date in dates})


def _instants(texts: list[str], day_first: list[bool]) -> np.ndarray:
    """Only the marked texts are read day first, or pandas would turn 2024-01-02 round as well."""
    import pandas as pd

    instants = np.empty(len(texts), "datetime64[us]")
    for flag in set(day_first):
        chosen = np.array(day_first) == flag
        with warnings.catch_warnings(action="ignore"):
            read = pd.to_datetime(
                np.array(texts)[chosen], errors="coerce", dayfirst=flag, utc=True, format="mixed"
            )
        instants[chosen] = read.tz_localize(None)
    return instants


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
