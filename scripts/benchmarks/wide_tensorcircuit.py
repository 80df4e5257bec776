"""A wide ideal gradient step in TensorCircuit-NG: JAX jit and vmap, with cotengra's contraction paths.

The outputs weighted by the upstream gradient are one matrix product operator, so the step is a single
contraction and its gradient, and the outputs are the gradient of those weights. That favours the peer: a
real loss needs the outputs before it has the upstream gradient, and so two contractions.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import cotengra
import jax
import jax.numpy as jnp
import numpy as np
import tensorcircuit as tc
import tensornetwork as tn
from layer_tensorcircuit import PAULIS, set_up
from scipy.sparse.csgraph import laplacian

from hqnn.circuits.entangling import pairs

X, Y, Z = (np.array(PAULIS[axis], np.complex64) for axis in "XYZ")
IDENTITY = np.eye(2, dtype=np.complex64)


def rotations(axis: np.ndarray, angles: Any) -> Any:
    half = angles[..., None, None] / 2
    return jnp.cos(half) * IDENTITY - 1j * jnp.sin(half) * axis


def weighted_z(weights: Any) -> Any:
    passing = np.einsum("lr,ab->lrab", IDENTITY, IDENTITY)
    placed = np.einsum("lr,ab->lrab", np.eye(2, k=1, dtype=np.complex64), Z)
    first, *middle, last = jnp.unstack(passing + weights[:, None, None, None, None] * placed)
    nodes = [tn.Node(tensor) for tensor in (first[0], *middle, last[:, 1])]
    for left, right in pairwise(nodes):
        left[len(left.edges) - 3] ^ right[0]
    return tc.quantum.QuOperator([node.edges[-2] for node in nodes], [node.edges[-1] for node in nodes])


def along_the_chain(inputs: list[Any], output: Any, sizes: dict[str, int], **_: Any) -> Any:
    """From one end of the network to the other, then refined by cotengra.

    At 100 qubits, cotengra's own search finds paths that take many times as long.
    """
    shared = np.array([[len(set(one) & set(other)) for other in inputs] for one in inputs], float)
    first, *rest = np.linalg.eigh(laplacian(shared))[1][:, 1].argsort().tolist()
    path = list(zip([first, *range(len(inputs), 2 * len(inputs))], rest, strict=False))
    tree = cotengra.ContractionTree.from_path([*map(sorted, inputs)], sorted(output), sizes, ssa_path=path)
    return tree.subtree_reconfigure(minimize="combo", maxiter=3000).get_path()


def compiled_step(topology: str, qubits: int, layers: int, split: bool) -> Callable[..., Any]:
    """(weights, inputs, upstream) -> (outputs, gradient). With `split`, a CNOT is two tensors and a bond."""
    set_up(searched=False)
    tc.set_contractor("custom", optimizer=along_the_chain, preprocessing=True)

    def weighted_outputs(unitaries: Any, inputs: Any, upstream: Any) -> Any:
        circuit = tc.Circuit(qubits)
        for layer in range(layers):
            own = unitaries[layer] if layer else unitaries[0] @ rotations(Y, inputs)
            for wire, unitary in enumerate(jnp.unstack(own)):
                circuit.unitary(wire, unitary=unitary)
            for pair in pairs(topology, qubits, layer):
                if split:
                    circuit.multicontrol(*pair, ctrl=[1], unitary=X)
                else:
                    circuit.cnot(*pair)
        return tc.templates.measurements.mpo_expectation(circuit, weighted_z(upstream))

    def total(weights: Any, inputs: Any, upstream: Any) -> Any:
        unitaries = rotations(Z, weights[..., 1]) @ rotations(Y, weights[..., 0])
        return jax.vmap(weighted_outputs, (None, 0, 0))(unitaries, inputs, upstream).sum()

    jitted = jax.jit(jax.grad(total, argnums=(2, 0)))
    return lambda *arrays: jax.block_until_ready(jitted(*arrays))
