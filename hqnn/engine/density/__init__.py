"""Batched, differentiable simulation of noisy circuits."""

from collections.abc import Callable
from functools import cache

import numpy as np

from hqnn.engine.density import kernels
from hqnn.engine.density.plan import DensityPlan, ZRotation, plan_density
from hqnn.engine.lanes import VECTOR_BYTES
from hqnn.engine.threads import share_out

SECONDS_PER_ENTRY = 1.3e-10  # of `DensityPlan.work`, for one input in one pass
PASSES_PER_GRADIENT = 3
_SCRATCH_BYTES = 2**30  # for all threads together


class DensitySimulator:
    """A plan in one precision, float32 or float64."""

    def __init__(self, plan: DensityPlan, dtype: np.dtype) -> None:
        self.plan, self.dtype = plan, dtype
        self._lanes = VECTOR_BYTES // dtype.itemsize
        arrays = plan.steps, plan.links.astype(dtype), plan.pairs, plan.scales.astype(dtype)
        self._arguments = arrays, plan.readout, 4**plan.n_qubits
        self._vector_seconds = plan.work * SECONDS_PER_ENTRY * self._lanes

    def parities(self, angles: np.ndarray) -> np.ndarray:
        """⟨Z…Z⟩ of each subset of measured qubits, (batch, subsets), from `angles`, (batch, rotations)."""
        rotations = self._rotations(angles)
        out = np.empty((len(rotations), len(self.plan.readout), self._lanes), self.dtype)

        def run(vectors: slice, scratch: np.ndarray) -> None:
            kernels.forward(rotations[vectors], *self._arguments, scratch, out[vectors])

        self._share_out(run, len(rotations), None)
        return _as_rows(out, len(angles))

    def slopes(self, angles: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        """For each input, the gradient of its `parities` weighted by `upstream`, as (batch, rotations)."""
        rotations, weights = self._rotations(angles), np.ascontiguousarray(self._as_vectors(upstream))
        out = np.empty((len(rotations), angles.shape[1], self._lanes), self.dtype)

        def run(vectors: slice, scratch: np.ndarray) -> None:
            kernels.backward(
                rotations[vectors],
                *self._arguments,
                self.plan.segments,
                weights[vectors],
                scratch,
                out[vectors],
            )

        self._share_out(run, len(rotations), self.plan.tape_entries)
        return _as_rows(out, len(angles))

    def _share_out(self, run: Callable[[slice, np.ndarray], None], vectors: int, tape: int | None) -> None:
        plan = self.plan
        scratch_size = kernels.scratch_vectors(4**plan.n_qubits, len(plan.steps), len(plan.angles), tape)
        share_out(
            lambda start, stop: run(slice(start, stop), np.empty(scratch_size * self._lanes, self.dtype)),
            vectors,
            vectors * self._vector_seconds * (1 if tape is None else PASSES_PER_GRADIENT),
            _SCRATCH_BYTES // (scratch_size * VECTOR_BYTES),
        )

    def _rotations(self, angles: np.ndarray) -> np.ndarray:
        vectors = np.ascontiguousarray(self._as_vectors(angles))
        return np.stack([np.cos(vectors), np.sin(vectors)], axis=2)

    def _as_vectors(self, rows: np.ndarray) -> np.ndarray:
        vectors = -(-len(rows) // self._lanes)
        padded = np.zeros((vectors * self._lanes, rows.shape[1]), self.dtype)
        padded[: len(rows)] = rows
        return padded.reshape(vectors, self._lanes, rows.shape[1]).swapaxes(1, 2)


@cache
def warm_up() -> None:
    """Load or compile the float32 kernels now, so that no timed step pays for it."""
    simulator = DensitySimulator(plan_density([ZRotation(0, 0)], [0]), np.dtype(np.float32))
    simulator.slopes(np.zeros((1, 1)), simulator.parities(np.zeros((1, 1))))


def _as_rows(vectors: np.ndarray, count: int) -> np.ndarray:
    return vectors.swapaxes(1, 2).reshape(len(vectors) * vectors.shape[2], vectors.shape[1])[:count]
