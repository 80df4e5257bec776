"""`readout` and `circuit=qcnn`, against circuits written out by hand in PennyLane."""

from dataclasses import replace

import pennylane as qml
import pytest
import torch

from hqnn.analysis.answer import is_ablation_of
from hqnn.config import canonical_config, flat_params, load_config
from hqnn.errors import UserError
from hqnn.models.quantum import CircuitBlock
from hqnn.results import TrialRecord
from hqnn.sweep.composing.composition import compose_config
from hqnn.training import prepare_trial
from hqnn.training.building import untrained_model
from hqnn.training.inspection import count_dead_weights


def configured(**keys):
    return load_config({"model": "vqc", "data": "iris"} | keys)


def assert_equals_pennylane(config, gates, observables):
    block, inputs = CircuitBlock(config.circuit_setup, config.qubits), torch.rand(3, config.qubits)

    @qml.qnode(qml.device("default.qubit"))
    def circuit():
        qml.AngleEmbedding(2 * inputs, range(config.qubits), "Y")
        gates(block.layer.weights)
        return [qml.expval(each) for each in observables]

    torch.testing.assert_close(block(inputs), torch.stack(circuit(), 1).float(), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("typed", "observables"),
    [
        (["readout=2", "observable=x"], [qml.X(2)]),
        (["readout=[3,0]"], [qml.Z(3), qml.Z(0)]),
        (["readout=z1z0"], [qml.Z(0) @ qml.Z(1)]),
        (["readout=[X0Y2,1,Z0,X3]"], [qml.X(0) @ qml.Y(2), qml.Z(1), qml.Z(0), qml.X(3)]),
    ],
)
def test_readout_gives_its_words_in_order(typed, observables):
    config = compose_config(typed, None)
    assert_equals_pennylane(config, lambda w: qml.StronglyEntanglingLayers(w, range(4)), observables)


def test_a_qcnn_shares_its_weights_and_reads_the_survivors():
    def gates(weights):
        levels = [([(0, 1), (2, 3), (1, 2), (3, 4)], [(1, 0), (3, 2)]), ([(0, 2), (2, 4)], [(2, 0)])]
        for own, (joined, pooled) in zip(weights, levels, strict=True):
            for a, b, c, d in own[:8].reshape(2, 4):
                for first, second in joined:
                    qml.Rot(a, b, 0.0, first)
                    qml.Rot(c, d, 0.0, second)
                    qml.CNOT([first, second])
            for dropped, kept in pooled:
                qml.RY(own[8], dropped)
                qml.ctrl(qml.RY(own[9] + own[10], kept), dropped, [0])
                qml.ctrl(qml.RY(own[9] - own[10], kept), dropped, [1])

    config = configured(circuit={"name": "qcnn", "survivors": 2}, qubits=5, layers=2)
    assert_equals_pennylane(config, gates, [qml.Z(0), qml.Z(4)])


@pytest.mark.parametrize(
    ("keys", "dead"),
    [
        ({"circuit": "qcnn", "qubits": 8}, 0),
        ({"circuit": {"name": "basic", "entangler": "none"}, "readout": ["Z0", "Y0", "Z1"]}, 6),
    ],
)
def test_dead_weights_follow_the_readout(keys, dead):
    assert count_dead_weights(untrained_model(configured(**keys)).circuit.function) == dead


@pytest.mark.parametrize(("keys", "width"), [({"circuit": "qcnn"}, 1), ({"readout": ["X0", 1]}, 2), ({}, 4)])
def test_the_classical_control_is_as_wide_as_the_circuit_and_counts_as_its_ablation(keys, width):
    ours = canonical_config(configured(**keys))
    control = canonical_config(replace(ours, control="classical"))
    assert untrained_model(control).head.in_features == untrained_model(ours).head.in_features == width
    theirs, own = (TrialRecord("", "complete", {}, flat_params(each)) for each in (control, ours))
    assert is_ablation_of(theirs, own, []) and own.has_circuit and not theirs.has_circuit


def test_a_trial_stored_without_the_keys_is_the_same_configuration():
    params = flat_params(canonical_config(configured()))
    stored = {key: value for key, value in params.items() if key not in ("readout", "circuit.survivors")}
    assert TrialRecord("", "complete", {}, stored).training_params() == params


def test_spellings_of_a_readout_are_one_trial():
    first = prepare_trial(configured(readout=["z1 @ z0"], observable="x"))
    assert first.trial_id == prepare_trial(configured(readout="Z0Z1")).trial_id
    assert first.params["readout"] == "Z0Z1"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"readout": [0, 4]}, r"readout=\[0,4\]: qubits=4 has the wires 0 to 3"),
        ({"readout": "ZZII"}, "readout=ZZII: should be auto, all, or"),
        ({"readout": []}, "should be auto, all, or"),
        ({"readout": -1}, "should be auto, all, or"),
        ({"readout": "X0Z0"}, "each wire once"),
        ({"readout": [0, "Z0"]}, "reads Z0 twice"),
        ({"circuit": "qcnn", "qubits": 1}, "needs more than circuit.survivors=1"),
        ({"circuit": "qcnn", "model": {"name": "vqc", "head": "none"}}, "gives 1 reading of circuit=qcnn"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(UserError, match=message):
        prepare_trial(configured(**keys))
