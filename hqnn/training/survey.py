"""A model's circuits as traced, before any of them runs. Trials with the same circuits share one survey."""

from dataclasses import dataclass
from typing import Any

from hqnn.backends.configured import make_backend
from hqnn.config import TrialConfig
from hqnn.engine.circuit import Circuit
from hqnn.errors import UserError
from hqnn.models.classifier import Classifier
from hqnn.models.quantum import CircuitBlock, blocks_of
from hqnn.training.fingerprint import digest

_traced: dict[str, tuple[tuple[Circuit, ...], str]] = {}
_drawings: dict[str, str] = {}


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


def survey_circuits(model: Classifier, code: str | None) -> CircuitSurvey:
    blocks = blocks_of(model)
    if not blocks:
        raise UserError(f"model={model.config.model.name} is declared hybrid, but never calls `circuit`")
    circuits, hashes = [], []
    for block in blocks:
        if (key := _key(block, code)) not in _traced:
            traced = block.layer.circuits(block.example_inputs())
            _traced[key] = traced, digest(repr(traced))
        circuits += [(circuit, block.inputs_per_sample) for circuit in _traced[key][0]]
        hashes.append(_traced[key][1])
    return CircuitSurvey(circuits, digest(hashes), blocks[0].layer.gradient)


def draw_circuits(model: Classifier, code: str | None) -> str:
    """Each distinct circuit of the model, as text."""
    blocks = {_key(block, code): block for block in blocks_of(model)}
    for key in blocks.keys() - _drawings.keys():
        _drawings[key] = blocks[key].function.draw()
    return "\n\n".join(_drawings[key] for key in blocks) + "\n"


def _key(block: CircuitBlock, code: str | None) -> str:
    config = block.function.config
    gates = (config.circuit, config.encoding, config.qubits, config.layers, config.control == "unentangled")
    return repr((*gates, config.observable, block.function.n_features, code))
