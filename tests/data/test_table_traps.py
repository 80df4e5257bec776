"""Tables that read without a fault, and would mislead."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from hqnn.config.data import DataConfig
from hqnn.data import load_splits, tables
from hqnn.data.dataset import Column
from hqnn.errors import UserError

RNG = np.random.default_rng(0)
BASE = pd.DataFrame({"a": RNG.normal(5, size=600), "b": RNG.integers(9, size=600)})
CLASSES = BASE.assign(y=np.repeat(["cat", "dog"], 300))
VALUES = BASE.assign(y=RNG.normal(9, size=600))
IDS = RNG.choice(9999, 600, replace=False)


def load(frame, folder, **settings):
    frame.to_csv(folder / "table.csv", index=False)
    task = "regression" if frame.y.dtype.kind == "f" else "classification"
    return load_splits(DataConfig("csv", path=str(folder / "table.csv"), label="y", **settings), task)


@pytest.mark.parametrize(
    ("frame", "warning"),
    [
        (CLASSES.assign(n=range(600)), "'n' counts the rows"),
        (CLASSES.assign(n=np.sort(IDS)[::-1]), "'n' counts the rows or is an id"),
        (CLASSES.assign(PatientID=IDS), "'PatientID' counts the rows or is an id"),
        (CLASSES.assign(code=(CLASSES.y == "cat") * 3), "'code' copies the label"),
        (CLASSES.assign(says=CLASSES.y.map({"cat": "mew", "dog": "bark"})), "'says' copies the label"),
        (VALUES.assign(feet=(VALUES.y * 3.28).round(3)), "'feet' copies the label"),
        (CLASSES.assign(price="USD " + BASE.b.astype(str)), "'price' holds amounts"),
        (CLASSES.assign(month="Jan 201" + BASE.b.astype(str)), "'month' holds dates"),
        (pd.concat([CLASSES] * 40), "9,600 of the 9,600 validation and test rows are identical"),
        (pd.concat([VALUES] * 2), "identical to a training row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_trap_is_warned_of(tmp_path, caplog, frame, warning):
    load(frame, tmp_path)
    assert len(caplog.records) == 1 and warning in caplog.text


def test_sound_tables_get_no_warning(tmp_path, caplog):
    for source in (datasets.load_wine, datasets.load_breast_cancer, datasets.load_diabetes):
        load(source(as_frame=True).frame.rename(columns={"target": "y"}), tmp_path)
    load(CLASSES.assign(mass=IDS, grade=RNG.choice(["A1", "B2", "Average"], 600)), tmp_path)
    load(pd.concat([CLASSES.assign(who=IDS)] * 2), tmp_path, group="who")
    assert not caplog.records


def test_a_row_of_totals_is_no_value_to_learn(tmp_path):
    with pytest.raises(UserError, match="line 602: this row adds up the others"):
        load(pd.concat([VALUES, VALUES.sum().round(1).to_frame().T]), tmp_path)


@pytest.mark.parametrize(
    ("last", "warning"),
    [
        (",7.5,60", "line 5: this looks like totals"),
        ("Mean,2.5,20", "line 5: this looks like totals"),
        ("Grand total,,3", "line 5: this looks like totals"),
        ("(units),-,-", "line 5: no value here"),
        ("d,7.5,25", None),
    ],
)
def test_a_row_that_is_no_sample_is_not_scored_without_a_word(tmp_path, caplog, last, warning):
    (tmp_path / "new.csv").write_text(f"name,x,z\na,1.5,10\nb,2.5,20\nc,3.5,30\n{last}\n")
    assert len(tables.read_samples(tmp_path / "new.csv", (Column("x"), Column("z")))) == 4
    assert warning in caplog.text if warning else not caplog.records


def test_a_row_of_units_is_refused_as_one(tmp_path):
    (tmp_path / "new.csv").write_text("x,z\nmm,1/s\n1.5,10\n")
    with pytest.raises(UserError, match=r"new.csv, line 2: 'mm', '1/s' is no sample"):
        tables.read_samples(tmp_path / "new.csv", (Column("x"), Column("z")))
