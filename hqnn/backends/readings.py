"""From shots to a circuit's outputs, for any number of wires, with readout error undone on request."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from hqnn.engine.circuit import Circuit, Wires
from hqnn.engine.sampling import Draws
from hqnn.errors import UserError

# Below this contrast between reading a 0 and a 1, undoing the error only amplifies noise.
_LEAST_CONTRAST = 1e-2
_SHOTS_AT_ONCE = 2**16


class Readout(NamedTuple):
    """How one qubit is misread, independently of the others: ⟨Z⟩ is read as bias + contrast·⟨Z⟩."""

    bias: float = 0.0
    contrast: float = 1.0

    @property
    def channel(self) -> np.ndarray:
        """As a Pauli transfer matrix."""
        matrix = np.diag([1.0, 0, 0, 0])
        matrix[1, :2] = self
        return matrix

    def corrected(self) -> np.ndarray:
        """The values of Z that a 0 and a 1 stand for once the error is undone."""
        if self.contrast < _LEAST_CONTRAST:
            raise UserError(
                f"backend.mitigate_readout=true: a qubit's readout is all but random (contrast "
                f"{self.contrast:.1g}); lower the noise, or on a device choose other backend.physical_qubits"
            )
        return (np.array([1.0, -1.0]) - self.bias) / self.contrast


class Bitstrings(NamedTuple):
    """`total` shots for each input. `packed` is (batch, measured wires, bytes), the first shot in bit 0.

    `spare` more shots follow, which serve only the variance. Inputs marked `broken` have no outputs.
    """

    packed: np.ndarray
    total: int
    spare: int = 0
    broken: np.ndarray | None = None


class _Some(NamedTuple):
    """Some inputs' shots. An array of one row stands for all of them."""

    rows: slice
    counts: np.ndarray  # (rows, columns): how often each column was seen
    shots: Draws | Bitstrings

    def bit(self, place: int, n_measured: int) -> np.ndarray:
        columns = self.counts.shape[1]
        if isinstance(self.shots, Bitstrings):
            return np.unpackbits(self.shots.packed[self.rows, place], 1, columns, bitorder="little")
        return _rows(self.shots.outcomes, self.rows)[:, :columns] >> (n_measured - 1 - place) & 1


class ShotReader:
    """Given how each measured wire is misread, it undoes that error. Each output looks at its own wires."""

    def __init__(self, circuit: Circuit, mitigated: Sequence[Readout] | None = None) -> None:
        self._circuit, self._is_plain = circuit, mitigated is None
        self._place = {wire: place for place, wire in enumerate(circuit.measured)}
        errors = [Readout()] * len(circuit.measured) if mitigated is None else mitigated
        self._z = {wire: error.corrected() for wire, error in zip(circuit.measured, errors, strict=True)}

    def means(self, shots: Draws | Bitstrings) -> np.ndarray:
        """The outputs, (batch, outputs)."""
        if self._is_plain and isinstance(shots, Draws):
            return shots.means(self._circuit)
        means = np.empty((_batch(shots), self._circuit.n_outputs))
        for some in _in_parts(shots, with_spare=False):
            own, shares = means[some.rows], some.counts / some.counts.sum(1, keepdims=True)
            for column, wires in enumerate(self._circuit.parities):
                own[:, column] = (self._parity(some, wires) * shares).sum(1)
            for columns, wires in self._marginals():
                size = 2 ** len(wires)
                bins = self._outcome(some, wires) + size * np.arange(len(own))[:, None]
                tally = np.bincount(
                    bins.ravel(), np.broadcast_to(shares, bins.shape).ravel(), len(own) * size
                )
                own[:, columns] = self._undone(tally.reshape(len(own), size), wires, transposed=False)
        return _unless_broken(means, shots)

    def variance(self, shots: Draws | Bitstrings, weights: np.ndarray) -> np.ndarray:
        """Per input, the single-shot variance of the outputs weighted by `weights`, (batch, outputs)."""
        if self._is_plain and isinstance(shots, Draws):
            return shots.variance(self._circuit, weights)
        variance = np.empty(len(weights))
        for some in _in_parts(shots, with_spare=True):
            own, total = weights[some.rows], some.counts.sum(1, keepdims=True)
            values = np.zeros((len(own), some.counts.shape[1]))
            for column, wires in enumerate(self._circuit.parities):
                values += own[:, column, None] * self._parity(some, wires)
            for columns, wires in self._marginals():
                by_outcome = self._undone(own[:, columns], wires, transposed=True)
                values += np.take_along_axis(by_outcome, self._outcome(some, wires), axis=1)
            values -= (values * some.counts).sum(1, keepdims=True) / total
            variance[some.rows] = (values**2 * some.counts).sum(1) / (total[:, 0] - 1)
        return _unless_broken(variance, shots)

    def _marginals(self) -> Iterator[tuple[slice, Wires]]:
        first = len(self._circuit.parities)
        for wires in self._circuit.marginals:
            yield slice(first, first := first + 2 ** len(wires)), wires

    def _parity(self, some: _Some, wires: Wires) -> np.ndarray:
        factors = (self._z[wire].take(some.bit(self._place[wire], len(self._place))) for wire in wires)
        return reduce(np.multiply, factors) if wires else np.ones((1, 1))

    def _outcome(self, some: _Some, wires: Wires) -> np.ndarray:
        index = np.zeros((1, some.counts.shape[1]), np.int64)
        for wire in wires:
            index = 2 * index + some.bit(self._place[wire], len(self._place))
        return index

    def _undone(self, table: np.ndarray, wires: Wires, transposed: bool) -> np.ndarray:
        """From the frequencies of the outcomes as read to corrected ones, a wire at a time."""
        for place, wire in enumerate(() if self._is_plain else wires):
            inverse = np.stack([1 + self._z[wire], 1 - self._z[wire]], axis=int(not transposed)) / 2
            halves = table.reshape(len(table), 2**place, 2, -1)
            mixed = halves[:, :, :1] * inverse[0, :, None] + halves[:, :, 1:] * inverse[1, :, None]
            table = mixed.reshape(table.shape)
        return table


def _batch(shots: Draws | Bitstrings) -> int:
    return len(shots.packed) if isinstance(shots, Bitstrings) else max(len(shots.outcomes), len(shots.counts))


def _rows(array: np.ndarray, rows: slice) -> np.ndarray:
    return array if len(array) == 1 else array[rows]


def _in_parts(shots: Draws | Bitstrings, with_spare: bool) -> Iterator[_Some]:
    counts = np.ones((1, shots.total + shots.spare)) if isinstance(shots, Bitstrings) else shots.counts
    columns = counts.shape[1] - (0 if with_spare else shots.spare)
    step = max(_SHOTS_AT_ONCE // columns, 1)
    for start in range(0, _batch(shots), step):
        rows = slice(start, start + step)
        yield _Some(rows, _rows(counts, rows)[:, :columns], shots)


def _unless_broken(values: np.ndarray, shots: Draws | Bitstrings) -> np.ndarray:
    if isinstance(shots, Bitstrings) and shots.broken is not None:
        values[shots.broken] = np.nan
    return values
