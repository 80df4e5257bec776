"""The trainable part of a circuit."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

from hqnn.circuits.own import OwnFunction
from hqnn.config.canonical import with_family_defaults
from hqnn.config.circuit import FAMILIES, CircuitConfig
from hqnn.errors import UserError


class Ansatz(NamedTuple):
    """`layer(weights, index)` queues the gates of one layer, given all weights, which have `shape`."""

    shape: tuple[int, ...]
    layer: Callable[[Any, int], None]


def build_ansatz(config: CircuitConfig, qubits: int, layers: int, interleaved: bool = False) -> Ansatz:
    """The configured ansatz. `interleaved` says that other gates will come between its layers."""
    if config.function is None:
        return resolve_name(FAMILIES[config.name].builder)(with_family_defaults(config), qubits, layers)
    if interleaved and config.shape[:1] != ("layers",):
        raise UserError(
            f"encoding=reupload calls the circuit once per layer, so circuit.shape={list(config.shape)} "
            "should start with layers"
        )
    shape = tuple({"layers": layers, "qubits": qubits}[n] if isinstance(n, str) else n for n in config.shape)
    function = OwnFunction("circuit.function", config.function, config.options)
    hint = f". It was given weights of circuit.shape={list(config.shape)} and {qubits} wires"
    return Ansatz(shape, partial(_own_layer, partial(function, qubits=qubits, hint=hint), interleaved))


def _own_layer(function: Callable[[Any], None], interleaved: bool, weights: Any, index: int) -> None:
    if interleaved or index == 0:
        function(weights[index : index + 1] if interleaved else weights)
