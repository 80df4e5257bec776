"""Reads the rows that a trained model is applied to."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.data.dataset import Column
from hqnn.data.tables import traps
from hqnn.data.tables.categories import match_categories
from hqnn.data.tables.header import column_number, numbered_name
from hqnn.data.tables.numbers import find_decimal, read_numbers
from hqnn.data.tables.opening import open_table
from hqnn.data.tables.raw_table import RawTable
from hqnn.errors import UserError

if TYPE_CHECKING:
    import pandas as pd


def read_samples(
    source: "Path | pd.DataFrame",
    columns: tuple[Column, ...],
    decimal: str | None = None,
    trained: DataConfig | None = None,
) -> np.ndarray:
    """With the columns that a model was trained on. Under a header, order and further ones do not matter."""
    names = [column.name for column in columns]
    raw = open_table(source, names, trained is None or trained.header)
    if trained and not raw.header.is_written:
        raw = _placed(raw, names, trained)
    places = zip(map(raw.find, names), columns, strict=True)
    found = {index: column.categories for index, column in places if index is not None}
    numeric = [index for index, categories in found.items() if categories is None]
    decimal = decimal or find_decimal(raw, numeric, "--decimal point or --decimal comma")
    values = {
        index: read_numbers(raw, index, decimal) if names is None else match_categories(raw, index, names)
        for index, names in found.items()
    }
    raw.refuse_problems(numeric)
    samples = np.column_stack(list(values.values()))

    totals = traps.rows_of_sums([values[index] for index in numeric])
    totals += traps.rows_named_as_totals(raw, set(range(len(raw.cells))) - found.keys())
    traps.warn_of_rows(raw, totals, "this looks like totals or averages, so its prediction means nothing.")
    blank = np.flatnonzero(np.isnan(samples).all(1)).tolist()
    traps.warn_of_rows(
        raw, blank, "no value here is one that the model reads, so its prediction means nothing."
    )
    return samples


def _placed(raw: RawTable, features: list[str], trained: DataConfig) -> RawTable:
    """Names the columns as in training. Their count tells whether the label and others were left out."""
    width = max(column_number(name) or 0 for name in (*features, *trained.named_columns))
    every = [numbered_name(index) for index in range(width)]
    unlabelled = [name for name in every if column_number(name) != column_number(trained.label or "")]
    layouts = {len(names): names for names in (every, unlabelled, features)}
    given = len(raw.cells)
    while given not in layouts and given and not raw.filled(given - 1).true_count:
        given -= 1
    if given not in layouts:
        raise UserError(
            f"{raw.source} has {len(raw.cells)} columns and no header. Give the {width} columns of training, "
            f"those without the label, or only the {len(features)} features."
        )
    return replace(raw, header=replace(raw.header, names=layouts[given] + [""] * (len(raw.cells) - given)))
