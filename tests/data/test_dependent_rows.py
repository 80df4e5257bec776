"""Folds, groups and time order."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hqnn.config.data import DataConfig
from hqnn.data import load_splits, tables
from hqnn.data.dataset import Dataset
from hqnn.data.splitting import SPLITS, split_rows
from hqnn.errors import UserError

TABLE = DataConfig("csv", path="rows.csv", label="y")
DAYS = pd.to_datetime("2023-11-20") + pd.to_timedelta(np.random.default_rng(0).permutation(30) * 3, "D")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def random_rows(rng, grouped, timed):
    """Shuffled rows in unequal groups. Times repeat, within a group and across neighbouring ones."""
    groups = np.repeat(np.arange(80), rng.geometric(0.2, 80))
    times = 2 * groups + rng.choice([0, 1, 3], len(groups), p=[0.5, 0.45, 0.05])
    order = rng.permutation(len(groups))
    strata = rng.integers(0, rng.integers(1, 4), len(groups)) - 9 * (rng.random(len(groups)) < 0.05)
    strata = strata.clip(-1)
    return Dataset(
        strata, strata, groups=groups[order] if grouped else None, times=times[order] if timed else None
    )


@pytest.mark.parametrize("folds", [None, 4])
@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_what_belongs_together_stays_together(grouped, timed, folds):
    for seed in range(20):
        data = random_rows(np.random.default_rng(seed), grouped, timed)
        config, used = (
            replace(TABLE, seed=seed, bag=1 if seed % 2 else None),
            np.flatnonzero(data.labels >= 0),
        )
        plain = split_rows(data.labels, data, replace(config, bag=None))[0]
        assert sorted(np.concatenate([*plain.values()])) == used.tolist()
        assert [len(plain[name]) / len(used) for name in SPLITS] == pytest.approx(
            [0.6, 0.2, 0.2], abs=0.1 if grouped and timed else 0.03
        )
        configs = [replace(config, folds=folds, fold=fold) for fold in range(folds)] if folds else [config]
        every = [split_rows(data.labels, data, each)[0] for each in configs]
        for rows in every:
            assert rows["test"].tolist() == plain["test"].tolist()
            for earlier, later in combinations((rows[name] for name in SPLITS), 2):
                assert len(earlier) and len(later) and not {*earlier} & {*later}
                assert not grouped or not {*data.groups[earlier]} & {*data.groups[later]}
                assert not timed or data.times[earlier].max() < data.times[later].min()
        validated = np.concatenate([rows["val"] for rows in every])
        assert len({*validated}) == len(validated)
        if folds and not timed:
            assert {*validated} == {*plain["train"], *plain["val"]}
            assert [len(rows["val"]) for rows in every] == pytest.approx([len(validated) / 4] * 4, rel=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_sizes_count_rows_however_unequal_the_groups(seed):
    groups = np.repeat(np.arange(43), [400, 150, 50, *[10] * 40])
    labels = np.zeros(1000, int)
    config = replace(TABLE, seed=seed, train=500, val=100, test=0.25)
    rows = split_rows(labels, Dataset(labels, labels, groups=groups), config)[0]
    assert [len(rows["val"]), len(rows["test"])] == [100, 250]
    assert abs(len(rows["train"]) - 500) <= 150


def test_groups_with_a_rare_class_are_shared_out():
    groups = np.arange(400) // 8
    labels = ((groups % 10 == 0) & (np.arange(400) % 2 == 0)).astype(int)
    for seed in range(10):
        for folds, fold in [(None, None), *((4, fold) for fold in range(4))]:
            config = replace(TABLE, seed=seed, folds=folds, fold=fold)
            rows = split_rows(labels, Dataset(labels, labels, groups=groups), config)[0]
            assert [labels[rows[name]].sum() for name in SPLITS] == [12, 4, 4]


def write(**columns):
    size = len(next(iter(columns.values())))
    pd.DataFrame({"x": np.arange(size) % 7, "y": np.arange(size) % 2} | columns).to_csv(
        "rows.csv", index=False
    )


def times(cells):
    write(when=list(cells))
    return tables.load(Path("rows.csv"), replace(TABLE, time="when")).times


@pytest.mark.parametrize(
    "form",
    [
        *(
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%Y.%m.%d",
            "%Y%m%d",
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y-%m-%d %H:%M:%S+01:00",
            "%s",
        ),
        *("%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d %m %Y", "%d. %m. %Y %H:%M"),
        *("%m/%d/%Y", "%-m/%-d/%y", "%m/%d/%Y %I:%M %p", "%a %d/%m/%Y", "%H:%M %d/%m/%Y"),
        *("%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y"),
    ],
)
def test_dates_fall_in_order_however_they_are_written(form):
    assert (
        times(day.strftime(form) for day in DAYS.to_pydatetime()).tolist()
        == DAYS.argsort().argsort().tolist()
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["9", "10", "100.5"],
        ["9:05", "10:00", "1:30 PM"],
        ["Dec 2023", "Jan 2024", "Feb 2024"],
        ["12/2023", "1/2024", "10/2024"],
        ["2023Q4", "2024Q1", "2024Q2"],
        ["2023.12", "2024.01", "2024.10"],
        ["01/01/2024", "01/02/2024", "01/03/2024"],
        ["2024-03-01T12:00+09:00", "2024-03-01T06:00Z", "2024-03-01T03:00-05:00"],
    ],
    ids=str,
)
def test_other_times_fall_in_order(cells):
    assert times(cells[::-1]).tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "02/01/2024"], "line 2.*may have the day or the month first"),
        (["13/01/2024", "01/14/2024"], "line 3.*has the month first, and '13/01/2024' the day"),
        (DAYS.strftime("%y-%m-%d"), "may have the year first or last"),
        (["Dec-23", "Jan-24"], "line 2.*no date with a clear year"),
        (["31/12", "01/01"], "no date with a clear year"),
        (["12.2023", "1.2024"], "may be a number or a date"),
        (["2024.9", "2024.10"], "may be a number or a date"),
        (["31122023", "1012024"], "may be a number or a date"),
        (["2024-01-01", "2024-02-30"], "line 3.*is no date or number"),
        (["2024-01-01", "today"], "line 3.*'today'"),
        (["1", "2", ""], "line 4.*is no time"),
        (["2022", "2023", "NA"], "line 4.*is not a number like the other times"),
    ],
)
def test_doubtful_times_are_refused(cells, message):
    with pytest.raises(UserError, match=message):
        times(cells)


def test_groups_and_times_are_no_features():
    write(ward=[f"W{row // 2}" for row in range(30)], when=np.arange(30))
    splits = load_splits(replace(TABLE, group="Ward", time="when"))
    assert splits.test.features.shape == (6, 1) and splits.test.ids.tolist() == [*range(24, 30)]


@pytest.mark.parametrize(
    ("column", "keys", "message"),
    [
        ("abcabc", {"group": "ward"}, "no columns named 'ward'"),
        ("abcabc", {"group": "y"}, "data.group=y is the label"),
        ("ababab", {"group": "c"}, "data.group=c has 2 different values"),
        ("abcabA", {"group": "c"}, "another spelling"),
        (["a", "b", "c", ""], {"group": "c"}, "line 5.*names no group"),
        ("aabbccdd", {"group": "c", "folds": 4}, "data.folds=4: training and validation have only 3 groups"),
        ("111222", {"time": "c"}, "data.time=c: it has 2 of the 3 stretches"),
        ("11223344", {"time": "c", "folds": 3}, "data.folds=3: training and validation have only 3 times"),
        ("123456", {"time": "c", "group": "g"}, "groups of data.group=g overlap in time"),
    ],
)
def test_rows_that_cannot_be_split_so_are_refused(column, keys, message):
    write(c=list(column), g=np.arange(len(column)) % 3)
    with pytest.raises(UserError, match=message):
        load_splits(replace(TABLE, **keys))
