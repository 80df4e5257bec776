"""Circuits that no state of all their qubits could hold."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pennylane as qml
import pytest
import torch

import hqnn
from hqnn.backends.interface import Shots
from hqnn.backends.lowering import lowered
from hqnn.backends.preparation import as_gates
from hqnn.backends.registry import get_backend
from hqnn.engine.circuit import Parameters
from hqnn.engine.density.network import Network, Sweep
from hqnn.errors import UnsupportedCircuitError

from .references import assert_agrees, contracted, layered_case

NATIVE = get_backend("native")


def some_words(n_wires):
    """Single wires, neighbours, the two ends together, and a long string."""
    singles = [(wire,) for wire in range(0, n_wires, 3)]
    return (*singles, (4, 5), (10, 12), (0, n_wires - 1), tuple(range(8, 20)))


def shots(total):
    return Shots(total, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("topology", "n_wires", "layers", "width"),
    [("line", 100, 1, 2), ("line", 100, 6, 7), ("brick", 100, 3, 7), ("tree", 128, 1, 8), ("star", 50, 1, 2)],
)
def test_the_sweep_finds_the_width_however_the_wires_are_numbered(topology, n_wires, layers, width):
    circuit = layered_case(topology, n_wires, layers, noisy=False).circuit
    name = np.random.default_rng(0).permutation(n_wires).tolist()
    gates = tuple(gate._replace(wires=tuple(name[wire] for wire in gate.wires)) for gate in circuit.gates)
    noisy = lowered(as_gates(replace(circuit, gates=gates), False))
    assert Sweep(Network(noisy.operations), noisy.read_from).width == width


@pytest.mark.parametrize(
    ("topology", "n_wires", "layers", "noisy", "method"),
    [
        ("line", 60, 2, False, "mixed_state"),
        ("line", 40, 3, True, "mixed_state"),
        ("tree", 32, 1, False, "contraction"),
        ("brick", 32, 3, True, "contraction"),
        ("ring", 32, 2, False, "contraction"),
    ],
)
def test_values_and_gradients_match_an_independent_contraction(topology, n_wires, layers, noisy, method):
    words = some_words(n_wires)
    case = layered_case(topology, n_wires, layers, noisy, batch=1, parities=words)
    program, expected = NATIVE.prepare(case.circuit), contracted(case, words)
    assert expected.abs().median() > 1e-2
    assert_agrees(program.run(case.parameters, None, True), expected, case.parameters, 1e-9)
    assert program.facts()["simulation"] == method
    single = program.run(Parameters(*(part.float() for part in case.parameters[:2])), None, False).values
    torch.testing.assert_close(single, expected.float(), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("topology", "layers", "noisy", "method"),
    [
        ("line", 2, False, "trajectories"),
        ("brick", 2, True, "trajectories"),
        ("ring", 2, False, "contraction"),
    ],
)
def test_shots_hold_the_correlations_between_wires(topology, layers, noisy, method):
    """Independent draws with the right means would miss these by many standard errors."""
    singles, total = [(wire,) for wire in range(40)], 10_000
    words = (*singles, *pairwise(range(40)), (0, 39), (5, 6, 7, 8))
    _, circuit, parameters = layered_case(topology, 40, layers, noisy, batch=1, parities=words)
    program = NATIVE.prepare(circuit)
    exact = program.run(parameters, None, True)
    sampled = program.run(parameters, shots(total), True)
    assert program.facts()["simulation"] == method
    errors = ((1 - exact.values**2) / total).sqrt()
    assert ((sampled.values - exact.values).abs() < 4.2 * errors).all()
    if_independent = exact.values[0, :39] * exact.values[0, 1:40]
    assert ((if_independent - exact.values[0, 40:79]).abs() > 10 * errors[0, 40:79]).any()

    upstream = torch.zeros_like(exact.values)
    upstream[0, 20:22] = 1
    of_sum = 2 + 2 * exact.values[0, 60] - exact.values[0, 20:22].sum() ** 2
    assert float(sampled.variance(upstream)) == pytest.approx(float(of_sum), rel=0.1)
    torch.testing.assert_close(sampled.pullback(upstream)[:2], exact.pullback(upstream)[:2])


def test_a_deep_noisy_circuit_runs_shot_by_shot_and_refuses_what_needs_a_mixed_state():
    _, circuit, parameters = layered_case("shifted", 13, 4, noisy=False, batch=1)
    nothing = (
        layered_case("line", 2, 1, noisy=True).circuit.channels[0]._replace(transfer=(*np.eye(16).flat,))
    )
    program = NATIVE.prepare(replace(circuit, channels=(nothing,)))
    sampled = program.run(parameters, shots(1000), False).values
    assert program.facts() == {"simulation": "trajectories", "simulation_width": 13}
    ideal = NATIVE.prepare(circuit).run(parameters, None, False).values
    torch.testing.assert_close(sampled, ideal, atol=4 / 1000**0.5, rtol=0)
    with pytest.raises(UnsupportedCircuitError, match=r"13 entangled qubits alive.*number of shots"):
        program.run(parameters, None, False)
    with pytest.raises(UnsupportedCircuitError, match=r"gradient=matched.*eval_backend.*gradient=spsa"):
        program.run(parameters, shots(10), True)


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("has_shots", [False, True])
def test_a_refusal_gives_the_width_and_what_would_narrow_it(noisy, has_shots):
    circuit = layered_case("shifted", 50, 5, noisy).circuit
    with pytest.raises(UnsupportedCircuitError, match=r"50 entangled qubits alive.*circuit\.topology=line"):
        NATIVE.estimate(circuit, has_shots)


@pytest.mark.parametrize("total", [None, 2000])
def test_a_layer_of_a_hundred_qubits_has_the_closed_form_values_and_gradients(total):
    """After RY and a ladder of CNOTs, ⟨Z⟩ of a wire is the product of the cosines up to it."""

    @qml.qnode(qml.device("default.qubit"), shots=total)
    def ladder(inputs, weights):
        for wire in range(100):
            qml.RY(inputs[..., wire] + weights[wire], wire)
        for wire in range(99):
            qml.CNOT([wire, wire + 1])
        return [qml.expval(qml.Z(wire)) for wire in range(100)]

    torch.manual_seed(0)
    layer, inputs = (
        hqnn.QuantumLayer(ladder, {"weights": 100}, {"weights": torch.rand(100) / 8}),
        torch.rand(4, 100) / 8,
    )
    with torch.enable_grad():
        found, expected = layer(inputs), (inputs + layer.weights).cos().cumprod(1)
        gradients = [torch.autograd.grad(outputs.mean(), layer.weights)[0] for outputs in (found, expected)]
    torch.testing.assert_close(found, expected, atol=0.09 if total else 1e-5, rtol=0)
    torch.testing.assert_close(*gradients, atol=0.02 if total else 1e-5, rtol=0)
    assert layer.facts() == {"simulation": "trajectories" if total else "mixed_state", "simulation_width": 2}


def test_more_shots_than_memory_holds_are_refused_at_once():
    _, circuit, parameters = layered_case("line", 60, 1, noisy=False)
    with pytest.raises(UnsupportedCircuitError, match=r"shots=1000000000000: .* fewer shots"):
        NATIVE.prepare(circuit).run(parameters, shots(10**12), False)


@pytest.mark.parametrize("noisy", [False, True])
def test_a_circuit_that_only_gives_shots_says_so_before_training(noisy):
    circuit = layered_case("line", 60, 13, noisy).circuit
    assert NATIVE.estimate(circuit, True).seconds_per_input > 0
    with pytest.raises(UnsupportedCircuitError, match=r"14 entangled qubits alive.*gradient=spsa"):
        NATIVE.require_pullback(circuit)
