"""The opening section: what validation recommends, how well choosing tests, and the controls' verdicts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hqnn.analysis import Answer, Configuration, Design, Result, Role, estimate, statements
from hqnn.report.blocks import Block, Command, Headline, Section, Table
from hqnn.report.kernels import concentration_warnings
from hqnn.report.view import View
from hqnn.voting.summary import choice_statement
from hqnn.wording import count

_RUNNERS_UP = 10


def answer_section(
    design: Design, answers: Mapping[View, Answer], ensembles: Sequence[Mapping[str, Any]] = ()
) -> Section:
    blocks: list[Block] = [block for view, found in answers.items() for block in _answer(view, found)]
    if not answers:
        blocks.append(Headline("No complete trial solves the whole task, so there is none to recommend."))
    return Section("Answer", [*blocks, *map(choice_statement, ensembles), *_caveats(design)])


def _answer(view: View, found: Answer) -> Iterator[Block]:
    problem, ranking = view.problem, view.problem.ranking
    among = f"of {count(len(ranking), 'configuration')}, validation {view.metric.title} recommends"
    yield f"{statements.subject(problem)}, {among if len(ranking) > 1 else 'one configuration competes:'}"
    yield Command(problem.describe(found.recommended.complete[0]))
    yield Headline(statements.headline(found))
    yield Headline(statements.verdict(found))
    yield from map(Headline, statements.warnings(found))
    yield from concentration_warnings(view)
    yield from statements.basis(found)
    yield from _rivals(view, found)
    yield controls_table(found, view.suffix)
    if len(found.controls) > 1:
        yield _effort_table(found, view.suffix)
    if len(ranking) > 1:
        caption = (
            f"The best configurations by validation {view.metric.title}, which choosing them has inflated. "
            "Ties go to fewer circuit executions."
        )
        yield configuration_table(view, ranking[:_RUNNERS_UP], f"best{view.suffix}", caption)


def _rivals(view: View, found: Answer) -> Iterator[str]:
    _, low, high = estimate(view.metric, view.design.measure(found.recommended.complete, "val")).interval()
    if close := sum(low <= each.validation <= high for each in view.problem.ranking[1:]):
        yield (
            f"Its lead over the rest may be noise: the interval of its validation {view.metric.title}, "
            f"{view.metric.show(low)} to {view.metric.show(high)}, "
            f"also holds {count(close, 'other configuration')}."
        )


def controls_table(found: Answer, suffix: str = "") -> Table:
    metric = found.problem.metric
    rows = [
        {
            "control": statements.control_title(control.name),
            metric.column("val"): control.validation,
            metric.column("test"): control.test.interval(),
            "lead": control.lead,
            "verdict": control.verdict,
            "to decide": statements.to_decide(control),
        }
        for control in found.controls
    ]
    caption = (
        "The controls, on the same test rows. The lead is by how much the chosen model's test "
        f"{metric.title} is the better{', in points' * metric.is_percentage}. The leads' intervals hold all "
        f"at once with a chance of 95%. Level means within {statements.margin(found)} either way."
    )
    return Table(f"controls{suffix}", caption, rows, {"lead": metric.show_lead})


def _effort_table(found: Answer, suffix: str) -> Table:
    efforts = {"the candidates": found.effort}
    efforts |= {statements.control_title(each.name): each.effort for each in found.controls if each.effort}
    rows = [
        {
            "model": name,
            "settings tried": each.settings,
            "training ended": each.stopping,
            "unconverged": each.unconverged,
        }
        for name, each in efforts.items()
    ]
    caption = "What each model got on a split. An ablation takes the settings of the chosen configuration."
    return Table(f"effort{suffix}", caption, rows)


def configuration_table(
    view: View, configurations: Sequence[Configuration[Result]], name: str, caption: str, folded: bool = False
) -> Table:
    return Table(name, caption, view.table(configurations).to_dict("records"), folded=folded)


def _caveats(design: Design) -> Iterator[str]:
    """What the study holds, or lacks, that the figures leave out."""
    study, results = design.study, design.results.values()
    states = Counter(result.record.state for result in results)
    latest = study.launches[-1].trial_ids if study.launches else []
    omitted = {
        "failed": states["failed"],
        "pruned": states["pruned"],
        "outdated by newer data, code or calibrations": len(design.outdated),
        "solving only a part of the task, as ensemble members": sum(
            result.role is Role.MEMBER and result.is_complete for result in results
        ),
        "not yet run": len(set(latest) - {trial.trial_id for trial in study.trials}),
    }
    if parts := [f"{number:,} {reason}" for reason, number in omitted.items() if number]:
        yield f"Trials left out of the analysis: {'; '.join(parts)}."
    yield from study.damaged
