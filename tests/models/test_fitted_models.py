"""Models that scikit-learn fits and torch applies, against scikit-learn's own predictions."""

from itertools import combinations

import numpy as np
import pytest
import torch
from sklearn import ensemble, metrics, svm

from hqnn.config import load_config
from hqnn.data import Split
from hqnn.task import Classification, Regression
from hqnn.training import new_model, predict_scores
from hqnn.training.tensor_files import read_tensors, tensor_bytes

pytestmark = pytest.mark.parametrize("classes", [0, 2, 4])


@pytest.fixture
def splits(classes):
    """No classes means a regression. Its targets are standardised, as models see them."""
    rng = np.random.default_rng(0)
    labels = np.arange(180) % classes if classes else rng.normal(size=180).astype(np.float32)
    features = (rng.normal(size=(180, 3)) + labels[:, None]).astype(np.float32)
    whole = Split(np.arange(180), features, labels, weights=rng.uniform(0.2, 1.8, 180))
    return [whole.take(rows) for rows in np.split(whole.ids, [100, 140])]


@pytest.fixture
def blank(classes):
    task = Classification(tuple(range(classes))) if classes else Regression(0.0, 1.0)
    return lambda name: new_model(load_config({"model": name, "seed": 7}), (3,), task)


@pytest.fixture
def fitted(blank, splits, tmp_path):
    """The model after a way through a file, and the setting as applied."""

    def fit(name, **setting):
        model, loaded = blank(name), blank(name)
        applied = model.fit(*splits[:2], **setting)
        (tmp_path / "weights").write_bytes(tensor_bytes(model.state_dict(), {}))
        loaded.load_state_dict(read_tensors(tmp_path / "weights")[0])
        return loaded, applied

    return fit


def test_the_forest(fitted, splits, classes):
    (train, _, test), (model, applied) = splits, fitted("forest", leaf=3, power=0.5)
    kind = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    machine = kind(random_state=7, **applied).fit(train.features, train.labels, train.weights)
    if classes:  # with the one imagined tree that knows nothing
        expected = (100 * machine.predict_proba(test.features) + 1 / classes) / 101
    else:
        expected = machine.predict(test.features)
    np.testing.assert_allclose(predict_scores(model, test.features), expected, atol=1e-5)


def test_boosting_and_its_number_of_rounds(fitted, splits, classes):
    (train, val, test), (model, applied) = splits, fitted("boosting", depth=3, leaf=5, rate=0.3)
    rounds = applied.pop("rounds")
    kind = ensemble.GradientBoostingClassifier if classes else ensemble.GradientBoostingRegressor
    machine = kind(n_estimators=rounds + 10, init="zero", random_state=7, **applied)
    machine.fit(train.features, train.labels, train.weights)
    staged = machine.staged_predict_proba if classes else machine.staged_predict
    loss = metrics.log_loss if classes else metrics.mean_squared_error
    losses = [loss(val.labels, each, sample_weight=val.weights) for each in staged(val.features)]
    assert rounds == 1 + np.argmin(losses)
    expected = list(staged(test.features))[rounds - 1]
    np.testing.assert_allclose(predict_scores(model, test.features), expected, atol=1e-5)


@pytest.mark.parametrize("tuning_rows", [2000, 10])  # with our kernel matrix, and with libsvm's
def test_the_svm(fitted, splits, classes, tuning_rows, monkeypatch):
    monkeypatch.setattr("hqnn.models.svm.Svm.tuning_rows", tuning_rows)
    (train, _, test), (model, _) = splits, fitted("svm", cost=10.0, width=1.0)
    machine = svm.SVC(C=10, decision_function_shape="ovo") if classes else svm.SVR(C=10)
    machine.fit(train.features, train.labels, train.weights)
    outputs = model(torch.tensor(test.features)).numpy()
    if not classes:
        np.testing.assert_allclose(outputs[:, 0], machine.predict(test.features), atol=0.01)
        return
    duels = machine.decision_function(test.features).reshape(40, -1) * (-1 if classes == 2 else 1)
    margins = np.full((40, classes, classes), np.inf)
    for (first, second), margin in zip(combinations(range(classes), 2), duels.T, strict=True):
        margins[:, first, second], margins[:, second, first] = margin, -margin
    np.testing.assert_allclose(outputs / model.sharpness.item(), margins.min(2), atol=0.01)
    has_winner = outputs.max(1) > 0
    assert has_winner.mean() > 0.9
    np.testing.assert_array_equal(outputs.argmax(1)[has_winner], machine.predict(test.features)[has_winner])
