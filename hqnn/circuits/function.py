"""A trial's whole circuit as one PennyLane function: encoding, ansatz and measurement."""

import math
from functools import partial
from typing import Any

import pennylane as qml
import torch
from torch import Tensor

from hqnn.circuits.ansatz import build_ansatz
from hqnn.circuits.encodings import Encoding
from hqnn.circuits.entangling import without_entanglers
from hqnn.config.schema import CircuitSetup
from hqnn.errors import UserError

_OBSERVABLES = {"x": qml.X, "y": qml.Y, "z": qml.Z}


class CircuitFunction:
    """Called with inputs (batch, features) and weights of `ansatz.shape`, it measures its `words`."""

    def __init__(self, config: CircuitSetup, n_features: int) -> None:
        self.__name__ = config.circuit.name
        self.config = config
        self.n_features = n_features
        self.words = config.words
        self.encoding = Encoding(config.encoding, n_features, config.qubits, config.layers)
        interleaved = self.encoding.kind == "reupload"
        self.ansatz = build_ansatz(config.circuit, config.qubits, config.layers, interleaved)
        if self.encoding.kind == "in_circuit" and not self.ansatz.takes_inputs:
            raise UserError(
                "encoding=in_circuit needs a circuit.function(weights, wires, inputs) of PennyLane gates"
            )

    def __getstate__(self) -> dict[str, Any]:
        """The rest is built again, since a user's file cannot be imported by name."""
        return {"config": self.config, "n_features": self.n_features}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, state["config"], state["n_features"])

    def __deepcopy__(self, _: dict[int, Any]) -> "CircuitFunction":
        return self  # nothing in it changes, and a copy must not read a user's file again

    def __call__(self, inputs: Tensor, weights: Tensor) -> list[qml.measurements.ExpectationMP]:
        self.gates(inputs, weights)
        factors = [[_OBSERVABLES[letter](wire) for wire, letter in word] for word in self.words]
        return [qml.expval(qml.prod(*each) if len(each) > 1 else each[0]) for each in factors]

    def gates(self, inputs: Tensor | None, weights: Tensor) -> None:
        """Queue the gates; those of the ansatz alone when there are no inputs."""
        if self.config.control == "unentangled":
            without_entanglers(partial(self._layers, inputs, weights))
        else:
            self._layers(inputs, weights)

    def _layers(self, inputs: Tensor | None, weights: Tensor) -> None:
        if self.encoding.kind == "in_circuit":
            scale = self.config.encoding.scale
            self.ansatz.layer(
                weights, 0, inputs=weights.new_zeros(self.n_features) if inputs is None else scale * inputs
            )
            return
        for index in range(self.config.layers):
            if inputs is not None:
                self.encoding.before_layer(inputs, index)
            self.ansatz.layer(weights, index)

    def initialise(self, weights: Tensor) -> Tensor:
        """Fill `weights` as `circuit.init` says."""
        if self.config.circuit.init == "uniform":
            return torch.nn.init.uniform_(weights, b=2 * math.pi)
        deviations = {"normal": self.config.layers**-0.5, "small": 0.01, "zeros": 0.0}
        return torch.nn.init.normal_(weights, std=deviations[self.config.circuit.init])

    def example(self) -> qml.tape.QuantumScript:
        """The circuit at fixed values. A mid-circuit measurement, whose name is random, becomes gates."""
        (tape,), _ = qml.defer_measurements(self._as_written())
        return tape

    def _as_written(self) -> qml.tape.QuantumScript:
        """At unremarkable values of inputs and weights."""
        features = torch.linspace(0.13, 0.87, self.n_features, dtype=torch.float64)
        weights = torch.linspace(0.21, 2.9, math.prod(self.ansatz.shape), dtype=torch.float64)
        inputs = self.encoding.prepare(features[None])
        return qml.tape.make_qscript(self)(inputs, weights.reshape(self.ansatz.shape))

    def draw(self) -> str:
        """The circuit as text, with a user's templates opened up."""
        (tape,), _ = qml.transforms.broadcast_expand(self._as_written())
        gates = [part for gate in tape.operations for part in _opened(gate)]
        return qml.drawer.tape_text(
            tape.copy(operations=gates),
            wire_order=range(self.config.qubits),
            show_matrices=False,
            max_length=110,
        )


def _opened(gate: qml.operation.Operator) -> list[qml.operation.Operator]:
    is_template = type(gate).__module__.startswith("pennylane.templates")
    if not is_template or isinstance(gate, qml.operation.StatePrepBase) or not gate.has_decomposition:
        return [gate]
    return [part for inner in gate.decomposition() for part in _opened(inner)]
