"""A user's own circuit or encoding: a PennyLane function, a Qiskit circuit or an OpenQASM 3 file."""

import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor

from hqnn.circuits.from_qiskit import queue_steps, read_steps
from hqnn.config.user_code import blaming, is_qiskit_circuit, load_function
from hqnn.errors import UserError

_WIDTH_NAMES = ("qubits", "n_qubits", "num_qubits", "feature_dimension")


class OwnFunction:
    """It holds the function itself, so that the tracer can see all that the function reads."""

    def __init__(self, key: str, reference: str, options: dict[str, Any]) -> None:
        self._key, self._reference, self._options = key, reference, options
        self._function = load_function(key, reference)

    def __call__(self, values: Tensor, qubits: int, hint: str, **more: Tensor) -> None:
        with blaming(self._key, self._reference, hint):
            self._function(values, list(range(qubits)), **more, **self._options)


class QiskitCircuit:
    """Called with a value for each of its `n_parameters`, it queues its gates."""

    def __init__(self, key: str, reference: str, options: dict[str, Any], qubits: int) -> None:
        source, circuit = f"{key}={reference}", load_function(key, reference)
        with blaming(key, reference):
            if not is_qiskit_circuit(circuit):
                circuit = circuit(*[qubits] * bool(_arguments(circuit, options)), **options)
            elif options:
                raise UserError(
                    f"{source} is a finished circuit, and takes no options ({', '.join(options)})"
                )
        if not is_qiskit_circuit(circuit):
            raise UserError(
                f"{source} should return a Qiskit circuit, or take two arguments and queue PennyLane gates"
            )
        if circuit.num_qubits != qubits:
            raise UserError(
                f"{source} has {circuit.num_qubits} qubits, so qubits={qubits} should be that too"
            )
        with blaming(key, reference):
            self._steps = read_steps(circuit, source)
        self.n_parameters: int = circuit.num_parameters

    def __call__(self, values: Tensor) -> None:
        queue_steps(self._steps, values)


def load_own(key: str, reference: str, options: dict[str, Any], qubits: int) -> OwnFunction | QiskitCircuit:
    """A function builds a Qiskit circuit if it takes the number of qubits, or too little for PennyLane."""
    named = load_function(key, reference)
    if not is_qiskit_circuit(named):
        arguments = _arguments(named, options)
        takes_two = len(arguments) > 1 or any(each.kind is each.VAR_POSITIONAL for each in arguments)
        if takes_two and arguments[0].name not in _WIDTH_NAMES:
            return OwnFunction(key, reference, options)
    return QiskitCircuit(key, reference, options, qubits)


def _arguments(function: Callable[..., Any], options: dict[str, Any]) -> list[inspect.Parameter]:
    """Those that can be passed by position beside the options."""
    parameters = inspect.signature(function).parameters.values()
    return [each for each in parameters if each.kind < each.KEYWORD_ONLY and each.name not in options]
