"""PennyLane measurements as settings: sets of readings that one execution of the circuit gives."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import pi
from typing import Any, NamedTuple

import numpy as np
import torch
from pennylane.measurements import ExpectationMP, MeasurementProcess, ProbabilityMP
from torch import Tensor

from hqnn.engine.circuit import Angle, Gate, squared_norms
from hqnn.engine.derivatives import is_differentiated
from hqnn.errors import UnsupportedCircuitError

Labels = tuple[Any, ...]


@dataclass
class Setting:
    basis: dict[Hashable, str] = field(default_factory=dict)
    parities: list[Labels] = field(default_factory=list)
    marginals: list[Labels] = field(default_factory=list)

    def rotations(self) -> list[Gate]:
        """The gates that turn each wire's basis into Z."""
        turns: dict[str, Any] = {"X": ("RY", -pi / 2), "Y": ("RX", pi / 2)}
        wires: list[Any] = [wire for wire, letter in self.basis.items() if letter in turns]
        return [Gate(turns[self.basis[w]][0], (w,), Angle(turns[self.basis[w]][1])) for w in wires]


class Mixing(NamedTuple):
    """Each output is its constant plus a weighted sum of readings, one entry of the other arrays per term."""

    constant: Tensor | None  # the weight of the identity, whose expectation is the state's squared norm
    n_outputs: int
    output: Tensor
    reading: Tensor
    weight: Tensor

    def __call__(self, readings: Tensor, amplitudes: Tensor | None) -> Tensor:
        terms = readings[:, self.reading] * self.weight.to(readings)
        outputs = readings.new_zeros(len(readings), self.n_outputs)
        if self.constant is not None:
            norms = 1 if amplitudes is None else squared_norms(amplitudes)
            outputs = outputs + norms * self.constant.to(readings)
        return outputs.index_add(1, self.output.to(readings.device), terms)


class Readout(NamedTuple):
    settings: list[Setting]
    mixing: Mixing | None  # None where the settings' readings, side by side, are the outputs
    widths: list[int]  # outputs per measurement


def plan_readout(measurements: Sequence[MeasurementProcess], all_wires: Labels) -> Readout:
    """Group the measurements greedily into settings whose bases agree wire by wire."""
    settings: list[Setting] = []
    terms: list[tuple[int, int, bool, int, float]] = []  # measurement, setting, is marginal, place, weight
    constants, widths = [], []
    for index, measurement in enumerate(measurements):
        is_marginal = (
            isinstance(measurement, ProbabilityMP) and measurement.obs is None and measurement.mv is None
        )
        if is_marginal:
            words = [(dict.fromkeys(measurement.wires or all_wires, "Z"), 1.0)]
        else:
            words = _pauli_words(measurement)
        widths.append(2 ** len(words[0][0]) if is_marginal else 1)
        constants.append(sum(weight for word, weight in words if not word))
        for word, weight in words:
            if word:
                terms.append((index, *_place(word, is_marginal, settings), weight))
    if not settings:
        raise UnsupportedCircuitError("The QNode measures nothing but the identity.")

    sizes = [[1] * len(s.parities) + [2 ** len(wires) for wires in s.marginals] for s in settings]
    first_of_setting, first_output = np.cumsum([0, *map(sum, sizes)]), np.cumsum([0, *widths])
    spans = [
        (
            first_output[index],
            first_of_setting[s] + sum(sizes[s][: place + marginal * len(settings[s].parities)]),
        )
        for index, s, marginal, place, _ in terms
    ]
    in_order = [term[0] for term in terms] == list(range(len(widths))) and all(a == b for a, b in spans)
    if in_order and not any(constants) and all(term[-1] == 1 for term in terms):
        return Readout(settings, None, widths)
    counts = [widths[term[0]] for term in terms]
    output, reading = np.concatenate(
        [np.add.outer(s, np.arange(n)) for s, n in zip(spans, counts, strict=True)], 1
    )
    constant = torch.tensor(np.repeat(constants, widths)) if any(constants) else None
    arrays = (output, reading, np.repeat([term[-1] for term in terms], counts))
    return Readout(settings, Mixing(constant, sum(widths), *map(torch.tensor, arrays)), widths)


def _place(word: dict[Hashable, str], is_marginal: bool, settings: list[Setting]) -> tuple[int, bool, int]:
    fits = (all(s.basis.get(wire, letter) == letter for wire, letter in word.items()) for s in settings)
    index = next((i for i, fit in enumerate(fits) if fit), len(settings))
    if index == len(settings):
        settings.append(Setting())
    settings[index].basis.update(word)
    readings = settings[index].marginals if is_marginal else settings[index].parities
    if tuple(word) not in readings:
        readings.append(tuple(word))
    return index, is_marginal, readings.index(tuple(word))


def _pauli_words(measurement: MeasurementProcess) -> list[tuple[dict[Hashable, str], float]]:
    observable = measurement.obs
    if not isinstance(measurement, ExpectationMP) or observable is None or observable.pauli_rep is None:
        raise UnsupportedCircuitError(
            f"The measurement {measurement} cannot be run: only qml.expval of Pauli words and their sums, "
            "and qml.probs of wires, are supported."
        )
    words = []
    for word, weight in observable.pauli_rep.items():
        if isinstance(weight, Tensor) and (is_differentiated(weight) or weight.ndim):
            raise UnsupportedCircuitError(
                f"A coefficient of the {observable.name} observable is trainable or batched; return each "
                "term's expectation and weight them outside the QNode."
            )
        words.append((dict(word), complex(weight).real))
    return words
