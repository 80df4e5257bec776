"""Accuracy and training time against each swept key, split by circuit."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from hqnn.report.blocks import Block, Chart, Section, Table, listing, points
from hqnn.report.design import REPEAT, TASK, Design, levels
from hqnn.report.plotting import (
    add_legend,
    dodge,
    label_levels,
    panels,
    plot_intervals,
    plot_points,
    short,
    show_metric,
)
from hqnn.report.uncertainty import gain_interval, judge_gain, over_repeats, read_outcomes, seeds_note
from hqnn.wording import count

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


def _comparable(design: Design, keys: Sequence[str]) -> dict[str, pd.DataFrame]:
    """By circuit, the trials to average for each combination of `keys`. Empty if too few form a grid."""
    rows = design.gridded.dropna(subset=list(keys))
    if not all(1 < rows[key].nunique() <= _MOST_LEVELS for key in keys):
        return {}
    groups = {name: design.matched(group, keys) for name, group in design.by_circuit(rows, keys).items()}
    groups = {name: group for name, group in groups.items() if group[keys[0]].nunique() > 1}
    return groups if 3 * sum(map(len, groups.values())) >= len(rows) else {}


def _averaged(design: Design, key: str, groups: dict[str, pd.DataFrame]) -> Iterator[Block]:
    yield effect_chart(design, key)
    if contrasts := list(_contrasts(design, key, groups)):
        caption = f"The best value of {key} against the worst, in points of validation accuracy."
        yield Table(f"gap_{key}", caption, contrasts, {"gap": points})
    rows = [
        ({"circuit": name} if name else {})
        | {key: level, "trials": len(cell), "seeds": cell[REPEAT].nunique()}
        | {metric: over_repeats(cell, metric) for metric in ("train_accuracy", *_SHOWN)}
        for name, group in groups.items()
        for level in levels(group[key])
        for cell in [group[group[key] == level]]
    ]
    yield Table(f"by_{key}", f"Means by {key}, with 95% intervals over seeds.", rows, folded=True)


def effect_chart(design: Design, key: str, metrics: Sequence[str] = _SHOWN) -> Chart:
    """One line per value of `key` against depth, in a panel per circuit; failing that, against `key`."""
    deep = (
        "layers" in design.factors
        and key not in ("layers", "circuit")
        and design.gridded[key].nunique() <= _MOST_LINES
    )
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


def _contrasts(design: Design, key: str, groups: dict[str, pd.DataFrame]) -> Iterator[dict[str, Any]]:
    """For each circuit and task, the best value against the worst, and whether the gap exceeds the noise."""
    for name, group in groups.items():
        for task, rows in group.groupby(TASK):
            cells = {level: rows[rows[key] == level] for level in levels(rows[key])}
            order = sorted(cells, key=lambda level: over_repeats(cells[level], "val_accuracy").estimate)
            worst, best = order[0], order[-1]
            first, second = (read_outcomes(design, cells[level], "val") for level in (best, worst))
            gains = [first[repeat] - second[repeat] for repeat in first if repeat in second]
            if best == worst or not gains or any(gain.hasnans for gain in gains):
                continue  # the key changes the validation samples themselves
            # The extremes were picked after looking, so the interval is widened for every possible pair.
            gap = gain_interval(gains, level=1 - 0.05 / math.comb(len(cells), 2))
            place = {column: text for column, text in (("task", task), ("circuit", name)) if text}
            verdict = judge_gain(gap, len(gains), "better", "worse")
            yield place | {"best": best, "worst": worst, "gap": gap, "verdict": verdict}


def _scatter(design: Design, key: str) -> Chart:
    rows = design.main.dropna(subset=[key])
    values: list[Any] = levels(rows[key])
    is_continuous = len(values) > 6 and not isinstance(values[-1], str)
    groups = design.by_circuit(rows, [key])
    figure, axes = panels(1, len(_SHOWN), height=2.5)
    for ax, metric in zip(axes[0], _SHOWN, strict=True):
        for index, group in enumerate(groups.values()):
            x = group[key] if is_continuous else group[key].map(values.index) + 2 * dodge(index, len(groups))
            plot_points(ax, x.astype(float), group[metric], index)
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
    return Chart(f"by_{key}", caption, figure)
