"""What a search aims at: a validation metric, perhaps beside costs. The test split decides nothing."""

from collections.abc import Sequence

import numpy as np

from hqnn.analysis.placement import Result
from hqnn.analysis.selection import Configuration, undominated
from hqnn.results.optuna.board import Direction
from hqnn.results.table import COSTS
from hqnn.task import Metric


def direction(metric: Metric) -> Direction:
    return "maximize" if metric.sign > 0 else "minimize"


def objectives(named: Sequence[str], metric: Metric) -> dict[str, Direction]:
    """By column. Of the names, whichever is not a cost stands for the problem's metric."""
    goals: list[tuple[str, Direction]] = [
        (name, "minimize") if name in COSTS else (metric.column("val"), direction(metric))
        for name in named or ["metric"]
    ]
    return dict(goals)


def values(configuration: Configuration[Result], columns: Sequence[str]) -> list[float]:
    def mean(column: str) -> float:
        return (
            configuration.mean(lambda each: each.value(column))
            if column in COSTS
            else configuration.validation
        )

    return [mean(column) for column in columns]


def pareto_front(
    ranking: Sequence[Configuration[Result]], goals: dict[str, Direction]
) -> list[Configuration[Result]]:
    """The configurations that no other matches in every objective and beats in one, in their order."""
    signs = [-1 if each == "maximize" else 1 for each in goals.values()]
    costs = np.array([values(configuration, list(goals)) for configuration in ranking]) * signs
    return [ranking[index] for index in undominated(costs)]
