"""Every trial, and what it takes to run them again."""

import shlex

from hqnn.analysis import Design
from hqnn.config.keys import PROBLEM_KEYS
from hqnn.report.blocks import Block, Command, Section, Table
from hqnn.results.table import COSTS, main_columns, trial_table


def trials_section(design: Design) -> Section:
    trials = design.study.trials
    columns, rows = trial_table(design.study)
    # Keys that merely follow from a swept one would only widen the table.
    factors = [key for problem in design.problems for key in problem.factors]
    wanted = {*factors, *design.repeat_keys, *design.swept, *PROBLEM_KEYS, "model", "control"}
    keys = [key for key in columns if key in wanted and len({row.get(key) for row in rows}) > 1]
    scores = dict.fromkeys(column for trial in trials for column in main_columns(trial))
    scores |= {
        each.metric.column(part): None for each in design.problems for part in ("train", "val", "test")
    }
    columns = ["trial_id", "state", *keys, *scores, *COSTS, "best_epoch", "converged", "outdated", "error"]
    columns = [column for column in columns if any(row.get(column) is not None for row in rows)]
    table = Table(
        "trials",
        f"All {len(rows):,} trials, oldest first. Click a heading to sort.",
        [{column: row.get(column) for column in columns} for row in rows],
    )
    return Section("Every trial", [table] if rows else [])


def reproduction_section(design: Design) -> Section:
    study = design.study
    # `-m` suits a single trial too, and a sweep started from Python was never given it.
    commands = [["hqnn", "-m", *(a for a in launch.arguments if a != "-m")] for launch in study.launches]
    blocks: list[Block] = [Command(shlex.join(command)) for command in commands]
    if not blocks:
        blocks.append(
            "The study's commands were not recorded. Each trial.json holds that trial's whole config."
        )
    versions: dict[str, set[str]] = {}
    for trial in study.trials:
        for package, version in trial.versions.items():
            versions.setdefault(package, set()).add(version)
    if versions:
        rows = [
            {"package": package, "version": ", ".join(sorted(seen))} for package, seen in versions.items()
        ]
        blocks.append(Table("versions", "The versions that the trials ran with.", rows))
    return Section("Reproduce it", blocks)
