"""PennyLane's gates and templates."""

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.stats import unitary_group

import hqnn
from hqnn.errors import UserError

WIRES = range(4)
NAMED = """
Hadamard PauliX PauliY PauliZ S T SX RX RY RZ PhaseShift Rot U1 U2 U3 CNOT CZ CY CH SWAP ISWAP SISWAP ECR
CSWAP Toffoli CCZ CRX CRY CRZ CRot ControlledPhaseShift CPhaseShift00 CPhaseShift01 CPhaseShift10 IsingXX
IsingYY IsingZZ IsingXY PSWAP SingleExcitation SingleExcitationPlus SingleExcitationMinus
DoubleExcitation OrbitalRotation FermionicSWAP
"""


def named(gate):
    return lambda x, w: gate(*w[: gate.num_params], wires=[2, 0, 3, 1][: gate.num_wires])


def unitary(square):
    return torch.matrix_exp(torch.complex(square - square.T, square + square.T))


OPERATIONS = {
    **{name: named(getattr(qml, name)) for name in NAMED.split()},
    "MultiRZ": lambda x, w: qml.MultiRZ(x[..., 0], [0, 2, 3]),
    "PauliRot": lambda x, w: qml.PauliRot(w[0], "XIYZ", WIRES),
    "MultiControlledX": lambda x, w: qml.MultiControlledX(WIRES, control_values=[1, 0, 1]),
    "adjoint": lambda x, w: qml.adjoint(qml.CRot)(*w[:3], wires=[0, 1]),
    "adjoint S": lambda x, w: qml.adjoint(qml.S(0)),
    "pow": lambda x, w: (qml.pow(qml.RX(w[0], 1), 2.5), qml.pow(qml.X(0), 0.3)),
    "root of a fixed gate": lambda x, w: qml.pow(qml.PhaseShift(5.0, 1), 0.5),
    "prod": lambda x, w: qml.prod(qml.RX(w[0], 1), qml.H(1), qml.CZ([1, 2])),
    "ctrl RY": lambda x, w: qml.ctrl(qml.RY(w[0], 3), [0, 1, 2], control_values=[0, 1, 1]),
    "ctrl Rot": lambda x, w: qml.ctrl(qml.Rot(*w[:3], wires=3), [0, 1]),
    "ctrl U3": lambda x, w: qml.ctrl(qml.U3(*w[:3], wires=3), 0),
    "ctrl batched": lambda x, w: qml.ctrl(qml.RX(x[..., 0], 3), [0, 1]),
    "ctrl GlobalPhase": lambda x, w: qml.ctrl(qml.GlobalPhase(w[0]), [0, 1]),
    "ctrl template": lambda x, w: qml.ctrl(qml.BasicEntanglerLayers, 0)(w[:6].reshape(2, 3), wires=[1, 2, 3]),
    "evolve": lambda x, w: qml.evolve(qml.X(0) @ qml.Y(2), w[0]),
    "exp": lambda x, w: qml.exp(0.5 * qml.X(0) @ qml.Z(1), 1j * w[0]),
    "ctrl CRX": lambda x, w: qml.ctrl(qml.CRX(w[0], [2, 3]), 0, control_values=[0]),
    "ctrl IsingXY": lambda x, w: qml.ctrl(qml.IsingXY(w[0], [2, 3]), [1, 0]),
    "SpecialUnitary": lambda x, w: qml.SpecialUnitary(np.arange(3.0), 1),
    "trainable SpecialUnitary": lambda x, w: qml.SpecialUnitary(w[:15], [3, 1]),
    "batched SpecialUnitary": lambda x, w: qml.SpecialUnitary(x[..., :3] * w[:3], 2),
    "trainable QubitUnitary": lambda x, w: qml.QubitUnitary(unitary(w[:16].reshape(4, 4)), [2, 0]),
    "ctrl of a trainable matrix": lambda x, w: qml.ctrl(
        qml.QubitUnitary(unitary(w[:4].reshape(2, 2)), 0), [3, 1], [0, 1]
    ),
    "DoubleExcitationPlus": lambda x, w: qml.DoubleExcitationPlus(w[0], WIRES),
    "PCPhase": lambda x, w: qml.PCPhase(w[0], 3, [0, 1, 3]),
    "QubitUnitary": lambda x, w: [
        qml.QubitUnitary(unitary_group.rvs(2**n, random_state=n), range(n)) for n in (1, 2, 3)
    ],
    "DiagonalQubitUnitary": lambda x, w: qml.DiagonalQubitUnitary(torch.exp(1j * w[:4]), [1, 3]),
    "QFT": lambda x, w: qml.QFT(WIRES),
    "Grover": lambda x, w: qml.GroverOperator(WIRES),
    "Permute": lambda x, w: qml.Permute([2, 0, 3, 1], WIRES),
    "IQPEmbedding": lambda x, w: qml.IQPEmbedding(x, WIRES, n_repeats=2),
    "QAOAEmbedding": lambda x, w: qml.QAOAEmbedding(x, w[:16].reshape(2, 8), WIRES),
    "SimplifiedTwoDesign": lambda x, w: qml.SimplifiedTwoDesign(w[:4], w[4:16].reshape(2, 3, 2), WIRES),
    "ArbitraryUnitary": lambda x, w: qml.ArbitraryUnitary(w[:15], [0, 2]),
    "ApproxTimeEvolution": lambda x, w: qml.ApproxTimeEvolution(
        qml.X(0) + 0.5 * qml.Z(0) @ qml.Z(1), w[0], 2
    ),
    "TrotterProduct": lambda x, w: qml.TrotterProduct(
        qml.X(0) + 0.5 * qml.Z(0) @ qml.Z(1), w[0], n=2, order=2
    ),
    "TTN": lambda x, w: qml.TTN(WIRES, 2, lambda v, wires: qml.CRot(*v, wires=wires), 3, w[:9].reshape(3, 3)),
    "Barrier": lambda x, w: qml.Barrier(WIRES),
}


def around(operation, measure=lambda: qml.probs(WIRES)):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, WIRES, rotation="Y")
        qml.AngleEmbedding(inputs + 1, WIRES, rotation="Z")
        operation(inputs, weights)
        qml.BasicEntanglerLayers(weights[-4:][None], WIRES)
        return measure()

    return circuit


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation(agree, name):
    batches = [2 * torch.rand(2, 4, dtype=torch.float64, requires_grad=True) + 0.1 for _ in range(2)]
    agree(
        around(OPERATIONS[name]),
        {"weights": 20},
        *(b.detach().requires_grad_() for b in batches),
        tolerance=1e-6,
    )


@pytest.mark.parametrize("name", OPERATIONS)
def test_gradients_survive_angles_of_zero(agree, name):
    circuit = around(lambda x, w: OPERATIONS[name](x, w - w.detach()))
    agree(circuit, {"weights": 20}, torch.rand(2, 4, dtype=torch.float64), tolerance=1e-6)


@pytest.mark.filterwarnings("ignore:Casting complex")
@pytest.mark.parametrize("name", OPERATIONS)
def test_the_state_keeps_its_global_phase(agree, name):
    inputs = torch.rand(2, 4, dtype=torch.float64)
    agree(around(OPERATIONS[name], qml.state), {"weights": 20}, inputs, wires=4, tolerance=1e-6)


def test_fixed_states(agree):
    def circuit(inputs, weights):
        qml.BasisState(np.array([1, 0]), [4, 5])
        qml.StatePrep(np.array([0.6, 0, 0, 0.8j]), [1, 0])
        qml.StatePrep(np.array([0.8, -0.6]), [2])
        qml.RX(inputs[..., 0], 3)
        qml.StronglyEntanglingLayers(weights, range(6))
        return [qml.expval(qml.Y(wire)) for wire in range(6)]

    agree(circuit, {"weights": (2, 6, 3)}, torch.rand(3, 1), torch.rand(3, 1))


def test_a_state_too_large_for_memory_is_refused_but_a_wide_shallow_circuit_runs():
    def layer(template):
        def circuit(inputs, weights):
            qml.AngleEmbedding(inputs, range(60))
            template(weights, wires=range(60))
            return [qml.expval(qml.Z(wire)) for wire in range(60)]

        return hqnn.QuantumLayer(qml.QNode(circuit, qml.device("default.qubit")), {"weights": (2, 60)})

    inputs = torch.rand(2, 60)
    with pytest.raises(UserError, match="60 entangled qubits"):
        layer(lambda weights, wires: qml.BasicEntanglerLayers(weights.repeat(3, 1), wires))(inputs)
    apart = layer(lambda weights, wires: qml.AngleEmbedding(weights.sum(0), wires))
    torch.testing.assert_close(apart(inputs), (inputs + apart.weights.sum(0)).cos())
