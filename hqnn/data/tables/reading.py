"""Gives each column of a table its role: label, number, category or ignored."""

import logging
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from hqnn.config.data import DataConfig
from hqnn.data.dataset import Column, Dataset, listing
from hqnn.data.tables.categories import match_categories, read_categories, read_labels
from hqnn.data.tables.grid import Grid, read_grid
from hqnn.data.tables.numbers import find_decimal, holds_numbers, read_numbers
from hqnn.errors import UserError

MAX_CATEGORIES = 100
_FEW_ROWS = 20
_OTHER_ROLES = "Correct it, or list the column in data.categorical or data.ignore."

logger = logging.getLogger(__name__)


def load(path: Path, config: DataConfig) -> Dataset:
    if config.label is None:
        names = listing(read_grid(path, ()).header.names, 40)
        raise UserError(f"data=csv needs data.label, the column to predict. {path} has the columns {names}.")
    grid = read_grid(path, [config.label, *config.ignore, *config.categorical])
    label = grid.find(config.label)
    declared = {grid.find(name) for name in config.categorical}
    labels = read_labels(grid, label, as_written=label in declared)

    features = _feature_columns(grid, {label, *map(grid.find, config.ignore)})
    numeric = {index for index in features if index not in declared and holds_numbers(grid.cells[index])}
    decimal = config.decimal or find_decimal(
        grid, sorted(numeric), "data.decimal=point or data.decimal=comma"
    )
    samples = np.empty((len(labels), len(features)), order="F")
    columns = []
    for values, index in zip(samples.T, features, strict=True):
        categories = None
        if index in numeric:
            values[:] = read_numbers(grid, index, decimal, _OTHER_ROLES)
        else:
            categories, values[:] = read_categories(grid, index, as_written=index in declared)
        columns.append(Column(grid.header.names[index], categories))
        if index not in declared:
            _check_for_identifier(path, columns[-1], values)
    return Dataset(samples, labels, columns=tuple(columns))


def read_samples(path: Path, columns: tuple[Column, ...], decimal: str | None = None) -> np.ndarray:
    """New rows, with the columns that a model was trained on. Order and further columns do not matter."""
    grid = read_grid(path, [column.name for column in columns])
    found = {grid.find(column.name): column.categories for column in columns}
    numeric = [index for index, categories in found.items() if categories is None]
    decimal = decimal or find_decimal(grid, numeric, "--decimal point or --decimal comma")
    return np.column_stack(
        [
            read_numbers(grid, index, decimal)
            if categories is None
            else match_categories(grid, index, categories)
            for index, categories in found.items()
        ]
    )


def _feature_columns(grid: Grid, taken: set[int]) -> list[int]:
    features = []
    for index, name in enumerate(grid.header.names):
        if index in taken:
            continue
        if name:
            features.append(grid.find(name))  # refuses a name that stands twice
        elif pc.max(pc.binary_length(grid.cells[index])).as_py():
            raise UserError(
                f"{grid.path}: column {index + 1} has values but no name on line {grid.header.line}. "
                f"Name it, or leave it out with data.ignore=[column_{index + 1}]."
            )
    if not features:
        raise UserError(f"{grid.path} has no column to learn from beside the label.")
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
