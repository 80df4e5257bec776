"""Which hyperparameters matter, and the strongest interactions."""

from collections.abc import Iterator
from math import isnan

import pandas as pd

from hqnn.analysis.estimates import overlap_term
from hqnn.analysis.factors import levels
from hqnn.analysis.variance import REPEAT, Term, complete_repeats, grid_terms, surrogate_terms
from hqnn.report.blocks import Block, Chart, Table, percent
from hqnn.report.plotting import as_percent, column_label, label_levels, panels, series_style, short
from hqnn.report.view import RESULT, View
from hqnn.wording import count, listing

_FEWEST_CONFIGURATIONS, _LEAST_FIT = 20, 0.2
_PAIRS_CHARTED, _PAIRS_MAPPED, _MOST_LEVELS = 5, 3, 8


def importance_blocks(view: View) -> Iterator[Block]:
    if len(view.factors) < 2 or view.main[view.val].nunique() < 2:
        return
    grid = view.main[:0] if view.design.samplers else complete_repeats(view.main, view.factors)
    if grid[view.val].nunique() > 1:
        overlap = overlap_term({each.split: view.problem.test_rows(each) for each in grid[RESULT]}.values())
        terms = sorted(grid_terms(grid, view.factors, view.val, overlap), key=lambda term: -term.share)
        yield _grid_summary(view, terms, grid)
    else:
        configs = view.table(view.problem.ranking)
        if len(configs) < _FEWEST_CONFIGURATIONS:
            yield f"These {len(configs)} configurations form no full grid, and are too few to rank keys."
            return
        terms, fit = surrogate_terms(configs, view.factors, view.val)
        terms.sort(key=lambda term: -term.share)
        source = (
            "The configurations form no full grid, so a random forest was fitted to them. "
            f"It accounts for {max(fit, 0):.0%} of the variation in those that it has not seen"
        )
        if fit < _LEAST_FIT:
            yield f"{source}: too little to tell any key's effect from noise."
            return
        yield f"{source}. The shares are the forest's, on an even grid: estimates, not tested against noise."
    yield _shares_chart(view, terms)
    if not grid.empty and (maps := _interaction_chart(view, terms, grid)):
        yield maps
    rows = [
        {"term": _name(term), "share": term.share, "p_value": term.p_value, "verdict": _verdict(term)}
        for term in terms
    ]
    caption = "Each key's and each pair's share of the variance, with p-values corrected by Holm's method."
    yield Table(f"importance{view.suffix}", caption, rows, {"share": percent}, folded=True)


def _name(term: Term) -> str:
    return " × ".join(term.keys)


def _verdict(term: Term) -> str:
    if isnan(term.p_value):
        return "not tested"
    return "matters" if term.p_value < 0.05 else "within noise"


def _grid_summary(view: View, terms: list[Term], grid: pd.DataFrame) -> str:
    seeds = grid[REPEAT].nunique()
    rest = max(0.0, 1 - sum(term.share for term in terms))
    source = f"The grid is complete for {count(seeds, 'repeat')}. "
    if seeds == 1:
        return (
            f"{source}The largest share of the variance in {column_label(view.val)} goes to "
            f"{_name(terms[0])} ({terms[0].share:.0%}), but a single seed cannot tell an effect from noise."
        )
    real = [f"{_name(term)} ({percent(term.share)})" for term in terms if _verdict(term) == "matters"]
    idle = [_name(term) for term in terms if len(term.keys) == 1 and _verdict(term) != "matters"]
    if not real:
        return f"{source}The effect of every key and every pair is within the noise between repeats."
    return (
        f"{source}These exceed the noise between repeats, and have these shares of the variance in "
        f"{column_label(view.val)}: {listing(real)}. "
        + (f"Within the noise: {listing(idle)}. " if idle else "")
        + f"Repeats and interactions of three or more keys account for {rest:.0%}. "
        + "The test covers the repeats, and not the luck of the validation samples."
    )


def _shares_chart(view: View, terms: list[Term]) -> Chart:
    pairs = [term for term in terms if len(term.keys) == 2][:_PAIRS_CHARTED]
    shown = [term for term in terms if len(term.keys) == 1 or term in pairs][::-1]
    figure, ((axes,),) = panels(1, 1, height=0.25 * len(shown) + 0.2)
    colours = ["#bbbbbb" if _verdict(term) == "within noise" else series_style(0)["color"] for term in shown]
    bars = axes.barh([_name(term) for term in shown], [term.share for term in shown], color=colours)
    axes.bar_label(bars, [percent(term.share) for term in shown], padding=3)
    axes.margins(x=0.15, y=0.02)
    axes.set_xlabel(f"share of the variance in {column_label(view.val)}")
    axes.xaxis.set_major_formatter(as_percent)
    axes.yaxis.grid(False)
    note = " Grey bars are within the noise." if "#bbbbbb" in colours else ""
    return Chart(
        f"importance{view.suffix}", f"Each key alone, and the strongest interactions of two.{note}", figure
    )


def _interaction_chart(view: View, terms: list[Term], grid: pd.DataFrame) -> Chart | None:
    pairs = [
        term.keys
        for term in terms
        if len(term.keys) == 2
        and _verdict(term) != "within noise"
        and all(1 < grid[key].nunique() <= _MOST_LEVELS for key in term.keys)
    ][:_PAIRS_MAPPED]
    if not pairs:
        return None
    means = [
        grid.groupby([first, second], sort=False)[view.val]
        .mean()
        .unstack(sort=False)
        .loc[levels(grid[first]), levels(grid[second])]
        for first, second in pairs
    ]
    low, high = min(table.min(axis=None) for table in means), max(table.max(axis=None) for table in means)
    figure, axes = panels(1, len(pairs), height=2.0)
    for ax, (first, second), table in zip(axes[0], pairs, means, strict=True):
        ax.imshow(table.to_numpy(dtype=float), cmap="Blues", vmin=low, vmax=high, aspect="auto")
        for row, values in enumerate(table.to_numpy()):
            for column, value in enumerate(values):
                colour = "white" if value > low + 0.6 * (high - low) else "black"
                ax.text(
                    column,
                    row,
                    view.metric.show(value).removesuffix("%"),
                    ha="center",
                    va="center",
                    color=colour,
                )
        label_levels(ax, second, list(table.columns))
        ax.set_yticks(range(len(table)), [short(value) for value in table.index])
        ax.set(ylabel=first, xlim=(-0.5, table.shape[1] - 0.5))
        ax.grid(False)
    return Chart(
        f"interactions{view.suffix}", f"Mean {column_label(view.val)} for the strongest interactions.", figure
    )
