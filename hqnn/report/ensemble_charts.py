"""A vote's figures: scores by size, rule and device, and the members' impact factors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hqnn.report.blocks import Chart
from hqnn.report.plotting import (
    add_legend,
    dodge,
    label_levels,
    panels,
    plot_intervals,
    series_style,
    short,
    show_metric,
)
from hqnn.report.vote_rows import VoteRows, distinct, first_pools, score_column, score_of
from hqnn.task import METRICS
from hqnn.voting.vote import CONTROLS
from hqnn.wording import count


def size_chart(accuracies: VoteRows) -> Chart:
    """Each rule by ensemble size, in the widest pool of each group. `accuracies` are a vote's rows."""
    groups = first_pools(accuracies)
    rules = distinct([row for rows in groups.values() for row in rows], "rule")
    rules.sort(key=lambda rule: rule.startswith("single"))
    figure, axes = _panels(groups, height=3.2)
    for ax, (group, rows) in zip(axes[0], groups.items(), strict=True):
        _plot_rules(ax, rows, rules, "size", sorted(distinct(rows, "size")))
        ax.set(title="" if group == "all" else short(group), xlabel="ensemble size")
    _label_scores(axes[0], first_pools(accuracies))
    add_legend(figure, "rule", rules)
    caption = "The test score by ensemble size, beside the mean single member and the best by validation."
    return Chart("ensemble_size", f"{caption} Bars are 95% intervals.", figure)


def device_chart(accuracies: VoteRows) -> Chart:
    """Ensembles from one device against mixed ones, at the largest size that they all reach."""
    groups = list(first_pools(accuracies))
    rules = [rule for rule in ("plurality", "average", "single_mean") if rule in distinct(accuracies, "rule")]
    rules = rules or distinct([row for row in accuracies if row["pool"] != CONTROLS], "rule")[:3]
    figure, axes = _panels(first_pools(accuracies), height=2.8)
    for ax, group in zip(axes[0], groups, strict=True):
        rows = [row for row in accuracies if row["group"] == group and row["rule"] in rules]
        pools = distinct(rows, "pool")
        sizes = [{row["size"] for row in rows if row["pool"] == pool} for pool in pools]
        size = max(set.intersection(*[each for each in sizes if max(each) > 1] or sizes), default=1)
        _plot_rules(ax, [row for row in rows if row["size"] in (1, size)], rules, "pool", pools)
        ax.set(title=("" if group == "all" else f"{short(group)}\n") + count(size, "member"), xlabel="device")
    _label_scores(axes[0], first_pools(accuracies))
    add_legend(figure, "rule", rules, linestyle="none")
    return Chart(
        "ensemble_device", "Ensembles of one size from each device, and from the devices mixed.", figure
    )


def impact_chart(pools: VoteRows) -> Chart:
    """Histograms of the impact factor. `pools` are a vote's rows."""
    groups = first_pools(pools)
    figure, axes = panels(1, len(groups), height=2.5, sharey=True)
    for ax, (group, (row, *_)) in zip(axes[0], groups.items(), strict=True):
        reach = 0.1
        for index, outcome in enumerate(("right", "wrong")):
            counts = np.array(row[f"histogram_{outcome}"])
            edges, colour = np.linspace(0, 1, len(counts) + 1), series_style(index)["color"]
            reach = max([reach, *edges[1:][counts > 0]])
            ax.stairs(counts / max(1, counts.sum()), edges, color=colour, fill=True, alpha=0.45)
        ax.set(title="" if group == "all" else short(group), xlabel="impact factor", xlim=(0, reach))
        ax.locator_params("x", nbins=4, steps=[1, 2, 5, 10])
    axes[0, 0].set_ylabel("share of such predictions")
    add_legend(figure, "prediction", ["right", "wrong"], marker="", linewidth=7, alpha=0.45)
    caption = "The impact factor, a member's top confidence minus its second, on the test samples."
    return Chart("impact_factors", caption, figure)


def _panels(groups: dict[str, VoteRows], height: float) -> tuple[Figure, np.ndarray]:
    """Scores in the units of a target share no axis."""
    is_shared = all(METRICS[rows[0]["metric"]].is_percentage for rows in groups.values())
    return panels(1, len(groups), height=height, sharey=is_shared)


def _label_scores(axes: np.ndarray, groups: dict[str, VoteRows]) -> None:
    for ax, rows in zip(axes, groups.values(), strict=True):
        show_metric(ax, score_column(rows[0]), None)
        if ax.get_shared_y_axes().joined(ax, axes[0]):
            ax.label_outer()


def _plot_rules(axes: Axes, rows: VoteRows, rules: Sequence[str], key: str, positions: list[Any]) -> None:
    for index, rule in enumerate(rules):
        own = sorted((row for row in rows if row["rule"] == rule), key=lambda row: positions.index(row[key]))
        x = [positions.index(row[key]) + dodge(index, len(rules)) for row in own]
        plot_intervals(axes, x, [score_of(row) for row in own], index, joined=key == "size")
    label_levels(axes, key, positions)
