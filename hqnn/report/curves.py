"""The metric by epoch."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from hqnn.report.blocks import Block, Chart
from hqnn.report.plotting import add_legend, dodge, panels, plot_intervals, show_metric
from hqnn.report.view import RESULT, View, bars_note
from hqnn.task import Classification

_MOST_POINTS = 25


def curves_blocks(view: View) -> list[Block]:
    return [chart] if (chart := curves_chart(view)) else []


def by_epoch(rows: pd.DataFrame, column: str, epochs: int) -> np.ndarray:
    """(trials, epochs). A trial that has stopped keeps its last value, so that a mean does not jump."""
    curves = ([epoch.get(column, np.nan) for epoch in result.record.epochs] for result in rows[RESULT])
    return np.array([curve + curve[-1:] * (epochs - len(curve)) for curve in curves])


def curves_chart(view: View) -> Chart | None:
    groups, subject = _groups(view)
    lengths = {
        name: rows[RESULT].map(lambda result: len(result.record.epochs)) for name, rows in groups.items()
    }
    groups = {name: rows[lengths[name] > 0] for name, rows in groups.items() if lengths[name].any()}
    if not groups or (longest := max(length.max() for length in lengths.values())) < 2:
        return None
    used = pd.concat(groups.values())
    has_own = all(view.train in result.record.epochs[0] for result in used[RESULT])
    metric = view.metric if has_own else Classification.plain_metric  # the only one in format 1

    figure, axes = panels(1, 2, height=2.8, sharex=True, sharey=True)
    columns = list(zip(axes[0], map(metric.column, ("train", "val")), strict=True))
    for ax, column in columns:
        for index, rows in enumerate(groups.values()):
            values = by_epoch(rows, column, longest)
            epochs = np.flatnonzero(np.isfinite(values).all(0))
            epochs = epochs[:: -max(1, len(epochs) // _MOST_POINTS)]
            intervals = [view.over_repeats(rows, column, values[:, epoch]) for epoch in epochs]
            plot_intervals(ax, epochs + 1 + dodge(index, len(groups)), intervals, index)
        ax.set_xlabel("epoch")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    for ax, column in columns:
        show_metric(ax, column, None)
    add_legend(figure, "circuit" if "circuit" in view.factors else "", list(groups))
    held = " A trial that has stopped keeps its last value." * any(
        (each < longest).any() for each in lengths.values()
    )
    caption = f"The {metric.title} over {longest} epochs, {subject}.{held} {bars_note(used)}"
    return Chart(f"learning_curves{view.suffix}", caption, figure)


def _groups(view: View) -> tuple[dict[str, pd.DataFrame], str]:
    rows = view.gridded
    if "circuit" in view.factors and not rows.empty:
        rows = view.matched(rows, ["circuit"])
    if not view.design.samplers and not rows.empty:
        return view.by_circuit(rows), "averaged over the other keys"
    return {"": view.frame(view.problem.ranking[0].complete)}, "for the recommended configuration"
