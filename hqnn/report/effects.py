"""Accuracy and training time against each swept key, split by circuit."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ensemble import Interval, mean_interval
from hqnn.report.blocks import Block, Chart, Section, Table, count, listing, percent, plain, points
from hqnn.report.design import REPEAT, Design, levels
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
from hqnn.report.uncertainty import over_repeats, sign

_SHOWN = ("val_accuracy", "test_accuracy", "train_seconds")
_MOST_PANELS, _MOST_LINES, _MOST_LEVELS = 4, 5, 16


def effects_section(design: Design) -> Section:
    blocks: list[Block] = []
    for key in design.factors:
        groups = _comparable(design, [key])
        blocks += _averaged(design, key, groups) if groups else [_scatter(design, key)]
    if design.samplers and blocks:
        blocks.insert(
            0,
            f"A sampler ({listing(design.samplers)}) chose trials of this study. Its trials are not spread "
            "evenly over the other keys, so they are shown one by one and never averaged.",
        )
    return Section("Each swept key", blocks)


def by_circuit(design: Design, rows: pd.DataFrame, keys: Sequence[str] = ()) -> dict[str, pd.DataFrame]:
    """`rows` by circuit if circuits were swept, and else as one group without a name."""
    if "circuit" not in design.factors or "circuit" in keys:
        return {"": rows}
    return {circuit: rows[rows["circuit"] == circuit] for circuit in levels(rows["circuit"])}


def _comparable(design: Design, keys: Sequence[str]) -> dict[str, pd.DataFrame]:
    """By circuit, the trials to average for each combination of `keys`. Empty if too few form a grid."""
    rows = design.gridded.dropna(subset=list(keys))
    if not all(1 < rows[key].nunique() <= _MOST_LEVELS for key in keys):
        return {}
    groups = {name: design.matched(group, keys) for name, group in by_circuit(design, rows, keys).items()}
    groups = {name: group for name, group in groups.items() if group[keys[0]].nunique() > 1}
    return groups if 3 * sum(map(len, groups.values())) >= len(rows) else {}


def _averaged(design: Design, key: str, groups: dict[str, pd.DataFrame]) -> Iterator[Block]:
    yield effect_chart(design, key)
    yield _contrast(key, groups)
    rows = [
        ({"circuit": name} if name else {})
        | {key: level, "trials": len(cell), "seeds": cell[REPEAT].nunique()}
        | {metric: over_repeats(cell, metric) for metric in ("train_accuracy", *_SHOWN)}
        for name, group in groups.items()
        for level in levels(group[key])
        for cell in [group[group[key] == level]]
    ]
    formats = {f"{split}_accuracy": percent for split in ("train", "val", "test")}
    yield Table(f"by_{key}", f"Means by {key}, with 95% intervals over seeds.", rows, formats, folded=True)


def effect_chart(design: Design, key: str, metrics: Sequence[str] = _SHOWN) -> Chart:
    """One line per value of `key` against depth, in a panel per circuit; failing that, against `key`."""
    deep = "layers" in design.factors and key != "layers" and design.gridded[key].nunique() <= _MOST_LINES
    groups = _comparable(design, [key, "layers"]) if deep else {}
    if 0 < len(groups) <= _MOST_PANELS:
        x_key, line_key = "layers", key
        lines = levels(pd.concat(groups.values())[key])
        grid = {name: [group[group[key] == line] for line in lines] for name, group in groups.items()}
    else:
        groups = _comparable(design, [key])
        x_key, line_key, lines = key, "circuit", list(groups)
        grid = {"": list(groups.values())}
    used = pd.concat(groups.values())
    x_levels = levels(used[x_key])
    is_ordered = not isinstance(x_levels[0], str)

    figure, axes = panels(len(metrics), len(grid), height=2.0, sharex=True, sharey="row")
    for column, (name, series) in enumerate(grid.items()):
        axes[0, column].set_title(short(name))
        label_levels(axes[-1, column], x_key, x_levels)
        for index, rows in enumerate(series):
            cells = {x_levels.index(level): rows[rows[x_key] == level] for level in levels(rows[x_key])}
            x = [position + dodge(index, len(series)) for position in cells]
            for row, metric in enumerate(metrics):
                values = [over_repeats(cell, metric) for cell in cells.values()]
                plot_intervals(axes[row, column], x, values, index, is_ordered)
    for row, metric in enumerate(metrics):
        show_metric(
            axes[row, 0], metric, [y for ax in axes[row] for line in ax.lines for y in line.get_ydata()]
        )
    add_legend(figure, line_key, lines)
    return Chart(f"by_{key}", _caption(design, key, x_key, used), figure)


def _caption(design: Design, key: str, x_key: str, used: pd.DataFrame) -> str:
    others = [k for k in design.factors if k not in (key, x_key, "circuit") and used[k].nunique() > 1]
    text = f"The effect of {key}" + (f", averaged over {listing(others)}. " if others else ". ")
    if len(used) < len(design.main):
        text += f"From the {len(used):,} of {count(len(design.main), 'trial')} that form a grid for it. "
    return text + seeds_note(used)


def seeds_note(rows: pd.DataFrame) -> str:
    seeds = rows[REPEAT].nunique()
    return f"Bars are 95% intervals over {seeds} seeds." if seeds > 1 else "A single seed: no intervals."


def _contrast(key: str, groups: dict[str, pd.DataFrame]) -> str:
    """For each circuit, the best value against the worst, and whether that gap is more than noise."""
    sentences = []
    for name, group in groups.items():
        values = levels(group[key])
        table = group.groupby([REPEAT, group[key].map(values.index)])["val_accuracy"].mean().unstack()
        best, worst = table.mean().idxmax(), table.mean().idxmin()
        prefix = f"{name}: " if name else ""
        if best == worst:
            sentences.append(f"{prefix}no difference")
            continue
        # The extremes were picked after looking, so the interval is widened for every possible pair.
        pairs = len(values) * (len(values) - 1) / 2
        gap = mean_interval(table[best] - table[worst], level=1 - 0.05 / pairs)
        lead = f"{plain(values[best])} leads {plain(values[worst])} by {points(gap.estimate)[1:]} points"
        sentences.append(f"{prefix}{lead}{_judgement(gap)}")
    return f"Best against worst {key}, on validation. {'; '.join(sentences)}."


def _judgement(gap: Interval) -> str:
    if np.isnan(gap.low):
        return ", on a single seed"
    return f" [{points(gap.low)}, {points(gap.high)}]" + ("" if sign(gap) else ", within the noise")


def _scatter(design: Design, key: str) -> Chart:
    rows = design.main.dropna(subset=[key])
    values: list[Any] = levels(rows[key])
    is_continuous = len(values) > 6 and not isinstance(values[-1], str)
    groups = by_circuit(design, rows, [key])
    figure, axes = panels(1, len(_SHOWN), height=2.5)
    for ax, metric in zip(axes[0], _SHOWN, strict=True):
        for index, group in enumerate(groups.values()):
            x = group[key] if is_continuous else group[key].map(values.index) + 2 * dodge(index, len(groups))
            ax.plot(
                x.astype(float), group[metric], linestyle="none", alpha=0.55, mew=0, **series_style(index)
            )
        show_metric(ax, metric, rows[metric])
        if is_continuous:
            show_metric(ax, key, values, "x")
        else:
            label_levels(ax, key, values)
    add_legend(figure, "circuit", list(groups))
    caption = (
        f"Each trial against {key}. These trials form no grid, so other keys change along with it: "
        "a trend here need not be its effect."
    )
    return Chart(f"by_{key}", caption, figure)
