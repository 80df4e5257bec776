"""Runs a batch with one input on each lane, on the processor's cores and with bounded memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from hqnn.engine.circuit import AngleMap
from hqnn.engine.lanes import VECTOR_BYTES
from hqnn.engine.threads import share_out

PASSES_PER_GRADIENT = 3
SCRATCH_BYTES = 2**30  # for all threads together
_SAVED_BYTES = 2**27  # kept from the forward pass; beyond that it is computed again


class LaneSimulator(ABC):
    """A plan, flattened once for all its batches, and the kernel that replays it."""

    replay: Callable[..., None]

    def __init__(self, n_outputs: int, seconds: float) -> None:
        self.n_outputs = n_outputs
        self.seconds = seconds  # for one input, forward
        self._in_precision: dict[np.dtype, tuple[np.ndarray, ...]] = {}

    @property
    @abstractmethod
    def flat_plan(self) -> tuple[np.ndarray, ...]: ...

    @property
    @abstractmethod
    def saved_vectors(self) -> int:
        """What the backward pass needs from the forward one, for each vector of inputs."""

    @abstractmethod
    def scratch_vectors(self, backward: bool) -> int:
        """Of one thread, with room to align it."""

    @abstractmethod
    def memory_bytes(self, differentiable: bool) -> int:
        """Roughly, for one thread, without flattening the plan."""

    def arrays(self, dtype: np.dtype) -> tuple[np.ndarray, ...]:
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


class Batch:
    """`shared` is (columns,) and `batched` (batch, columns), in float32 or float64."""

    def __init__(
        self, simulator: LaneSimulator, angles: AngleTerms, shared: np.ndarray, batched: np.ndarray
    ) -> None:
        self._simulator, self._batch, self._n_shared = simulator, len(batched), len(shared)
        self._dtype = dtype = batched.dtype
        self._arguments = simulator.arrays(dtype), angles.by_dtype[dtype]
        self._columns = _as_vectors(batched, len(shared))
        self._columns[:, : len(shared)] = shared[:, None]
        self._vectors, _, self._lanes = self._columns.shape
        self._saved_size = simulator.saved_vectors * self._lanes
        self._nothing = self._columns[:0]
        self._saved = np.empty((0, 0), dtype)

    def forward(self, keep: bool) -> np.ndarray:
        """The outputs, (batch, outputs). `keep` prepares for `backward`."""
        if keep and self._vectors * self._saved_size * self._dtype.itemsize <= _SAVED_BYTES:
            self._saved = np.empty((self._vectors, self._saved_size), self._dtype)
        outputs = np.empty((self._vectors, self._simulator.n_outputs, self._lanes), self._dtype)

        def work(part: slice, scratch: np.ndarray) -> None:
            self._replay(part, scratch, self._saved[part], outputs[part], self._nothing)

        self._share_out(work, False)
        return _as_rows(outputs, self._batch)

    def backward(self, upstream: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradients of `shared` and `batched`."""
        weights, gradient = _as_vectors(upstream), np.zeros_like(self._columns)

        def work(part: slice, scratch: np.ndarray) -> None:
            if len(self._saved) or not self._saved_size:
                self._replay(part, scratch, self._saved[part], weights[part], gradient[part])
                return
            saved, unused = np.empty((1, self._saved_size), self._dtype), np.empty_like(weights[:1])
            for vector in range(part.start, part.stop):
                one = slice(vector, vector + 1)
                self._replay(one, scratch, saved, unused, self._nothing)
                self._replay(one, scratch, saved, weights[one], gradient[one])

        self._share_out(work, True)
        rows = _as_rows(gradient, self._batch)
        shared = rows[:, : self._n_shared].sum(0, dtype=np.float64).astype(self._dtype)
        return shared, rows[:, self._n_shared :]

    def _replay(self, vectors: slice, *memory: np.ndarray) -> None:
        self._simulator.replay(self._columns[vectors], *self._arguments, *memory)

    def _share_out(self, work: Callable[[slice, np.ndarray], None], backward: bool) -> None:
        size = self._simulator.scratch_vectors(backward)
        share_out(
            lambda start, stop: work(slice(start, stop), np.empty(size * self._lanes, self._dtype)),
            self._vectors,
            self._vectors * self._lanes * self._simulator.seconds * (PASSES_PER_GRADIENT if backward else 1),
            SCRATCH_BYTES // (size * VECTOR_BYTES),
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
