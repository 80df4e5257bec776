"""Gives each column of a table its role: label, number, category, group, time or ignored."""

import logging
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from hqnn.config.data import DataConfig
from hqnn.data.dataset import Column, Dataset, listing
from hqnn.data.tables.categories import match_categories, read_categories, read_labels
from hqnn.data.tables.numbers import find_decimal, holds_numbers, read_numbers
from hqnn.data.tables.raw_table import RawTable, read_raw_table
from hqnn.data.tables.times import read_times
from hqnn.errors import UserError

MAX_CATEGORIES = 100
_FEW_ROWS = 20
_OTHER_ROLES = "Correct it, or list the column in data.categorical or data.ignore."

logger = logging.getLogger(__name__)


def load(path: Path, config: DataConfig, numeric_label: bool = False) -> Dataset:
    if config.label is None:
        names = listing(read_raw_table(path, ()).header.names, 40)
        raise UserError(f"data=csv needs data.label, the column to predict. {path} has the columns {names}.")
    roles = {"label": config.label, "group": config.group, "time": config.time}
    raw = read_raw_table(path, [*filter(None, roles.values()), *config.ignore, *config.categorical])
    found = {role: raw.find(name) for role, name in roles.items() if name}
    label = found["label"]
    for role in found.keys() - {"label"}:
        if found[role] == label:
            raise UserError(f"data.{role}={roles[role]} is the label. Name another column.")
    declared = {raw.find(name) for name in config.categorical}

    features = _feature_columns(raw, {*found.values(), *map(raw.find, config.ignore)})
    numeric = {index for index in features if index not in declared and holds_numbers(raw.cells[index])}
    marked = sorted(numeric) + [label] * numeric_label + ([found["time"]] if "time" in found else [])
    decimal = config.decimal or find_decimal(raw, marked, "data.decimal=point or data.decimal=comma")
    if numeric_label:
        labels = read_numbers(raw, label, decimal, "task=regression predicts numbers.")
        _refuse_gaps(raw, label, labels, "is no value to predict")
    else:
        labels = read_labels(raw, label, as_written=label in declared)
    samples = np.empty((len(labels), len(features)), order="F")
    columns = []
    for values, index in zip(samples.T, features, strict=True):
        categories = None
        if index in numeric:
            values[:] = read_numbers(raw, index, decimal, _OTHER_ROLES)
        else:
            categories, values[:] = read_categories(raw, index, as_written=index in declared)
        columns.append(Column(raw.header.names[index], categories))
        if index not in declared:
            _check_for_identifier(path, columns[-1], values)
    groups = times = None
    if "group" in found:
        groups = read_categories(raw, found["group"], as_written=found["group"] in declared)[1]
        _refuse_gaps(raw, found["group"], groups, "names no group")
    if "time" in found:
        times = read_times(raw, found["time"], decimal)
    return Dataset(samples, labels, {}, tuple(columns), None if groups is None else groups.astype(int), times)


def read_samples(path: Path, columns: tuple[Column, ...], decimal: str | None = None) -> np.ndarray:
    """New rows, with the columns that a model was trained on. Order and further columns do not matter."""
    raw = read_raw_table(path, [column.name for column in columns])
    found = {raw.find(column.name): column.categories for column in columns}
    numeric = [index for index, categories in found.items() if categories is None]
    decimal = decimal or find_decimal(raw, numeric, "--decimal point or --decimal comma")
    return np.column_stack(
        [
            read_numbers(raw, index, decimal)
            if categories is None
            else match_categories(raw, index, categories)
            for index, categories in found.items()
        ]
    )


def _refuse_gaps(raw: RawTable, column: int, values: np.ndarray, problem: str) -> None:
    if (missing := np.isnan(values)).any():
        raise raw.error(int(missing.argmax()), column, f"{problem}. Fill it in or delete the row.")


def _feature_columns(raw: RawTable, taken: set[int]) -> list[int]:
    features = []
    for index, name in enumerate(raw.header.names):
        if index in taken:
            continue
        if name:
            features.append(raw.find(name))  # refuses a name that stands twice
        elif pc.max(pc.binary_length(raw.cells[index])).as_py():
            raise UserError(
                f"{raw.path}: column {index + 1} has values but no name on line {raw.header.line}. "
                f"Name it, or leave it out with data.ignore=[column_{index + 1}]."
            )
    if not features:
        raise UserError(f"{raw.path} has no column to learn from beside the label.")
    return features


def _check_for_identifier(path: Path, column: Column, values: np.ndarray) -> None:
    """Names teach a model nothing, and in a table sorted by class a row number gives the label away."""
    if column.categories is None:
        if len(values) > _FEW_ROWS and (np.diff(values) == 1).all():
            logger.warning(
                "%s: column %r counts the rows. You may want it in data.ignore.", path, column.name
            )
    elif len(column.categories) > min(MAX_CATEGORIES, max(_FEW_ROWS, len(values) // 2)):
        raise UserError(
            f"{path}: column {column.name!r} has {len(column.categories):,} different texts in "
            f"{len(values):,} rows ({listing(column.categories, 3)}). "
            "List it in data.ignore, or in data.categorical to use it."
        )
