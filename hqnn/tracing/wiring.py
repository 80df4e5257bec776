"""A trace so plain that compiled code can feed its circuit, with no call of torch."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hqnn.engine.circuit import Circuit
from hqnn.tracing.columns import INPUTS, ColumnBlock, Columns, RowView
from hqnn.tracing.recording import ValueId

_WEIGHTS, _ROWS = RowView(ValueId(None, 1), False), RowView(INPUTS, True)
ONE = -1


class Wiring(NamedTuple):
    """The circuit's shared columns are the QNode's one weight, flattened, and its readings are the outputs.

    Each batched column is the product of its two `factors`. These number the weight's elements, then one
    input's features; `ONE` stands for 1.
    """

    circuit: Circuit
    factors: np.ndarray  # (batched columns, 2)

    def key(self) -> tuple[Circuit, bytes]:
        return self.circuit, self.factors.tobytes()


def wiring_of(circuit: Circuit, columns: Columns) -> Wiring | None:
    if [block.views for block in columns.shared] != [(_WEIGHTS,)] or circuit.prepared:
        return None
    if any(view not in (_WEIGHTS, _ROWS) for block in columns.batched for view in block.views):
        return None
    factors = [pair for block in columns.batched for pair in _factors(block, columns.n_shared)]
    return Wiring(circuit, np.array(factors, np.int64).reshape(-1, 2))


def _factors(block: ColumnBlock, n_weights: int) -> list[tuple[int, ...]]:
    firsts = [n_weights * view.is_batched for view in block.views]
    if len(firsts) == 1:
        return [(firsts[0] + column, ONE) for column in range(block.width)]
    return [(firsts[0] + left, firsts[1] + right) for left, right in block.picks]
