"""The ranking of the families of models."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from hqnn.analysis.families import Family, rank_families
from hqnn.analysis.selection import mean_over_splits
from hqnn.report.blocks import Block, Chart, Table
from hqnn.report.plotting import add_legend, label_levels, panels, plot_intervals, plot_points, show_metric
from hqnn.report.view import View


def families_blocks(view: View) -> Iterator[Block]:
    if not (families := rank_families(view.problem)):
        return
    metric, scores = view.metric, [round(view.metric.sign * each.test.value, 12) for each in families]
    rows = [
        {
            "family": each.name,
            view.val: each.validation,
            view.test: each.test.interval(),
            "place by test": 1 + sum(other > score for other in scores),
            view.train: mean_over_splits(each.tested, lambda result: result.value(view.train)),
            "tested": each.basis,
            "configurations": each.n_configurations,
            "winner": each.settings,
            "lead over the first": each.lead,
        }
        for each, score in zip(families, scores, strict=True)
    ]
    caption = (
        f"Each family's winner, in the order of their validation {metric.title}, which more configurations "
        "inflate more. A refit is the winner trained again on all folds. The leads are on the test rows, and "
        "their intervals hold all at once with a chance of 95%."
    )
    yield Table(f"families{view.suffix}", caption, rows, {"lead over the first": metric.show_lead})
    if len(families) > 1:
        caption = f"Test {metric.title} of each family's winner, with its 95% interval."
        yield Chart(f"families{view.suffix}", caption, _chart(families, view))


def _chart(families: list[Family], view: View) -> Figure:
    figure, ((axes,),) = panels(1, 1, height=3.0)
    figure.set_figwidth(min(10.0, 4 + 0.5 * len(families)))
    places = range(len(families))
    plot_intervals(axes, places, [each.test.interval() for each in families], 0, joined=False)
    plot_points(axes, places, [each.validation for each in families], 1)
    add_legend(figure, "", ["test", "validation"], linestyle="none")
    label_levels(axes, "family", [each.name for each in families])
    show_metric(axes, view.test, [each.test.value for each in families])
    return figure
