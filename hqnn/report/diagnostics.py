"""Circuit diagnostics against the score, for studies run with `diagnostics=true`."""

from hqnn.report.blocks import Block, Chart, Table
from hqnn.report.plotting import add_legend, panels, plot_points, show_metric
from hqnn.report.view import View

_LABELS = {
    "expressibility": "expressibility (KL to Haar)",
    "entanglement": "Meyer–Wallach entanglement",
    "gradient_variance": "gradient variance",
    "dead_weights": "weights without effect",
}


def diagnostics_blocks(view: View) -> list[Block]:
    names = [name for name in _LABELS if name in view.main and view.main[name].nunique() > 1]
    if not names or len(configs := view.table(view.problem.ranking, names)) < 2:
        return []
    groups = view.by_circuit(configs)
    figure, axes = panels(1, len(names), height=2.6, sharey=True)
    for ax, name in zip(axes[0], names, strict=True):
        for index, rows in enumerate(groups.values()):
            plot_points(ax, rows[name], rows[view.val], index)
        show_metric(ax, _LABELS[name], configs[name], "x")
    show_metric(axes[0, 0], view.val, None)
    add_legend(figure, "circuit", list(groups), linestyle="none")

    correlation = configs[[*names, view.val]].corr(method="spearman")[view.val]
    table = [
        {
            "diagnostic": _LABELS[name],
            "configurations": int(configs[name].count()),
            "spearman": correlation[name],
        }
        for name in names
    ]
    caption = (
        f"Rank correlation with validation {view.metric.title}. It describes these configurations and "
        "is no test: many share a circuit, and width and depth move both figures together."
    )
    return [
        Chart(f"diagnostics{view.suffix}", "Each configuration, as a mean over its repeats.", figure),
        Table(f"diagnostics{view.suffix}", caption, table, {"spearman": "{:+.2f}".format}),
    ]
