from datetime import date

import numpy as np
import pytest

from hqnn.config.data import DataConfig
from hqnn.data import Preprocessor, load_splits, tables
from hqnn.data.dataset import Column
from hqnn.errors import UserError

CLEAN = """\
length,mass,island,species
39.1,3750,Dream,Adelie
-0.5,950,Biscoe,Adelie
,15700.5,Île,Gentoo
46.25,4500,,Gentoo
"""
VALUES = [[39.1, 3750, 1], [-0.5, 950, 0], [np.nan, 15700.5, 2], [46.25, 4500, np.nan]]
COLUMNS = (Column("length"), Column("mass"), Column("island", ("Biscoe", "Dream", "Île")))
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "birds.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "birds.csv"

    return write


def read(path, label="species", **settings):
    return tables.load(path, DataConfig("csv", path=str(path), label=label, **settings))


SAVED_OTHERWISE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("3750", "3.750").replace("15700", "15.700"),
    "thousands spaces": GERMAN.replace("15700", "15\xa0700"),
    "thousands commas": CLEAN.replace("15700.5", '"15,700.5"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n  \n"),
    "title": 'Birds, by species\n"counted\nin 2024",,,\nTarget:,species,,\n\n' + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '", "') + '"' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "header case": CLEAN.replace("species", "SPECIES"),
    "missing as text": CLEAN.replace("\n,", "\nN/A,"),
    "signs and exponents": CLEAN.replace("-0.5", "−5E-1").replace("39.1", "+39.1"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a label in another case": CLEAN.replace(",,Gentoo", ",,GENTOO"),
    "a label with a space": CLEAN.replace("Biscoe,Adelie", "Biscoe,Ade lie"),
    "decomposed accents": CLEAN.replace("Î", "I\u0302"),
}


@pytest.mark.parametrize("text", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_a_table_saved_otherwise_reads_the_same(write, text):
    dataset = read(write(text))
    np.testing.assert_array_equal(dataset.samples, VALUES)
    assert dataset.columns == COLUMNS
    assert dataset.labels.tolist() == ["Adelie", "Adelie", "Gentoo", "Gentoo"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("950", "95O"), "line 3, column 'mass': '95O' is not a number"),
        ("Title\n\n" + CLEAN.replace("\n-0.5", "\n\n5%"), "line 6, column 'length': '5%' is not a number"),
        ("day,species\n2024-01-02,a\n", "'2024-01-02' is not a number.*data.ignore"),
        (CLEAN.replace("950", "1e999"), "line 3.*infinite"),
        (GERMAN.replace("-0,5", "-0.5"), "line 3.*'-0.5' is not a number with a decimal comma"),
        ("x;species\n1.234;a\n12;b\n", "line 2.*data.decimal=point or data.decimal=comma"),
        (CLEAN + "84.85,24900,,\n", "line 6, column 'species': '' is no label"),
        (CLEAN + "1,2,Dream,NA\n", "line 6.*is no label.*if it is a class"),
        ("x,species\n1,AA\n2,Aa\n3,AA\n", "line 3.*'Aa' looks like another spelling of 'AA'"),
        ("x,species\n1,AaBb\n2,AABb\n", "another spelling.*data.categorical"),
        (CLEAN + "1,2,Dream.,Gentoo\n", "another spelling of 'Dream'"),
        (CLEAN + "Source: our notes\n", "line 6: 1 cell, starting with 'Source: our notes'"),
        (CLEAN + CLEAN, "line 6: 'length', 'mass', .* is no sample"),
        (CLEAN.replace(",Adelie\n-", ',"Adelie\n-'), "unclosed quote"),
        (CLEAN.replace("Dream", '"Dream').replace("Île", 'Île"'), "unclosed quote"),
        (CLEAN.replace("length", ""), r"data.ignore=\[column_1\]"),
        (CLEAN.replace("length", "mass"), "2 columns named 'mass'"),
        (CLEAN.replace("species", "kind"), "no columns named 'species'.*'island', 'kind'"),
        ("name,species\n" + "".join(f"bird{i},a\n" for i in range(30)), "30 different texts.*data.ignore"),
        ("1,2,a\n3,4,species\n5,6,b\n", "line 1: data before any header"),
        (b"x,species\n1,\x81\n", "not text in UTF-8, UTF-16 or Windows-1252"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "is empty"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(write, text, message):
    with pytest.raises(UserError, match=message):
        read(write(text))


@pytest.mark.parametrize(("decimal", "value"), [("point", 1.234), ("comma", 1234)])
def test_the_decimal_mark_can_be_stated(write, decimal, value):
    assert read(write("x;species\n1.234;a\n"), decimal=decimal).samples.tolist() == [[value]]


def test_a_decimal_mark_far_down_the_table_is_found(write):
    assert read(write("x;species\n" + "1.234;a\n" * 300 + "0,5;b\n")).samples[0, 0] == 1234


def test_columns_can_be_ignored_or_declared_categorical(write):
    text = ",zip,gene,note,y\n0,01234,Aa,x,10\n1,99,AA,y,2.0\n"
    dataset = read(write(text), "y", ignore=("column_1", "Note"), categorical=("zip", "gene"))
    assert dataset.columns == (Column("zip", ("01234", "99")), Column("gene", ("AA", "Aa")))
    assert dataset.labels.tolist() == [10, 2]


def test_a_thousand_is_not_the_label_one(write):
    assert read(write("x;species\n1;1\n2;1.000\n")).labels.tolist() == ["1", "1.000"]


def test_all_problems_are_told_at_once(write):
    text = CLEAN.replace("species\n", "species\nmm,g,,\n").replace("950", "95O").replace("4500", "12%")
    with pytest.raises(UserError) as refusal:
        read(write(text + "Source: our notes\n1e999,1,Dream.,Adelie\n"), ignore=("ring", "nest"))
    for part in (
        "line 2",
        "'95O'",
        "line 6 ('12%')",
        "line 7: 1 cell",
        "line 8, column 'length': '1e999' is infinite",
        "line 8, column 'island'",
        "named 'ring'",
        "named 'nest'",
    ):
        assert part in str(refusal.value)


@pytest.mark.parametrize(
    ("labels", "settings", "classes"),
    [
        ("EU NA AS", {}, ["EU", "NA", "AS"]),
        ("EMEA NA", {"categorical": ("species",)}, ["EMEA", "NA"]),
        ("EMEA NA", {"classes": ("EMEA", "NA")}, ["EMEA", "NA"]),
        ("no No no yes", {}, ["no", "no", "no", "yes"]),
    ],
)
def test_labels_are_read_as_meant(write, labels, settings, classes):
    text = "x,species\n" + "".join(f"1,{label}\n" for label in labels.split())
    assert read(write(text), **settings).labels.tolist() == classes


@pytest.mark.parametrize(
    "form",
    [
        *(
            "%Y/%m/%d",
            "%Y%m%d",
            "%d.%m.%Y",
            "%d.%m.%y",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d-%b-%y",
            "%d%b%Y",
            "%Y.%m.%d",
        ),
        *("%B %d, %Y", "%d %B %Y", "%A, %B %d, %Y", "%d. %m. %Y", "%Y-%m-%dT00:00:00Z", "%m/%d/%Y 12:00 AM"),
    ],
)
def test_dates_in_any_usual_spelling_give_the_same_times_and_groups(write, form):
    days = [date(2024, 2, 3), date(2023, 12, 25), date(2024, 11, 1), date(2024, 3, 2), date(2024, 2, 3)]
    path = write("day;x;species\n" + "".join(f"{day.strftime(form)};1;a\n" for day in days))
    assert read(path, time="day").times.tolist() == read(path, group="day").groups.tolist() == [1, 0, 3, 2, 1]


def test_a_spelling_that_fits_two_trained_categories_is_neither(write):
    samples = tables.read_samples(write("gene\nAa\naa\nb b\n"), (Column("gene", ("AA", "Aa", "BB")),))
    np.testing.assert_array_equal(samples[:, 0], [1, np.nan, 2])


def test_a_table_past_the_limit_is_refused_unread(write):
    path = write("")
    with path.open("wb") as file:
        file.truncate(500_000_001)
    with pytest.raises(UserError, match="the limit for a table is 500,000,000"):
        read(path)


def test_new_rows_get_the_training_tables_preprocessing(write, tmp_path, caplog):
    rows = "".join(f"{i % 2 * 10},{'red' if i % 3 else 'blue'},{'ab'[i % 2]}\n" for i in range(25))
    splits = load_splits(DataConfig("csv", path=str(write("size,colour,y\n" + rows)), label="y"))
    splits.preprocessor.save(tmp_path / "stored.npz")
    stored = Preprocessor.load(tmp_path / "stored.npz")

    new = write("New birds\nid;Colour;size\n1;RED;2,5\n2;green;20\n3;blue;\n")
    features = stored.transform(tables.read_samples(new, stored.encoder.columns))
    median = np.median(splits.train.features[:, 0])
    assert features.tolist() == [[0.25, 0, 1], [2, 0, 0], [median, 1, 0]]
    assert "'green'" in caplog.text


def test_the_fingerprint_follows_the_content_and_not_the_spelling(write):
    def fingerprint(text):
        return load_splits(DataConfig("csv", path=str(write(text)), label="y")).fingerprints["data"]

    text = "x,y\n" + "".join(f"{i}.5,{i % 2}\n" for i in range(10))
    assert fingerprint(text) == fingerprint("Title\n" + text.replace(",", ";").replace(".", ","))
    assert fingerprint(text) != fingerprint(text.replace("7.5", "7.25"))
