"""Crosstalk and over-rotation on snapshots, against Aer and the physics."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit.library import CPhaseGate, RXGate, RZXGate, RZZGate
from qiskit.quantum_info import Statevector
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis
from qiskit_aer import AerSimulator

from hqnn.backends.ibm.calibration import load_snapshot
from hqnn.backends.ibm.transpiling import folded
from hqnn.backends.interface import Shots
from hqnn.backends.overrotation import Overrotation
from hqnn.backends.registry import get_backend
from hqnn.engine.circuit import Angle, Circuit, Gate, Parameters
from hqnn.errors import UnsupportedCircuitError

from .test_noisy import aer_distributions, all_outcomes, fake, run

EXCESS = {"sx": RXGate, "x": lambda turn: RXGate(2 * turn), "cx": RZXGate, "ecr": RZXGate, "cz": RZZGate}


def coherent_distribution(name, transpiled, angles, crosstalk, overrotation):
    """From Qiskit's own start times. Every link gathers phase all along, but during its own gates."""
    target, circuit = fake(name).target, transpiled.on_device()
    starts = PassManager([ALAPScheduleAnalysis(target=target)])
    starts.run(circuit)
    events = []
    for node, start in starts.property_set["node_start_time"].items():
        where = tuple(circuit.find_bit(qubit).index for qubit in node.qargs)
        if node.name != "measure":
            events.append((start, round(target[node.name][where].duration / target.dt), node.op, where))
    qubits, now = transpiled.qubits, 0.0
    links = {link: zz for link, zz in load_snapshot(name).static_zz.items() if {*link} <= {*qubits}}
    body = QuantumCircuit(len(qubits))
    for start, length, gate, where in sorted(events, key=lambda event: event[0] + event[1] / 2):
        since, now = now, start + length / 2
        for link, hertz in links.items():
            own = [(s, s + n) for s, n, _, w in events if {*w} == {*link}]
            ticks = now - since - sum(max(0, min(now, end) - max(since, s)) for s, end in own)
            phase = -2 * np.pi * crosstalk * hertz * ticks * target.dt
            body.append(CPhaseGate(phase), [*map(qubits.index, link)])
        if gate.name in EXCESS:
            body.append(EXCESS[gate.name](overrotation.at(where) * np.pi / 2), [*map(qubits.index, where)])
        body.append(gate, [*map(qubits.index, where)])
    body.save_probabilities([*map(qubits.index, transpiled.read_from[::-1])])
    bound = [body.assign_parameters({p: row[p.index] for p in body.parameters}) for row in angles.tolist()]
    result = AerSimulator(method="statevector").run(bound).result()
    return torch.tensor(np.array([result.data(row)["probabilities"] for row in range(len(bound))]))


@pytest.mark.parametrize(
    ("name", "crosstalk", "deviation"),
    [("oslo", 1, 0), ("lima", 3, 0.05), ("sherbrooke", 1, 0.05), ("torino", 0, 0.1)],
)
def test_values_and_gradients_match_aer(ring, name, crosstalk, deviation):
    circuit, (shared, batched, _) = ring(3, "x", batch=1)
    parameters = Parameters(shared.requires_grad_(), batched.requires_grad_())
    backend = get_backend(name, noise=0, crosstalk=crosstalk, overrotation=deviation, day=2)
    program, angles = backend.prepare(all_outcomes(circuit)), circuit.angles.evaluate(parameters)
    shifts = torch.eye(angles.shape[1], dtype=torch.float64) * np.pi / 2
    rows, overrotation = (
        torch.cat([angles, angles + shifts, angles - shifts]),
        Overrotation(name, deviation, 2),
    )
    expected = coherent_distribution(name, program.transpiled, rows, crosstalk, overrotation)
    upstream = torch.linspace(-1, 2, 8, dtype=torch.float64)[None] ** 2
    with torch.no_grad():
        found = program.run(parameters, None, True)
    torch.testing.assert_close(found.values, expected[:1], atol=1e-9, rtol=0)
    assert (found.values - run(name, all_outcomes(circuit), parameters, noise=0).values).abs().max() > 1e-3
    plus, minus = (expected[1:] @ upstream[0]).chunk(2)
    wanted = torch.autograd.grad(angles, [shared, batched], (plus - minus)[None] / 2)
    torch.testing.assert_close(found.pullback(upstream)[:2], wanted, atol=1e-9, rtol=0)


@pytest.mark.parametrize("name", ["lima", "oslo", "sherbrooke"])
def test_static_zz_is_the_shift_that_each_links_coupling_gives(name):
    """In second order, ζ = 2J²(δ₁ + δ₂) / ((Δ + δ₁)(Δ − δ₂)). This settles factor, sign and names."""
    properties, ratios = fake(name).properties(), []
    general = {entry.name: entry.value * 1e9 for entry in properties.general}
    for link, hertz in load_snapshot(name).static_zz.items():
        first, second = (properties.qubit_property(qubit, "anharmonicity")[0] for qubit in link)
        detuning = properties.frequency(link[0]) - properties.frequency(link[1])
        coupling = general["jq_{}{}".format(*link)]
        ratios.append(hertz * (detuning + first) * (detuning - second) / (2 * coupling**2 * (first + second)))
    assert len(ratios) >= len(properties.qubits) - 1
    assert np.percentile(ratios, [10, 90]) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("neighbour", [0, 1])
def test_a_waiting_qubit_turns_at_the_links_frequency_if_its_neighbour_is_one(neighbour):
    """Ramsey's experiment on wire 0. Rotations of wire 2 take the time."""
    start = [Gate("RX", (1,), Angle(np.pi * neighbour)), Gate("RY", (0,), Angle(np.pi / 2))]
    start += [Gate("CNOT", (1, 0)), Gate("CNOT", (1, 2))]
    parameters, phases, times = Parameters(torch.zeros(0).double(), torch.zeros(1, 1).double()), [], []
    for pairs in (1, 4):
        waiting = [Gate(axis, (2,), Angle(batched=((0, 1.0),))) for axis in ("RX", "RY") * pairs]
        circuit = Circuit(3, (*start, *waiting, Gate("RX", (0,), Angle(np.pi / 2))), 0, 1, ((0,), (1,), (2,)))
        options = {"noise": 0, "crosstalk": True, "physical_qubits": (0, 1, 2), "optimization_level": 1}
        program = get_backend("lima", **options).prepare(circuit)
        phases.append(float(program.run(parameters, None, False).values[0, 0].asin()))
        times.append(program.transpiled.load.duration)
    assert times[1] - times[0] > 1e-7
    expected = -2 * np.pi * load_snapshot("lima").static_zz[0, 1] * neighbour * (times[1] - times[0])
    assert phases[1] - phases[0] == pytest.approx(expected, abs=1e-6)


def test_overrotation_under_the_calibrated_noise_matches_aer(ring):
    circuit, parameters = ring(3, "y", batch=1)
    program = get_backend("quito", overrotation=0.1, day=1).prepare(all_outcomes(circuit))
    plain, turned = program.transpiled, program.transpiled.on_device().copy_empty_like()
    for step in plain.on_device(scheduled=True):
        where = tuple(turned.find_bit(qubit).index for qubit in step.qubits)
        if step.name in EXCESS:
            turned.append(EXCESS[step.name](Overrotation("quito", 0.1, 1).at(where) * np.pi / 2), where)
        turned.append(step)
    expected = aer_distributions("quito", plain, circuit.angles.evaluate(parameters), turned)
    np.testing.assert_allclose(program.run(parameters, None, False).values, expected, atol=1e-9)


@pytest.mark.parametrize("order", [range(30), range(29, -1, -1)])
def test_crosstalk_keeps_a_line_narrow(line, order):
    assert get_backend("sherbrooke", crosstalk=True).prepare(line(order)[0]).facts()["simulation_width"] <= 5


def test_wide_shots_scatter_around_the_exact_outputs_with_every_option(line):
    circuit, parameters = line(range(24), layers=1, batch=1)
    circuit = replace(circuit, parities=(*circuit.parities, (0, 1), (11, 12), (22, 23)))
    options = {"crosstalk": 3, "overrotation": 0.1, "mitigate_readout": True, "zne": (1, 3)}
    exact = run("sherbrooke", circuit, parameters, **options).values
    sampled = run("sherbrooke", circuit, parameters, Shots(40_000, np.random.default_rng(0)), **options)
    errors = [(sampled.variance(each[None]) / 40_000).sqrt() for each in torch.eye(27, dtype=torch.float64)]
    assert 0.4 < ((sampled.values - exact) / torch.cat(errors)).square().mean() < 2


def test_a_refusal_names_the_crosstalk_that_caused_it(line):
    with pytest.raises(UnsupportedCircuitError, match=r"narrower without backend\.crosstalk"):
        get_backend("sherbrooke", crosstalk=True).estimate(line(range(30), layers=7)[0], False)


@pytest.mark.parametrize("name", ["lima", "torino", "sherbrooke"])
def test_folding_keeps_the_unitary_and_extrapolation_matches_aer(ring, name):
    circuit, parameters = ring(3, "y", batch=1)
    circuit = all_outcomes(replace(circuit, gates=(Gate("RX", (0,), Angle(np.pi)), *circuit.gates)))
    once, angles = get_backend(name).prepare(circuit).transpiled, circuit.angles.evaluate(parameters)
    bound = [
        each.circuit.assign_parameters({p: float(angles[0, p.index]) for p in each.circuit.parameters})
        for each in (once, folded(once, 3), folded(once, 5))
    ]
    states = [Statevector(each.remove_final_measurements(inplace=False)) for each in bound]
    assert states[0].equiv(states[1]) and states[0].equiv(states[2])
    timed = {gate: count for gate, count in bound[0].count_ops().items() if gate in EXCESS}
    assert {gate: 5 * count for gate, count in timed.items()}.items() <= bound[2].count_ops().items()
    runs = np.concatenate([aer_distributions(name, folded(once, times), angles) for times in (1, 3, 5)])
    found = run(name, circuit, parameters, zne=True).values[0]
    np.testing.assert_allclose(found, np.polyfit([1, 3, 5], runs, 2)[-1], atol=1e-9)
