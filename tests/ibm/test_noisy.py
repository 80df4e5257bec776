import copy
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pennylane as qml
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.transpiler import PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime import fake_provider
from scipy.stats import chisquare

from hqnn.backends.ibm.calibration import load_snapshot, snapshot_names
from hqnn.backends.interface import Shots
from hqnn.backends.registry import get_backend
from hqnn.engine.circuit import Angle, Circuit, Gate, Parameters
from hqnn.errors import UnsupportedCircuitError, UserError

FAKES = {
    "lima": "FakeLimaV2",
    "quito": "FakeQuitoV2",
    "belem": "FakeBelemV2",
    "nairobi": "FakeNairobiV2",
    "oslo": "FakeOslo",
    "torino": "FakeTorino",
    "fez": "FakeFez",
    "sherbrooke": "FakeSherbrooke",
}


@cache
def fake(name):
    return getattr(fake_provider, FAKES[name])()


def aer_simulator(device, qubits):
    """Aer's own noise model, of `qubits` alone: that of a whole Heron takes many seconds."""
    part = copy.copy(device)
    part._target = type(device.target)(
        num_qubits=device.num_qubits, dt=device.dt, qubit_properties=device.target.qubit_properties
    )
    for name in {"rz", "sx", "x", "cx", "cz", "ecr"} & set(device.target):
        kept = {where: value for where, value in device.target[name].items() if set(where) <= set(qubits)}
        part._target.add_instruction(device.target.operation_from_name(name), kept)
    return AerSimulator(method="density_matrix", noise_model=NoiseModel.from_backend(part))


def aer_distributions(name, transpiled, angles, scheduled=None):
    """Scheduled, simulated and misread from the runtime's own description of the device."""
    device = fake(name)
    target = device.target
    if scheduled is None:
        passes = [ALAPScheduleAnalysis(target=target), PadDelay(target=target)]
        scheduled = PassManager(passes).run(transpiled.on_device())
    body, read = QuantumCircuit(device.num_qubits), {}
    for step in scheduled:
        where = [scheduled.find_bit(qubit).index for qubit in step.qubits]
        if step.name == "measure":
            read[scheduled.find_bit(step.clbits[0]).index] = where[0]
        elif set(where) <= set(transpiled.qubits) - set(read.values()):
            assert step.name in ("rx", "rzx") or target.instruction_supported(step.name, tuple(where))
            body.append(step.operation, where)
    read = [read[bit] for bit in sorted(read)]
    body.save_probabilities(read)
    bound = [body.assign_parameters({p: row[p.index] for p in body.parameters}) for row in angles.tolist()]
    result = aer_simulator(device, transpiled.qubits).run(bound).result()
    confusion, properties = np.eye(1), device.properties()
    for qubit in reversed(read):
        up, down = (
            properties.qubit_property(qubit, key)[0] for key in ("prob_meas1_prep0", "prob_meas0_prep1")
        )
        confusion = np.kron(confusion, [[1 - up, up], [down, 1 - down]])
    return np.array([result.data(row)["probabilities"] for row in range(len(bound))]) @ confusion


def all_outcomes(circuit):
    return replace(circuit, parities=(), marginals=(circuit.measured,))


def run(backend, circuit, parameters, shots=None, **options):
    with torch.no_grad():
        return get_backend(backend, **options).prepare(circuit).run(parameters, shots, True)


def ideal(circuit, parameters):
    angles = iter(circuit.angles.evaluate(parameters).T)
    operations = [qml.StatePrep(parameters.amplitudes, circuit.prepared)] if circuit.prepared else []
    for name, wires, angle in circuit.gates:
        turn = [angle.constant if angle.is_constant else next(angles)] if len(wires) == 1 else []
        operations.append(getattr(qml, name)(*turn, wires=wires))
    measurements = [qml.expval(qml.prod(*map(qml.Z, wires))) for wires in circuit.parities]
    tape = qml.tape.QuantumScript(
        operations, measurements + [qml.probs(wires) for wires in circuit.marginals]
    )
    (results,) = qml.execute([tape], qml.device("default.qubit"), diff_method="backprop", interface="torch")
    return torch.column_stack(results)


@pytest.mark.parametrize(
    ("name", "n_wires", "observable", "options"),
    [
        *((name, 4, observable, {}) for name in list(FAKES)[:6] for observable in "xyz"),
        ("sherbrooke", 3, "x", {}),
        ("oslo", 7, "y", {}),
        ("quito", 3, "x", {"physical_qubits": (4, 0, 2)}),
        ("lima", 3, "z", {"optimization_level": 0}),
        ("belem", 3, "y", {"optimization_level": 3, "seed": 5}),
    ],
)
def test_matches_aer(ring, name, n_wires, observable, options):
    circuit, parameters = ring(n_wires, observable, batch=1)
    program = get_backend(name, **options).prepare(all_outcomes(circuit))
    expected = aer_distributions(name, program.transpiled, circuit.angles.evaluate(parameters))
    np.testing.assert_allclose(program.run(parameters, None, False).values, expected, atol=1e-9)
    single = Parameters(parameters.shared.float(), parameters.batched.float())
    np.testing.assert_allclose(program.run(single, None, False).values, expected, atol=2e-6)


@pytest.mark.parametrize("name", ["quito", "torino"])
def test_gradients_match_parameter_shift_on_aer(ring, name):
    circuit, (shared, batched, _) = ring(3, "x", batch=1)
    parameters = Parameters(shared.requires_grad_(), batched.requires_grad_())
    program = get_backend(name).prepare(all_outcomes(circuit))
    upstream = torch.linspace(-1, 2, 8, dtype=torch.float64)[None] ** 2
    with torch.no_grad():
        gradients = program.run(parameters, None, True).pullback(upstream)
    angles = circuit.angles.evaluate(parameters)
    shifts = torch.eye(angles.shape[1], dtype=torch.float64) * np.pi / 2
    shifted = aer_distributions(name, program.transpiled, torch.cat([angles + shifts, angles - shifts]))
    plus, minus = (torch.tensor(shifted) @ upstream[0]).chunk(2)
    expected = torch.autograd.grad(angles, [shared, batched], (plus - minus)[None] / 2)
    torch.testing.assert_close(gradients[:2], expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize("name", ["lima", "fez", "brisbane", "cairo"])
def test_without_noise_outputs_and_gradients_are_ideal(ring, name):
    circuit, (shared, batched, _) = ring(5, "y", batch=11)
    parameters = Parameters(shared.requires_grad_(), torch.cat([batched, batched[:4]]))  # some inputs twice
    expected = ideal(circuit, parameters)
    upstream = torch.cos(torch.arange(expected.numel(), dtype=torch.float64)).view_as(expected)
    result = run(name, circuit, parameters, noise=0)
    torch.testing.assert_close(result.values, expected)
    torch.testing.assert_close(
        result.pullback(upstream).shared, torch.autograd.grad(expected, shared, upstream)[0]
    )


@pytest.mark.parametrize("seed", range(24))
def test_random_circuits_survive_the_transpiler(seed):
    """Few kinds of gate and angle, so that the optimiser finds rotations to merge and swaps to elide."""
    rng = np.random.default_rng(seed)
    angles = [Angle(np.pi / 2), Angle(0.7), Angle(shared=((0, -1.0),)), Angle(1.0, ((1, 0.5),), ((0, 2.0),))]
    gates = [Gate("RY", (w,), angles[3]) for w in range(4)]
    for name in rng.choice(["RX", "RY", "RZ", "RZ", "CNOT", "CZ", "SWAP"], 20).tolist():
        a, b = rng.permutation(4)[:2].tolist()
        if name == "SWAP":
            gates += [Gate("CNOT", wires) for wires in ((a, b), (b, a), (a, b))]
        else:
            gates.append(Gate(name, (a,), angles[rng.integers(4)]) if name[0] == "R" else Gate(name, (a, b)))
    circuit = Circuit(4, tuple(gates), 2, 1, parities=((0, 3),), marginals=((3, 1),))
    parameters = Parameters(*(torch.tensor(rng.normal(size=n), requires_grad=True) for n in (2, (3, 1))))
    result = run(
        ["lima", "fez", "peekskill"][seed % 3], circuit, parameters, noise=0, optimization_level=seed % 4
    )
    expected = ideal(circuit, parameters)
    torch.testing.assert_close(result.values, expected)
    upstream = torch.tensor(rng.normal(size=expected.shape))
    torch.testing.assert_close(
        result.pullback(upstream)[:2], torch.autograd.grad(expected, parameters[:2], upstream)
    )


def test_unmeasured_and_untouched_wires(ring):
    circuit, parameters = ring(3)
    circuit = replace(circuit, n_wires=5, parities=((1,), (4,)), marginals=())
    torch.testing.assert_close(run("belem", circuit, parameters, noise=0).values, ideal(circuit, parameters))


@pytest.mark.parametrize("kind", ["real", "complex", "sparse"])
def test_amplitude_encoding(ring, kind):
    circuit, (shared, batched, _) = ring(5)
    circuit = replace(circuit, prepared=(3, 0, 4, 1))
    generator = torch.Generator().manual_seed(0)
    raw = torch.randn(
        3, 16, dtype=torch.complex128 if kind == "complex" else torch.float64, generator=generator
    )
    raw[:, 9:] *= kind != "sparse"
    amplitudes = (raw.requires_grad_() / raw.norm(dim=1, keepdim=True)).to(torch.complex128)
    parameters = Parameters(shared, batched, amplitudes)
    expected, result = ideal(circuit, parameters), run("lima", circuit, parameters, noise=0)
    torch.testing.assert_close(result.values, expected)
    upstream = torch.randn(expected.shape, dtype=torch.float64, generator=generator)
    (found,) = torch.autograd.grad(amplitudes, raw, result.pullback(upstream).amplitudes, retain_graph=True)
    (wanted,) = torch.autograd.grad(expected, raw, upstream)
    used = 9 if kind == "sparse" else 16  # padding has no gradient to give
    assert found.isfinite().all()
    torch.testing.assert_close(found[:, :used], wanted[:, :used])


def rotated_qubit():
    circuit = Circuit(1, (Gate("RX", (0,), Angle(batched=((0, 1.0),))),), 0, 1, parities=((0,),))
    return circuit, Parameters(torch.zeros(0).double(), torch.tensor([[0.0], [np.pi]]).double())


def test_readout_error_is_asymmetric_and_can_be_mitigated():
    raw = run("quito", *rotated_qubit(), physical_qubits=(2,)).values[:, 0]
    assert (1 + raw[1]) / 2 == pytest.approx(0.197, abs=5e-3)  # its two gates add a little
    assert (1 - raw[0]) / 2 < 0.04
    mitigated = run("quito", *rotated_qubit(), physical_qubits=(2,), mitigate_readout=True).values[:, 0]
    assert mitigated.tolist() == pytest.approx([1, -1], abs=1e-2)


def test_more_noise_moves_outputs_further_and_stays_physical(ring):
    circuit, parameters = ring()
    circuit = all_outcomes(circuit)
    outputs = [run("lima", circuit, parameters, noise=noise).values for noise in (0, 0.5, 1, 4, 1000)]
    distances = [float((output - outputs[0]).abs().sum()) for output in outputs]
    assert distances == sorted(set(distances))
    assert outputs[-1].min() >= 0


@pytest.mark.parametrize("mitigate", [False, True])
def test_shots_scatter_around_the_exact_outputs_as_the_variance_says(ring, mitigate):
    circuit, (shared, batched, _) = ring(batch=1)
    parameters, shots = Parameters(shared, batched.repeat(4000, 1)), Shots(200, np.random.default_rng(0))
    exact = run("quito", circuit, parameters, mitigate_readout=mitigate).values[0]
    sampled = run("quito", circuit, parameters, shots, mitigate_readout=mitigate)
    torch.testing.assert_close(sampled.values.mean(0), exact, atol=6e-3, rtol=0)
    weights = torch.linspace(-1, 1, circuit.n_outputs, dtype=torch.float64)
    predicted = sampled.variance(weights.expand(4000, -1)).mean() / 200
    assert float((sampled.values @ weights).var() / predicted) == pytest.approx(1, abs=0.08)


def test_a_line_of_a_hundred_matches_aer_on_the_light_cone_of_its_start(line):
    circuit, parameters = line(range(100), layers=2, batch=1)
    program = get_backend("fez").prepare(circuit)
    transpiled, cone, steps = program.transpiled, set(program.transpiled.read_from[:3]), []
    scheduled = transpiled.on_device(scheduled=True)
    for step in reversed(scheduled):
        where = {scheduled.find_bit(qubit).index for qubit in step.qubits}
        if where & cone and (step.name != "measure" or where <= {*transpiled.read_from[:3]}):
            cone |= where
            steps.append(step)
    part = scheduled.copy_empty_like()
    for step in reversed(steps):
        part.append(step)
    angles = circuit.angles.evaluate(parameters)
    (joint,) = aer_distributions("fez", replace(transpiled, qubits=tuple(cone)), angles, part)
    expected = [joint.reshape(2, 2, 2).swapaxes(0, wire).sum((1, 2)) @ [1, -1] for wire in range(3)]
    np.testing.assert_allclose(program.run(parameters, None, False).values[0, :3], expected, atol=1e-9)
    assert program.facts()["simulation_width"] == 3


def test_a_line_longer_than_any_chain_is_refused_with_the_longest(line):
    with pytest.raises(UnsupportedCircuitError, match="On cusco, a line of more than 51 qubits"):
        get_backend("cusco").estimate(line(range(70), layers=4)[0], False)


def test_facts_and_one_transpilation_for_both_forms(ring):
    circuit, _ = ring()
    backend = pickle.loads(pickle.dumps(get_backend("lima", physical_qubits=[3, 1, 0, 4])))
    program = backend.prepare(circuit)
    assert program.transpiled is backend.prepare(circuit.with_free_angles()).transpiled
    facts = program.facts()
    assert (facts["physical_qubits"], facts["calibration_date"]) == ([3, 1, 0, 4], "2021-03-15")
    assert facts["transpiled_depth"] > facts["two_qubit_gates"] > 8
    assert backend.identity() != get_backend("quito").identity()


def test_every_listed_snapshot_loads_without_its_dead_parts():
    for name in snapshot_names():
        assert all(gate.error < 0.75 for gate in load_snapshot(name).gates.values())
    dead = [where for where, gate in fake("torino").target["cz"].items() if gate.error == 1]
    assert dead and not any(("cz", where) in load_snapshot("torino").gates for where in dead)


@pytest.mark.parametrize(
    ("name", "n_wires", "options", "message"),
    [
        ("lima", 6, {}, "needs 6 qubits, and backend=lima has 5"),
        ("kyoto", 3, {}, "1 work and are connected"),
        ("lima", 3, {"physical_qubits": (0, 1)}, "each of the 3 wires"),
        ("lima", 3, {"physical_qubits": (0, 1, 5)}, "qubits 0 to 4"),
    ],
)
def test_circuits_that_do_not_fit_are_refused(ring, name, n_wires, options, message):
    with pytest.raises(UnsupportedCircuitError, match=message):
        get_backend(name, **options).prepare(ring(n_wires)[0])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lime", {}, "Did you mean lima"),
        ("almaden", {}, "predates"),
        ("ibm", {}, "needs backend.name"),
        ("fez", {"hardware": True}, "needs backend.name"),
        ("lima", {"noise": -1}, "backend.noise=-1"),
        ("lima", {"noise": float("nan")}, "backend.noise=nan"),
        ("lima", {"physical_qubits": (1, 1)}, "distinct"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(UserError, match=message):
        get_backend(name, **options)


def test_contraction_and_trajectories_match_aer_on_a_heron(monkeypatch):
    angles = iter(range(42))
    layer = [*((wire, wire + 1) for wire in (0, 2, 4)), *((wire, wire + 1) for wire in (1, 3, 5))]
    gates = []
    for _ in range(3):
        gates += [
            Gate(name, (w,), Angle(batched=((next(angles), 1.0),))) for w in range(7) for name in ("RY", "RZ")
        ]
        gates += [Gate("CNOT", pair) for pair in layer]
    circuit = Circuit(7, tuple(gates), 0, 42, parities=tuple((wire,) for wire in range(7)))
    parameters = Parameters(
        torch.zeros(0).double(), torch.tensor(np.random.default_rng(0).normal(size=(1, 42)))
    )
    program = get_backend("torino").prepare(circuit)
    (expected,) = aer_distributions("torino", program.transpiled, parameters.batched)
    signs = 1 - 2 * (np.arange(128)[:, None] >> np.arange(7)[::-1] & 1)
    np.testing.assert_allclose(program.run(parameters, None, False).values[0], expected @ signs, atol=1e-9)
    assert program.facts()["simulation"] == "contraction"

    joint = get_backend("torino").prepare(all_outcomes(circuit))
    shot_by_shot = [method for method in joint.methods.sampled if method.name == "trajectories"]
    monkeypatch.setattr(joint.methods, "sampled", shot_by_shot)
    (shares,) = joint.run(parameters, Shots(300_000, np.random.default_rng(0)), False).values.numpy()
    assert chisquare(300_000 * shares, 300_000 * expected / expected.sum()).pvalue > 1e-3
