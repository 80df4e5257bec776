"""Gives each column of a table its role: label, number, category, group, time or ignored."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.data.dataset import Column, Dataset, listing
from hqnn.data.tables import traps
from hqnn.data.tables.categories import read_categories, read_labels
from hqnn.data.tables.header import numbered_name
from hqnn.data.tables.numbers import find_decimal, holds_numbers, read_numbers
from hqnn.data.tables.opening import open_table, refuse_data_as_header
from hqnn.data.tables.problems import TableError
from hqnn.data.tables.raw_table import RawTable
from hqnn.data.tables.times import holds_dates, read_times
from hqnn.errors import UserError

_OTHER_ROLES = "Correct it, or list the column in data.categorical or data.ignore."
_DATE_ROLES = "Name a column of dates in data.time, or list it in data.ignore."


def load(path: Path, config: DataConfig, numeric_label: bool = False) -> Dataset:
    raw = open_table(path, config.named_columns, config.header)
    refuse_data_as_header(raw, config.label)
    if config.label is None:
        names = listing(raw.header.names, 40)
        raise UserError(f"data=csv needs data.label, the column to predict. {path} has the columns {names}.")
    label, group, time = (
        raw.find(name) if name else None for name in (config.label, config.group, config.time)
    )
    declared, ignored = ({*map(raw.find, names)} for names in (config.categorical, config.ignore))
    if label is None:
        raise raw.problems.error()
    for role, column in (("group", group), ("time", time)):
        if column == label:
            raise UserError(f"data.{role}={getattr(config, role)} is the label. Name another column.")

    features = _feature_columns(raw, {label, group, time, *ignored})
    numeric = {index for index in features if index not in declared and holds_numbers(raw, index)}
    marked = sorted(numeric) + [label] * numeric_label + ([] if time is None else [time])
    decimal = config.decimal or find_decimal(raw, marked, "data.decimal=point or data.decimal=comma")
    if numeric_label:
        labels = read_numbers(raw, label, decimal, "task=regression predicts numbers.")
        _report_gaps(raw, label, labels, "is no value to predict")
    else:
        labels = read_labels(raw, label, label in declared, are_chosen=config.classes is not None)
    samples = np.empty((len(labels), len(features)), order="F")
    columns = []
    for values, index in zip(samples.T, features, strict=True):
        categories = None
        if index in numeric:
            values[:] = read_numbers(
                raw, index, decimal, _DATE_ROLES if holds_dates(raw, index) else _OTHER_ROLES
            )
        else:
            categories, values[:] = read_categories(raw, index, as_written=index in declared)
        columns.append(Column(raw.header.names[index], categories))
        if index not in declared:
            traps.check_categories(raw, columns[-1])
    groups = times = None
    if group is not None:
        groups = _read_groups(raw, group, as_written=group in declared)
    if time is not None:
        with raw.problems.caught():
            times = read_times(raw, time, decimal)

    numbers = [values for values, index in zip(samples.T, features, strict=True) if index in numeric]
    for row in traps.rows_of_sums(numbers + [labels] * numeric_label):
        raw.report(f"{raw.place(row)}: this row adds up the others. Delete rows of totals.")
    raw.refuse_problems(numeric | {label} if numeric_label else numeric)
    named = traps.rows_named_as_totals(raw, set(range(len(raw.cells))) - numeric)
    traps.warn_of_rows(raw, named, "this looks like totals or averages, and is used as a sample.")
    for feature, values in zip(columns, samples.T, strict=True):
        traps.warn_of_leak(raw.source, feature, values, labels)
    return Dataset(samples, labels, {}, tuple(columns), None if groups is None else groups.astype(int), times)


def _read_groups(raw: RawTable, column: int, as_written: bool) -> np.ndarray:
    if not as_written and holds_dates(raw, column):
        with suppress(TableError):  # dates whose order is in doubt still name groups
            return read_times(raw, column, "point")
    groups = read_categories(raw, column, as_written)[1]
    _report_gaps(raw, column, groups, "names no group")
    return groups


def _report_gaps(raw: RawTable, column: int, values: np.ndarray, problem: str) -> None:
    raw.report_cells(np.isnan(values), column, f"{problem}. Fill it in or delete the row.")


def _feature_columns(raw: RawTable, taken: set[int | None]) -> list[int]:
    features = []
    for index, name in enumerate(raw.header.names):
        if index in taken:
            continue
        if name and (raw.header.is_written or raw.filled(index).true_count):
            raw.find(name)  # reports a name that stands twice
            features.append(index)
        elif raw.filled(index).true_count:
            raw.report(
                f"column {index + 1}: it has values but no name. "
                f"Name it, or leave it out with data.ignore=[{numbered_name(index)}]."
            )
    if not features:
        raw.report("header: there is no column to learn from beside the label.")
    return features
