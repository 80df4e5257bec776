"""Runs a plan on the processor's cores, with bounded memory. NumPy arrays in and out."""

from typing import NamedTuple

import numpy as np

from hqnn.engine.kernels import flat_plan
from hqnn.engine.kernels.flat_plan import flatten
from hqnn.engine.kernels.replay import BACKWARD, FILL_TABLES, FORWARD, replay, scratch_vectors
from hqnn.engine.lanes import CACHE_LINE, VECTOR_BYTES
from hqnn.engine.planning import StatevectorPlan
from hqnn.engine.threads import share_out

CYCLES_PER_SECOND = 6e9  # of a plan's estimate, which counts 32-byte instructions
FORWARD_SHARE = 0.3  # of a plan's cycles
KEPT_BYTES = 2**28  # final states kept for the backward pass; the others are computed again
_SCRATCH_BYTES = 2**32  # for all threads together, though one thread always runs


class Arrays(NamedTuple):
    """`Parameters` as C-contiguous arrays of one precision; amplitudes as (real, imaginary) pairs."""

    shared: np.ndarray
    batched: np.ndarray
    amplitudes: np.ndarray


class Executor:
    """A plan flattened once, for all its batches."""

    def __init__(self, plan: StatevectorPlan) -> None:
        self.plan = plan
        self.flat_plan = flatten(plan)
        self.sizes: list[int] = self.flat_plan.sizes.tolist()
        self.scratch_bytes = scratch_vectors(self.flat_plan.sizes) * VECTOR_BYTES


class Simulation:
    """One batch on one plan. Threads take whole portions of it, each a fixed number of vectors of inputs."""

    def __init__(self, executor: Executor, arrays: Arrays) -> None:
        self._executor, self._arrays = executor, arrays
        self._dtype, self._batch = arrays.shared.dtype, len(arrays.batched)
        self._lanes = VECTOR_BYTES // self._dtype.itemsize
        self._vectors = -(-self._batch // self._lanes)
        self._portions = -(-self._vectors // executor.sizes[flat_plan.VECTORS_PER_PORTION])
        self._none = np.empty((0, 0), self._dtype)
        self._tables = self._kept = np.empty(executor.sizes[flat_plan.TABLES], self._dtype)
        self._n_kept = 0
        if len(self._tables):
            self._replay(FILL_TABLES, self._none, (_NO_SUMS, self._none, self._none), 0, 0)

    def forward(self, keep: bool) -> np.ndarray:
        """The outputs, (batch, outputs). With `keep`, the final states are kept for `backward`."""
        if keep:
            state_bytes = self._executor.sizes[flat_plan.ALL_STATES] * VECTOR_BYTES
            self._n_kept = min(self._vectors, KEPT_BYTES // state_bytes)
            self._kept = self._empty(self._n_kept * state_bytes + CACHE_LINE)
        outputs = np.empty((self._batch, self._executor.sizes[flat_plan.N_OUTPUTS]), self._dtype)
        self._share_out(FORWARD, outputs, (_NO_SUMS, self._none, self._none), FORWARD_SHARE)
        return outputs

    def backward(self, upstream: np.ndarray, for_batched: bool, for_amplitudes: bool) -> Arrays:
        """The gradients; those not asked for are empty."""
        shared = np.zeros((self._portions, len(self._arrays.shared)))
        batched = np.zeros_like(self._arrays.batched) if for_batched else self._none
        amplitudes = np.zeros_like(self._arrays.amplitudes) if for_amplitudes else self._none
        try:
            self._share_out(BACKWARD, upstream, (shared, batched, amplitudes), 1 - FORWARD_SHARE)
        finally:
            self._kept, self._n_kept = self._tables, 0
        return Arrays(
            shared.sum(0).astype(self._dtype), batched, 2 * amplitudes if for_amplitudes else amplitudes
        )

    def _share_out(
        self, mode: int, outputs: np.ndarray, gradients: tuple[np.ndarray, ...], share: float
    ) -> None:
        executor = self._executor
        portion = executor.sizes[flat_plan.VECTORS_PER_PORTION] * self._lanes
        share_out(
            lambda start, stop: self._replay(
                mode, outputs, gradients, start * portion, min(stop * portion, self._batch)
            ),
            self._portions,
            share * self._vectors * executor.plan.cycles / CYCLES_PER_SECOND,
            _SCRATCH_BYTES // executor.scratch_bytes,
        )

    def _replay(
        self, mode: int, outputs: np.ndarray, gradients: tuple[np.ndarray, ...], start: int, stop: int
    ) -> None:
        memory = (
            self._tables,
            self._kept,
            self._n_kept,
            outputs,
            *gradients,
            self._empty(self._executor.scratch_bytes),
            np.zeros(self._lanes + 2 * self._executor.sizes[flat_plan.MOST_TERMS], np.int64),
        )
        replay(*self._arrays, *self._executor.flat_plan, *memory, mode, start, stop)

    def _empty(self, size: int) -> np.ndarray:
        return np.empty(size // self._dtype.itemsize, self._dtype)


_NO_SUMS = np.empty((0, 0))
