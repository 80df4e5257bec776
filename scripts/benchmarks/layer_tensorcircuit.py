"""The benchmark's circuits in TensorCircuit-NG: JAX jit and vmap, with cotengra's contraction paths."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cotengra
import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import tensorcircuit as tc

CACHE = Path.home() / ".cache" / "hqnn-benchmarks"


def compiled_step(template: Any, shape: tuple[int, ...], qubits: int, searched: bool) -> Callable[..., Any]:
    """(weights, inputs, upstream) -> (outputs, gradient). `searched` paths are cotengra's, else the default's."""
    CACHE.mkdir(parents=True, exist_ok=True)
    jax.config.update("jax_compilation_cache_dir", str(CACHE / "jax"))
    tc.set_backend("jax")
    tc.set_dtype("complex64")
    if searched:
        optimizer = cotengra.ReusableHyperOptimizer(
            methods=["greedy", "kahypar"],
            minimize="combo",
            max_time=20,
            max_repeats=64,
            parallel=False,
            directory=str(CACHE / "paths"),
        )
        tc.set_contractor("custom", optimizer=optimizer, preprocessing=True)
    else:
        tc.set_contractor("greedy", preprocessing=True)
    # With its own index as each weight, the template's gates say which weight they take.
    numbered = template(np.arange(np.prod(shape), dtype=float).reshape(shape), wires=range(qubits))
    gates = [
        part
        for op in numbered.decomposition()
        for part in (op.decomposition() if isinstance(op, qml.Rot) else [op])
    ]
    upper, lower = qubits // 2, qubits - qubits // 2

    def signs(bits: int) -> np.ndarray:
        return (1 - 2 * (np.arange(2**bits)[:, None] >> np.arange(bits)[::-1] & 1)).astype(np.float32)

    def expectations(weights: Any, inputs: Any) -> Any:
        circuit = tc.Circuit(qubits)
        for wire in range(qubits):
            circuit.ry(wire, theta=2 * inputs[wire])
        for gate in gates:
            angle = {"theta": weights[int(gate.data[0])]} if gate.data else {}
            getattr(circuit, gate.name.lower())(*gate.wires, **angle)
        state = circuit.state().reshape(2**upper, 2**lower)
        probabilities = state.real**2 + state.imag**2
        return jnp.concatenate([probabilities.sum(1) @ signs(upper), probabilities.sum(0) @ signs(lower)])

    def step(weights: Any, inputs: Any, upstream: Any) -> Any:
        outputs, pullback = jax.vjp(lambda w: jax.vmap(expectations, (None, 0))(w.ravel(), inputs), weights)
        return outputs, pullback(upstream)[0]

    jitted = jax.jit(step)
    return lambda *arrays: jax.block_until_ready(jitted(*arrays))
