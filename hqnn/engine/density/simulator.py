"""Runs a `DensityPlan` on the processor's cores, with bounded memory. NumPy arrays in and out."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hqnn.engine.circuit import AngleMap
from hqnn.engine.density import kernels
from hqnn.engine.density.flat_plan import FlatPlan, flatten, tape_length
from hqnn.engine.density.plan import DensityPlan
from hqnn.engine.lanes import VECTOR_BYTES
from hqnn.engine.threads import share_out

SECONDS_PER_ENTRY = 6e-11  # of `DensityPlan.work`, for one input in one pass
PASSES_PER_GRADIENT = 3
_SCRATCH_BYTES = 2**30  # for all threads together
_SAVED_BYTES = 2**27  # states kept from the forward pass; beyond that they are computed again


def memory_bytes(plan: DensityPlan, differentiable: bool) -> int:
    """Of one thread. The saved states take a quarter of the tape's length."""
    return VECTOR_BYTES * (
        (2 << plan.bits) + 3 * tape_length(plan) // 2 if differentiable else 1 << plan.bits
    )


class DensitySimulator:
    """A plan, flattened once for all its batches. `tape` is the most vectors that a gradient may note."""

    def __init__(self, plan: DensityPlan, tape: int | None = None) -> None:
        self.plan = plan
        self.n_outputs = sum(2 ** len(each.qubits) if each.is_marginal else 1 for each in plan.readings)
        self._tape = tape
        self._in_precision: dict[np.dtype, tuple] = {}

    @cached_property
    def flat_plan(self) -> FlatPlan:
        return flatten(self.plan, self._tape or tape_length(self.plan))

    def arrays(self, dtype: np.dtype) -> tuple:
        if dtype not in self._in_precision:
            self._in_precision[dtype] = _cast(self.flat_plan, dtype)
        return self._in_precision[dtype]


class AngleTerms:
    """An `AngleMap` as the kernels take it."""

    def __init__(self, angles: AngleMap) -> None:
        firsts = np.searchsorted(angles.angle, np.arange(len(angles.constant) + 1))
        constants = np.remainder(angles.constant + np.pi, 2 * np.pi) - np.pi
        terms = constants, firsts, angles.column, angles.coefficient
        self.by_dtype = {np.dtype(kind): _cast(terms, np.dtype(kind)) for kind in (np.float32, np.float64)}


class DensitySimulation:
    """One batch: `shared` is (columns,) and `batched` (batch, columns), in float32 or float64."""

    def __init__(
        self, simulator: DensitySimulator, angles: AngleTerms, shared: np.ndarray, batched: np.ndarray
    ) -> None:
        self._simulator, self._batch, self._n_shared = simulator, len(batched), len(shared)
        self._dtype = dtype = batched.dtype
        self._arguments = simulator.arrays(dtype), angles.by_dtype[dtype]
        self._columns = _as_vectors(batched, len(shared))
        self._columns[:, : len(shared)] = shared[:, None]
        self._vectors, _, self._lanes = self._columns.shape
        flat = simulator.flat_plan
        self._saved_size = (len(flat.segments) - 2) * int(flat.sizes[0]) * self._lanes
        self._nothing = self._columns[:0]
        self._saved = np.empty((0, 0), dtype)

    def forward(self, keep: bool) -> np.ndarray:
        """The outputs, (batch, outputs). `keep` prepares for `backward`."""
        if keep and self._vectors * self._saved_size * self._dtype.itemsize <= _SAVED_BYTES:
            self._saved = np.empty((self._vectors, self._saved_size), self._dtype)
        outputs = np.empty((self._vectors, self._simulator.n_outputs, self._lanes), self._dtype)

        def work(start: int, stop: int) -> None:
            part = slice(start, stop)
            self._replay(part, self._scratch(False), self._saved[part], outputs[part], self._nothing)

        self._share_out(work, False)
        return _as_rows(outputs, self._batch)

    def backward(self, upstream: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of `shared` and `batched`."""
        weights, gradient = _as_vectors(upstream), np.zeros_like(self._columns)

        def work(start: int, stop: int) -> None:
            scratch, part = self._scratch(True), slice(start, stop)
            if len(self._saved) or not self._saved_size:
                self._replay(part, scratch, self._saved[part], weights[part], gradient[part])
                return
            saved, unused = np.empty((1, self._saved_size), self._dtype), np.empty_like(weights[:1])
            for part in map(slice, range(start, stop), range(start + 1, stop + 1)):
                self._replay(part, scratch, saved, unused, self._nothing)
                self._replay(part, scratch, saved, weights[part], gradient[part])

        self._share_out(work, True)
        rows = _as_rows(gradient, self._batch)
        return rows[:, : self._n_shared].sum(0, dtype=np.float64).astype(self._dtype), rows[
            :, self._n_shared :
        ]

    def _replay(self, vectors: slice, *memory: np.ndarray) -> None:
        kernels.replay(self._columns[vectors], *self._arguments, *memory)

    def _scratch(self, backward: bool) -> np.ndarray:
        return np.empty(
            kernels.scratch_vectors(self._simulator.flat_plan.sizes, backward) * self._lanes, self._dtype
        )

    def _share_out(self, work: Callable[[int, int], None], backward: bool) -> None:
        seconds = self._vectors * self._lanes * self._simulator.plan.work * SECONDS_PER_ENTRY
        size = kernels.scratch_vectors(self._simulator.flat_plan.sizes, backward) * VECTOR_BYTES
        share_out(
            work, self._vectors, seconds * (PASSES_PER_GRADIENT if backward else 1), _SCRATCH_BYTES // size
        )


def _cast(arrays: tuple[np.ndarray, ...], dtype: np.dtype) -> tuple[np.ndarray, ...]:
    return tuple(array.astype(dtype) if array.dtype.kind == "f" else array for array in arrays)


def _as_vectors(rows: np.ndarray, room: int = 0) -> np.ndarray:
    """(vectors, room + columns, lanes), with zeros in the lanes that are left over."""
    lanes = VECTOR_BYTES // rows.itemsize
    whole, rest = divmod(len(rows), lanes)
    vectors = np.zeros((whole + bool(rest), room + rows.shape[1], lanes), rows.dtype)
    vectors[:whole, room:] = rows[: whole * lanes].reshape(whole, lanes, rows.shape[1]).swapaxes(1, 2)
    if rest:
        vectors[whole, room:, :rest] = rows[whole * lanes :].T
    return vectors


def _as_rows(vectors: np.ndarray, count: int) -> np.ndarray:
    rows = np.ascontiguousarray(vectors.swapaxes(1, 2))
    return rows.reshape(len(vectors) * vectors.shape[2], vectors.shape[1])[:count]
