"""Circuit diagnostics against accuracy, for studies run with `diagnostics=true`."""

from hqnn.report.blocks import Chart, Section, Table
from hqnn.report.design import Design
from hqnn.report.plotting import add_legend, panels, plot_points, show_metric
from hqnn.report.ranking import configurations

_LABELS = {
    "expressibility": "expressibility (KL to Haar)",
    "entanglement": "Meyer–Wallach entanglement",
    "gradient_variance": "gradient variance",
    "dead_weights": "weights without effect",
}


def diagnostics_section(design: Design) -> Section:
    title = "Circuit diagnostics"
    names = [name for name in _LABELS if name in design.main and design.main[name].nunique() > 1]
    if not names or len(configs := configurations(design.main)) < 2:
        return Section(title, [])
    groups = design.by_circuit(configs)
    figure, axes = panels(1, len(names), height=2.6, sharey=True)
    for ax, name in zip(axes[0], names, strict=True):
        for index, rows in enumerate(groups.values()):
            plot_points(ax, rows[name], rows["val_accuracy"], index)
        show_metric(ax, _LABELS[name], configs[name], "x")
    show_metric(axes[0, 0], "val_accuracy", None)
    add_legend(figure, "circuit", list(groups), linestyle="none")

    correlation = configs[[*names, "val_accuracy"]].corr(method="spearman")["val_accuracy"]
    table = [
        {
            "diagnostic": _LABELS[name],
            "configurations": int(configs[name].count()),
            "spearman": correlation[name],
        }
        for name in names
    ]
    caption = (
        "Rank correlation with validation accuracy. It describes these configurations and is no test: "
        "many share a circuit, and width and depth move diagnostic and accuracy together."
    )
    return Section(
        title,
        [
            Chart("diagnostics", "Each configuration, as a mean over its seeds.", figure),
            Table("diagnostics", caption, table, {"spearman": "{:+.2f}".format}),
        ],
    )
