"""The VQC, its variants and its tasks."""

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.sparse.csgraph import connected_components

from ensemble.binary import class_bits
from hqnn.circuits.ansatz import build_ansatz
from hqnn.circuits.variants import layout
from hqnn.config import load_config
from hqnn.config.circuit import CircuitConfig
from hqnn.errors import UserError
from hqnn.results import read_predictions, trial_dir
from hqnn.task import Classification
from hqnn.training import complete_trial, new_model
from hqnn.voting import vote_study


def variant_gates(seed, qubits, layers=2, weights=None):
    ansatz = build_ansatz(CircuitConfig("variant", seed), qubits, layers)
    weights = np.zeros(ansatz.shape) if weights is None else weights
    return qml.tape.make_qscript(
        lambda: [ansatz.layer(weights, index) for index in range(layers)]
    )().operations


def vqc(classes=4, shape=(4,), qubits=4, **model):
    config = {"model": {"name": "vqc", **model}, "circuit": {"name": "variant", "seed": 1}, "qubits": qubits}
    return new_model(load_config(config | {"layers": 2}), shape, Classification(tuple(range(classes))))


@pytest.mark.parametrize("qubits", [2, 4, 6, 25])
def test_variants_differ_and_each_joins_all_qubits(qubits):
    variants = {tuple((gate.name, *gate.wires) for gate in variant_gates(seed, qubits)) for seed in range(12)}
    assert len(variants) == 12
    for gates in variants:
        joined = np.zeros((qubits, qubits))
        joined[*np.transpose([wires for name, *wires in gates if name == "CNOT"])] = 1
        assert connected_components(joined)[0] == 1


def test_no_layout_repeats_before_all_are_used():
    assert len({layout(seed, 3) for seed in range(6 * 6**3)}) == 6 * 6**3


@pytest.mark.parametrize("classes", [2, 4, 10])
def test_outputs_and_scale_gradients_match_pennylane(classes):
    model = vqc(classes, shape=(1, 8, 8), head="none")
    images = torch.rand(3, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    scales = torch.ones(16, requires_grad=True)
    angles = 2 * scales * images.reshape(3, 4, 2, 4, 2).mean((2, 4)).flatten(1)
    gates = [
        (qml.RY, qml.RZ, qml.RX, qml.RY)[index // 4](angles[:, index], index % 4) for index in range(16)
    ] + variant_gates(1, 4, weights=model.circuit.layer.weights.detach().numpy())
    tape = qml.tape.QuantumScript(gates, [qml.expval(qml.Z(wire)) for wire in range(4)])
    z = torch.stack(qml.execute([tape], qml.device("default.qubit"), diff_method="backprop")[0], 1).float()
    spelled = [[1.0 if number >> bit & 1 else -1.0 for number in range(10)] for bit in range(4)]
    expected = {2: z.reshape(3, 2, 2).sum(2), 4: z, 10: z @ torch.tensor(spelled)}[classes]

    outputs = model(images)
    torch.testing.assert_close(outputs, expected, atol=1e-5, rtol=0)
    gradients = [
        torch.autograd.grad(y[:, 0].sum(), x)[0] for y, x in ((outputs, model.scales), (expected, scales))
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)


def test_a_cores_scores_give_back_its_bits():
    bits = torch.tensor([[0.3, -0.8]])
    model = vqc(task="bits")
    assert model.scores(bits).numpy() @ class_bits(4) == pytest.approx(bits.numpy(), abs=1e-6)
    targets = model.objective.targets(np.array([1]))
    assert model.objective.loss(bits, targets).item() == pytest.approx((0.7**2 + 0.2**2) / 2)


def test_specialists_score_and_see_their_own_classes():
    yes, labels = torch.tensor([[0.4]]), np.arange(4)
    one_vs_all, pair = vqc(task="one_vs_all", part=2), vqc(task="one_vs_one", part=4)
    assert one_vs_all.scores(yes)[0].tolist() == pytest.approx([0.1, 0.1, 0.7, 0.1])
    assert one_vs_all.objective.rows(labels).tolist() == [0, 1, 2, 3]
    assert pair.scores(yes)[0].tolist() == pytest.approx([0, 0.3, 0, 0.7])
    assert pair.objective.rows(labels).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "one_vs_one", "part": 6}, "parts 0 to 5"),
        ({"part": 1}, "no effect"),
        ({"classes": 5, "qubits": 2, "head": "none"}, "need 3 qubits"),
    ],
)
def test_impossible_members_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        vqc(**options)


@pytest.mark.parametrize(
    ("rule", "tasks"), [("one_vs_one", ["one_vs_one"]), ("quilt", ["bits", "one_vs_all"])]
)
def test_trained_specialists_classify_together(tmp_path, rule, tasks):
    for task in tasks:
        for part in range(1 if task == "bits" else 3):
            config = {
                "model": {"name": "vqc", "task": task, "part": part},
                "circuit": {"name": "variant"},
                "data": {"name": "iris"},
                "trainer": {"epochs": 15, "batch_size": 30, "lr": 0.1},
            }
            record = complete_trial(load_config(config), tmp_path, threads=1)
    assert read_predictions(trial_dir(tmp_path, record.trial_id)).test.scores.sum(1) == pytest.approx(1)
    (row,) = [row for row in vote_study(tmp_path).accuracies if row["rule"] == rule]
    assert row["test_accuracy"] > 0.85
