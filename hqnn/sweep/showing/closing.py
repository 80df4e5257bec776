"""What a sweep found, on the terminal. It is the report's answer, from all trials of the study."""

from collections.abc import Collection, Sequence

from hqnn.analysis import Answer, Configuration, Design, Problem, Result, Role, answer, statements
from hqnn.analysis.families import Family, rank_families
from hqnn.analysis.objectives import objectives, pareto_front
from hqnn.analysis.selection import configurations
from hqnn.results import trial_dir
from hqnn.sweep.showing.display import Display, key_cells
from hqnn.wording import count

_BEST_SHOWN = 10


def show_findings(display: Display, design: Design, asked: Collection[str], objective: Sequence[str]) -> None:
    """For each problem that the command worked on. `asked` are its own trials, without added controls."""
    for problem in design.problems:
        if own := configurations(each for each in problem.results if each.record.trial_id in asked):
            _show_problem(display, problem, own, objective)
        elif refits := [each for each in problem.refits if each.record.trial_id in asked]:
            _table(display, problem, "Trained on all folds", [Configuration([each]) for each in refits])


def _show_families(display: Display, problem: Problem, families: Sequence[Family], where: str) -> None:
    metric = problem.metric
    rows = (
        [
            each.name,
            *map(metric.show, (each.validation, each.test.value)),
            each.basis,
            each.settings,
        ]
        for each in families
    )
    title = f"Families by validation {metric.title}{where}"
    display.table(title, ["family", "val", "test", "tested", "winner"], rows)


def _show_problem(
    display: Display, problem: Problem, own: list[Configuration[Result]], objective: Sequence[str]
) -> None:
    where, ranking = f" on {problem.label}" if problem.label else "", problem.ranking
    is_elsewhere = len(own) == 1 and own[0].key not in [each.key for each in ranking[:1]]
    if (problem.refits or "family" in problem.factors) and (families := rank_families(problem)):
        _show_families(display, problem, families, where)
    elif is_elsewhere or len(ranking) < 2:
        is_members = all(each.repeats[0].role is Role.MEMBER for each in own)
        title = "Ensemble members, each on its own question" if is_members else "Result"
        _table(
            display, problem, title + where, (own if is_elsewhere or not ranking else ranking)[:_BEST_SHOWN]
        )
    elif len(goals := objectives(objective, problem.metric)) > 1:
        _table(
            display, problem, f"Pareto front of {' and '.join(goals)}{where}", pareto_front(ranking, goals)
        )
    else:
        _table(display, problem, f"Best by validation {problem.metric.title}{where}", ranking[:_BEST_SHOWN])

    if len(ranking) > 1 or (ranking and is_elsewhere):
        among = f"Of the study's {count(len(ranking), 'configuration')}"
        display.say(f"{among}, validation recommends {problem.describe(ranking[0].complete[0])}")
    if not is_elsewhere and (found := answer(problem)):
        _show_answer(display, found)
    shown = own[0] if len(own) == 1 or not ranking else ranking[0]
    if len(shown.complete) == 1 and (ranking or len(own) == 1):
        folder = trial_dir(problem.design.study.folder, shown.complete[0].record.trial_id)
        display.say(f"  {'Trial' if is_elsewhere else 'Best trial':<12}{folder}")


def _show_answer(display: Display, found: Answer) -> None:
    metric = found.problem.metric
    display.say(f"{statements.subject(found.problem)}: {statements.headline(found)}")
    if len(found.problem.choices) > 1 and len(found.problem.ranking) > 1:
        display.say(
            "That is the score of choosing anew on each split; the table's test scores flatter its top."
        )
    for warning in statements.warnings(found):
        display.say(warning)
    if len(found.controls) > 1:
        rows = (
            [
                control.name,
                metric.show(control.validation),
                metric.show(control.test.value),
                "{} [{}, {}]".format(*map(metric.show_lead, control.lead)),
                control.verdict,
                statements.to_decide(control),
            ]
            for control in found.controls
        )
        display.table("Controls", ["control", "val", "test", "our lead", "verdict", "to decide"], rows)


def _table(display: Display, problem: Problem, title: str, shown: Sequence[Configuration[Result]]) -> None:
    metric, is_mean = problem.metric, any(len(each.complete) > 1 for each in shown)
    params = [problem.shown(each.complete[0]) for each in shown]
    keys = [key for key in display.columns(params, problem.factors) if key not in problem.design.repeat_keys]

    def mean(configuration: Configuration[Result], column: str) -> float:
        return configuration.mean(lambda result: result.value(column))

    rows = (
        [
            *key_cells(its_params, keys),
            "" if each.complete[0].role is Role.REFIT else metric.show(each.validation),
            metric.show(mean(each, metric.column("test"))),
            f"{mean(each, 'train_seconds'):.3f}",
            f"{mean(each, 'circuit_executions'):,.0f}",
            str(len(each.complete)) if is_mean else each.complete[0].record.trial_id,
        ]
        for each, its_params in zip(shown, params, strict=True)
    )
    display.table(
        title, [*keys, "val", "test", "seconds", "executions", "runs" if is_mean else "trial"], rows
    )
