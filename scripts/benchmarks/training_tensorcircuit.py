"""`model=vqc` in TensorCircuit-NG: the whole loop in one `scan` under `jit`, and the models under `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import pennylane as qml
from layer_tensorcircuit import circuit_layer


def compiled_training(qubits: int, layers: int, searched: bool) -> Callable[..., Any]:
    """(weights, rates, features, labels, batches) -> (weights, each step's loss), each with models first."""
    layer = circuit_layer(qml.StronglyEntanglingLayers, (layers, qubits, 3), qubits, searched)

    def loss(weights: dict[str, Any], features: Any, labels: Any) -> Any:
        expectations = layer(weights["circuit.layer.weights"], features * weights["scales"])
        logits = expectations @ weights["head.weight"].T + weights["head.bias"]
        return -(jax.nn.log_softmax(logits) * labels).sum(1).mean()

    def train(weights: Any, rate: Any, features: Any, labels: Any, batches: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            weights, means, squares, count = state
            value, slopes = jax.value_and_grad(loss)(weights, features[rows], labels[rows])
            means = jax.tree.map(lambda mean, slope: 0.9 * mean + 0.1 * slope, means, slopes)
            squares = jax.tree.map(lambda square, slope: 0.999 * square + 0.001 * slope**2, squares, slopes)
            size, unbiased = rate / (1 - 0.9**count), 1 / (1 - 0.999**count)
            weights = jax.tree.map(
                lambda w, m, s: w - size * m / (jnp.sqrt(s * unbiased) + 1e-8), weights, means, squares
            )
            return (weights, means, squares, count + 1), value

        zeros = jax.tree.map(jnp.zeros_like, weights)
        (weights, *_), losses = jax.lax.scan(step, (weights, zeros, zeros, 1.0), batches)
        return weights, losses

    jitted = jax.jit(jax.vmap(train))
    return lambda *arrays: jax.block_until_ready(jitted(*arrays))
