"""The benchmark's circuits in TensorCircuit-NG: JAX jit and vmap, with cotengra's contraction paths."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import cotengra
import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import tensorcircuit as tc

CACHE = Path.home() / ".cache" / "hqnn-benchmarks"
PAULIS = {"X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}
AXES = {"RX": "X", "RY": "Y", "RZ": "Z", "Rot": "ZYZ"}


def set_up(searched: bool) -> None:
    """`searched` takes cotengra's paths."""
    CACHE.mkdir(parents=True, exist_ok=True)
    jax.config.update("jax_compilation_cache_dir", str(CACHE / "jax"))
    tc.set_backend("jax")
    tc.set_dtype("complex64")
    if searched:
        optimizer = cotengra.ReusableHyperOptimizer(
            methods=["greedy", "kahypar"],
            minimize="combo",
            max_time=10,
            max_repeats=64,
            parallel=False,
            directory=str(CACHE / "paths"),
        )
        tc.set_contractor("custom", optimizer=optimizer, preprocessing=True)
    else:
        tc.set_contractor("greedy", preprocessing=True)


def circuit_layer(template: Any, shape: tuple[int, ...], qubits: int, searched: bool) -> Callable[..., Any]:
    """(weights, inputs) -> outputs, for JAX to transform."""
    set_up(searched)
    # With its own index as each weight, the template's gates say which weight they take.
    numbered = template(np.arange(np.prod(shape), dtype=float).reshape(shape), wires=range(qubits))
    gates = numbered.decomposition()
    rotations = [gate for gate in gates if gate.data]
    axes = np.array([[PAULIS[axis] for axis in AXES[gate.name]] for gate in rotations], np.complex64)
    places = np.array([gate.data for gate in rotations], int)
    upper, lower = qubits // 2, qubits - qubits // 2

    def signs(bits: int) -> np.ndarray:
        return (1 - 2 * (np.arange(2**bits)[:, None] >> np.arange(bits)[::-1] & 1)).astype(np.float32)

    def matrices(weights: Any) -> Any:
        """All one-qubit gates at once, which compiles and runs faster than building them one by one."""
        half = weights.ravel()[places][..., None, None] / 2
        factors = jnp.cos(half) * np.eye(2, dtype=np.complex64) - 1j * jnp.sin(half) * axes
        return reduce(lambda earlier, later: later @ earlier, factors.swapaxes(0, 1))

    def expectations(unitaries: Any, inputs: Any) -> Any:
        circuit, remaining = tc.Circuit(qubits), iter(jnp.unstack(unitaries))
        for wire in range(qubits):
            circuit.ry(wire, theta=2 * inputs[wire])
        for gate in gates:
            if gate.data:
                circuit.unitary(*gate.wires, unitary=next(remaining))
            else:
                circuit.cnot(*gate.wires)
        state = circuit.state().reshape(2**upper, 2**lower)
        probabilities = state.real**2 + state.imag**2
        return jnp.concatenate([probabilities.sum(1) @ signs(upper), probabilities.sum(0) @ signs(lower)])

    return lambda weights, inputs: jax.vmap(expectations, (None, 0))(matrices(weights), inputs)


def compiled_step(template: Any, shape: tuple[int, ...], qubits: int, searched: bool) -> Callable[..., Any]:
    """(weights, inputs, upstream) -> (outputs, gradient)."""
    layer = circuit_layer(template, shape, qubits, searched)

    def step(weights: Any, inputs: Any, upstream: Any) -> Any:
        outputs, pullback = jax.vjp(lambda w: layer(w, inputs), weights)
        return outputs, pullback(upstream)[0]

    jitted = jax.jit(step)
    return lambda *arrays: jax.block_until_ready(jitted(*arrays))


def physics_informed_steps(weights: np.ndarray, inputs: np.ndarray) -> Iterator[Callable[[], Any]]:
    """Ways to the loss and gradient of `layer_features.physics_informed`, each compiled as a whole."""
    qubits, arrays = inputs.shape[1], (jnp.asarray(weights), jnp.asarray(inputs))
    for searched, derivatives in itertools.product((False, True), (_forward_twice, _forward_over_reverse)):
        layer = circuit_layer(qml.StronglyEntanglingLayers, weights.shape, qubits, searched)
        jitted = jax.jit(jax.value_and_grad(partial(_burgers_loss, layer, derivatives)))
        yield partial(lambda jitted: jax.block_until_ready(jitted(*arrays)), jitted)


def _burgers_loss(layer: Any, derivatives: Any, weights: Any, inputs: Any) -> Any:
    space, time = (jnp.zeros_like(inputs).at[:, feature].set(1) for feature in range(2))
    u, u_x, u_t, u_xx = derivatives(lambda x: layer(weights, x / 2).sum(1), inputs, space, time)
    return jnp.mean((u_t + u * u_x - 0.1 * u_xx) ** 2)


def _forward_twice(function: Any, x: Any, space: Any, time: Any) -> Any:
    (u, u_x), (_, u_xx) = jax.jvp(lambda x: jax.jvp(function, (x,), (space,)), (x,), (space,))
    return u, u_x, jax.jvp(function, (x,), (time,))[1], u_xx


def _forward_over_reverse(function: Any, x: Any, space: Any, _: Any) -> Any:
    def with_slopes(x: Any) -> Any:
        u, pullback = jax.vjp(function, x)
        return u, pullback(jnp.ones_like(u))[0]

    (u, slopes), (_, curvature) = jax.jvp(with_slopes, (x,), (space,))
    return u, slopes[:, 0], slopes[:, 1], curvature[:, 0]
