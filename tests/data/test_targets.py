"""Which labels are classes, and which are numbers to predict."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes

from hqnn.config.data import DataConfig
from hqnn.data import load_splits
from hqnn.errors import UserError

RNG = np.random.default_rng(0)


@pytest.fixture(params=["npz", "csv", "csv with decimal commas"])
def source(request, tmp_path):
    def write(labels):
        x, path = np.arange(len(labels))[:, None] % 7, tmp_path / f"data.{request.param[:3]}"
        if request.param == "npz":
            np.savez(path, x=x, y=labels)
            return DataConfig("npz", path=str(path))
        marks = {"sep": ";", "decimal": ","} if "commas" in request.param else {}
        pd.DataFrame({"x": x[:, 0], "y": labels}).to_csv(path, index=False, **marks)
        return DataConfig("csv", path=str(path), label="y")

    return write


@pytest.mark.parametrize(
    "values",
    [RNG.normal(size=200), RNG.normal(size=15), RNG.integers(0, 9999, 200), np.arange(200) % 40 / 4],
    ids=["measured", "few rows", "whole prices", "rounded"],
)
def test_a_continuous_label_is_told_so_and_read_exactly_for_regression(source, values):
    with pytest.raises(UserError, match=r"looks continuous.*task=regression"):
        load_splits(source(values))
    splits = load_splits(source(values), "regression")
    np.testing.assert_array_equal(splits.test.labels, values[splits.test.ids])
    assert splits.task.centre == pytest.approx(values[splits.train.ids].mean())


@pytest.mark.parametrize("classes", [np.arange(100), np.arange(3.0), np.arange(5) / 2], ids=len)
def test_numbered_classes_are_classes(source, classes):
    assert len(load_splits(source(np.tile(classes, 6))).task.classes) == len(classes)


def test_text_is_no_value_to_predict(source):
    with pytest.raises(UserError, match="task=regression predicts numbers"):
        load_splits(source(np.array(["low", "high"] * 9)), "regression")


@pytest.mark.parametrize("name", ["diabetes", "auto_mpg", "sine"])
def test_the_built_in_regressions_say_what_they_are(name):
    with pytest.raises(UserError, match="task=regression"):
        load_splits(DataConfig(name))
    test = load_splits(DataConfig(name), "regression").test
    assert np.isfinite(test.features).all() and np.ptp(test.labels) > 1
    if name == "diabetes":
        np.testing.assert_array_equal(test.labels, load_diabetes().target[test.ids])


def test_a_missing_value_to_predict_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,0.5\n2,\n")
    with pytest.raises(UserError, match=r"line 3.*is no value to predict"):
        load_splits(DataConfig("csv", path=str(tmp_path / "a.csv"), label="y"), "regression")
