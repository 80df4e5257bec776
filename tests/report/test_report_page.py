import csv
import re
import shutil
import subprocess

import pytest

from ensemble import Interval
from hqnn.cli import main
from hqnn.report.blocks import Table
from hqnn.report.export import table_latex
from hqnn.results import TrialRecord, write_trial

NAME = r"=<b id=x>$\frac$ & 50%_[y]"


@pytest.fixture(scope="module")
def report(synthetic, tmp_path_factory):
    study = tmp_path_factory.mktemp("outputs") / "<i>study"
    cells = synthetic.grid({"circuit": ["basic", NAME], "shots": [1024, "exact", 200], "seed": [0, 1]})
    synthetic.write_study(study, cells, lambda cell: 0.9 if cell["circuit"] == NAME else 0.6)
    write_trial(study, TrialRecord("f", "failed", {}, cells[0] | {"seed": 2}, error="<b id=x>oops</b>"))
    assert main(["report", str(study)]) == 0
    return study / "report"


def test_every_figure_and_table_comes_in_both_forms(report):
    for folder, first, second in (("figures", "png", "pdf"), ("tables", "csv", "tex")):
        names = [{path.stem for path in (report / folder).glob(f"*.{kind}")} for kind in (first, second)]
        assert names[0] == names[1] >= {"by_circuit", "by_shots", "importance"}
    assert all(path.read_bytes().startswith(b"%PDF") for path in report.glob("figures/*.pdf"))


def test_figures_are_a_column_wide_and_headings_are_words(report):
    for path in report.glob("figures/*.pdf"):
        assert float(re.search(rb"MediaBox \[ 0 0 (\S+)", path.read_bytes())[1]) == pytest.approx(3.4 * 72)
    best = (report / "tables" / "best.tex").read_text(encoding="utf-8")
    assert r"Validation\\accuracy" in best and r"val\_" not in best


def test_names_stay_text_in_csv_and_latex(report):
    with (report / "tables" / "best.csv").open(newline="", encoding="utf-8") as file:
        assert next(csv.DictReader(file))["circuit"] == f"'{NAME}"
    escaped = r"=\textless{}b id=x\textgreater{}\$\textbackslash{}frac\$ \& 50\%\_{[}y{]} & "
    assert escaped in (report / "tables" / "best.tex").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_latex_tables_compile_and_fit_a_column(report, tmp_path):
    long = Table("long", "", [{"row": row, "lead": Interval(-0.1, -0.2, 0.0)} for row in range(130)])
    (tmp_path / "long.tex").write_text(table_latex(long))
    shutil.copytree(report / "tables", tmp_path, dirs_exist_ok=True)
    inputs = "".join(rf"\input{{{path.name}}}" for path in tmp_path.glob("*.tex"))
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.ltx").write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.ltx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
    assert (tmp_path / "long.tex").read_text().count("& $-$0.1 {[}$-$0.2, 0{]}") == 130


def test_the_page_stands_alone_sorts_and_fits_a_phone(report, page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"file://{shutil.copy(report / 'index.html', tmp_path)}")
    assert page.inner_text("h1") == "<i>study" and page.locator("#x").count() == 0
    assert NAME in page.inner_text("pre")
    assert page.evaluate("document.images.length > 3 && [...document.images].every(i => i.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    def sorted_by(column):
        headings = page.locator("#table-trials th")
        position = [text.strip() for text in headings.all_inner_texts()].index(column)
        headings.nth(position).click()
        return page.locator(f"#table-trials td:nth-child({position + 1})").all_inner_texts()

    assert list(dict.fromkeys(sorted_by("shots"))) == ["200", "1024", "exact"]
    sorted_by("val_accuracy")
    *descending, failed = sorted_by("val_accuracy")
    assert descending == sorted(descending, key=lambda text: -float(text[:-1])) and failed == ""


def test_a_folder_that_is_no_study_gets_one_message(tmp_path, capsys):
    assert main(["report", str(tmp_path / "missing")]) == 2
    assert "is not a study folder" in capsys.readouterr().err
