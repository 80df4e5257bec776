"""A trial's circuit at many random weights, exactly and without noise: what `hqnn inspect` reports."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import pennylane as qml
import torch
from torch import Tensor

from hqnn.backends.registry import get_backend
from hqnn.circuits import diagnostics
from hqnn.circuits.function import CircuitFunction
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.errors import UserError
from hqnn.tracing.tracer import Tracer
from hqnn.training.runtime import Stream, seeded

MOST_QUBITS_FOR_FIDELITIES = 20
_PAIRS = 5000
_DRAWS = 1000
_FEWEST = 64
_DRAWS_FOR_DEAD_WEIGHTS = 3
_MOST_QUBITS_FOR_PLAIN_DRAWS = 16
# Larger circuits get fewer samples, so that each measure simulates about this many amplitudes.
_AMPLITUDES = 2**23
_ZERO = 1e-10


class Diagnostics(NamedTuple):
    expressibility: float | None
    entanglement: float
    gradient_variance: float
    dead_weights: int
    circuit_weights: int

    def metrics(self) -> dict[str, float]:
        return {name: value for name, value in self._asdict().items() if value is not None}


class _Draws(NamedTuple):
    """A circuit that takes each angle from a column, and one row of them per draw."""

    circuit: Circuit
    parameters: Parameters


def diagnose(function: CircuitFunction) -> Diagnostics:
    """Measure a circuit. The random draws are the same for all seeds, so the values belong to the circuit."""
    config, shape = function.config, function.ansatz.shape
    count = _samples(_DRAWS, config.qubits)
    with seeded(0, Stream.DIAGNOSTICS):
        uniform = 2 * math.pi * torch.rand(count, *shape, dtype=torch.float64)
        states = _ansatz_states(function, uniform)
        bloch = torch.stack(
            [_run(each, states.parameters) for each in diagnostics.bloch_circuits(states.circuit)]
        )
        slopes = _slopes(function, uniform)
        is_uniform = config.circuit.init == "uniform"
        initial = slopes if is_uniform else _slopes(function, function.initialise(torch.empty_like(uniform)))
        return Diagnostics(
            _expressibility(states),
            diagnostics.meyer_wallach(bloch.numpy()),
            initial.where(initial.abs() > _ZERO, 0).square().mean().item(),
            _dead(function, slopes),
            math.prod(shape),
        )


def count_dead_weights(function: CircuitFunction) -> int:
    """As `diagnose` does, from a few draws: a slope that is not always zero is almost never zero."""
    with seeded(0, Stream.DIAGNOSTICS):
        return _dead(function, _few_slopes(function, 1.0))


def _few_slopes(function: CircuitFunction, reach: float) -> Tensor:
    weights = torch.rand(_DRAWS_FOR_DEAD_WEIGHTS, *function.ansatz.shape, dtype=torch.float64)
    return _slopes(function, 2 * math.pi * reach * weights, reach)


def _dead(function: CircuitFunction, slopes: Tensor) -> int:
    """A wide circuit's slopes can be products of many cosines, which are faint unless angles are small."""
    if (qubits := function.config.qubits) > _MOST_QUBITS_FOR_PLAIN_DRAWS:
        slopes = torch.cat([slopes, _few_slopes(function, 0.5 / math.sqrt(qubits))])
    return int((slopes.abs().amax(0) < _ZERO).sum())


def _samples(most: int, qubits: int) -> int:
    return min(most, max(_FEWEST, _AMPLITUDES >> qubits))


def _ansatz_states(function: CircuitFunction, weights: Tensor) -> _Draws:
    def ansatz(inputs: Tensor, weights: Tensor) -> list[qml.measurements.ExpectationMP]:
        function.gates(None, weights)
        return [qml.expval(qml.Z(wire)) for wire in range(function.config.qubits)]

    draws = _draws(ansatz, function.config.qubits, weights.new_zeros(len(weights), 1), weights)[0]
    return draws._replace(circuit=replace(draws.circuit, channels=()))  # or noise would pass for entanglement


def _expressibility(states: _Draws) -> float | None:
    circuit, (shared, angles, _) = states
    if circuit.n_wires > MOST_QUBITS_FOR_FIDELITIES or circuit.prepared:
        return None
    first = torch.arange(_samples(_PAIRS, circuit.n_wires))
    second = first + 1 + first // len(angles)  # no pair twice, and no draw with itself
    pairs = Parameters(shared, torch.cat([angles[first % len(angles)], angles[second % len(angles)]], 1))
    fidelities = _run(diagnostics.overlap_circuit(circuit), pairs, outputs=1)
    return diagnostics.expressibility(fidelities[:, 0].numpy(), circuit.n_wires)


def _slopes(function: CircuitFunction, weights: Tensor, reach: float = 1.0) -> Tensor:
    """Gradients, (draws, *shape), of the outputs summed with random signs, at features in [0, reach].

    The signs make the mean square that of one output's gradient, and keep outputs from cancelling.
    """
    outputs = len(function.words)
    weights = weights.clone().requires_grad_()
    features = reach * torch.rand(len(weights), function.n_features, dtype=torch.float64)
    settings = _draws(function, function.config.qubits, function.encoding.prepare(features), weights)
    if not settings[0].parameters.batched.requires_grad:
        return torch.zeros_like(weights)
    total = weights.new_zeros(())
    for circuit, parameters in settings:
        signs = 2.0 * torch.randint(2, (len(weights), circuit.n_outputs), dtype=torch.float64) - 1
        with torch.no_grad():
            pullback = get_backend("native").prepare(circuit).run(parameters, None, True).pullback
            assert pullback is not None
            by_angle = pullback(signs / math.sqrt(outputs)).batched
        total = total + (parameters.batched * by_angle).sum()
    return torch.autograd.grad(total, weights)[0]


def _draws(function: Callable[..., Any], qubits: int, inputs: Tensor, weights: Tensor) -> list[_Draws]:
    """One for each measurement setting."""
    tracer = Tracer(qml.QNode(function, qml.device("default.qubit", wires=qubits, seed=0)))
    calls = [tracer.bind({"inputs": x[None], "weights": w}) for x, w in zip(inputs, weights, strict=True)]
    circuits = calls[0].circuits
    if any(call.circuits != circuits for call in calls):
        raise UserError("Diagnostics need a circuit whose gates are the same for all inputs and weights.")
    shared, batched, amplitudes = zip(*(call.parameters for call in calls), strict=True)
    columns = Parameters(torch.stack(shared), torch.cat(batched))
    prepared = torch.cat(amplitudes) if circuits[0].prepared else None
    return [
        _Draws(
            each.with_free_angles(), Parameters(weights.new_zeros(0), each.angles.evaluate(columns), prepared)
        )
        for each in circuits
    ]


@torch.no_grad()
def _run(circuit: Circuit, parameters: Parameters, outputs: int | None = None) -> Tensor:
    program = get_backend("native").prepare(circuit)
    chunks = torch.arange(len(parameters.batched)).split(max(1, 2**22 // circuit.n_outputs))
    return torch.cat(
        [program.run(parameters.rows(rows), None, False).values[:, :outputs].clone() for rows in chunks]
    )
