"""The opening section: what validation recommends, how well it tests, and whether it beats the controls."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from hqnn.report.blocks import Block, Command, Headline, Section, Table, listing, percent, points
from hqnn.report.controls import ControlResult, compare_with_controls
from hqnn.report.design import TASK, TRIAL, Design
from hqnn.report.ranking import METRICS, REPEATS, TRIALS, best_trials, configurations, contenders
from hqnn.report.uncertainty import accuracy_interval, read_outcomes
from hqnn.wording import count

_RUNNERS_UP = 10


def answer_section(design: Design) -> Section:
    blocks: list[Block] = []
    for number, (task, rows) in enumerate(design.main.groupby(TASK), start=1):
        blocks += _answer(design, rows, task, f"_{number}" if task else "")
    if design.main.empty:
        blocks.append(Headline("No complete trial solves the whole task, so there is none to recommend."))
    return Section("Answer", [*blocks, *_caveats(design)])


def _answer(design: Design, rows: pd.DataFrame, task: str, suffix: str) -> Iterator[Block]:
    chosen, ranked = best_trials(rows), contenders(rows)
    outcomes = list(read_outcomes(design, chosen).values())
    test = accuracy_interval(outcomes)
    controls = compare_with_controls(design, chosen)

    among = f"Of {count(len(ranked), 'configuration')}, validation recommends"
    yield (f"For {task}: " if task else "") + (among if len(ranked) > 1 else "One configuration competes:")
    yield Command(design.describe(chosen.iloc[0]))
    yield Headline(
        f"Test accuracy {percent(test.estimate)} (95% interval {percent(test.low)} to {percent(test.high)})."
    )
    yield Headline(_verdict(controls))
    samples = count(len(outcomes[0]), "test sample")
    if len(outcomes) == 1:
        yield (
            f"This is a single seed. The intervals cover the luck of {samples}, "
            "not how the result would change with another seed."
        )
    else:
        yield f"This is the mean of {len(outcomes)} seeds. Intervals cover them and the luck of {samples}."
    if len(chosen) > len(outcomes):
        yield f"Its {len(chosen)} trials count as {len(outcomes)} seeds, one for each data.seed."
    if len(outcomes) == 2:
        yield "Two seeds say little about their spread: a third makes the intervals far narrower."
    yield from _rivals(design, chosen, ranked)
    if late := len(configurations(rows)) - len(ranked):
        yield f"Left out of the ranking for having fewer seeds than the rest: {count(late, 'configuration')}."
    if controls:
        yield controls_table(controls, suffix)
    if len(ranked) > 1:
        yield configuration_table(
            design,
            ranked.head(_RUNNERS_UP),
            f"best{suffix}",
            "The best configurations by validation accuracy, which choosing them has inflated. "
            "Ties go to fewer circuit executions.",
        )


def _verdict(controls: list[ControlResult]) -> str:
    if not controls:
        return "It has no controls to be compared with: add controls=true to the command."
    wording = {"behind": "loses to", "within noise": "is within the noise of", "ahead": "beats"}
    named = {verdict: [c.name for c in controls if c.verdict == verdict] for verdict in wording}
    if len(named["ahead"]) == len(controls):
        return f"It beats every control: {listing(named['ahead'])}."
    parts = [f"{wording[verdict]} {listing(names)}" for verdict, names in named.items() if names]
    return (
        f"It does not clearly beat {'all ' if named['ahead'] else ''}the controls. It {'; it '.join(parts)}."
    )


def _rivals(design: Design, chosen: pd.DataFrame, ranked: pd.DataFrame) -> Iterator[str]:
    validation = accuracy_interval(read_outcomes(design, chosen, "val").values())
    if close := int((ranked["val_accuracy"] >= validation.low).sum()) - 1:
        yield (
            "Its lead over the rest may be noise: the interval of its validation accuracy, "
            f"{percent(validation.low)} to {percent(validation.high)}, "
            f"also holds {count(close, 'other configuration')}."
        )


def controls_table(controls: list[ControlResult], suffix: str = "") -> Table:
    rows = [
        {
            "control": control.name,
            "seeds": control.repeats,
            "val_accuracy": control.val_accuracy,
            "test_accuracy": control.test_accuracy,
            "lead": control.lead,
            "verdict": control.verdict,
        }
        for control in controls
    ]
    caption = (
        "The controls, on the same seeds and test samples. The lead is the recommended configuration's test "
        "accuracy minus the control's, in points. Each interval stands alone, uncorrected for the others."
    )
    return Table(f"controls{suffix}", caption, rows, {"lead": points})


def configuration_table(
    design: Design, table: pd.DataFrame, name: str, caption: str, folded: bool = False
) -> Table:
    sizes = {REPEATS: "seeds"} | ({} if table[TRIALS].equals(table[REPEATS]) else {TRIALS: "trials"})
    rows = table[[*design.factors, *sizes, *METRICS]].rename(columns=sizes).to_dict("records")
    return Table(name, caption, rows, folded=folded)


def _caveats(design: Design) -> Iterator[str]:
    """What the study holds, or lacks, that the figures leave out."""
    study = design.study
    outdated = study.outdated()
    states = Counter(trial.state for trial in study.trials if trial.trial_id not in outdated)
    latest = study.launches[-1].trial_ids if study.launches else []
    omitted = {
        "failed": states["failed"],
        "pruned": states["pruned"],
        "outdated by newer data, circuits or calibrations": len(outdated),
        "solving only a part of the task, as ensemble members": states["complete"] - len(design.frame[TRIAL]),
        "not yet run": len(set(latest) - {trial.trial_id for trial in study.trials}),
    }
    if parts := [f"{number:,} {reason}" for reason, number in omitted.items() if number]:
        yield f"Trials left out of the analysis: {'; '.join(parts)}."
    yield from study.damaged
