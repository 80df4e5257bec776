"""Quantum kernels and kitchen sinks against PennyLane's states and scikit-learn's machines."""

import pickle

import numpy as np
import pennylane as qml
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC

from hqnn import HybridClassifier, HybridRegressor
from hqnn.analysis import answer, read_design
from hqnn.backends import overlaps
from hqnn.config import load_config
from hqnn.errors import UserError
from hqnn.models import fixed_blocks
from hqnn.models.kernels import fidelity_matrix
from hqnn.report.answer import answer_section
from hqnn.report.kernels import kernels_blocks
from hqnn.report.view import View
from hqnn.results import read_predictions, trial_dir
from hqnn.results.mlflow.trials import trial_run
from hqnn.training import complete_trial, fit, load_model, predict_scores, prepare_trial
from hqnn.training.building import untrained_model
from hqnn.training.controls import control_configs

OWN = """
import pennylane as qml
import torch

def apart(inputs, wires):
    for wire in wires:
        qml.RX(-0.7, wire)
        qml.RY(torch.sin(inputs[..., wire % 4]), wire)
    qml.CRZ(inputs[..., 0], [0, 4])

def leaky(inputs, wires):
    qml.RY(inputs[..., 0], 0)
    qml.BitFlip(0.1, 0)
"""
IRIS = {"name": "iris", "train": 30, "val": 12, "test": 15}
VALUES = {"task": "regression", "data": {"name": "diabetes", "pca": 4, "train": 30, "val": 12, "test": 15}}
MODELS = ["fidelity_kernel", "projected_kernel", "kitchen_sinks"]


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)


def configured(name, model=None, **keys):
    return load_config({"model": {"name": name} | (model or {}), "data": IRIS, "encoding": "iqp"} | keys)


def fitted(config):
    prepared = prepare_trial(config)
    splits, model = prepared.splits(), untrained_model(prepared.config)
    fit(model, prepared.config, splits.train, splits.val)
    return model, splits


def iqp(x):
    qml.IQPEmbedding(2 * x, range(4))


def apart(x):
    for wire in range(7):
        qml.RX(-0.7, wire)
        qml.RY(np.sin(2 * x[wire % 4]), wire)
    qml.CRZ(2 * x[0], [0, 4])


def measured(gates, rows, measurement, qubits=4):
    node = qml.QNode(lambda x: (gates(x), measurement())[1], qml.device("default.qubit", wires=qubits))
    return np.array([node(row) for row in np.asarray(rows, float)])


def fidelities(gates, rows, columns, qubits=4):
    left, right = (measured(gates, each, qml.state, qubits) for each in (rows, columns))
    return abs(left.conj() @ right.T) ** 2


def gram(config, rows, columns=None):
    keys = {key: getattr(config, key) for key in ("encoding", "qubits", "shots", "backend")}
    return fidelity_matrix(rows, columns, repeats=config.model.repeats, **keys)


ROWS = np.random.default_rng(0).random((9, 4))


@pytest.mark.parametrize(
    ("keys", "gates"),
    [
        ({"model": {"repeats": 3}}, lambda x: qml.IQPEmbedding(2 * x, range(4), n_repeats=3)),
        ({"encoding": "amplitude"}, lambda x: qml.AmplitudeEmbedding(x, [0, 1], normalize=True)),
        ({"encoding": {"function": "own.py:apart"}, "qubits": 7}, apart),
    ],
)
@pytest.mark.parametrize("backend", ["native", "lightning"])
def test_overlaps_are_pennylanes(keys, gates, backend, monkeypatch):
    monkeypatch.setattr(overlaps, "_BLOCK_ROWS", 4)
    config = configured("fidelity_kernel", backend=backend, **keys)
    expected = fidelities(gates, ROWS, ROWS, config.qubits)
    assert gram(config, ROWS) == pytest.approx(expected, abs=1e-10)
    assert gram(config, ROWS[:5], ROWS[3:]) == pytest.approx(expected[:5, 3:], abs=1e-10)


def test_a_product_state_needs_no_state_of_all_qubits():
    config = configured("fidelity_kernel", encoding="angle", qubits=30, data="breast_cancer")
    rows = np.random.default_rng(0).random((5, 30))
    assert gram(config, rows) == pytest.approx((np.cos(rows[:, None] - rows) ** 2).prod(2))


def test_noise_acts_as_on_a_device():
    """One wire, flipped as it is read with the chance 0.1."""
    backend = {"name": "noisy", "readout": 0.1}
    data = IRIS | {"pca": 1}
    config = configured("fidelity_kernel", encoding="angle", qubits=1, data=data, backend=backend)
    rows = ROWS[:, :1]
    assert gram(config, rows, rows) == pytest.approx(0.1 + 0.8 * np.cos(rows - rows.T) ** 2, abs=1e-6)


@pytest.mark.parametrize("backend", ["native", "lightning"])
def test_shots_are_binomial(backend):
    exact = gram(configured("fidelity_kernel"), rows := np.random.default_rng(1).random((25, 4)))
    drawn = gram(configured("fidelity_kernel", shots=200, backend=backend), rows)
    assert (drawn == drawn.T).all() and (drawn.diagonal() == 1).all()
    assert drawn * 200 == pytest.approx((drawn * 200).round())
    pairs = np.triu_indices(25, 1)
    errors = (drawn - exact)[pairs] / np.sqrt((exact * (1 - exact))[pairs] / 200)
    assert abs(errors.mean()) < 0.2 and 0.85 < errors.std() < 1.15


def test_the_fidelity_classifier_is_scikit_learns():
    data = IRIS | {"classes": ["versicolor", "virginica"]}
    model, (train, _, test) = parts(configured("fidelity_kernel", {"C": 10, "bandwidth": 0.5}, data=data))
    kernel = fidelities(iqp, train.features / 2, train.features / 2)
    machine = SVC(C=10, kernel="precomputed").fit(kernel, train.labels)
    expected = machine.decision_function(fidelities(iqp, test.features / 2, train.features / 2))
    assert (model(torch.tensor(test.features))[:, 1] / model.sharpness).numpy() == pytest.approx(
        expected, abs=2e-3
    )

    centring, signs = np.eye(30) - 1 / 30, 2 * train.labels - 1
    first, second = (centring @ each @ centring for each in (kernel, np.outer(signs, signs)))
    others = kernel[~np.eye(30, dtype=bool)]
    assert model.measures() == pytest.approx(
        {
            "kernel_alignment": (first * second).sum() / np.linalg.norm(first) / np.linalg.norm(second),
            "kernel_mean": others.mean(),
            "kernel_spread": others.std(),
            "kernel_shot_noise": 0,
        }
    )


def parts(config):
    model, splits = fitted(config)
    return model, (splits.train, splits.val, splits.test)


def bloch(rows):
    words = [letter(wire) for letter in (qml.X, qml.Y, qml.Z) for wire in range(4)]
    return measured(iqp, rows, lambda: [qml.expval(word) for word in words])


@pytest.mark.parametrize("name", MODELS[:2])
def test_regression_is_kernel_ridge(name):
    is_projected = name == "projected_kernel"
    model, (train, _, test) = parts(
        configured(name, {"C": 5} | ({"gamma": 2} if is_projected else {}), **VALUES)
    )
    if is_projected:
        known, new = bloch(train.features), bloch(test.features)
        ridge = KernelRidge(0.2, kernel="rbf", gamma=2 / (12 * known.var()))
    else:
        known, new = (fidelities(iqp, each.features, train.features) for each in (train, test))
        ridge = KernelRidge(0.2, kernel="precomputed")
    expected = ridge.fit(known, train.labels - train.labels.mean()).predict(new) + train.labels.mean()
    assert predict_scores(model, test.features) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("keys", [{}, {"data": IRIS | {"classes": ["versicolor", "virginica"]}}, VALUES])
def test_kitchen_sinks_are_a_linear_model_of_the_readings(keys):
    config = configured("kitchen_sinks", {"C": 2, "episodes": 3}, encoding="angle", layers=1, **keys)
    model, (train, _, test) = parts(config)

    def gates(angles):
        qml.AngleEmbedding(2 * angles, range(4), "Y")
        qml.StronglyEntanglingLayers(model.circuit.layer.weights.numpy(), range(4))

    def readings(split):
        angles = (split.features @ model.mixing.numpy() + model.shifts.numpy()).reshape(1, -1, 4)
        found = measured(gates, angles, lambda: [qml.expval(qml.Z(wire)) for wire in range(4)])
        return found[0].T.reshape(len(split.labels), -1)

    if model.classes:
        expected = LogisticRegression(C=2).fit(readings(train), train.labels).predict_proba(readings(test))
    else:
        expected = Ridge(0.5).fit(readings(train), train.labels).predict(readings(test))
    assert predict_scores(model, test.features) == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_a_measured_matrix_is_made_positive_and_a_ridge_stays_near_the_exact_one():
    data = {"task": "regression", "data": {"name": "sine", "samples": 200}, "encoding": "angle", "qubits": 1}
    exact, (_, _, test) = parts(configured("fidelity_kernel", {"C": 100, "bandwidth": 3}, **data))
    drawn, _ = parts(configured("fidelity_kernel", {"C": 100, "bandwidth": 3}, shots=1000, **data))
    assert torch.linalg.eigvalsh(drawn._measured).min() > -1e-10
    assert (
        predict_scores(drawn, test.features) - predict_scores(exact, test.features)
    ).std() < 0.5 * test.labels.std()


@pytest.mark.parametrize(
    ("name", "training", "each_row"),
    [("fidelity_kernel", 30 * 29 // 2, 30), ("projected_kernel", 30 * 3, 3), ("kitchen_sinks", 30 * 5, 5)],
)
def test_a_trial_counts_each_execution_once_and_loads_with_its_shots(name, training, each_row, tmp_path):
    own = {"episodes": 5} if name == "kitchen_sinks" else {}
    record = complete_trial(
        configured(name, own, encoding="angle", shots=100, eval_backend=["noisy"]), tmp_path
    )
    assert record.facts["tried"] == (12 if name == "projected_kernel" else 4)
    assert record.has_circuit and "gradient" not in record.params
    assert record.metrics["circuit_executions"] == training + (12 + 15) * each_row
    assert record.metrics["circuit_executions/noisy"] == (12 + 15) * each_row
    assert record.metrics["test_accuracy"] > 0.6 < record.metrics["test_accuracy/noisy"]

    fixed_blocks._kept.clear()
    folder = trial_dir(tmp_path, record.trial_id)
    splits, stored = prepare_trial(load_config(record.config)).splits(), read_predictions(folder)
    for split, expected in ((splits.val, stored.val), (splits.test, stored.test)):
        assert predict_scores(load_model(folder), split.features) == pytest.approx(expected.scores, abs=1e-6)


def test_settings_that_share_a_kernel_compute_it_once(monkeypatch):
    calls, compute = [], overlaps.squared_overlaps
    monkeypatch.setattr(overlaps, "squared_overlaps", lambda *both: calls.append(1) or compute(*both))
    fixed_blocks._kept.clear()
    counts = []
    for model, seed in (({}, 0), ({"C": 3}, 1), ({"bandwidth": 2}, 0)):
        trained, _ = fitted(configured("fidelity_kernel", model, seed=seed))
        counts.append((len(calls), trained.circuit.layer.executions))
    assert counts == [(2, 795), (2, 795), (4, 795)]


@pytest.mark.parametrize("name", MODELS)
def test_estimators_fit_and_pickle(name):
    rows = np.random.default_rng(0).random((80, 2))
    for estimator, y in ((HybridClassifier, rows[:, 0] > rows[:, 1]), (HybridRegressor, rows.prod(1))):
        trained = estimator(name, qubits=2).fit(rows[:60], y[:60])
        assert trained.score(rows[60:], y[60:]) > 0.85
        assert (pickle.loads(pickle.dumps(trained)).predict(rows) == trained.predict(rows)).all()


def test_controls_are_those_that_apply_with_equal_effort():
    controls = control_configs(configured("fidelity_kernel"))
    assert [each.control for each in controls] == ["unentangled"] + ["tuned"] * 5
    assert {each.tuning for each in controls[1:]} == {4}
    sinks = control_configs(configured("kitchen_sinks", {"C": 1, "episodes": 5}), rivals=2)
    assert [each.control for each in sinks[:3]] == ["unentangled", "classical", "tuned"]
    assert sinks[2].tuning == 2
    model, splits = fitted(sinks[1])
    assert (predict_scores(model, splits.test.features).argmax(1) == splits.test.labels).mean() > 0.6


def test_keys_that_a_kernel_does_not_read_make_no_other_trial():
    others = {"circuit": "qcnn", "layers": 5, "observable": "x", "readout": 0, "trainer": {"lr": 1}}
    first, second = (prepare_trial(configured("fidelity_kernel", **keys)) for keys in ({}, others))
    assert first.trial_id == second.trial_id


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": {"name": "moons", "samples": 20_000}}, "at most 10,000 training rows"),
        ({"data": "breast_cancer", "qubits": 30}, "qubits=30 on backend=native needs about"),
        ({"qubits": 13, "backend": "noisy"}, "takes at most 12"),
        ({"control": "frozen"}, "does not apply to model=fidelity_kernel"),
        ({"encoding": "amplitude", "model": {"repeats": 2}}, "only once"),
        ({"encoding": {"function": "own.py:leaky"}}, "noise channel BitFlip"),
        ({"backend": "ibm_fez", "shots": 100}, "does not run on IBM hardware"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(UserError, match=message):
        prepare_trial(configured("fidelity_kernel", **keys))


@pytest.mark.parametrize(
    ("model", "keys", "advice"),
    [
        ({}, {}, None),
        ({"bandwidth": 0.01}, {}, "all rows look alike"),
        ({"bandwidth": 5}, {"qubits": 9, "data": IRIS | {"name": "wine"}}, "all rows look unrelated"),
        ({"bandwidth": 0.02, "name": "projected_kernel"}, {"shots": 50}, "shot noise is"),
    ],
)
def test_the_report_says_when_a_kernel_has_concentrated(model, keys, advice, tmp_path):
    complete_trial(configured("fidelity_kernel", model, **keys), tmp_path / "study")
    design = read_design(tmp_path / "study")
    view = View(problem := design.problems[0])
    *words, table = kernels_blocks(view)
    opening = " ".join(
        getattr(each, "text", "") for each in answer_section(design, {view: answer(problem)}).blocks
    )
    assert table.rows[0]["concentrated"] == ("yes" if advice else "no")
    assert (advice or "No kernel has concentrated") in words[-1]
    assert ("has concentrated" in opening) == bool(advice)


def test_the_share_of_shot_noise_is_the_true_one():
    data = {"name": "iris", "train": 90}
    exact, drawn = (
        fitted(configured("fidelity_kernel", {"C": 1, "bandwidth": 0.2}, data=data, shots=shots))[
            0
        ].measures()
        for shots in ("exact", 20)
    )
    expected = 1 - (exact["kernel_spread"] / drawn["kernel_spread"]) ** 2
    assert 0.2 < expected < 0.8 and drawn["kernel_shot_noise"] == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("name", MODELS[:2])
def test_a_stored_kernel_stays_off_a_server(name, tmp_path):
    record = complete_trial(configured(name), tmp_path)
    sent = [trial_run(record, trial_dir(tmp_path, record.trial_id), {}, rows).files for rows in (False, True)]
    assert ["weights.safetensors" in files for files in sent] == [False, True]
