"""Configurations ranked by validation accuracy. Test accuracy is carried along and decides nothing."""

import pandas as pd

from hqnn.report.design import CONFIG, REPEAT

METRICS = ["val_accuracy", "test_accuracy", "train_seconds", "circuit_executions"]
TRIALS, REPEATS = "_trials", "_repeats"


def configurations(rows: pd.DataFrame) -> pd.DataFrame:
    """One row per configuration, with its metrics averaged over repeats, best first.

    Ties go to fewer circuit executions and then to the lowest trial id, as in a sweep's own table.
    """
    groups = rows.groupby(CONFIG)
    means = groups[rows.select_dtypes("float").columns.tolist()].mean()
    means["val_accuracy"] = means["val_accuracy"].round(9)  # rounding errors must not break ties
    sizes = {TRIALS: groups.size(), REPEATS: groups[REPEAT].nunique()}
    table = rows.drop_duplicates(CONFIG).set_index(CONFIG).assign(**sizes, **means)
    return table.sort_values(["val_accuracy", "circuit_executions", CONFIG], ascending=[False, True, True])


def contenders(rows: pd.DataFrame) -> pd.DataFrame:
    """`configurations` without those that have fewer trials than most, where one lucky seed would win."""
    table = configurations(rows)
    return table[table[TRIALS] >= table[TRIALS].quantile(0.5, interpolation="higher")]


def best_trials(rows: pd.DataFrame) -> pd.DataFrame:
    """The repeats of the configuration that validation recommends."""
    return rows[rows[CONFIG] == contenders(rows).index[0]]
