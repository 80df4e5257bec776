"""Puts the sections together and writes `<study>/report/`."""

import base64
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jinja2

from ensemble import Interval
from hqnn.analysis import Answer, Design, answer, read_design
from hqnn.report.answer import answer_section
from hqnn.report.blocks import Block, Chart, Headline, Section, Table, is_missing
from hqnn.report.curves import curves_blocks
from hqnn.report.diagnostics import diagnostics_blocks
from hqnn.report.effects import effects_blocks
from hqnn.report.ensembles import ensembles_blocks, study_vote
from hqnn.report.export import exports, file_stem, is_numeric
from hqnn.report.families import families_blocks
from hqnn.report.folder import write_report_folder
from hqnn.report.importance import importance_blocks
from hqnn.report.inventory import reproduction_section, trials_section
from hqnn.report.kernels import kernels_blocks
from hqnn.report.noise import noise_blocks
from hqnn.report.pareto import pareto_blocks
from hqnn.report.plotting import report_style
from hqnn.report.rates import rates_blocks
from hqnn.report.view import View
from hqnn.wording import count

ANSWER_FILE = "answer.json"

_OF_EACH_PROBLEM: dict[str, Callable[[View], Iterable[Block]]] = {
    "Model families": families_blocks,
    "Each swept key": effects_blocks,
    "Learning curves": curves_blocks,
    "What matters": importance_blocks,
    "Score against cost": pareto_blocks,
    "Circuit diagnostics": diagnostics_blocks,
    "Kernels": kernels_blocks,
    "Ideal against noisy": noise_blocks,
    "Against the error rates": rates_blocks,
}


def build_report(design: Design) -> tuple[list[Section], list[dict[str, Any]]]:
    """The page's sections, and the content of `answer.json`."""
    answers: dict[View, Answer] = {}
    for number, problem in enumerate(design.problems, start=1):
        if found := answer(problem):
            answers[View(problem, f"_{number}" if problem.label else "", found.controls)] = found
    vote = study_vote(design)
    choices = vote["choices"] if vote else []
    sections = [
        answer_section(design, answers, choices),
        Section("Ensembles", [*ensembles_blocks(vote)] if vote else []),
    ]
    for title, build in _OF_EACH_PROBLEM.items():
        blocks: list[Block] = []
        for view in answers:
            if own := list(build(view)):
                blocks += [Headline(view.problem.label), *own] if view.problem.label else own
        sections.append(Section(title, blocks))
    sections += [trials_section(design), reproduction_section(design)]
    content = [
        found.as_json() | {"ensembles": [each for each in choices if each["problem"] == view.problem.key]}
        for view, found in answers.items()
    ]
    return [section for section in sections if section.blocks], content


def write_report(study_dir: Path | str) -> Path:
    """Write a study's report, and return the path of its page."""
    study = (design := read_design(study_dir)).study
    study.warn_of_damage()
    with report_style():
        sections, answers = build_report(design)
        files: dict[str, Any] = {ANSWER_FILE: json.dumps(answers, indent=1)}
        inches = {}
        for block in (block for section in sections for block in section.blocks):
            if isinstance(block, Chart | Table):
                if isinstance(block, Chart):
                    inches[block.name] = block.figure.get_figwidth()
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
        inches=inches,
        is_numeric=is_numeric,
        sort_value=_sort_value,
        image=lambda chart: base64.b64encode(files[f"figures/{file_stem(chart)}.png"]).decode(),
    )
    return write_report_folder(study.folder / "report", files, page)


def _sort_value(value: Any) -> str:
    value = value.estimate if isinstance(value, Interval) else value
    return f"{value:.9g}" if isinstance(value, int | float) and not is_missing(value) else ""
