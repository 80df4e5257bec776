"""Puts the sections together and writes `<study>/report/`."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from ensemble import Interval
from hqnn.report.answer import answer_section
from hqnn.report.blocks import Chart, Section, Table, is_missing
from hqnn.report.curves import curves_section
from hqnn.report.design import Design, read_design
from hqnn.report.diagnostics import diagnostics_section
from hqnn.report.effects import effects_section
from hqnn.report.ensembles import ensembles_section
from hqnn.report.export import exports, file_stem, is_numeric
from hqnn.report.folder import write_report_folder
from hqnn.report.importance import importance_section
from hqnn.report.inventory import reproduction_section, trials_section
from hqnn.report.noise import noise_section
from hqnn.report.pareto import pareto_section
from hqnn.report.plotting import report_style
from hqnn.results import read_study
from hqnn.wording import count

_SECTIONS = (
    answer_section,
    ensembles_section,
    effects_section,
    curves_section,
    importance_section,
    pareto_section,
    diagnostics_section,
    noise_section,
    trials_section,
    reproduction_section,
)


def build_sections(design: Design) -> list[Section]:
    return [section for build in _SECTIONS if (section := build(design)).blocks]


def write_report(study_dir: Path | str) -> Path:
    """Write a study's report, and return the path of its page."""
    study = read_study(study_dir)
    study.warn_of_damage()
    with report_style():
        sections = build_sections(read_design(study))
        files: dict[str, Any] = {}
        for block in (block for section in sections for block in section.blocks):
            if isinstance(block, Chart | Table):
                files |= exports(block)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hqnn.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.get_template("page.html").render(
        name=study.name,
        size=count(len(study.trials), "trial"),
        sections=sections,
        kind=lambda block: type(block).__name__,
        stem=file_stem,
        is_numeric=is_numeric,
        sort_value=_sort_value,
        image=lambda chart: base64.b64encode(files[f"figures/{file_stem(chart)}.png"]).decode(),
    )
    return write_report_folder(study.folder / "report", files, page)


def _sort_value(value: Any) -> str:
    value = value.estimate if isinstance(value, Interval) else value
    return f"{value:.9g}" if isinstance(value, int | float) and not is_missing(value) else ""
