"""A trained circuit as plain data: Qiskit's gates, with angles that are polynomials of the inputs."""

from itertools import combinations
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from hqnn.backends.preparation import as_gates
from hqnn.engine.circuit import Circuit
from hqnn.errors import UserError
from hqnn.models.quantum import CircuitBlock
from hqnn.tracing.tracer import Tracer

Polynomial = list[list[Any]]  # each term is its coefficient, then the inputs that it is multiplied by

_NAMES = {"RX": "rx", "RY": "ry", "RZ": "rz", "CNOT": "cx", "CZ": "cz"}
_DIGITS = 12


@torch.no_grad()
def describe_circuit(block: CircuitBlock) -> dict[str, Any]:
    """Under amplitude encoding its inputs are the angles that prepare the state, and else the features."""
    function, weights = block.function, block.layer.qnode_weights["weights"].detach().double()
    wires = range(function.config.qubits)

    def state(inputs: Tensor, weights: Tensor) -> list[Any]:
        function.gates(inputs, weights)
        return [qml.expval(qml.Z(wire)) for wire in wires]

    tracer = Tracer(qml.QNode(state, qml.device("default.qubit", wires=wires)))

    def bind(features: np.ndarray) -> tuple[Circuit, np.ndarray]:
        bound = tracer.bind({"inputs": function.encoding.prepare(torch.tensor(features)), "weights": weights})
        circuit = bound.circuits[0]
        angles = circuit.angles.evaluate(bound.parameters).numpy()
        return circuit, np.broadcast_to(angles, (len(features), angles.shape[-1]))

    n_inputs, is_amplitude = function.n_features, function.encoding.kind == "amplitude"
    circuit, _ = bind(np.full((2, n_inputs), 0.5))
    if circuit.channels or (circuit.prepared and not is_amplitude):
        raise UserError("This circuit prepares a state or has noise channels, which an export cannot hold.")
    angles = _polynomials(lambda features: bind(features)[1], n_inputs)
    if is_amplitude:
        n_inputs = 2 ** len(circuit.prepared) - 1
        angles = [[[1.0, index]] for index in range(n_inputs)] + angles
    wire_of = {place: wire for wire, (place,) in enumerate(circuit.parities)}
    wire_of |= {place: place for place in range(circuit.n_wires) if place not in wire_of}
    gates, free = [], iter(angles)
    for gate in as_gates(circuit, phases=False).gates:
        angle = [[gate.angle.constant]] if gate.angle.is_constant else next(free)
        gates.append(
            [_NAMES[gate.name], [wire_of[each] for each in gate.wires], *[angle] * (len(gate.wires) == 1)]
        )
    return {
        "qubits": circuit.n_wires,
        "inputs": n_inputs,
        "amplitudes": is_amplitude,
        "gates": gates,
        "observables": [
            ["".join(p for _, p in word).upper(), [wire for wire, _ in word]] for word in function.words
        ],
    }


def _polynomials(angles_at: Any, n_inputs: int) -> list[Polynomial]:
    """Reads their coefficients off the angles at 0 and at unit steps, and checks them far from there."""
    unit, generator = np.eye(n_inputs), np.random.default_rng(0)
    somewhere, checks = generator.random(n_inputs), generator.normal(0, 4, (32, n_inputs))
    points = np.vstack([0 * somewhere, somewhere, unit, -unit, somewhere + unit, checks])
    (zero, there), ahead, behind, moved, expected = np.split(angles_at(points), 2 + n_inputs * np.arange(4))
    read = [np.flatnonzero(abs(change) > 1e-9).tolist() for change in (moved - there).T]
    pairs = sorted({pair for inputs in read for pair in combinations(inputs, 2)})
    both = dict(zip(pairs, angles_at(unit[pairs].sum(1)), strict=True)) if pairs else {}
    found = []
    for angle, inputs in enumerate(read):
        at_zero, up, down = zero[angle], ahead[:, angle], behind[:, angle]
        terms = [[(up[i] - down[i]) / 2, i] for i in inputs]
        terms += [[(up[i] + down[i]) / 2 - at_zero, i, i] for i in inputs]
        terms += [[both[i, j][angle] - up[i] - up[j] + at_zero, i, j] for i, j in combinations(inputs, 2)]
        terms = [[round(float(value), _DIGITS), *factors] for value, *factors in (*terms, [at_zero])]
        values = sum(value * checks[:, factors].prod(1) for value, *factors in terms)
        if not np.allclose(values, expected[:, angle], rtol=1e-6, atol=1e-6):
            raise UserError(
                "An export needs angles that are sums of features and of products of two. This encoding "
                "computes others: do that to the data instead."
            )
        found.append([term for term in terms if term[0]] or [[0.0]])
    return found
