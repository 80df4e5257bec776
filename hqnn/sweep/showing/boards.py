"""The study's design as Optuna and MLflow show it, so that their best is the report's recommendation."""

import math

from hqnn.analysis import Design, Problem, Result
from hqnn.analysis.objectives import Direction, objectives, values
from hqnn.analysis.selection import configurations
from hqnn.config.keys import SOURCE_KEYS
from hqnn.digest import digest
from hqnn.results import Study, TrialRecord
from hqnn.results.optuna.board import Board, Entry
from hqnn.results.table import COSTS, main_columns


def boards(study: Study) -> list[Board]:
    """One for each problem. A trial's value is that of its configuration, and its own scores are notes."""
    design = Design(study)
    named = study.launches[-1].objectives if study.launches else []
    found = {problem: _board(problem, objectives(named, problem.metric)) for problem in design.problems}
    for record in study.trials:
        if reason := design.outdated.get(record.trial_id):
            alike = max(
                found, key=lambda p: sum(p.keys.get(key) == record.params.get(key) for key in SOURCE_KEYS)
            )
            found[alike].entries.append(
                _entry(record, alike, found[alike].objectives, None, {"outdated": reason})
            )
    for board in found.values():
        board.entries.sort(key=lambda entry: entry.record.finished)
    return list(found.values())


def run_tags(study: Study) -> dict[str, dict[str, object]]:
    design = Design(study)
    recommended = {(p.key, p.ranking[0].key) for p in design.problems if p.ranking}
    return {
        trial_id: _place(result)
        | {"recommended": "yes" if (result.problem, result.configuration) in recommended else "no"}
        for trial_id, result in design.results.items()
    }


def _board(problem: Problem, goals: dict[str, Direction]) -> Board:
    means = {each.key: values(each, list(goals)) for each in configurations(problem.results)}
    ranked = {each.key for each in problem.ranking}
    if len(goals) == 1:  # after a search for each split, the recommended need not have the best score
        top, sign = problem.ranking[:1], problem.metric.sign
        ranked = {each.key for each in problem.ranking if sign * each.validation <= sign * top[0].validation}
    if (
        len(goals) == 1
        and ranked
        and [means[key] for key in ranked].count(means[best := problem.ranking[0].key]) > 1
    ):
        means[best] = [
            math.nextafter(means[best][0], problem.metric.sign * math.inf)
        ]  # Optuna has no tie-break
    entries = [
        _entry(
            each.record,
            problem,
            goals,
            means.get(each.configuration) if each.is_complete else None,
            _place(each),
            competes=each.configuration in ranked,
        )
        for each in problem.results
    ]
    return Board(problem.key, problem.label or problem.data_name, goals, entries)


def _entry(
    record: TrialRecord,
    problem: Problem,
    goals: dict[str, Direction],
    shown: list[float] | None,
    notes: dict[str, object],
    competes: bool = False,
) -> Entry:
    shown = shown or [record.metrics.get(name, math.nan) for name in goals]
    column = problem.metric.column("val")
    own = {name: record.metrics.get(name) for name in (*main_columns(record), column, *COSTS)}
    return Entry(
        record,
        values=None if record.state == "failed" or any(map(math.isnan, shown)) else shown,
        competes=competes,
        curve=column,
        notes=notes | own | {"error": record.error},
    )


def _place(result: Result) -> dict[str, object]:
    return {"role": result.role.value, "configuration": digest([result.problem, result.configuration])[:8]}
