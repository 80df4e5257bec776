"""A model's circuits, traced, drawn and diagnosed. Trials with the same circuit share that work."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from cachetools import LRUCache

from hqnn.backends import overlaps
from hqnn.backends.configured import make_backend
from hqnn.backends.gradients import resolve_gradient
from hqnn.backends.interface import Backend, Cost
from hqnn.config import TrialConfig
from hqnn.config.user_code import is_users
from hqnn.digest import digest
from hqnn.engine.circuit import Circuit
from hqnn.errors import UserError
from hqnn.models.base import Model
from hqnn.models.fixed_blocks import OverlapBlock, holds_states, there_and_back
from hqnn.models.quantum import CircuitBlock, blocks_of
from hqnn.training.costs import Load
from hqnn.training.inspection import Diagnostics, count_dead_weights, diagnose
from hqnn.training.probes import check_simulable

T = TypeVar("T")

_known: LRUCache[tuple[str, str], Any] = LRUCache(2048)


class ModelCircuits:
    """The circuits of one trial's model. Nothing here runs them."""

    def __init__(self, model: Model, code: str | None) -> None:
        self._blocks = keyed_blocks(model, code)
        self._traces = {key: once("trace", key, partial(_trace, block)) for key, block in self._blocks}
        self.fingerprint = digest([self._traces[key][1] for key, _ in self._blocks])
        self.gradient = self._blocks[0][1].layer.gradient
        self._trains_on = model.blueprint.circuit.backend

    def loads(self, config: TrialConfig) -> list[Load]:
        """What each circuit costs on `config.backend`. What cannot run there is refused."""
        backend, shots = make_backend(config.backend), None if config.shots == "exact" else config.shots
        gradient = resolve_gradient(config.gradient, backend, shots is not None)
        trains = config.model.descends and config.backend == self._trains_on
        pulls_back = trains and gradient in ("adjoint", "matched") and config.control != "frozen"

        def estimate(circuit: Circuit) -> Cost:
            if pulls_back and shots:
                backend.require_pullback(circuit)
            return (
                backend.estimate(circuit, bool(shots)) if trains else backend.estimate_outputs(circuit, shots)
            )

        loads = []
        for key, block in self._blocks:
            if isinstance(block, OverlapBlock):
                estimate_overlap = partial(_overlap_load, self._traces[key][0][0], backend, shots)
                loads.append(once("overlap", f"{key}{config.backend}{shots}", estimate_overlap))
                continue
            for index, circuit in enumerate(self._traces[key][0]):
                job = f"{key}{index}{config.backend}{bool(shots) if trains else shots}{trains}{pulls_back}"
                seconds, size = once("cost", job, partial(estimate, circuit))
                shifted = sum(bool(gate.angle.shared) for gate in circuit.gates)
                loads.append(Load(block.inputs_per_sample, seconds, size, shifted))
        return loads


def _overlap_load(circuit: Circuit, backend: Backend, shots: int | None) -> Load:
    """Of one state on the native backend, and elsewhere of one pair of rows."""
    if not holds_states(backend):
        return Load(1, *backend.estimate_outputs(there_and_back(circuit, False), shots), 0)
    return Load(1, overlaps.seconds_per_state(circuit), 0, 0, overlaps.count_amplitudes(circuit))


def draw_circuits(model: Model, code: str | None = None) -> str:
    """Each distinct circuit of the model, as text."""
    distinct = dict(keyed_blocks(model, code))
    return "\n\n".join(once("drawing", key, block.function.draw) for key, block in distinct.items()) + "\n"


def diagnose_circuit(model: Model, code: str | None = None) -> Diagnostics:
    """The diagnostics of the model's first circuit."""
    key, block = keyed_blocks(model, code)[0]
    return once("diagnostics", key, partial(diagnose, block.function))


def weight_facts(model: Model, code: str | None = None) -> dict[str, int]:
    """How many weights the model's circuits have, and how many cannot affect an output, if that is cheap."""
    blocks = keyed_blocks(model, code)
    counts = [once("dead", key, partial(_dead_weights, block)) for key, block in blocks]
    weights = sum(math.prod(block.function.ansatz.shape) for _, block in blocks)
    return {} if None in counts else {"dead_weights": sum(counts), "circuit_weights": weights}


def _dead_weights(block: CircuitBlock) -> Any:
    try:
        check_simulable(block)
        return count_dead_weights(block.function)
    except UserError:
        return None


def _trace(block: CircuitBlock) -> tuple[tuple[Circuit, ...], str]:
    circuits = block.layer.circuits(block.example_inputs())
    return circuits, digest(repr(circuits))


def once(kind: str, key: str, compute: Callable[[], T]) -> T:
    if (kind, key) not in _known:
        _known[kind, key] = compute()
    return _known[kind, key]


def keyed_blocks(model: Model, code: str | None) -> list[tuple[str, CircuitBlock]]:
    """The model's circuits, each with a text that holds all that decides its gates, `code` included."""
    config, keys = model.blueprint.circuit, model.blueprint.keys
    if not (blocks := blocks_of(model)):
        raise UserError(f"model={keys.name} has model.hybrid=true, but never calls `circuit`")
    named = getattr(keys, "function", None), config.circuit.function, config.encoding.function
    if any(map(is_users, named)) and not code:  # without its fingerprint, a user's code shares nothing
        code = uuid4().hex
    return [(_key(block, code), block) for block in blocks]


def _key(block: CircuitBlock, code: str | None) -> str:
    function, config = block.function, block.function.config
    gates = (config.circuit, config.encoding, config.qubits, config.layers, config.control == "unentangled")
    return repr((type(function), *gates, function.words, code, function.n_features))
