"""Derivatives of any order, state outputs and trainable matrices. NumPy arrays in and out."""

from collections.abc import Sequence

import numpy as np

from hqnn.engine.circuit import Circuit, Gate
from hqnn.engine.jets.kernel import run_jets, scratch_vectors
from hqnn.engine.jets.plan import plan_jets
from hqnn.engine.lanes import VECTOR_BYTES
from hqnn.engine.threads import share_out

_SECONDS_PER_ROW = 4e-9  # of one step on one part of a jet, for one vector of inputs
_SCRATCH_BYTES = 2**32  # for all threads together, though one thread always runs


class JetSimulator:
    """Each input has a row of its own: the shared parameters, the batched ones, then the amplitudes."""

    def __init__(self, circuit: Circuit, gates: Sequence[Gate]) -> None:
        self.plan, self._n_outputs = plan_jets(circuit, gates), circuit.n_outputs
        self._n_columns = self.plan.n_angle_columns + (2 << len(circuit.prepared) if circuit.prepared else 0)
        self._scratch_bytes: dict[int, int] = {}

    def scratch_bytes(self, order: int) -> int:
        if order not in self._scratch_bytes:
            vectors = scratch_vectors(self.plan, order, self._n_columns, self._n_outputs)
            self._scratch_bytes[order] = vectors * VECTOR_BYTES
        return self._scratch_bytes[order]

    def __call__(
        self, points: np.ndarray, weights: np.ndarray | None, wanted_values: int, wanted_gradients: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values and gradients of `run_jets`."""
        order, batch, dtype = len(points) - 1, points.shape[1], points.dtype
        values = np.empty((1 << order, batch, self._n_outputs), dtype)
        gradients = np.empty((1 << order, batch, self._n_columns), dtype)
        arrays = points, values[0] if weights is None else weights, values, gradients
        lanes, size = VECTOR_BYTES // dtype.itemsize, self.scratch_bytes(order)

        def work(start: int, stop: int) -> None:
            memory = np.empty(size // dtype.itemsize, dtype), np.empty(len(self.plan.axes), np.int64)
            inputs = start * lanes, min(stop * lanes, batch)
            run_jets(*arrays, *memory, wanted_values, wanted_gradients, *inputs, *self.plan)

        vectors = -(-batch // lanes)
        rows = vectors * len(self.plan.steps) << (self.plan.bits + order)
        share_out(work, vectors, rows * _SECONDS_PER_ROW, _SCRATCH_BYTES // size)
        return values, gradients
