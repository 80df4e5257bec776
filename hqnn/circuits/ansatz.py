"""The trainable part of a circuit."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

import pennylane as qml

from hqnn.circuits.own import QiskitCircuit, load_own
from hqnn.config.canonical import with_family_defaults
from hqnn.config.circuit import FAMILIES, CircuitConfig
from hqnn.errors import UserError


class Ansatz(NamedTuple):
    """`layer(weights, index)` queues the gates of one layer, given all weights, which have `shape`.

    One that `takes_inputs` is a user's function, which can also be given the features as `inputs`.
    """

    shape: tuple[int, ...]
    layer: Callable[..., None]
    takes_inputs: bool = False


def build_ansatz(config: CircuitConfig, qubits: int, layers: int, interleaved: bool = False) -> Ansatz:
    """The configured ansatz. `interleaved` says that other gates will come between its layers."""
    if config.function is None:
        return resolve_name(FAMILIES[config.name].builder)(with_family_defaults(config), qubits, layers)
    function = load_own("circuit.function", config.function, config.options, qubits)
    if isinstance(function, QiskitCircuit):
        return Ansatz((layers, function.n_parameters), partial(_qiskit_layer, function))
    if interleaved and config.shape[:1] != ("layers",):
        raise UserError(
            f"encoding=reupload calls the circuit once per layer, so circuit.shape={list(config.shape)} "
            "should start with layers"
        )
    shape = tuple({"layers": layers, "qubits": qubits}[n] if isinstance(n, str) else n for n in config.shape)
    hint = f". It was given weights of circuit.shape={list(config.shape)} and {qubits} wires"
    gates = partial(function, qubits=qubits, hint=hint)
    return Ansatz(shape, partial(_own_layer, gates, config.function, interleaved), takes_inputs=True)


def _qiskit_layer(circuit: QiskitCircuit, weights: Any, index: int) -> None:
    circuit(weights[index])


def _own_layer(
    function: Callable[..., None], reference: str, interleaved: bool, weights: Any, index: int, **more: Any
) -> None:
    if index > 0 and not interleaved:
        return
    queue = qml.QueuingManager.active_context()
    before = len(queue or ())
    function(weights[index : index + 1] if interleaved else weights, **more)
    if queue is not None and len(queue) == before:
        raise UserError(
            f"circuit.function={reference} queues no gate, so there is nothing to train. It should call "
            "PennyLane's gates, or take only the number of qubits and return a Qiskit circuit."
        )
