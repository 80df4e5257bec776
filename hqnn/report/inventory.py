"""Every trial, and what it takes to run them again."""

import shlex

from hqnn.report.blocks import Block, Command, Section, Table
from hqnn.report.design import Design
from hqnn.report.ranking import METRICS
from hqnn.results.study import varying_keys
from hqnn.results.table import trial_table


def trials_section(design: Design) -> Section:
    trials = design.study.trials
    columns, rows = trial_table(design.study)
    # Keys that merely follow from a swept one would only widen the table.
    swept = [key for launch in design.study.launches for key in launch.swept]
    unanalysed = [trial for trial in trials if trial.state != "complete"] if len(design.frame) else trials
    wanted = {*design.factors, *design.repeat_keys, *swept, "model", "control"}
    wanted |= set() if swept else set(varying_keys(unanalysed))
    keys = [key for key in columns if key in wanted and len({row.get(key) for row in rows}) > 1]
    columns = ["trial_id", "state", *keys, "train_accuracy", *METRICS, "outdated", "error"]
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
