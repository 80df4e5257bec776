"""Optuna's samplers, on a study in memory: the trial folders are what lasts."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from hqnn.analysis.objectives import Direction
from hqnn.errors import UserError
from hqnn.sweep.composing.space import Axis, Cell, count_cells

Point = dict[str, Any]  # a cell as Optuna sees it: numbers, and positions in lists

_REPEATS_BEFORE_CHANCE = 20
_SLOW_REPEATS_BEFORE_CHANCE = 2  # a Gaussian process takes long to answer, and answers the same


def build(part: str, options: dict[str, Any]) -> Any:
    """The sampler or pruner that `hydra.sweeper.<part>` describes."""
    arguments = {key: value for key, value in options.items() if key != "_target_"}
    try:
        return resolve_name(options["_target_"])(**arguments)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UserError(f"hydra.sweeper.{part} cannot be made from {options}: {error}") from None


class Proposer:
    """Asks a sampler for points that it has not proposed before."""

    def __init__(
        self, axes: Sequence[Axis], sampler: dict[str, Any], directions: Sequence[Direction]
    ) -> None:
        self._axes = {axis.name: _ordered(axis) for axis in axes}
        self._distributions = {name: _distribution(axis) for name, axis in self._axes.items()}
        self.size = count_cells(axes)
        self._seen: set[tuple[Any, ...]] = set()
        self._chance = optuna.samplers.RandomSampler(seed=sampler.get("seed"))
        self._study = optuna.create_study(sampler=build("sampler", sampler), directions=directions)
        if len(directions) > 1 and isinstance(self._study.sampler, optuna.samplers.CmaEsSampler):
            raise UserError(
                "hydra/sweeper/sampler=cmaes takes one objective. For several use nsgaii, tpe or gp."
            )

    def propose(self) -> optuna.Trial | None:
        """A new point, or None when all have been proposed."""
        if len(self._seen) >= self.size:
            return None
        is_slow = isinstance(self._study.sampler, optuna.samplers.GPSampler)
        for _ in range(_SLOW_REPEATS_BEFORE_CHANCE if is_slow else _REPEATS_BEFORE_CHANCE):
            asked = self._study.ask(self._distributions)
            if self._is_new(asked.params):
                return self._keep(asked)
            self.report(asked, None)
        # The sampler has settled. Finding the last few points by chance takes about `size` draws each.
        frozen = optuna.trial.create_trial(state=TrialState.RUNNING)
        while True:
            point = {
                name: self._chance.sample_independent(self._study, frozen, name, distribution)
                for name, distribution in self._distributions.items()
            }
            if self._is_new(point):
                return self.adopt(point)

    def adopt(self, point: Point) -> optuna.Trial:
        """Take a point as if the sampler had proposed it."""
        self._study.enqueue_trial(point)
        return self._keep(self._study.ask(self._distributions))

    def report(self, asked: optuna.Trial, values: Sequence[float] | None) -> None:
        """Tell the sampler a point's objectives. It ignores a point that has none."""
        self._study.tell(asked, values, TrialState.COMPLETE if values else TrialState.FAIL)

    def cell(self, point: Point) -> Cell:
        return {
            axis.key: point[name] if _is_direct(axis) else axis.values[point[name]]
            for name, axis in self._axes.items()
        }

    def _is_new(self, point: Point) -> bool:
        return tuple(point[name] for name in self._axes) not in self._seen

    def _keep(self, asked: optuna.Trial) -> optuna.Trial:
        self._seen.add(tuple(asked.params[name] for name in self._axes))
        return asked


def _is_direct(axis: Axis) -> bool:
    """Whether Optuna draws the value itself, not its position in a list."""
    return axis.interval is not None or (isinstance(axis.values, range) and axis.values.step == 1)


def _is_numeric(axis: Axis) -> bool:
    return isinstance(axis.values, range) or all(type(value) in (int, float) for value in axis.values)


def _ordered(axis: Axis) -> Axis:
    is_list = isinstance(axis.values, list) and _is_numeric(axis)
    return Axis(axis.key, sorted(axis.values)) if is_list else axis


def _distribution(axis: Axis) -> BaseDistribution:
    if axis.interval:
        return FloatDistribution(*axis.interval, log=axis.log)
    if _is_direct(axis):
        return IntDistribution(axis.values[0], axis.values[-1], log=axis.log)
    # qubits=4,9,16 has an order, which samplers can use; CMA-ES and QMC can use nothing else.
    if _is_numeric(axis):
        return IntDistribution(0, len(axis.values) - 1)
    return CategoricalDistribution(range(len(axis.values)))
