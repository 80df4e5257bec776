"""Lays the tensor elements that angles depend on out as a circuit's shared and batched columns."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hqnn.engine.circuit import Angle
from hqnn.tracing.polynomials import Factor, Monomial, Polynomials
from hqnn.tracing.recording import Recording, ValueId

INPUTS = ValueId(None, 0)


class RowView(NamedTuple):
    """A tensor seen as one row per input, or as one row for all."""

    source: ValueId
    is_batched: bool


@dataclass
class ColumnBlock:
    """Adjacent columns: all of one view, or products of chosen columns of two views."""

    views: tuple[RowView, ...]
    picks: dict[tuple[int, ...], int] = field(default_factory=dict)
    indexes: Any = None
    width: int = 0

    @property
    def is_batched(self) -> bool:
        return any(view.is_batched for view in self.views)

    def values(self, tensors: dict[Any, Tensor], batch: int) -> Tensor:
        if self.indexes is None:
            source, is_batched = self.views[0]
            return _as_rows(tensors[source], batch if is_batched else None)
        rows = [_as_rows(tensors[source], batch if is_batched else None) for source, is_batched in self.views]
        left, right = (
            row.index_select(-1, i.to(row.device)) for row, i in zip(rows, self.indexes, strict=True)
        )
        return left * right


def _as_rows(tensor: Tensor, batch: int | None) -> Tensor:
    if batch is None:
        return tensor if tensor.ndim == 1 else tensor.ravel()
    return tensor if tensor.ndim == 2 and tensor.shape[0] == batch else tensor.reshape(batch, -1)


class Columns:
    """`angles[i]` gives `tensors[i]` in terms of the columns of the `shared` and `batched` blocks."""

    def __init__(
        self, recording: Recording, tensors: list[Tensor], batch: int, with_arithmetic: bool
    ) -> None:
        self._examples, self._batch = recording.examples, batch
        self._from_inputs = _descendants(recording, INPUTS)
        polynomials = Polynomials(recording, with_arithmetic)
        sums = []
        for tensor in tensors:
            value = recording.value_of(tensor)
            if value is None and tensor.ndim == 0 and with_arithmetic:
                sums.append([(float(tensor), ())])
                continue
            value = value or recording.add_constant(tensor)
            sums.append(self._locate(polynomials.of(value)) or self._locate(polynomials.as_source(value)))
        self._lay_out(sums)
        # Before they are added up, since large ones may cancel. NumPy's maximum keeps a NaN.
        constants = [sum(abs(value) for value, places in terms if not places) for terms in sums]
        self.largest_constant = float(np.max(constants, initial=0.0))

    def _locate(self, terms: list[Monomial]) -> Any:
        """Each term as (coefficient, ((view, column), …)); None unless that is the same for every input."""
        located = []
        for coefficient, factors in terms:
            if isinstance(coefficient, Tensor):
                if (coefficient != coefficient.reshape(-1)[0]).any():
                    return None
                coefficient = float(coefficient.reshape(-1)[0])
            places = tuple(map(self._place, factors))
            if None in places:
                return None
            located.append((coefficient, places))
        return located

    def _place(self, factor: Factor) -> tuple[RowView, int] | None:
        source, elements = factor.source, factor.elements.reshape(-1).tolist()
        width, remainder = divmod(self._examples[source].numel(), self._batch)
        one_per_row = not remainder and elements == list(range(elements[0], width * self._batch, width))
        if (
            one_per_row
            and len(elements) == self._batch
            and (self._batch > 1 or source.call in self._from_inputs or source == INPUTS)
        ):
            return RowView(source, True), elements[0]
        return (RowView(source, False), elements[0]) if len(set(elements)) == 1 else None

    def _lay_out(self, sums: list[Any]) -> None:
        blocks: dict[tuple[RowView, ...], ColumnBlock] = {}
        for places in (places for terms in sums for _, places in terms if places):
            views, columns = zip(*places, strict=True)
            picks = blocks.setdefault(views, ColumnBlock(views)).picks
            picks.setdefault(columns, len(picks) if len(views) == 2 else columns[0])
        first, totals = {}, [0, 0]
        for views, block in blocks.items():
            if len(views) == 2:
                block.width, block.indexes = (
                    len(block.picks),
                    torch.tensor(list(block.picks)).T.contiguous().unbind(),
                )
            else:
                block.width = self._examples[views[0].source].numel() // (
                    self._batch if block.is_batched else 1
                )
            first[views] = totals[block.is_batched]
            totals[block.is_batched] += block.width
        self.shared = [block for block in blocks.values() if not block.is_batched]
        self.batched = [block for block in blocks.values() if block.is_batched]
        self.n_shared, self.n_batched = totals

        def as_angle(coefficient: float, places: Any) -> Angle:
            if not places:
                return Angle(coefficient)
            views, columns = zip(*places, strict=True)
            term = ((first[views] + blocks[views].picks[columns], coefficient),)
            return Angle(batched=term) if blocks[views].is_batched else Angle(shared=term)

        self.angles = [reduce(Angle.plus, (as_angle(*term) for term in terms)) for terms in sums]


def _descendants(recording: Recording, root: ValueId) -> set[int]:
    calls: set[int] = set()
    for index, call in enumerate(recording.calls):
        if any(read == root or read.call in calls for read in call.reads):
            calls.add(index)
    return calls
