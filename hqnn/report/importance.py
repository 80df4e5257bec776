"""Which hyperparameters matter, and the strongest interactions."""

from collections.abc import Iterator
from math import isnan

import pandas as pd

from hqnn.report.blocks import Block, Chart, Section, Table, listing, percent
from hqnn.report.design import REPEAT, Design, levels
from hqnn.report.plotting import as_percent, label_levels, panels, series_style, short
from hqnn.report.ranking import configurations
from hqnn.report.variance import Term, complete_repeats, grid_terms, surrogate_terms
from hqnn.wording import count

_FEWEST_CONFIGURATIONS, _LEAST_FIT = 20, 0.2
_PAIRS_CHARTED, _PAIRS_MAPPED, _MOST_LEVELS = 5, 3, 8


def importance_section(design: Design) -> Section:
    varies = len(design.factors) > 1 and design.main["val_accuracy"].nunique() > 1
    return Section("What matters", list(_blocks(design)) if varies else [])


def _blocks(design: Design) -> Iterator[Block]:
    grid = design.main[:0] if design.samplers else complete_repeats(design.main, design.factors)
    if grid["val_accuracy"].nunique() > 1:
        terms = sorted(grid_terms(grid, design.factors), key=lambda term: -term.share)
        yield _grid_summary(terms, grid)
    else:
        configs = configurations(design.main)
        if len(configs) < _FEWEST_CONFIGURATIONS:
            yield f"These {len(configs)} configurations form no full grid, and are too few to rank keys."
            return
        terms, fit = surrogate_terms(configs, design.factors)
        terms.sort(key=lambda term: -term.share)
        source = (
            "The configurations form no full grid, so a random forest was fitted to them. "
            f"It accounts for {max(fit, 0):.0%} of the variation in those that it has not seen"
        )
        if fit < _LEAST_FIT:
            yield f"{source}: too little to tell any key's effect from noise."
            return
        yield f"{source}. The shares are the forest's, on an even grid: estimates, not tested against noise."
    yield _shares_chart(terms)
    if not grid.empty and (maps := _interaction_chart(terms, grid)):
        yield maps
    rows = [
        {"term": _name(term), "share": term.share, "p_value": term.p_value, "verdict": _verdict(term)}
        for term in terms
    ]
    caption = "Each key's and each pair's share of the variance, with p-values corrected by Holm's method."
    yield Table("importance", caption, rows, {"share": percent}, folded=True)


def _name(term: Term) -> str:
    return " × ".join(term.keys)


def _verdict(term: Term) -> str:
    if isnan(term.p_value):
        return "not tested"
    return "matters" if term.p_value < 0.05 else "within noise"


def _grid_summary(terms: list[Term], grid: pd.DataFrame) -> str:
    seeds = grid[REPEAT].nunique()
    rest = max(0.0, 1 - sum(term.share for term in terms))
    source = f"The grid is complete for {count(seeds, 'seed')}. "
    if seeds == 1:
        return (
            f"{source}The largest share of the variance in validation accuracy goes to {_name(terms[0])} "
            f"({terms[0].share:.0%}), but a single seed cannot tell an effect from noise."
        )
    real = [f"{_name(term)} ({percent(term.share)})" for term in terms if _verdict(term) == "matters"]
    idle = [_name(term) for term in terms if len(term.keys) == 1 and _verdict(term) != "matters"]
    if not real:
        return f"{source}The effect of every key and every pair is within the noise between seeds."
    return (
        f"{source}These exceed the noise between seeds, and have these shares of the variance in validation "
        f"accuracy: {listing(real)}. "
        + (f"Within the noise: {listing(idle)}. " if idle else "")
        + f"Seeds and interactions of three or more keys account for {rest:.0%}. "
        + "The test covers the seeds, and not the luck of the validation samples."
    )


def _shares_chart(terms: list[Term]) -> Chart:
    pairs = [term for term in terms if len(term.keys) == 2][:_PAIRS_CHARTED]
    shown = [term for term in terms if len(term.keys) == 1 or term in pairs][::-1]
    figure, ((axes,),) = panels(1, 1, height=0.25 * len(shown) + 0.2)
    colours = ["#bbbbbb" if _verdict(term) == "within noise" else series_style(0)["color"] for term in shown]
    bars = axes.barh([_name(term) for term in shown], [term.share for term in shown], color=colours)
    axes.bar_label(bars, [percent(term.share) for term in shown], padding=3)
    axes.margins(x=0.15, y=0.02)
    axes.set_xlabel("share of the variance in validation accuracy")
    axes.xaxis.set_major_formatter(as_percent)
    axes.yaxis.grid(False)
    note = " Grey bars are within the noise." if "#bbbbbb" in colours else ""
    return Chart("importance", f"Each key alone, and the strongest interactions of two.{note}", figure)


def _interaction_chart(terms: list[Term], grid: pd.DataFrame) -> Chart | None:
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
        grid.groupby([first, second], sort=False)["val_accuracy"]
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
                ax.text(column, row, f"{100 * value:.1f}", ha="center", va="center", color=colour)
        label_levels(ax, second, list(table.columns))
        ax.set_yticks(range(len(table)), [short(value) for value in table.index])
        ax.set(ylabel=first, xlim=(-0.5, table.shape[1] - 0.5))
        ax.grid(False)
    return Chart("interactions", "Mean validation accuracy (%) for the strongest interactions.", figure)
