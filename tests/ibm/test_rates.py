"""`backend=noisy` against PennyLane's `default.mixed` and Aer."""

from dataclasses import replace

import numpy as np
import pennylane as qml
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator, noise

import hqnn
from hqnn.backends.interface import Shots
from hqnn.backends.overrotation import Overrotation
from hqnn.backends.registry import get_backend
from hqnn.engine.circuit import Parameters

RATES = {"depolarizing": 0.02, "damping": 0.03, "dephasing": 0.05, "readout": 0.04}


def run(circuit, parameters, shots=None, backend="noisy", **options):
    with torch.no_grad():
        return get_backend(backend, **options).prepare(circuit).run(parameters, shots, True)


def on_default_mixed(circuit, parameters, times=1, overrotation=0.0, day=0, **rates):
    rates, rows = dict.fromkeys(RATES, 0.0) | rates, []
    for row in circuit.angles.evaluate(parameters):
        angles, operations = iter(row), []
        for name, wires, angle in circuit.gates:
            excess = Overrotation("noisy", overrotation, day).at(wires)
            turn = [(angle.constant if angle.is_constant else next(angles)) * (1 + excess)] * (2 - len(wires))
            for index in range(times):
                operations.append(getattr(qml, name)(*((-1) ** index * each for each in turn), wires=wires))
                if excess and not turn:
                    operations.append(qml.PauliRot(excess * np.pi / 2, "ZZ" if name == "CZ" else "ZX", wires))
                for wire in wires:
                    operations.append(qml.DepolarizingChannel(rates["depolarizing"], wire))
                    operations.append(qml.AmplitudeDamping(rates["damping"], wire))
                    operations.append(qml.PhaseDamping(rates["dephasing"], wire))
        operations += [qml.BitFlip(rates["readout"], wire) for wire in circuit.measured]
        readings = [qml.expval(qml.prod(*map(qml.Z, wires))) for wires in circuit.parities]
        tape = qml.tape.QuantumScript(operations, [*readings, *map(qml.probs, circuit.marginals)])
        device = qml.device("default.mixed", wires=circuit.n_wires)
        rows.append(torch.hstack(qml.execute([tape], device, diff_method="backprop", interface="torch")[0]))
    return torch.stack(rows)


def assert_values_and_gradients(found, expected, parameters):
    torch.testing.assert_close(found.values, expected, atol=1e-6, rtol=0)
    upstream = torch.cos(torch.arange(expected.numel(), dtype=torch.float64)).view_as(expected)
    wanted = torch.autograd.grad(expected, parameters[:2], upstream)
    torch.testing.assert_close(found.pullback(upstream)[:2], wanted, atol=1e-6, rtol=0)


def differentiable(circuit, parameters):
    return circuit, Parameters(parameters.shared.requires_grad_(), parameters.batched.requires_grad_())


@pytest.mark.parametrize("options", [{"damping": 0.1}, RATES, RATES | {"overrotation": 0.1, "day": 3}])
def test_matches_default_mixed(ring, options):
    circuit, parameters = differentiable(*ring(3, "y", batch=2))
    expected = on_default_mixed(circuit, parameters, **options)
    assert_values_and_gradients(run(circuit, parameters, **options), expected, parameters)


def test_matches_aer(ring):
    circuit, parameters = ring(4, "x", batch=1)
    error = noise.depolarizing_error(4 / 3 * RATES["depolarizing"], 1)
    error = error.compose(noise.amplitude_damping_error(RATES["damping"]))
    error = error.compose(noise.phase_damping_error(RATES["dephasing"]))
    model, body = noise.NoiseModel(), QuantumCircuit(4)
    model.add_all_qubit_quantum_error(error, ["rx", "ry", "rz"])
    model.add_all_qubit_quantum_error(error.tensor(error), ["cx", "cz"])
    angles = iter(circuit.angles.evaluate(parameters)[0].tolist())
    for name, wires, angle in circuit.gates:
        turn = [angle.constant if angle.is_constant else next(angles)] if len(wires) == 1 else []
        getattr(body, "cx" if name == "CNOT" else name.lower())(*turn, *wires)
    body.save_probabilities([3, 2, 1, 0])
    expected = AerSimulator(method="density_matrix", noise_model=model).run(body).result().data()
    joint = replace(circuit, parities=(), marginals=(circuit.measured,))
    found = run(joint, parameters, **RATES, mitigate_readout=True).values[0]
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-9)


def test_extrapolation_is_the_line_through_the_folded_circuits(ring):
    circuit, parameters = differentiable(*ring(3, batch=1))
    once, thrice = (on_default_mixed(circuit, parameters, times, 0.05, **RATES) for times in (1, 3))
    found = run(circuit, parameters, zne=(1, 3), overrotation=0.05, **RATES)
    assert_values_and_gradients(found, once + (once - thrice) / 2, parameters)


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("noisy", {"depolarizing": 0.001, "damping": 0.001, "readout": 0.03}),
        ("fez", {}),
        ("lima", {"noise": 0.2}),
    ],
)
def test_extrapolation_removes_most_of_the_error(ring, backend, options):
    circuit, parameters = ring(3)
    ideal = run(circuit, parameters, None, backend, noise=0).values
    raw, linear, quadratic = (
        run(circuit, parameters, None, backend, zne=zne, mitigate_readout=True, **options).values - ideal
        for zne in (False, (1, 3), True)
    )
    assert raw.norm() / 5 > linear.norm() > quadratic.norm()


def test_extrapolated_shots_scatter_as_the_variance_says(ring):
    circuit, (shared, batched, _) = ring(3, batch=1)
    parameters, options = Parameters(shared, batched.repeat(3000, 1)), RATES | {"zne": True}
    sampled = run(circuit, parameters, Shots(200, np.random.default_rng(0)), **options)
    exact = run(circuit, parameters, **options).values[0]
    torch.testing.assert_close(sampled.values.mean(0), exact, atol=0.012, rtol=0)
    weights = torch.linspace(-1, 1, circuit.n_outputs, dtype=torch.float64)
    predicted = sampled.variance(weights.expand(3000, -1)).mean() / 200
    assert float((sampled.values @ weights).var() / predicted) == pytest.approx(1, abs=0.1)


def test_each_fold_counts_as_an_execution():
    @qml.qnode(qml.device("default.qubit", wires=1))
    def turned(inputs, weights):
        qml.RY(inputs[..., 0] + weights[0], 0)
        return [qml.expval(qml.Z(0))]

    counts = []
    for zne in (False, True):
        layer = hqnn.QuantumLayer(turned, {"weights": (1,)}, backend=get_backend("noisy", zne=zne))
        layer(torch.ones(4, 1)).sum().backward()
        counts.append(layer.executions)
    assert counts == [12, 36]


def test_a_wide_line_starts_as_its_light_cone_does(line):
    """CNOTs pass nothing back along the line beyond one wire a layer."""
    wide, parameters = differentiable(*line(range(100), batch=1))
    near = tuple(gate for gate in wide.gates if max(gate.wires) < 4)
    expected = on_default_mixed(
        replace(wide, n_wires=4, gates=near, parities=((0,), (1,))), parameters, **RATES
    )
    found = run(wide, parameters, **RATES)
    torch.testing.assert_close(found.values[:, :2], expected, atol=1e-6, rtol=0)
    slopes = found.pullback(torch.eye(100, dtype=torch.float64)[[1]])[:2]
    torch.testing.assert_close(slopes, torch.autograd.grad(expected[0, 1], parameters[:2]), atol=1e-6, rtol=0)


def test_overrotations_have_the_stated_size_and_change_with_day_and_device():
    places = [(qubit,) for qubit in range(200)] + [(qubit, qubit + 1) for qubit in range(200)]
    draws = np.array(
        [[*map(Overrotation(name, 0.1, day).at, places)] for name, day in (("a", 0), ("a", 1), ("b", 0))]
    )
    np.testing.assert_allclose(np.cov(draws) / 0.1**2, np.eye(3), atol=0.2)
    assert Overrotation("a", 0.1, 0).at((1, 0)) == draws[0, 200]
