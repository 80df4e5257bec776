"""Circuits with nothing to train. A process measures each on the same inputs only once."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from cachetools import LRUCache
from torch import Tensor

from hqnn.backends import overlaps
from hqnn.backends.gradients import Request
from hqnn.backends.interface import Backend
from hqnn.backends.preparation import as_gates, needs_phases, preparation_angles
from hqnn.circuits.diagnostics import overlap_circuit
from hqnn.circuits.feature_maps import FeatureMap, ProjectedMap
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.errors import UserError
from hqnn.models.layer import QuantumLayer
from hqnn.models.quantum import CircuitBlock
from hqnn.tracing.binding import Bound

_KEPT_BYTES = 2**28
_VALUES_AT_ONCE = 2**22
_MOST_PAIRED_WIRES = 12  # each pair of rows gives the chances of all outcomes


class _Measured(NamedTuple):
    values: Tensor
    executions: int
    facts: dict[str, Any]


_kept: LRUCache[Any, _Measured] = LRUCache(_KEPT_BYTES, lambda each: max(each.values.nbytes, 2**18))


def content_of(*tensors: Tensor | None) -> bytes:
    found = hashlib.sha256()
    for tensor in (each for each in tensors if each is not None):
        found.update(repr(tensor.shape).encode())
        found.update(tensor.contiguous().numpy(force=True).ravel().data)
    return found.digest()


class FixedLayer(QuantumLayer):
    """Its shots follow from a seed and the inputs alone, so what is kept is what a new run would give."""

    def facts(self) -> dict[str, Any]:
        return vars(self).get("_facts", {})

    def readings(self, inputs: Tensor, seed: int) -> Tensor:
        bound = self._bind(inputs)

        def run() -> Tensor:
            values = self._run(bound, self._cache.prepared(bound.circuits, self.backend))
            return values.expand(len(inputs), -1)

        return self._once((self.qnode.func.words, len(inputs)), [bound], seed, run)

    def _once(self, kind: Any, bounds: list[Bound], seed: int, run: Callable[[], Tensor]) -> Tensor:
        """The executions count for every model, since each would need them on a device."""
        if any(bound.spoiled is not None and bound.spoiled.isnan().any() for bound in bounds):
            raise UserError("The encoding gives an angle that is NaN or infinite. Check it, or data.scaling.")
        shots = self.qnode.shots.total_shots
        content = content_of(*(part for bound in bounds for part in bound.parameters))
        draws = hashlib.sha256(content + b"%d" % seed).digest() if shots else b""
        key = kind, *(bound.circuits for bound in bounds), content, pickle.dumps(self.backend), shots, draws
        before = self.executions
        if (found := _kept.get(key)) is None:
            self._cache.prepared((), self.backend)  # so that the facts are of this run alone
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(int.from_bytes(draws[:4]))
                found = _Measured(run(), self.executions - before, super().facts())
            with suppress(ValueError):  # too large to keep
                _kept[key] = found
        self.executions, self._facts = before + found.executions, found.facts
        return found.values


class OverlapLayer(FixedLayer):
    """A device runs one row's encoding and then the other's backwards, and counts how often it reads zeros.

    The native backend gets the same from one state for each row.
    """

    _held: tuple[Any, overlaps.States] | None = None  # those of the latest columns, with what they are of

    def _bind(self, inputs: Tensor, flatten: bool = True) -> Bound:
        bound = super()._bind(inputs, flatten)
        if channels := bound.circuits[0].channels:
            raise UserError(
                "model=fidelity_kernel runs the encoding backwards, which its noise channel "
                f"{channels[0].name} cannot be. Use backend=noisy, or model=projected_kernel."
            )
        return bound

    def overlaps(self, rows: Tensor, columns: Tensor, seed: int) -> Tensor:
        """(rows, columns). Given the same tensor twice, each pair is measured once and the diagonal is 1."""
        bounds = [self._bind(inputs) for inputs in ((rows,) if rows is columns else (rows, columns))]
        gates = [[gate[:2] for gate in bound.circuits[0].gates] for bound in bounds]
        if gates[0] != gates[-1] or len(bounds[0].parameters.batched) != len(rows):
            raise UserError("A fidelity kernel needs an encoding that has the same gates for all rows.")
        run = self._of_states if holds_states(self.backend) else self._of_pairs
        return self._once("overlaps", bounds, seed, lambda: run(bounds[0], bounds[-1]))

    def _of_states(self, rows: Bound, columns: Bound) -> Tensor:
        key = columns.circuits, content_of(*columns.parameters)
        if not self._held or self._held[0] != key:
            self._held = key, overlaps.states(columns.circuits[0], columns.parameters)
        right = self._held[1]
        left = right if rows is columns else overlaps.states(rows.circuits[0], rows.parameters)
        values = overlaps.squared_overlaps(left, right)
        self._count(len(values) * (len(values) - 1) // 2 if rows is columns else values.numel())
        if not (shots := self.qnode.shots.total_shots):
            return values
        chances = values.triu_(1) if rows is columns else values
        drawn = torch.binomial(torch.full_like(chances, shots), chances.clamp_(max=1)).div_(shots)
        return _mirrored(drawn) if rows is columns else drawn

    def _of_pairs(self, rows: Bound, columns: Bound) -> Tensor:
        phases = needs_phases(rows.parameters) or needs_phases(columns.parameters)
        circuit = there_and_back(rows.circuits[0], phases)
        (run,) = self._cache.prepared((circuit,), self.backend)
        left, right = _free_angles(rows, phases), _free_angles(columns, phases)
        request = Request(self.gradient, self.qnode.shots.total_shots, (), self._count)
        values = left.new_zeros(len(left), len(right))
        size = max(1, _VALUES_AT_ONCE // (circuit.n_outputs + circuit.n_batched))
        for first, second in _pairs(len(left), len(right), rows is columns, size):
            angles = torch.cat([left[first], right[second]], 1)
            values[first, second] = run(Parameters(angles.new_zeros(0), angles), request)[:, 0]
        return _mirrored(values) if rows is columns else values

    def forget(self) -> None:
        self._held = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_held": None}


def holds_states(backend: Backend) -> bool:
    return backend.name == "native"


@lru_cache(maxsize=16)
def there_and_back(circuit: Circuit, phases: bool) -> Circuit:
    if circuit.n_wires > _MOST_PAIRED_WIRES:
        raise UserError(
            f"qubits={circuit.n_wires}: off backend=native, model=fidelity_kernel runs a circuit for each "
            f"pair of rows, and takes at most {_MOST_PAIRED_WIRES}. Use fewer, or model=projected_kernel."
        )
    return overlap_circuit(as_gates(circuit, phases))


def _free_angles(bound: Bound, phases: bool) -> Tensor:
    """The columns of `as_gates`."""
    angles, amplitudes = bound.circuits[0].angles.evaluate(bound.parameters), bound.parameters.amplitudes
    return angles if amplitudes is None else torch.cat([angles, preparation_angles(amplitudes, phases)], 1)


def _pairs(rows: int, columns: int, is_square: bool, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    for start in range(0, rows * columns, size):
        places = torch.arange(start, min(start + size, rows * columns))
        places = places[places // columns < places % columns] if is_square else places
        if len(places):
            yield places // columns, places % columns


def _mirrored(upper: Tensor) -> Tensor:
    return (upper + upper.T).fill_diagonal_(1)


class FixedBlock(CircuitBlock):
    """The configured circuit at its initial weights."""

    layer_kind = FixedLayer
    layer: FixedLayer

    def readings(self, rows: Tensor, seed: int) -> Tensor:
        return self.layer.readings(self.function.encoding.prepare(rows), seed)


class ProjectionBlock(FixedBlock):
    function_kind = ProjectedMap


class OverlapBlock(CircuitBlock):
    function_kind, layer_kind = FeatureMap, OverlapLayer
    layer: OverlapLayer

    def overlaps(self, rows: Tensor, columns: Tensor, seed: int) -> Tensor:
        prepare = self.function.encoding.prepare
        inputs = prepare(rows)
        return self.layer.overlaps(inputs, inputs if rows is columns else prepare(columns), seed)
