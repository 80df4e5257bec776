"""The look that every figure shares. Figures are made without pyplot, so none needs a display."""

import warnings
from collections.abc import Iterator, Sequence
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
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a user's dollar signs stay text
    "text.usetex": False,
}
_PARTS = {"train": "training", "val": "validation", "test": "test"}
_COST_LABELS = {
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
        columns = max(1, int(11 * figure.get_figwidth() / (max(map(len, labels)) + 9)))
        figure.legend(handles, labels, title=title or None, loc="outside upper center", ncols=columns)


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
    axes.set(xlim=(-0.4, len(labels) - 0.6), xlabel=key)


def as_percent(fraction: float, _position: float) -> str:
    return f"{100 * fraction:.4g}%"


def column_label(column: str) -> str:
    if metric := metric_of(column):
        return f"{_PARTS[column.partition('_')[0]]} {metric.title}"
    return _COST_LABELS.get(column, column)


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
