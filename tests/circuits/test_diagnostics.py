import json
import math

import numpy as np
import pytest

from hqnn.circuits.diagnostics import expressibility
from hqnn.circuits.function import CircuitFunction
from hqnn.cli import main
from hqnn.config import load_config
from hqnn.training.inspection import count_dead_weights, diagnose

CIRCUITS = """
import pennylane as qml

def one_qubit(weights, wires, turns):
    qml.Hadamard(0)
    for gate, angle in zip([qml.RZ, qml.RX][:turns], weights):
        gate(angle, 0)

def partial_ghz(weights, wires):
    qml.RY(weights[0], 0)
    for wire in wires[1:]:
        qml.CNOT([0, wire])
"""


def measure(**mapping):
    config = load_config(mapping)
    return diagnose(CircuitFunction(config, config.qubits))


@pytest.fixture
def own(tmp_path):
    (tmp_path / "circuits.py").write_text(CIRCUITS)
    return lambda name, **options: {
        "function": f"{tmp_path}/circuits.py:{name}",
        "shape": [2],
        "options": options,
    }


# The idle circuit and circuits A and B of Fig. 1 in Sim, Johnson and Aspuru-Guzik (arXiv:1905.10876).
@pytest.mark.parametrize(("turns", "published"), [(0, 4.30), (1, 0.22), (2, 0.02)])
def test_expressibility_matches_published_values(own, turns, published):
    found = measure(circuit=own("one_qubit", turns=turns), qubits=1)
    assert found.expressibility == pytest.approx(published, abs=0.03)
    assert found.entanglement == 0


def test_an_idle_circuit_has_the_closed_form_where_haars_bins_underflow():
    assert expressibility(np.ones(10), 12) == pytest.approx((2**12 - 1) * math.log(75))


def test_entanglement_of_a_partial_ghz_state_is_the_mean_of_sine_squared(own):
    found = measure(circuit=own("partial_ghz"), qubits=3)
    assert found.entanglement == pytest.approx(0.5, abs=0.03)
    assert (found.dead_weights, found.circuit_weights) == (1, 2)


@pytest.mark.parametrize("qubits", [3, 5])
def test_deep_circuits_reach_the_values_of_haar_random_unitaries(qubits):
    found, d = measure(qubits=qubits, layers=16), 2**qubits
    assert found.expressibility < 0.015
    assert found.entanglement == pytest.approx((d - 2) / (d + 1), abs=0.01)
    # The barren plateau of McClean et al. (arXiv:1803.11173), for a Pauli generator and observable.
    assert found.gradient_variance == pytest.approx(d**2 / (2 * (d + 1) * (d**2 - 1)), rel=0.15)


def test_gradient_variance_of_one_rotation():
    # ⟨Z⟩ = cos 2x · cos θ, with x uniform on [0, 1].
    expected = (1 / 2 + math.sin(4) / 8) / 2
    assert measure(circuit="basic", qubits=1, layers=1).gradient_variance == pytest.approx(expected, rel=0.1)
    at_zero = measure(circuit={"name": "basic", "init": "zeros"}, qubits=1, layers=1)
    assert (at_zero.gradient_variance, at_zero.dead_weights) == (0, 0)


def test_a_weight_that_a_long_line_makes_faint_is_not_dead():
    """Only the last RZ of each qubit cannot reach a ⟨Z⟩."""
    config = load_config({"circuit": "hardware_efficient", "qubits": 70, "layers": 1})
    assert count_dead_weights(CircuitFunction(config, 70)) == 70


def test_the_unentangled_control_has_no_entanglement():
    assert measure(control="unentangled").entanglement == 0


def test_inspect_shows_that_basic_with_x_cannot_learn(capsys):
    assert main(["inspect", "circuit=basic", "observable=X"]) == 0
    shown = capsys.readouterr().out
    assert "0: ──RY──RX─╭●" in shown and "12 of 12" in shown and "cannot learn" in shown

    # Z commutes with the last RZ of each Rot, and the CNOTs after them only permute outcomes.
    assert main(["inspect", "layers=2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["dead_weights"] == 4

    assert main(["inspect", "model=svm"]) == 2
    assert "model=svm has no circuit" in capsys.readouterr().err
