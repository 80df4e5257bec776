"""Accuracy by epoch."""

import pandas as pd
from matplotlib.ticker import MaxNLocator

from hqnn.report.blocks import Chart, Section
from hqnn.report.design import REPEAT, TASK, TRIAL, Design
from hqnn.report.plotting import add_legend, dodge, panels, plot_intervals, show_metric
from hqnn.report.ranking import best_trials
from hqnn.report.uncertainty import over_repeats, seeds_note

_MOST_POINTS = 25


def curves_section(design: Design) -> Section:
    chart = curves_chart(design) if not design.main.empty else None
    return Section("Learning curves", [chart] if chart else [])


def epoch_frame(rows: pd.DataFrame) -> pd.DataFrame:
    """One row per trial and epoch."""
    return pd.DataFrame(
        {**metrics, "epoch": epoch, REPEAT: repeat, TRIAL: trial.trial_id}
        for trial, repeat in zip(rows[TRIAL], rows[REPEAT], strict=True)
        for epoch, metrics in enumerate(trial.epochs, start=1)
    )


def curves_chart(design: Design) -> Chart | None:
    groups, subject = _groups(design)
    # Only trials of the longest length: a mean that loses members midway would jump.
    lengths = {name: rows[TRIAL].map(lambda trial: len(trial.epochs)) for name, rows in groups.items()}
    longest = max(length.max() for length in lengths.values())
    if longest < 2:
        return None
    frames = {name: epoch_frame(rows[lengths[name] == longest]) for name, rows in groups.items()}
    frames = {name: frame for name, frame in frames.items() if not frame.empty}

    figure, axes = panels(1, 2, height=2.8, sharex=True, sharey=True)
    for ax, metric in zip(axes[0], ("train_accuracy", "val_accuracy"), strict=True):
        for index, frame in enumerate(frames.values()):
            measured = frame.dropna(subset=[metric]).groupby("epoch")
            cells = [(epoch, rows) for epoch, rows in measured if len(rows) == frame[TRIAL].nunique()]
            cells = cells[:: -max(1, len(cells) // _MOST_POINTS)]
            x = [epoch + dodge(index, len(frames)) for epoch, _ in cells]
            plot_intervals(ax, x, [over_repeats(rows, metric) for _, rows in cells], index)
        ax.set_xlabel("epoch")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    for ax, metric in zip(axes[0], ("train_accuracy", "val_accuracy"), strict=True):
        show_metric(ax, metric, None)
    add_legend(figure, "circuit" if "circuit" in design.factors else "", list(frames))
    caption = f"Accuracy over {longest} epochs, {subject}. {seeds_note(pd.concat(frames.values()))}"
    return Chart("learning_curves", caption, figure)


def _groups(design: Design) -> tuple[dict[str, pd.DataFrame], str]:
    rows = design.gridded
    if "circuit" in design.factors and not rows.empty:
        rows = design.matched(rows, ["circuit"])
    if not design.samplers and not rows.empty:
        return _by_task_and_circuit(design, rows), "averaged over the other keys"
    best = {name: best_trials(trials) for name, trials in _by_task_and_circuit(design, design.main).items()}
    return best, "for the best configuration by validation" + (" of each" if len(best) > 1 else "")


def _by_task_and_circuit(design: Design, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {
        f"{name} {task}".strip(): trials
        for task, task_rows in rows.groupby(TASK)
        for name, trials in design.by_circuit(task_rows).items()
    }
