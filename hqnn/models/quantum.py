"""The configured circuit as a building block of models."""

from copy import copy
from typing import NamedTuple

import numpy as np
import pennylane as qml
import torch
from cachetools import LRUCache, cached
from torch import Tensor, nn

from hqnn.backends.configured import make_backend
from hqnn.circuits.function import CircuitFunction
from hqnn.config.schema import CircuitSetup
from hqnn.models.layer import QuantumLayer
from hqnn.tracing.wiring import ONE, Wiring


class Layout(NamedTuple):
    """How a stage applies its blocks, by the places of values in a flattened sample.

    Each block gets each row of `reads`, and its outputs go to `writes`, (blocks, rows, outputs).
    """

    blocks: list[nn.Module]
    reads: np.ndarray
    writes: np.ndarray


class CircuitBlock(nn.Module):
    """(batch, features) to one expectation for each word of the readout, (batch, `n_outputs`)."""

    function_kind = CircuitFunction
    layer_kind = QuantumLayer

    def __init__(self, config: CircuitSetup, n_features: int, inputs_per_sample: int = 1) -> None:
        super().__init__()
        is_own = config.circuit.function or config.encoding.function
        qnode = (_qnode if is_own else _built_in_qnode)(self.function_kind, config, n_features)
        self.function: CircuitFunction = qnode.func
        self.shape, self.inputs_per_sample = (n_features,), inputs_per_sample
        self.n_outputs = len(self.function.words)
        self.layer = self.layer_kind(
            copy(qnode),
            {"weights": self.function.ansatz.shape},
            self.function.initialise,
            backend=make_backend(config.backend),
            gradient=config.gradient,
        )
        self.requires_grad_(config.control != "frozen")

    def forward(self, features: Tensor) -> Tensor:
        return self.layer(self.function.encoding.prepare(features))

    def layout(self) -> Layout:
        reads, writes = np.arange(*self.shape), np.arange(self.n_outputs)
        return Layout([self], reads[None], writes[None, None])

    def amplitude_wiring(self) -> Wiring | None:
        """For `encoding=amplitude` and a built-in circuit. Its columns are the features as they come."""
        circuit, *others = self.layer.circuits(self.example_inputs(2))
        if others:
            return None
        features = circuit.n_shared + np.arange(*self.shape)
        return Wiring(circuit, np.stack([features, np.full_like(features, ONE)], axis=1))

    def example_inputs(self, samples: int = 1, value: float = 0.5) -> Tensor:
        """Inputs of the shape that the layer gets for a batch of `samples`."""
        shape = (samples * self.inputs_per_sample, self.function.n_features)
        weights = next(self.parameters())
        return self.function.encoding.prepare(torch.full(shape, value, device=weights.device))


def _qnode(kind: type[CircuitFunction], config: CircuitSetup, n_features: int) -> qml.QNode:
    device = qml.device("default.qubit", wires=config.qubits, seed=0)
    return qml.QNode(
        kind(config, n_features), device, shots=None if config.shots == "exact" else config.shots
    )


_built_in_qnode = cached(LRUCache(16), key=lambda *arguments: repr(arguments))(_qnode)


class _ClassicalBlock(nn.Sequential):
    def __init__(self, n_features: int, n_outputs: int) -> None:
        super().__init__(nn.Linear(n_features, n_outputs), nn.Tanh())
        self.n_outputs = n_outputs


def circuit_block(config: CircuitSetup, n_features: int, inputs_per_sample: int = 1) -> nn.Module:
    """The circuit, or under `control=classical` a classical layer with its inputs, outputs and range.

    `inputs_per_sample` is the number of rows that one sample becomes, for estimates of time.
    """
    if config.control == "classical":
        return _ClassicalBlock(n_features, len(config.words))
    return CircuitBlock(config, n_features, inputs_per_sample)


def blocks_of(model: nn.Module) -> list[CircuitBlock]:
    return [module for module in model.modules() if isinstance(module, CircuitBlock)]
