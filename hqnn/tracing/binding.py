"""One call of a QNode as the backends take it: circuits, their parameters, and the way back to outputs."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

from hqnn.engine.circuit import Angle, Circuit, Parameters
from hqnn.tracing.extremes import Gain, made_finite, without_whole_turns
from hqnn.tracing.layout import OutputShape, Rearrangement
from hqnn.tracing.lowering import Lowered
from hqnn.tracing.mixing import Mixing


class Bound(NamedTuple):
    circuits: tuple[Circuit, ...]
    parameters: Parameters
    blocks: tuple[tuple[int, bool], ...]  # (columns, want a gradient), the shared ones first
    mixing: Mixing | None
    output_shape: OutputShape | Rearrangement
    spoiled: Tensor | None = None  # (batch, 1): NaN where a parameter was not finite, else 1

    def measured(self, readings: Tensor) -> Tensor:
        """The measurements' values side by side, from the circuits' readings, (batch, readings)."""
        if self.mixing:
            readings = self.mixing(readings, self.parameters.amplitudes)
        return readings if self.spoiled is None else readings * self.spoiled

    def observing(self, coefficients: Tensor | None, matrices: Sequence[Tensor]) -> "Bound":
        """With the tensors that this call's observables hold."""
        assert self.mixing is not None
        return self._replace(mixing=self.mixing._replace(coefficients=coefficients, matrices=matrices))


class Binder:
    """Joins blocks of columns into the parameters of `lowered`'s circuits, whose angles are `angles`."""

    def __init__(self, lowered: Lowered, angles: list[Angle], n_shared: int, n_batched: int) -> None:
        self.circuits = lowered.circuits(angles, n_shared, n_batched)
        self._angles, self._batch = angles, lowered.batch
        self._mixing, self._output_shape = lowered.readout.mixing, lowered.output_shape

    def ordinary(
        self, shared: list[Tensor], batched: list[Tensor], amplitudes: Tensor | None, like: Tensor, gain: Gain
    ) -> Bound | None:
        """None if a value is large or not finite."""
        bound = self._joined(shared, batched, amplitudes, like)
        return bound if gain.allows(bound.parameters) else None

    def extreme(
        self, shared: list[Tensor], batched: list[Tensor], amplitudes: Tensor | None, like: Tensor
    ) -> Bound:
        """For any values. Each angle must be one column, unscaled."""
        shared, batched = ([without_whole_turns(block) for block in blocks] for blocks in (shared, batched))
        bound = self._joined(shared, batched, amplitudes, like)
        parameters, spoiled = made_finite(bound.parameters, self._angles)
        return bound._replace(parameters=parameters, spoiled=spoiled)

    def _joined(
        self, shared: list[Tensor], batched: list[Tensor], amplitudes: Tensor | None, like: Tensor
    ) -> Bound:
        if amplitudes is not None:
            amplitudes = amplitudes.to(like.device, like.dtype.to_complex()).expand(self._batch, -1)
        parameters = Parameters(
            side_by_side(shared, like), side_by_side(batched, like, self._batch), amplitudes
        )
        blocks = tuple([(block.shape[-1], block.requires_grad) for block in shared + batched])
        return Bound(self.circuits, parameters, blocks, self._mixing, self._output_shape)


def side_by_side(blocks: list[Tensor], like: Tensor, *rows: int) -> Tensor:
    if len(blocks) == 1:
        return blocks[0].to(like)
    return torch.cat([block.to(like) for block in blocks], -1) if blocks else like.new_zeros(*rows, 0)


def bind_directly(lowered: Lowered, inputs: Tensor) -> Bound:
    """Every angle that is a tensor gets a column of its own."""
    shared: list[Tensor] = []
    batched: list[Tensor] = []
    angles = []
    for tensor in lowered.gates.tensors:
        columns = batched if tensor.ndim else shared
        term = ((len(columns), 1.0),)
        angles.append(Angle(batched=term) if tensor.ndim else Angle(shared=term))
        columns.append(tensor)
    binder = Binder(lowered, angles, len(shared), len(batched))
    values = _stacked(shared), _stacked(batched), lowered.gates.amplitudes, inputs
    bound = binder.ordinary(*values, Gain()) or binder.extreme(*values)
    *_, coefficients, matrices = lowered.readout
    if not (coefficients or matrices):
        return bound
    return bound.observing(
        torch.stack([c.to(inputs) for c in coefficients]) if coefficients else None, matrices
    )


def _stacked(columns: list[Tensor]) -> list[Tensor]:
    """As blocks of neighbours that are alike."""
    alike = groupby(columns, attrgetter("requires_grad", "dtype", "device"))
    return [torch.stack(list(block), -1) for _, block in alike]
