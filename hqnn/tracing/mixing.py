"""From the circuits' readings to the values of a QNode's measurements."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import torch
from pennylane.measurements import DensityMatrixMP, ExpectationMP, MeasurementProcess, StateMP, VarianceMP
from pennylane.wires import Wires
from torch import Tensor

from hqnn.engine.circuit import squared_norms
from hqnn.engine.derivatives import as_pairs


class WeightedSums:
    """Along the last axis, term i adds `weight[i]` times entry `source[i]` to entry `target[i]`."""

    def __init__(
        self, source: np.ndarray, target: np.ndarray, weight: np.ndarray, constant: np.ndarray
    ) -> None:
        self._size = len(constant)
        is_one_each = np.array_equal(target, np.arange(self._size))
        self._source, self._target = torch.tensor(source), None if is_one_each else torch.tensor(target)
        self._weight = None if (weight == 1).all() else torch.tensor(weight)
        self._constant = torch.tensor(constant) if constant.any() else None

    def __call__(self, values: Tensor, scale: Tensor | None = None) -> Tensor:
        """The constants are multiplied by `scale`."""
        sums = values.index_select(-1, self._source.to(values.device))
        if self._weight is not None:
            sums = sums * self._weight.to(values)
        if self._target is not None:
            sums = sums.new_zeros(*sums.shape[:-1], self._size).index_add(
                -1, self._target.to(sums.device), sums
            )
        if self._constant is None:
            return sums
        return sums + (self._constant.to(values) if scale is None else scale * self._constant.to(values))


class StateView(NamedTuple):
    """A measurement that is computed from the amplitudes. As in TorchLayer, it loses its imaginary part."""

    measurement: MeasurementProcess  # without its observable, whose matrix comes with each call
    axes: tuple[int, ...]  # of its wires in the state
    place: int  # among the outputs that are no views

    def __call__(self, pairs: Tensor, matrix: Tensor | None) -> Tensor:
        """`pairs` is the state, (batch, 2, …, 2), with the real and imaginary part on the last axis."""
        kind, count = type(self.measurement), len(self.axes)
        front = pairs.movedim([1 + axis for axis in self.axes], list(range(1, count + 1)))
        rows = front.flatten(count + 1).flatten(1, count)
        if kind is StateMP:
            return rows[..., 0]
        if kind is DensityMatrixMP:
            return (rows @ rows.mT).flatten(1)
        if matrix is None:
            state = torch.complex(*pairs.unbind(-1)).flatten(1)
            return self.measurement.process_state(state, Wires(range(pairs.ndim - 2))).to(pairs)[:, None]
        state = torch.complex(*rows.unflatten(2, (-1, 2)).unbind(-1))
        turned = as_pairs(matrix.to(state) @ state).flatten(2)
        mean = (turned * rows).sum((1, 2))
        return (mean if kind is ExpectationMP else turned.square().sum((1, 2)) - mean.square())[:, None]


class Mixing(NamedTuple):
    """`sums` gives the outputs, then the means of variances, then each term with a tensor as its coefficient.

    The state, if it is needed, is the last readings.
    """

    sums: WeightedSums | None
    n_outputs: int
    variances: Tensor  # the output from which each mean's square is taken
    scaled: Tensor  # the output or mean that each term is added to
    views: tuple[StateView, ...]
    state_bits: int
    coefficients: Tensor | None = None  # of one call: (terms,) or (batch, terms)
    matrices: Sequence[Tensor] = ()  # of one call, for the views that take one

    def __call__(self, readings: Tensor, amplitudes: Tensor | None) -> Tensor:
        if not self.views:
            return self._from_readings(readings, amplitudes)
        pairs = readings[:, -(2 << self.state_bits) :] if self.sums else readings
        pairs, matrices = pairs.unflatten(1, (2,) * (self.state_bits + 1)), iter(self.matrices)
        device = readings.device.type  # autocast would round the products to three digits
        with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
            parts = [
                view(
                    pairs,
                    next(matrices) if isinstance(view.measurement, ExpectationMP | VarianceMP) else None,
                )
                for view in self.views
            ]
        if self.sums:
            first, *rest = self._from_readings(readings, amplitudes).tensor_split(
                [v.place for v in self.views], 1
            )
            parts = [first, *(part for pair in zip(parts, rest, strict=True) for part in pair)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def _from_readings(self, readings: Tensor, amplitudes: Tensor | None) -> Tensor:
        assert self.sums is not None
        # The identity's expectation is the state's squared norm.
        sums = self.sums(readings, None if amplitudes is None else squared_norms(amplitudes))
        if self.coefficients is not None:
            sums, terms = sums.split([sums.shape[1] - len(self.scaled), len(self.scaled)], 1)
            sums = sums.index_add(1, self.scaled.to(sums.device), terms * self.coefficients.to(terms))
        if len(self.variances):
            sums, means = sums.split([self.n_outputs, len(self.variances)], 1)
            sums = sums.index_add(1, self.variances.to(sums.device), means * means, alpha=-1)
        return sums
