"""The look that every figure shares. Figures are made without pyplot, so none needs a display."""

import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ensemble import Interval
from hqnn.report.blocks import plain
from hqnn.task import metric_of

# Okabe and Ito's colours, which colour-blind readers can tell apart; markers do it in grey print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_MARKERS = "os^DvPX*<"
_LONGEST_LABEL = 28
_CONTROLS = "controls"
_CONTROL_COLOURS = ("#222222", "#a0522d")
_DASHES = ((0, (6, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2.5, 2.5)))
# Of a two-column journal such as Physical Review.
COLUMN_INCHES, PAGE_INCHES = 3.4, 7.0
_MOST_STACKED = 4
_PANEL_INCHES = 1.4
_LETTERS_PER_INCH = 16
_RC = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "lines.markersize": 4.5,
    "lines.linewidth": 1.4,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.columnspacing": 1.2,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a user's dollar signs stay text
    "text.usetex": False,
}
_PARTS = {"train": "training", "val": "validation", "test": "test"}
_LABELS = {
    "trainer.lr": "learning rate",
    "trainer.batch_size": "batch size",
    "trainer.epochs": "epochs",
    "spearman": "Spearman correlation",
    "train_seconds": "training time (s)",
    "train_cpu_seconds": "training time (CPU s)",
    "circuit_executions": "circuit executions",
}


@contextmanager
def report_style() -> Iterator[None]:
    """Figures are to be both made and saved inside this."""
    with mpl.rc_context(_RC), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(rows: int, columns: int, height: float = 2.3, **sharing: Any) -> tuple[Figure, np.ndarray]:
    """A figure and its (rows, columns) array of axes."""
    figure = Figure(figsize=(min(10.0, 3.4 + 2.2 * columns), 0.7 + height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def series_style(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def short(value: Any) -> str:
    text = plain(value)
    return text if len(text) <= _LONGEST_LABEL else f"…{text[1 - _LONGEST_LABEL :]}"


def add_legend(figure: Figure, title: str, names: Sequence[Any], **look: Any) -> None:
    """One entry per series, in the order of `series_style`. `look` overrides that style."""
    if len(names) > 1:
        handles = [Line2D([], [], **series_style(index) | look) for index in range(len(names))]
        labels = [short(name) for name in names]
        _place_legend(figure, handles, labels, column_label(title))


def _place_legend(figure: Figure, handles: Sequence[Any], labels: Sequence[str], title: str) -> float:
    """The series go above the panels, and the controls below. Returns about its height, in inches."""
    widths = sorted((len(label) + 7 for label in labels), reverse=True)
    columns = max(1, int((np.cumsum(widths) <= _LETTERS_PER_INCH * figure.get_figwidth()).sum()))
    side: Any = "outside lower center" if title == _CONTROLS else "outside upper center"
    figure.legend(handles, labels, title=title or None, loc=side, ncols=columns)
    return 0.18 * (1.5 + math.ceil(len(labels) / columns))


def add_controls(figure: Figure, levels: Mapping[Axes, Mapping[str, float]], baseline: str) -> None:
    """A level line for each control. The `baseline` is left out where it would squeeze all else together."""
    lines: dict[str, Line2D] = {}
    for axes, values in levels.items():
        for index, (name, value) in enumerate(values.items()):
            if name != baseline:
                look: dict[str, Any] = {
                    "color": _CONTROL_COLOURS[index // len(_DASHES) % 2],
                    "ls": _DASHES[index % len(_DASHES)],
                }
                lines[name] = axes.axhline(value, lw=0.9, zorder=1.5, **look)
        low, high = axes.get_ylim()
        if low < values.get(baseline, np.nan) < high:
            lines[baseline] = axes.axhline(values[baseline], lw=2.5, color="#cccccc", zorder=1.4)
    if lines:
        _place_legend(figure, list(lines.values()), [short(name) for name in lines], _CONTROLS)
        figure.set_figheight(figure.get_figheight() + 0.5)


def fit_paper(figure: Figure) -> None:
    """Make it one column wide, with a row of panels stacked; or two columns, if the panels are too many."""
    axes, height = figure.axes, figure.get_figheight()
    rows, columns = axes[0].get_subplotspec().get_geometry()[:2]  # type: ignore[union-attr]
    is_stacked = rows == 1 and 1 < columns <= _MOST_STACKED
    figure.set_figwidth(COLUMN_INCHES if is_stacked or columns <= 2 else PAGE_INCHES)
    legends = 0.0
    for legend in list(figure.legends):
        legend.remove()
        labels = [text.get_text() for text in legend.get_texts()]
        legends += _place_legend(figure, legend.legend_handles, labels, legend.get_title().get_text())
    for each in axes:
        each.set_xlabel(textwrap.fill(each.get_xlabel(), 30))
        each.set_ylabel(textwrap.fill(each.get_ylabel(), 22))
    if is_stacked:
        places, height = figure.add_gridspec(columns, 1), legends
        for index, each in enumerate(axes):
            each.set_subplotspec(places[index])
            each.tick_params(labelleft=True)
            each.set_ylabel(each.get_ylabel() or axes[0].get_ylabel())
            slanted = [len(label.get_text()) for label in each.get_xticklabels() if label.get_rotation()]
            height += _PANEL_INCHES + 0.5 + 0.25 * bool(each.get_title()) + 0.035 * max(slanted, default=0)
    figure.set_figheight(height)


def plot_intervals(axes: Axes, x: Any, values: Sequence[Interval], index: int, joined: bool = True) -> None:
    estimate, low, high = np.array(values, dtype=float).reshape(-1, 3).T
    style = series_style(index)
    axes.plot(x, estimate, linestyle="-" if joined else "none", **style)
    axes.vlines(x, low, high, color=style["color"], linewidth=1, alpha=0.6)


def plot_points(axes: Axes, x: Any, y: Any, index: int) -> None:
    axes.plot(x, y, linestyle="none", alpha=0.6, mew=0, **series_style(index))


def dodge(index: int, series: int) -> float:
    """A sideways shift that keeps the series' intervals from hiding each other."""
    return (index - (series - 1) / 2) * min(0.08, 0.5 / series)


def label_levels(axes: Axes, key: str, values: Sequence[Any]) -> None:
    """Name the x positions 0, 1, 2, ... after a key's values."""
    labels = [short(value) for value in values]
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right"} if sum(map(len, labels)) > 26 else {}
    axes.set_xticks(range(len(labels)), labels, **slanted)
    axes.set(xlim=(-0.4, len(labels) - 0.6), xlabel=column_label(key))


def as_percent(fraction: float, _position: float) -> str:
    return f"{100 * fraction:.4g}%"


def column_label(column: str) -> str:
    """A key or a column in words."""
    name, _, condition = column.partition("/")
    if metric := metric_of(name):
        return f"{_PARTS[name.partition('_')[0]]} {metric.title}" + f" on {condition}" * bool(condition)
    return _LABELS.get(column) or re.sub(r"[._]", " ", column)


def show_metric(axes: Axes, column: str, values: Any, which: str = "y", prefix: str = "") -> None:
    """Label an axis: a metric in its own way, and `values` that span a factor of 20 on a log scale."""
    axis = axes.yaxis if which == "y" else axes.xaxis
    axis.set_label_text(prefix + column_label(column))
    if metric := metric_of(column):
        if metric.is_percentage:
            axis.set_major_formatter(as_percent)
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        if metric.perfect and which == "y" and axes.get_ylim()[1] > 1.01:
            axes.set_ylim(top=1.01)
    elif 0 < 20 * np.nanmin(values) < np.nanmax(values):
        axes.set(**{f"{which}scale": "log"})
        axes.set(**{f"{which}lim": (np.nanmin(values) / 1.6, np.nanmax(values) * 1.6)})
        few_decades = np.nanmax(values) < 100 * np.nanmin(values)
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if few_decades else (1,), numticks=6))
        axis.set_minor_locator(ticker.NullLocator())
        axis.set_major_formatter(ticker.EngFormatter(sep="") if np.nanmax(values) > 1e4 else "{x:g}")
    else:
        axis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
        if np.nanmax(values) > 1e4:
            axis.set_major_formatter(ticker.EngFormatter(sep=""))
