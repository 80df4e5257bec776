"""What accuracy costs, in training time and in circuit executions."""

from collections.abc import Iterator

import pandas as pd

from hqnn.report.answer import configuration_table
from hqnn.report.blocks import Block, Chart, Section
from hqnn.report.design import TASK, Design
from hqnn.report.plotting import METRIC_LABELS, add_legend, panels, plot_points, show_metric
from hqnn.report.ranking import contenders
from hqnn.results.pareto import undominated


def pareto_section(design: Design) -> Section:
    blocks: list[Block] = []
    for number, (task, rows) in enumerate(design.main.groupby(TASK), start=1):
        if len(configs := contenders(rows)) > 1:
            blocks += _fronts(design, configs, f" for {task}" if task else "", f"_{number}" if task else "")
    return Section("Accuracy against cost", blocks)


def pareto_front(configs: pd.DataFrame, cost: str) -> pd.DataFrame:
    """The configurations that validate better than every cheaper one, cheapest first."""
    costs = configs[[cost, "val_accuracy"]].to_numpy() * [1, -1]
    return configs.iloc[undominated(costs)].sort_values(cost)


def _fronts(design: Design, configs: pd.DataFrame, where: str, suffix: str) -> Iterator[Block]:
    costs = [cost for cost in ("train_seconds", "circuit_executions") if configs[cost].nunique() > 1]
    if not costs:
        return
    groups = design.by_circuit(configs)
    fronts = {cost: pareto_front(configs, cost) for cost in costs}
    figure, axes = panels(1, len(costs), height=3.0, sharey=True)
    for ax, (cost, front) in zip(axes[0], fronts.items(), strict=True):
        for index, rows in enumerate(groups.values()):
            plot_points(ax, rows[cost], rows["val_accuracy"], index)
        ax.step(front[cost], front["val_accuracy"], "ko-", where="post", mfc="none", ms=8, linewidth=1)
        show_metric(ax, cost, configs[cost], "x")
    show_metric(axes[0, 0], "val_accuracy", None)
    add_legend(figure, "circuit", list(groups), linestyle="none")
    caption = (
        f"Each configuration{where}, as a mean over its seeds. The ringed ones form the Pareto front: "
        "nothing cheaper validates as well. Small steps along it are likely to be noise."
    )
    yield Chart(f"pareto{suffix}", caption, figure)
    for cost, front in fronts.items():
        caption = f"The Pareto front of validation accuracy against {METRIC_LABELS[cost]}{where}."
        yield configuration_table(design, front, f"pareto_{cost}{suffix}", caption, folded=True)
