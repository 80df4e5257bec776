"""One problem's complete candidates as a DataFrame, which the report's sections slice."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import methodcaller

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ensemble import Interval
from hqnn.analysis import Configuration, Measurement, Problem, Result, verdicts
from hqnn.analysis.answer import CONSTANT, Comparison
from hqnn.analysis.factors import levels
from hqnn.analysis.variance import REPEAT, SEEDS
from hqnn.report.plotting import add_controls
from hqnn.results.table import COSTS
from hqnn.task import metric_of

RESULT, REPEATS = "_result", "repeats"  # no config key has either name


class View:
    """
    Attributes:
        main: A row for each trial: its keys and metrics, its `RESULT`, its `SEEDS`, which name its split and
            repeat, and its `REPEAT`: the split if there are several, and else the same.
        train, val, test: The columns of the problem's metric.
        suffix: Tells the files of one problem from those of another.
    """

    def __init__(self, problem: Problem, suffix: str = "", controls: Sequence[Comparison] = ()) -> None:
        self.problem, self.design, self.metric, self.suffix = problem, problem.design, problem.metric, suffix
        self.factors, self.controls = problem.factors, controls
        self.train, self.val, self.test = map(self.metric.column, ("train", "val", "test"))
        self.main = self.frame([result for result in problem.candidates if result.is_complete])

    def frame(self, results: Sequence[Result]) -> pd.DataFrame:
        settings = pd.DataFrame([self.problem.shown(result) for result in results], dtype=object)
        metrics = pd.DataFrame([result.record.metrics for result in results], dtype=float)
        seeds = [repr((result.split, result.repeat)) for result in results]
        splits = [result.split for result in results]
        own = {
            RESULT: pd.Series(results, dtype=object),
            SEEDS: seeds,
            REPEAT: splits if len({*splits}) > 1 else seeds,
        }
        return pd.concat([settings, metrics.where(np.isfinite(metrics))], axis=1).assign(**own)

    @cached_property
    def gridded(self) -> pd.DataFrame:
        return self.main[self.main[RESULT].isin(set(self.problem.gridded))]

    def table(
        self, configurations: Iterable[Configuration[Result]], columns: Sequence[str] = ()
    ) -> pd.DataFrame:
        """A row for each configuration: its factors, and its means of the main columns and of these."""
        found = list(configurations)
        shown = [self.problem.shown(each.complete[0]) for each in found]
        settings = pd.DataFrame(
            [{key: each.get(key) for key in self.factors} for each in shown], dtype=object
        )
        means = [{REPEATS: len(each.complete), self.val: each.validation} for each in found]
        for column in (self.test, *COSTS, *columns):
            for row, each in zip(means, found, strict=True):
                row[column] = each.mean(methodcaller("value", column))
        return pd.concat([settings, pd.DataFrame(means)], axis=1)

    def by_circuit(self, rows: pd.DataFrame, keys: Sequence[str] = ()) -> dict[str, pd.DataFrame]:
        """`rows` by circuit if circuits were swept and are not among `keys`; else one nameless group."""
        if "circuit" not in self.factors or "circuit" in keys:
            return {"": rows}
        return {circuit: rows[rows["circuit"] == circuit] for circuit in levels(rows["circuit"])}

    def matched(self, rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
        """The rows whose other settings and seeds were run with every combination of `keys`.

        Averages of these differ by `keys` alone, even where cells failed or have yet to run.
        """
        rows = rows.dropna(subset=list(keys))
        others = [key for key in self.factors if key not in keys and rows[key].notna().all()]
        cell = pd.Series(rows.groupby(list(keys), sort=False).ngroup())
        present = cell.groupby(rows.groupby([*others, SEEDS], sort=False).ngroup()).transform("nunique")
        return rows[present == np.prod([rows[key].nunique() for key in keys])]

    def mark_controls(self, figure: Figure, panels: Iterable[tuple[Axes, str]]) -> str:
        """Draw the controls in the panels whose column is a held-out score. Returns a caption's sentence."""
        scores = {
            self.val: {each.name: each.validation for each in self.controls},
            self.test: {each.name: each.test.value for each in self.controls},
        }
        marks = {axes: scores[column] for axes, column in panels if column in scores}
        add_controls(figure, marks, CONSTANT)
        return " Level lines are the controls, as in their table." * (len(self.controls) > 1)

    def measure(self, rows: pd.DataFrame, part: str) -> list[Measurement]:
        return self.design.measure(rows[RESULT], part)

    def over_repeats(
        self, rows: pd.DataFrame, column: str, values: Iterable[float] | None = None
    ) -> Interval:
        """The mean of a column, or of `values` in its place, within what the column can be."""
        interval = self.problem.over_repeats(
            rows[RESULT], rows[column] if values is None else values
        ).interval()
        metric = metric_of(column)
        low = -np.inf if metric and metric.perfect and not metric.is_rate else 0.0
        return Interval(*np.clip(interval, low, (metric and metric.perfect) or np.inf).tolist())

    @cached_property
    def margin(self) -> float:
        return self.problem.margin(self.problem.chosen)


def times_differ(cells: Iterable[pd.DataFrame]) -> bool:
    """Whether their mean training times, by the clock and on the processor, differ by more than load can."""
    means = pd.DataFrame(cell.filter(["train_seconds", "train_cpu_seconds"]).mean() for cell in cells).dropna(
        axis=1
    )
    return not any(verdicts.load_could_explain(means[column].tolist()) for column in means)


def bars_note(rows: pd.DataFrame) -> str:
    repeats = rows[SEEDS].nunique()
    return (
        f"Bars are 95% intervals over {repeats} repeats." if repeats > 1 else "A single seed: no intervals."
    )
