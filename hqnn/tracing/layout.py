"""Where TorchLayer puts each measurement's values among its outputs."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from pennylane.measurements import MeasurementProcess
from torch import Tensor

from hqnn.errors import UnsupportedCircuitError

Nesting = Any  # what the QNode returns, in tuples and lists, with None for each measurement
Shapes = list[tuple[int, ...]]

ADVICE = "The QNode receives the whole batch: feature i is inputs[..., i]."


class Results(NamedTuple):
    """The form of what the QNode itself would return."""

    nesting: Nesting
    shapes: Shapes
    rows: int | None

    def of(self, outputs: Any) -> Any:
        """From the measurements' values side by side, as a tensor or an array."""
        ends = list(accumulate(map(math.prod, self.shapes)))
        parts = (
            outputs[:, start:end].reshape(self.rows, *shape)
            if self.rows
            else outputs[0, start:end].reshape(shape)
            for start, end, shape in zip([0, *ends], ends, self.shapes, strict=False)
        )
        return _filled(self.nesting, parts)


class OutputShape(NamedTuple):
    """As in TorchLayer, a tuple is stacked in front, and a lone expectation has no axis."""

    results: Results
    stacked: int = 0
    is_scalar: bool = False
    keeps_axis: bool = False  # a lone input's outputs are those of a batch of one

    def arrange(self, outputs: Tensor, batch_shape: Sequence[int]) -> Tensor:
        if self.keeps_axis and not batch_shape:
            batch_shape = (1,)
        if self.stacked:
            parts = outputs.unflatten(1, (self.stacked, -1)).transpose(0, 1)
            return parts.reshape(self.stacked, *batch_shape, parts.shape[-1])
        if self.is_scalar:
            return outputs.reshape(tuple(batch_shape))
        return outputs if len(batch_shape) == 1 else outputs.reshape(*batch_shape, outputs.shape[-1])


class Rearrangement:
    """For matrices, shot vectors and a batch unlike the inputs': TorchLayer's rules, tried on indexes."""

    def __init__(self, results: Results, batch: int | None) -> None:
        self.results = results
        rows = results.rows or (
            batch if (batch or 1) > 1 else None
        )  # all inputs get a result that they share
        places = np.arange((rows or 1) * sum(map(math.prod, results.shapes))).reshape(rows or 1, -1)
        self._results = results._replace(rows=rows).of(places)
        self._known: dict[tuple[int, ...], tuple[tuple[int, ...], np.ndarray | None]] = {}

    def arrange(self, outputs: Tensor, batch_shape: Sequence[int]) -> Tensor:
        shape, places = self.places(tuple(batch_shape))
        if places is not None:
            outputs = outputs.flatten().index_select(0, torch.as_tensor(places, device=outputs.device))
        return outputs.reshape(shape)

    def places(self, batch_shape: tuple[int, ...]) -> tuple[tuple[int, ...], np.ndarray | None]:
        """The outputs' shape, and where each comes from unless they are in order."""
        if batch_shape not in self._known:
            try:
                places = _joined(self._results, batch_shape)
            except (ValueError, AttributeError):
                raise UnsupportedCircuitError(
                    f"The QNode's results do not fit inputs with the batch shape {batch_shape}. {ADVICE}"
                ) from None
            in_order = np.array_equal(places.ravel(), np.arange(places.size))
            self._known[batch_shape] = places.shape, None if in_order else places.ravel()
        return self._known[batch_shape]


def nesting_of(returned: Any, found: list[Any]) -> Nesting:
    """Adds the measurements to `found`."""
    if (
        isinstance(returned, MeasurementProcess)
        or not hasattr(returned, "__iter__")
        or isinstance(returned, str)
    ):
        found.append(returned)
        return None
    return (tuple if isinstance(returned, tuple) else list)([nesting_of(part, found) for part in returned])


def plan_layout(
    nesting: Nesting, shapes: Shapes, rows: int | None, batch: int | None, copies: int, is_flat: bool
) -> OutputShape | Rearrangement:
    """`rows` and `batch` are the gates' and the inputs' batch, if any. A shot vector has several `copies`."""
    widths = [math.prod(shape) for shape in shapes]
    if not rows and (batch or 1) > 1 and batch and not any(width % batch for width in widths):
        raise UnsupportedCircuitError(
            f"No gate got a parameter for each of the {batch} inputs, so one distribution is dealt out "
            f"among them. {ADVICE}"
        )
    results = Results((nesting,) * copies if copies > 1 else nesting, shapes * copies, rows)
    if copies > 1 or max(map(len, shapes)) > 1 or rows not in (None, batch or 1):
        layout = Rearrangement(results, batch)
        if is_flat:
            layout.places((batch,) if batch else ())
        return layout
    # A gate with a batch gives each result that axis, even for a lone input.
    keeps_axis = bool(rows) and (nesting is None or min(widths) > 1)
    if nesting is None:
        return OutputShape(results, is_scalar=not shapes[0], keeps_axis=keeps_axis)
    if not isinstance(nesting, tuple) or len(nesting) == 1:
        return OutputShape(results, keeps_axis=keeps_axis)
    sizes = list(map(_total, _filled(nesting, iter(widths))))
    if len(set(sizes)) > 1:
        raise UnsupportedCircuitError(
            f"A returned tuple is stacked, so its parts need one size, not {sizes}; return a list."
        )
    return OutputShape(results, stacked=len(sizes), keeps_axis=keeps_axis)


def _filled(nesting: Nesting, leaves: Iterator[Any]) -> Any:
    return next(leaves) if nesting is None else type(nesting)([_filled(part, leaves) for part in nesting])


def _total(sizes: Any) -> int:
    return sizes if isinstance(sizes, int) else sum(map(_total, sizes))


def _joined(results: Any, batch_shape: tuple[int, ...]) -> np.ndarray:
    def with_batch_axes(result: np.ndarray) -> np.ndarray:
        return result.reshape(*batch_shape, *result.shape[1:]) if batch_shape else result

    def side_by_side(parts: Any) -> np.ndarray:
        shape = (math.prod(batch_shape), -1)
        return with_batch_axes(
            np.hstack([part.reshape(shape if batch_shape else part.shape) for part in parts])
        )

    if isinstance(results, np.ndarray):
        return with_batch_axes(results)
    if not isinstance(results, tuple) or len(results) == 1:
        return side_by_side(results)
    are_arrays = all(isinstance(part, np.ndarray) for part in results)
    return np.stack([side_by_side([part] if are_arrays else part) for part in results])
