"""A model's circuits, traced, drawn and diagnosed. Trials with the same circuit share that work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from hqnn.backends.configured import make_backend
from hqnn.config import TrialConfig
from hqnn.engine.circuit import Circuit
from hqnn.errors import UserError
from hqnn.models.classifier import Classifier
from hqnn.models.quantum import CircuitBlock, blocks_of
from hqnn.training.fingerprint import code_fingerprint, digest
from hqnn.training.inspection import Diagnostics, diagnose

T = TypeVar("T")

_MOST_KNOWN = 512
_known: dict[tuple[str, str], Any] = {}


@dataclass(frozen=True)
class CircuitSurvey:
    circuits: list[tuple[Circuit, int]]  # each with the number of inputs that one sample gives it
    fingerprint: str
    gradient: str

    def check(self, config: TrialConfig) -> dict[str, Any]:
        """Refuse what `config.backend` cannot run, and return that backend's identity."""
        backend = make_backend(config.backend)
        if config.shots == "exact" and not backend.is_simulator:
            raise UserError(f"shots=exact: {backend.name} is a device, which samples. Give shots=1024, say.")
        for circuit, _ in self.circuits:
            backend.check(circuit)
        return backend.identity()


def survey_circuits(model: Classifier) -> CircuitSurvey:
    blocks = _keyed_blocks(model)
    traces = [_once("trace", key, partial(_trace, block)) for key, block in blocks]
    circuits = [
        (circuit, block.inputs_per_sample)
        for (_, block), (traced, _) in zip(blocks, traces, strict=True)
        for circuit in traced
    ]
    return CircuitSurvey(circuits, digest([hashed for _, hashed in traces]), blocks[0][1].layer.gradient)


def draw_circuits(model: Classifier) -> str:
    """Each distinct circuit of the model, as text."""
    distinct = dict(_keyed_blocks(model))
    return "\n\n".join(_once("drawing", key, block.function.draw) for key, block in distinct.items()) + "\n"


def diagnose_circuit(model: Classifier) -> Diagnostics:
    """The diagnostics of the model's first circuit."""
    key, block = _keyed_blocks(model)[0]
    return _once("diagnostics", key, partial(diagnose, block.function))


def _trace(block: CircuitBlock) -> tuple[tuple[Circuit, ...], str]:
    circuits = block.layer.circuits(block.example_inputs())
    return circuits, digest(repr(circuits))


def _once(kind: str, key: str, compute: Callable[[], T]) -> T:
    if (kind, key) not in _known:
        if len(_known) >= _MOST_KNOWN:
            del _known[next(iter(_known))]
        _known[kind, key] = compute()
    return _known[kind, key]


def _keyed_blocks(model: Classifier) -> list[tuple[str, CircuitBlock]]:
    """The model's circuits, each with a text that holds all that decides its gates."""
    config = model.config
    if not (blocks := blocks_of(model)):
        raise UserError(f"model={config.model.name} has model.hybrid=true, but never calls `circuit`")
    gates = (config.circuit, config.encoding, config.qubits, config.layers, config.control == "unentangled")
    common = repr((*gates, config.observable, code_fingerprint(model)))
    return [(f"{common}{block.function.n_features}", block) for block in blocks]
