"""What a better score costs, in training time and in circuit executions."""

from collections.abc import Iterator

from hqnn.analysis import Configuration, Result, verdicts
from hqnn.analysis.objectives import objectives, pareto_front
from hqnn.report.answer import configuration_table
from hqnn.report.blocks import Block, Chart
from hqnn.report.plotting import add_legend, column_label, panels, plot_points, show_metric
from hqnn.report.view import View
from hqnn.results.table import COSTS


def pareto_blocks(view: View) -> Iterator[Block]:
    configs = view.table(view.problem.ranking)
    costs = [cost for cost in COSTS if configs[cost].nunique() > 1]
    if "train_seconds" in costs and verdicts.load_could_explain(configs["train_seconds"].tolist()):
        costs.remove("train_seconds")
    if not costs:
        return
    groups, fronts = view.by_circuit(configs), {cost: cost_front(view, cost) for cost in costs}
    figure, axes = panels(1, len(costs), height=3.0, sharey=True)
    for ax, (cost, front) in zip(axes[0], fronts.items(), strict=True):
        for index, rows in enumerate(groups.values()):
            plot_points(ax, rows[cost], rows[view.val], index)
        steps = view.table(front)
        ax.step(steps[cost], steps[view.val], "ko-", where="post", mfc="none", ms=8, linewidth=1)
        show_metric(ax, cost, configs[cost], "x")
    note = view.mark_controls(figure, [(ax, view.val) for ax in axes[0]])
    show_metric(axes[0, 0], view.val, None)
    add_legend(figure, "circuit", list(groups), linestyle="none")
    caption = (
        "Each configuration, as a mean over its repeats. The ringed ones form the Pareto front: nothing "
        "cheaper validates as well. Small steps along it are likely to be noise."
    )
    if "train_seconds" in costs:
        caption += " To count as quicker, one must take half the time: the machine's load can explain less."
    yield Chart(f"pareto{view.suffix}", caption + note, figure)
    for cost, front in fronts.items():
        caption = f"The Pareto front of {column_label(view.val)} against {column_label(cost)}."
        yield configuration_table(view, front, f"pareto_{cost}{view.suffix}", caption, folded=True)


def cost_front(view: View, cost: str) -> list[Configuration[Result]]:
    """The configurations that validate better than every cheaper one, cheapest first."""
    front: list[Configuration[Result]] = []
    for each in pareto_front(view.problem.ranking, objectives(["metric", cost], view.metric)):
        times = [other.mean(lambda result: result.value(cost)) for other in (*front[-1:], each)]
        if not (cost == "train_seconds" and front and verdicts.load_could_explain(times)):
            front.append(each)
    return front[::-1]
