"""The score and the training time against each swept key, split by circuit."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hqnn.analysis import estimate, verdicts
from hqnn.analysis.estimates import lead
from hqnn.analysis.factors import levels
from hqnn.analysis.variance import SEEDS
from hqnn.report.blocks import Block, Chart, Table
from hqnn.report.plotting import (
    add_legend,
    column_label,
    dodge,
    label_levels,
    panels,
    plot_intervals,
    plot_points,
    short,
    show_metric,
)
from hqnn.report.view import REPEATS, View, bars_note, times_differ
from hqnn.wording import count, listing

_MOST_PANELS, _MOST_LINES, _MOST_LEVELS = 4, 5, 16
_LOAD_NOTE = " Training times are left out: they differ by no more than the machine's load could explain."


def effects_blocks(view: View) -> list[Block]:
    blocks: list[Block] = []
    for key in view.factors:
        if key in view.main and view.main[key].nunique() > 1:
            groups = _comparable(view, [key])
            blocks += _averaged(view, key, groups) if groups else [_scatter(view, key)]
    if view.design.samplers and blocks:
        blocks.insert(
            0,
            f"A sampler ({listing(view.design.samplers)}) chose trials of this study. They are not "
            "spread evenly over the other keys, so they are shown one by one and never averaged.",
        )
    return blocks


def _cells(rows: pd.DataFrame, key: str) -> dict[Any, pd.DataFrame]:
    return {level: rows[rows[key] == level] for level in levels(rows[key])}


def _columns(view: View, key: str, groups: Iterable[pd.DataFrame]) -> list[str]:
    """The scores, and the time if `key` changes it beyond doubt."""
    has_effect = any(times_differ(_cells(group, key).values()) for group in groups)
    return [view.val, view.test, *["train_seconds"] * has_effect]


def _comparable(view: View, keys: Sequence[str]) -> dict[str, pd.DataFrame]:
    """By circuit, the trials to average for each combination of `keys`. Empty if too few form a grid."""
    rows = view.gridded.dropna(subset=list(keys))
    if not all(1 < rows[key].nunique() <= _MOST_LEVELS for key in keys):
        return {}
    groups = {name: view.matched(group, keys) for name, group in view.by_circuit(rows, keys).items()}
    groups = {name: group for name, group in groups.items() if group[keys[0]].nunique() > 1}
    return groups if 3 * sum(map(len, groups.values())) >= len(rows) else {}


def _averaged(view: View, key: str, groups: dict[str, pd.DataFrame]) -> Iterator[Block]:
    columns = _columns(view, key, groups.values())
    yield effect_chart(view, key, columns)
    if contrasts := list(_contrasts(view, key, groups)):
        caption = f"The best value of {key} against the worst: its lead in {column_label(view.val)}."
        yield Table(f"gap_{key}{view.suffix}", caption, contrasts, {"gap": view.metric.show_lead})
    rows = [
        ({"circuit": name} if name else {})
        | {key: level, "trials": len(cell), REPEATS: cell[SEEDS].nunique()}
        | {column: view.over_repeats(cell, column) for column in (view.train, *columns)}
        for name, group in groups.items()
        for level, cell in _cells(group, key).items()
    ]
    yield Table(
        f"by_{key}{view.suffix}", f"Means by {key}, with 95% intervals over repeats.", rows, folded=True
    )


def effect_chart(view: View, key: str, metrics: Sequence[str]) -> Chart:
    """One line per value of `key` against depth, in a panel per circuit; failing that, against `key`."""
    deep = (
        "layers" in view.factors
        and key not in ("layers", "circuit")
        and view.gridded[key].nunique() <= _MOST_LINES
    )
    groups = _comparable(view, [key, "layers"]) if deep else {}
    if 0 < len(groups) <= _MOST_PANELS:
        x_key, line_key = "layers", key
        lines = levels(pd.concat(groups.values())[key])
        grid = {name: [group[group[key] == line] for line in lines] for name, group in groups.items()}
    else:
        groups = _comparable(view, [key])
        x_key, line_key, lines = key, "circuit", list(groups)
        grid = {"": list(groups.values())}
    used = pd.concat(groups.values())
    x_levels = levels(used[x_key])
    is_ordered = not isinstance(x_levels[0], str) and not x_key.endswith(".seed")

    if side_by_side := len(grid) == 1:
        figure, across = panels(1, len(metrics), height=2.3)
        axes = across.T
    else:
        figure, axes = panels(len(metrics), len(grid), height=2.0, sharex=True, sharey="row")
    for column, (name, series) in enumerate(grid.items()):
        axes[0, column].set_title(short(name))
        for ax in axes[:, column] if side_by_side else axes[-1:, column]:
            label_levels(ax, x_key, x_levels)
        for index, rows in enumerate(series):
            cells = {x_levels.index(level): rows[rows[x_key] == level] for level in levels(rows[x_key])}
            x = [position + dodge(index, len(series)) for position in cells]
            for row, metric in enumerate(metrics):
                values = [view.over_repeats(cell, metric) for cell in cells.values()]
                plot_intervals(axes[row, column], x, values, index, is_ordered)
    note = view.mark_controls(
        figure, [(ax, metric) for row, metric in zip(axes, metrics, strict=True) for ax in row]
    )
    for row, metric in enumerate(metrics):
        show_metric(
            axes[row, 0], metric, [y for ax in axes[row] for line in ax.lines for y in line.get_ydata()]
        )
    add_legend(figure, line_key, lines)
    return Chart(
        f"by_{key}{view.suffix}",
        _caption(view, key, x_key, used) + note + _LOAD_NOTE * ("train_seconds" not in metrics),
        figure,
    )


def _caption(view: View, key: str, x_key: str, used: pd.DataFrame) -> str:
    others = [k for k in view.factors if k not in (key, x_key, "circuit") and used[k].nunique() > 1]
    text = f"The effect of {key}" + (f", averaged over {listing(others)}. " if others else ". ")
    if len(used) < len(view.main):
        text += f"From the {len(used):,} of {count(len(view.main), 'trial')} that form a grid for it. "
    return text + bars_note(used)


def _contrasts(view: View, key: str, groups: dict[str, pd.DataFrame]) -> Iterator[dict[str, Any]]:
    """For each circuit, the best value against the worst, and whether the gap exceeds the noise."""
    for name, group in groups.items():
        cells = {level: view.measure(rows, "val") for level, rows in _cells(group, key).items()}
        order = sorted(cells, key=lambda level: view.metric.sign * estimate(view.metric, cells[level]).value)
        worst, best = order[0], order[-1]
        # The extremes were picked after looking, so the interval is widened for every possible pair.
        level = verdicts.shared_level(math.comb(len(cells), 2))
        gap = lead(view.metric, cells[best], cells[worst]).interval(level)
        place = {"circuit": name} if name else {}
        yield place | {
            "best": best,
            "worst": worst,
            "gap": gap,
            "verdict": verdicts.verdict(gap, view.margin),
        }


def _scatter(view: View, key: str) -> Chart:
    rows = view.main.dropna(subset=[key])
    values: list[Any] = levels(rows[key])
    is_continuous = len(values) > 6 and not isinstance(values[-1], str)
    groups = view.by_circuit(rows, [key])
    thirds = np.array_split(np.argsort(rows[key].map(values.index).to_numpy(int), kind="stable"), 3)
    timed = [rows.iloc[third] for third in thirds] if is_continuous else _cells(rows, key).values()
    columns = [view.val, view.test, *["train_seconds"] * times_differ(timed)]
    figure, axes = panels(1, len(columns), height=2.5)
    for ax, metric in zip(axes[0], columns, strict=True):
        for index, group in enumerate(groups.values()):
            x = group[key] if is_continuous else group[key].map(values.index) + 2 * dodge(index, len(groups))
            plot_points(ax, x.astype(float), group[metric], index)
    note = view.mark_controls(figure, zip(axes[0], columns, strict=True))
    for ax, metric in zip(axes[0], columns, strict=True):
        show_metric(ax, metric, rows[metric])
        if is_continuous:
            show_metric(ax, key, values, "x")
        else:
            label_levels(ax, key, values)
    add_legend(figure, "circuit", list(groups), linestyle="none")
    caption = (
        f"Each trial against {key}. These trials form no grid, so other keys change along with it: "
        "a trend here need not be its effect."
    )
    return Chart(f"by_{key}{view.suffix}", caption + note + _LOAD_NOTE * (len(columns) == 2), figure)
