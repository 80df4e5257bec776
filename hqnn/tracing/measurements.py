"""PennyLane measurements as settings: sets of readings that one execution of the circuit gives."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import pi
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane.measurements import (
    DensityMatrixMP,
    ExpectationMP,
    MeasurementProcess,
    MutualInfoMP,
    ProbabilityMP,
    PurityMP,
    StateMP,
    VarianceMP,
    VnEntropyMP,
)
from torch import Tensor

from hqnn.engine.circuit import Angle, Gate
from hqnn.errors import UnsupportedCircuitError
from hqnn.tracing.mixing import Mixing, StateView, WeightedSums
from hqnn.tracing.observables import Basis, Term, basis_of, entry_terms, is_matrix, mean_terms, moment_terms

Labels = tuple[Any, ...]

_OF_THE_STATE = (StateMP, DensityMatrixMP, PurityMP, VnEntropyMP, MutualInfoMP)
_MOST_MATRIX_WIRES = 10
_MOST_TOMOGRAPHY_WIRES = 3  # without the state, a density matrix takes 3^wires / 2 settings


@dataclass
class Setting:
    basis: dict[Hashable, Any] = field(default_factory=dict)
    parities: list[Labels] = field(default_factory=list)
    marginals: list[Labels] = field(default_factory=list)
    turns: dict[tuple[Gate, ...], None] = field(default_factory=dict)
    gives_state: bool = False

    def rotations(self) -> list[Gate]:
        """The gates that turn each wire's basis into Z."""
        turns: dict[str, Any] = {"X": ("RY", -pi / 2), "Y": ("RX", pi / 2)}
        wires: list[Any] = [wire for wire, letter in self.basis.items() if letter in turns]
        own = [Gate(turns[self.basis[w]][0], (w,), Angle(turns[self.basis[w]][1])) for w in wires]
        return own + [gate for gates in self.turns for gate in gates]


class Readout(NamedTuple):
    settings: list[Setting]
    mixing: Mixing | None  # None where the settings' readings, side by side, are the outputs
    shapes: list[tuple[int, ...]]  # of each measurement's result for one input
    coefficients: list[Tensor]  # what `mixing` needs of each call
    matrices: list[Tensor]


class _Placed(NamedTuple):
    """A reading that is added to the sums from `target` on, or with `values` to that one alone."""

    target: int
    setting: int
    is_marginal: bool
    place: int
    weight: float
    values: np.ndarray | None


def plan_readout(
    measurements: Sequence[MeasurementProcess],
    all_wires: Labels,
    touched: set[Hashable],
    has_shots: bool,
    on_state: bool,
) -> Readout:
    """Group the measurements greedily into settings whose bases agree wire by wire.

    `touched` are the wires of the gates. With `on_state`, there may be a setting that gives the state.
    """
    plan, shapes = _Plan(), list[tuple[int, ...]]()
    viewed: list[tuple[MeasurementProcess, int]] = []
    for measurement in measurements:
        kind, size = type(measurement), 2 ** len(measurement.wires or all_wires)
        shapes.append({ProbabilityMP: (size,), StateMP: (size,), DensityMatrixMP: (size, size)}.get(kind, ()))
        if on_state and _needs_the_state(measurement):
            viewed.append((measurement, plan.n_outputs))
        elif kind is ProbabilityMP:
            plan.add_marginal(
                basis_of(measurement) if measurement.wires else Basis(dict.fromkeys(all_wires, "Z"))
            )
        elif kind is ExpectationMP:
            plan.add_output(mean_terms(measurement))
        elif kind is DensityMatrixMP and not has_shots and len(measurement.wires) <= _MOST_TOMOGRAPHY_WIRES:
            for terms in entry_terms(measurement.wires):
                plan.add_output(terms)
        elif kind is VarianceMP:
            mean, square = moment_terms(measurement, has_shots)
            plan.means.append((plan.n_outputs, mean))
            plan.add_output(square)
        else:
            needs = " It needs backend=native, exact gradients, and no shots or channels."
            name = str(measurement).partition("(")[0]
            raise UnsupportedCircuitError(
                f"The measurement {name} cannot be run.{needs * (kind in _OF_THE_STATE)}"
            )
    read = {wire for measurement, _ in viewed for wire in measurement.wires or all_wires}
    return plan.finish(shapes, viewed, tuple(wire for wire in all_wires if wire in touched or wire in read))


def _needs_the_state(measurement: MeasurementProcess) -> bool:
    if type(measurement) in (ExpectationMP, VarianceMP) and measurement.obs is not None:
        return len(measurement.wires) <= _MOST_MATRIX_WIRES and is_matrix(measurement.obs)
    return type(measurement) in _OF_THE_STATE


class _Plan:
    def __init__(self) -> None:
        self.n_outputs = 0
        self.means: list[tuple[int, list[Term]]] = []  # of variances, each with its output
        self._settings: list[Setting] = []
        self._placed: list[_Placed] = []
        self._constants: list[tuple[int, float]] = []
        self._scaled: list[tuple[int, Term]] = []

    def add_marginal(self, basis: Basis) -> None:
        self._placed.append(_Placed(self.n_outputs, *self._place(basis, True), 1.0, None))
        self.n_outputs += 2 ** len(basis.letters)

    def add_output(self, terms: list[Term]) -> None:
        self._add_sum(self.n_outputs, terms)
        self.n_outputs += 1

    def _add_sum(self, target: int, terms: list[Term]) -> None:
        for term in terms:
            if isinstance(term.coefficient, Tensor):
                self._scaled.append((target, term))
            elif term.basis.letters:
                reading = self._place(term.basis, term.values is not None)
                self._placed.append(_Placed(target, *reading, term.coefficient, term.values))
            else:
                self._constants.append((target, term.coefficient))

    def _place(self, basis: Basis, is_marginal: bool) -> tuple[int, bool, int]:
        settings, word = self._settings, basis.letters
        fits = (all(s.basis.get(wire, letter) == letter for wire, letter in word.items()) for s in settings)
        index = next((i for i, fit in enumerate(fits) if fit), len(settings))
        if index == len(settings):
            settings.append(Setting())
        settings[index].basis.update(word)
        settings[index].turns[basis.turns] = None
        readings = settings[index].marginals if is_marginal else settings[index].parities
        if tuple(word) not in readings:
            readings.append(tuple(word))
        return index, is_marginal, readings.index(tuple(word))

    def finish(
        self, shapes: list[tuple[int, ...]], viewed: list[tuple[MeasurementProcess, int]], state_wires: Labels
    ) -> Readout:
        for target, (_, terms) in enumerate(self.means, self.n_outputs):
            self._add_sum(target, terms)
        n_sums = self.n_outputs + len(self.means)
        for target, (_, term) in enumerate(self._scaled, n_sums):
            self._add_sum(target, [term._replace(coefficient=1.0)])
        if not (self._settings or viewed):
            raise UnsupportedCircuitError("The QNode measures nothing but the identity.")
        sources, targets, weights, n_readings = self._arrays()
        constant = np.zeros(n_sums + len(self._scaled))
        for index, value in self._constants:
            constant[index] += value
        in_order = np.array_equal(sources, np.arange(n_readings)) and np.array_equal(sources, targets)
        in_order &= n_readings == len(constant)
        if in_order and (weights == 1).all() and not (constant.any() or self.means or self._scaled or viewed):
            return Readout(self._settings, None, shapes, [], [])
        if viewed:
            basis = dict.fromkeys(state_wires, "Z")
            self._settings.append(Setting(basis, marginals=[state_wires], gives_state=True))
        mixing = Mixing(
            WeightedSums(sources, targets, weights, constant) if self.n_outputs else None,
            self.n_outputs,
            torch.tensor([output for output, _ in self.means], dtype=torch.int64),
            torch.tensor([target for target, _ in self._scaled], dtype=torch.int64),
            tuple(_view(measurement, place, state_wires) for measurement, place in viewed),
            len(state_wires),
        )
        coefficients: list[Any] = [term.coefficient for _, term in self._scaled]
        with qml.QueuingManager.stop_recording():
            matrices = [torch.as_tensor(each.obs.matrix()) for each, _ in viewed if each.obs is not None]
        return Readout(self._settings, mixing, shapes, coefficients, matrices)

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """The source, target and weight of each term of the sums, and the number of readings."""
        sizes = [[1] * len(s.parities) + [2 ** len(wires) for wires in s.marginals] for s in self._settings]
        first_of_setting = np.cumsum([0, *map(sum, sizes)])
        sources, targets, weights = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], [np.zeros(0)]
        for target, setting, is_marginal, place, weight, values in self._placed:
            place += is_marginal * len(self._settings[setting].parities)
            outcomes = np.arange(sizes[setting][place]) if values is None else values.nonzero()[0]
            sources.append(first_of_setting[setting] + sum(sizes[setting][:place]) + outcomes)
            targets.append(target + outcomes * (values is None))
            weights.append(weight * (np.ones(len(outcomes)) if values is None else values[outcomes]))
        return np.concatenate(sources), np.concatenate(targets), np.concatenate(weights), first_of_setting[-1]


def _view(measurement: MeasurementProcess, place: int, state_wires: Labels) -> StateView:
    axis = {wire: index for index, wire in enumerate(state_wires)}
    axes = tuple(axis[wire] for wire in measurement.wires or state_wires)
    with qml.QueuingManager.stop_recording():
        bare = measurement.map_wires(axis) if measurement.obs is None else type(measurement)()
    return StateView(bare, axes, place)
