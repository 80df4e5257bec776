"""Workbooks, Parquet files, DataFrames and tables without a header."""

import io
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hqnn.config.data import DataConfig
from hqnn.data import tables
from hqnn.data.dataset import Column
from hqnn.errors import UserError

TEXT = """\
length,ratio,island,ringed,tag,day,species
39.1,1.234,Dream,True,12345678901,2024-02-01,Adelie
-0.5,2.345,Biscoe,False,7,2024-01-02,Adelie
,3.456,Île,True,7,2023-12-31,Gentoo
46.25,4.567,,False,8,2024-01-02,Gentoo
"""
FRAME = pd.read_csv(io.StringIO(TEXT), parse_dates=["day"])
ROLES = {"label": "species", "time": "day", "categorical": ("tag",)}


def read(path, **settings):
    return tables.load(path, DataConfig("csv", path=str(path), **settings))


def written(folder, text):
    (folder / "table.csv").write_text(text)
    return folder / "table.csv"


def with_notes_and_title(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Birds by species"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Birds", index=False, startrow=3, startcol=1)
        book.sheets["Birds"]["B1"] = "Birds"
        book.sheets["Birds"]["B5"] = "39,1"
        book.sheets["Birds"]["B7"] = "#N/A"
        book.sheets["Birds"].merge_cells("H7:H8")


SAVED = {
    "plain.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "edited.xlsx": with_notes_and_title,
    "plain.parquet": FRAME.to_parquet,
    "typed.parquet": FRAME.convert_dtypes().astype({"island": "category"}).set_axis([4, 2, 9, 1]).to_parquet,
}


@pytest.mark.parametrize("name", SAVED)
def test_a_typed_file_reads_as_its_text_does(tmp_path, name):
    SAVED[name](tmp_path / name)
    clean, found = read(written(tmp_path, TEXT), **ROLES), read(tmp_path / name, **ROLES)
    assert (found.fingerprint, found.columns) == (clean.fingerprint, clean.columns)
    np.testing.assert_array_equal(tables.read_samples(tmp_path / name, clean.columns), clean.samples)


@pytest.mark.parametrize(
    "frame", [FRAME, FRAME.astype(object), FRAME.convert_dtypes(), FRAME.astype("category")]
)
def test_a_data_frame_reads_as_its_text_does(tmp_path, frame):
    clean = read(written(tmp_path, TEXT), **ROLES)
    np.testing.assert_array_equal(tables.read_samples(frame, clean.columns), clean.samples)


def test_a_workbooks_faults_are_named_by_row(tmp_path, caplog):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("More")):
        for row in (["x", "y"], [], [1.5, "a"], ["#DIV/0!", "b"]):
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(UserError, match="sheet 'Sheet', row 4, column 'x': '#DIV/0!' is not a number"):
        read(tmp_path / "book.xlsx", label="y")
    assert "and not 'More'" in caplog.text


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "no .xlsx workbook"), ("a.parquet", "no Parquet"), ("a.xls", "Save the")]
)
def test_a_file_that_is_not_what_it_is_called_is_refused(tmp_path, name, message):
    with pytest.raises(UserError, match=message):
        read(written(tmp_path, TEXT).rename(tmp_path / name), label="species")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text("aÃ©é€ßÿþ¤", min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_another_encoding(tmp_path_factory, name, encoding):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    path.write_text(f"{name},label\n1,{name}\n", encoding)
    dataset = read(path, label="label")
    assert dataset.columns[0].name == dataset.labels[0] == name


def test_text_is_read_without_pandas(tmp_path):
    path = written(tmp_path, "x;c;y\n" + "".join(f"{i % 7},5;a;{i % 2}\n" for i in range(30)) + ";;\nNA;b;1")
    code = (
        "import sys; from hqnn.data import load_splits; from hqnn.config.data import DataConfig;"
        f"load_splits(DataConfig('csv', path={str(path)!r}, label='y')); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    "text",
    [
        "a,1.5,2\nb,2.5,3\n",
        "a;1,5;2;\nb;2,5;3;\n",
        "Birds\n\na\t1.5\t2\nb\t2.5\t3\n",
        "column_1,column_2,column_3\na,1.5,2\nb,2.5,3\n",
    ],
)
def test_without_a_header_every_row_is_a_sample(tmp_path, text):
    dataset = read(written(tmp_path, text), header=False, label="column_1")
    assert (dataset.samples.tolist(), dataset.labels.tolist()) == ([[1.5, 2], [2.5, 3]], ["a", "b"])
    assert dataset.columns == (Column("column_2"), Column("column_3"))


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("2.5,30,1\n3.5,31,0\n4,2,1\n", "1"),
        ("2.5,30,1\n3.5,31,0\n4,2,1\n", None),
        ("2.5,30,1\n3.5,31,0\n4,2,1\n", "column_3"),
        ("5.1,?,3,rare,setosa\n4.9,3,4,x,setosa\n7,3.2,5,x,other\n", "setosa"),
        ("p,x,s\ne,x,y\ne,b,s\np,x,y\n", "p"),
    ],
)
def test_a_sample_in_place_of_the_header_is_noticed(tmp_path, text, label):
    with pytest.raises(UserError, match=r"data\.header=false"):
        read(written(tmp_path, text), label=label)


@pytest.mark.parametrize("header", ["0,1,2", "400.5,402.1,kind", "2019,2023,kind"])
def test_columns_may_be_named_by_numbers(tmp_path, header):
    for kinds in ("ab", "01"):
        path = written(tmp_path, f"{header}\n1.5,2,{kinds[0]}\n2.5,3,{kinds[1]}\n")
        assert len(read(path, label=header.split(",")[2]).labels) == 2


def test_new_rows_without_a_header_may_leave_out_the_label(tmp_path):
    trained = DataConfig("csv", path="-", header=False, label="column_1", ignore=("column_4",))
    columns = (Column("column_2"), Column("column_3"))
    for text in ("a,1.5,2,9", ",1.5,2,9", "1.5,2,9", "1.5,2", "column_3,column_2\n2,1.5"):
        assert tables.read_samples(written(tmp_path, text), columns, None, trained).tolist() == [[1.5, 2]]
    assert tables.read_samples(pd.DataFrame([[1.5, 2]]), columns, None, trained).tolist() == [[1.5, 2]]
    with pytest.raises(UserError, match="has 5 columns and no header"):
        tables.read_samples(written(tmp_path, "1,2,3,4,5"), columns, None, trained)
