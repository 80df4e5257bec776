"""A chain of stages with the memory for one batch, and its passes over a split."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from hqnn.engine.descent import records
from hqnn.engine.descent.circuit_memory import CompiledCircuit
from hqnn.engine.descent.passes import DIVERGED, DONE, advance
from hqnn.engine.descent.records import LANES, Memory, address, zeros

OPTIMIZERS = {
    "adam": records.ADAM,
    "adamw": records.ADAMW,
    "rmsprop": records.RMSPROP,
    "momentum": records.MOMENTUM,
    "sgd": records.SGD,
}
_SECONDS_BETWEEN_PAUSES = 0.05  # Python hears Ctrl-C only outside the kernel
_SECONDS_PER_PRODUCT = 1e-10  # of a weight and a sample's value, forward and back
_NEVER_DRAWN = np.random.default_rng(0)


Generators = Callable[[int], np.random.Generator]  # for the shots of each epoch


class Host(Protocol):
    """A stage that Python runs. Arrays are (rows, columns)."""

    def forward(self, values: np.ndarray, needs_slopes: bool) -> np.ndarray: ...

    def backward(self, upstream: np.ndarray) -> np.ndarray | None:
        """Set the gradient of its weights, and return the slopes of its values if they are needed."""


class Rows(NamedTuple):
    """A split, in float32. `targets` are class indexes for logits, (rows, outputs) for the squared error, or
    (rows, 3, outputs): the aim, and the factors of the error's square and of the error."""

    features: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None


class Passes(NamedTuple):
    """For each epoch: the outputs, (rows, outputs), the mean loss, and the trainable weights at its end."""

    outputs: np.ndarray
    losses: np.ndarray
    snapshots: np.ndarray


class _Table(NamedTuple):
    values: np.ndarray  # (columns, lanes of all vectors)
    slopes: np.ndarray | None


class Network:
    """Stages are added in order. Their weights are views of `weights` if they train, and else any arrays.

    Attributes:
        step_seconds: About what a step takes in the kernel.
    """

    def __init__(self, n_inputs: int, batch: int, weights: np.ndarray, optimizer: str, decay: float) -> None:
        self.weights, self.batch, self.step_seconds = weights, batch, 1e-6
        self.gradient, self.means, self.squares = (zeros(len(weights)) for _ in range(3))
        self.steps = np.zeros(1, np.int64)
        self._optimizer, self._decay = OPTIMIZERS[optimizer], decay
        self._vectors = -(-batch // (2 * LANES)) * 2
        self._memory = Memory()
        self._circuits: list[CompiledCircuit] = []  # whose plans the records point into
        self._stages = np.empty(0, records.STAGE)
        self._hosts: dict[int, tuple[Host, _Table, _Table]] = {}
        self._last = self._table(n_inputs, False)

    @property
    def is_hosted(self) -> bool:
        return bool(self._hosts)

    @property
    def has_slopes(self) -> bool:
        """Whether any stage so far trains."""
        return self._last.slopes is not None

    def slopes_of(self, weights: np.ndarray | None) -> np.ndarray | None:
        """The part of `gradient` that belongs to them, if they train."""
        if weights is None or not np.may_share_memory(weights, self.weights):
            return None
        first = (address(weights) - address(self.weights)) // weights.itemsize
        return self.gradient[first : first + weights.size]

    def add_dense(self, weights: np.ndarray, bias: np.ndarray | None) -> None:
        self.step_seconds += weights.size * self.batch * _SECONDS_PER_PRODUCT
        self._add(records.DENSE, len(weights), weights, bias=bias, bias_slopes=self.slopes_of(bias))

    def add_elementwise(self, kind: int, weights: np.ndarray | None = None, **numbers: float) -> None:
        self._add(kind, len(self._last.values), weights, **numbers)

    def add_host(self, host: Host, n_outputs: int, trains: bool) -> None:
        source, self._last = self._last, self._table(n_outputs, trains or self.has_slopes)
        self._hosts[len(self._stages)] = host, source, self._last
        self._append(records.HOSTED, source)

    def add_circuits(
        self,
        circuit: CompiledCircuit,
        factors: np.ndarray,
        reads: np.ndarray,
        writes: np.ndarray,
        weights: Sequence[np.ndarray],
    ) -> np.ndarray:
        """One circuit for each of `weights`, run on each row of `reads`, which lists columns of the source.

        `factors` are those of a `Wiring`; a circuit with amplitudes takes its columns as those, once they are
        normalised. `writes`, (weights, rows of `reads`, outputs), are columns of
        the target. Returns the angles that need a gradient.
        """
        self._circuits.append(circuit)
        shared, trains = circuit.circuit.n_shared, self.slopes_of(weights[0]) is not None
        wanted = np.where(factors < shared, trains & (factors >= 0), self.has_slopes).any(1)
        trainable = circuit.circuit.angles.depending_on(np.concatenate([np.full(shared, trains), wanted]))
        places = np.where(factors < shared, factors, shared + reads[:, np.maximum(factors - shared, 0)])
        source, self._last = self._last, self._table(writes.size, trains or self.has_slopes)
        for own, written in zip(weights, writes, strict=True):
            fields = circuit.fields(
                len(reads) * self.batch, len(factors), trainable, bool(wanted.any()), len(reads) > 1
            )
            maps = {"reads": np.ascontiguousarray(places), "writes": np.ascontiguousarray(written)}
            record = self._memory.record(records.CIRCUIT_RECORD, copies=len(reads), **maps, **fields)
            self._append(records.CIRCUIT, source, own, circuit=record)
            self.step_seconds += len(reads) * self.batch * circuit.seconds_per_input
        return trainable

    def descend(self, rows: Rows, rates: np.ndarray, draws: Generators | None, orders: np.ndarray) -> Passes:
        """One epoch for each of `orders`, (epochs, rows). One whose loss is not finite is the last.

        Orders that are not as long as the split may repeat rows, and give no outputs.
        """
        snapshots = np.empty((len(orders), len(self.weights)), np.float32)
        return self._run(rows, snapshots, draws, orders, learns=1, order_stride=orders.shape[1], rates=rates)

    def evaluate(self, rows: Rows, snapshots: np.ndarray, draws: Generators | None) -> Passes:
        """One pass with each of the `snapshots` of the weights."""
        present = self.weights.copy()
        try:
            return self._run(rows, snapshots, draws, np.arange(len(rows.features)))
        finally:
            self.weights[:] = present

    def _run(
        self, rows: Rows, snapshots: np.ndarray, draws: Generators | None, orders: np.ndarray, **fields: Any
    ) -> Passes:
        epochs, count, n_rows = len(snapshots), len(self._stages), orders.shape[-1]
        kept = n_rows if n_rows == len(rows.features) else 0
        outputs = np.empty((epochs, kept, len(self._last.values)), np.float32)
        passes = Passes(outputs, np.zeros(epochs), snapshots)
        memory = Memory()
        record = memory.record(
            records.PASSES, features=rows.features, n_features=rows.features.shape[1], targets=rows.targets,
            loss=rows.targets.ndim, row_weights=rows.weights, n_rows=n_rows, orders=orders,
            batch=self.batch, vectors=self._vectors, optimizer=self._optimizer, weight_decay=self._decay,
            n_trainable=len(self.weights), gradient=self.gradient, means=self.means, squares=self.squares,
            steps=self.steps, outputs=outputs if kept else None, losses=passes.losses, snapshots=snapshots,
            **fields,
        )  # fmt: skip
        most_steps = max(1, int(_SECONDS_BETWEEN_PAUSES / self.step_seconds))
        for last_epoch in range(1 if draws else epochs, epochs + 1):
            arguments = last_epoch, most_steps, draws(last_epoch - 1) if draws else _NEVER_DRAWN
            while (place := advance(self.weights, self._stages, record, *arguments)) != DONE:
                if place == DIVERGED:
                    return Passes(*(part[: record["epoch"][0] + 1] for part in passes))
                if place >= 0:
                    size = min(self.batch, n_rows - int(record["first"][0]))
                    self._run_host(min(place, 2 * count - place), size, place < count)
        return passes

    def _run_host(self, stage: int, rows: int, is_forward: bool) -> None:
        host, source, target = self._hosts[stage]
        if is_forward:
            target.values[:, :rows] = host.forward(source.values[:, :rows].T, source.slopes is not None).T
            return
        assert target.slopes is not None
        if (slopes := host.backward(target.slopes[:, :rows].T)) is not None and source.slopes is not None:
            source.slopes[:, :rows], source.slopes[:, rows:] = slopes.T, 0

    def _table(self, columns: int, has_slopes: bool) -> _Table:
        def blank() -> np.ndarray:
            return zeros(columns * self._vectors * LANES).reshape(columns, -1)

        return _Table(blank(), blank() if has_slopes else None)

    def _add(self, kind: int, n_outputs: int, weights: np.ndarray | None, **fields: Any) -> None:
        trains = self.has_slopes or any(
            self.slopes_of(each) is not None for each in (weights, fields.get("bias"))
        )
        source, self._last = self._last, self._table(n_outputs, trains)
        self._append(kind, source, weights, **fields)

    def _append(self, kind: int, source: _Table, weights: np.ndarray | None = None, **fields: Any) -> None:
        record = self._memory.record(
            records.STAGE, kind=kind, source=source.values, source_slopes=source.slopes,
            n_sources=len(source.values), target=self._last.values, target_slopes=self._last.slopes,
            n_targets=len(self._last.values), weights=weights, weight_slopes=self.slopes_of(weights),
            **fields,
        )  # fmt: skip
        self._stages = np.frombuffer(bytearray(self._stages.tobytes() + record.tobytes()), records.STAGE)
