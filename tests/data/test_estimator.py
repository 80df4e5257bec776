from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from hqnn import HybridClassifier, HybridRegressor
from hqnn.errors import UserError
from hqnn.sweep.composing.composition import compose_config

STEPS = {"batch_size": 32, "lr": 0.05}
EXACT = {"epochs": 120, "batch_size": 1000, "lr": 0.2, "scaling": "standard"}  # reaches the optimum


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [HybridClassifier, HybridRegressor])
def test_it_passes_scikit_learns_checks(kind):
    results = check_estimator(kind(layers=2, max_epochs=15, patience=3, **STEPS), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert len(results) > 50


def test_it_is_tuned_inside_a_pipeline():
    x, y = load_wine(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(x, np.array(list("abc"))[y], random_state=0)
    pipeline = make_pipeline(StandardScaler(), PCA(4), HybridClassifier(layers=2, batch_size=16, lr=0.03))
    search = GridSearchCV(pipeline, {"hybridclassifier__epochs": np.array([1, 15])}, cv=2).fit(
        x_train, y_train
    )
    assert search.best_params_ == {"hybridclassifier__epochs": 15}
    assert search.score(x_test, y_test) > 0.9


def test_rows_can_be_images():
    x, y = load_digits(n_class=3, return_X_y=True)
    classifier = HybridClassifier(
        "quanv", circuit={"name": "random", "seed": 1}, image_shape=(8, 8), epochs=3, batch_size=16, lr=0.03
    )
    assert classifier.fit(x[:200], y[:200]).score(x[200:], y[200:]) > 0.85


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"layers": 0}, "layers=0"),
        ({"circuit": "strnog"}, "circuit=strnog"),
        ({"image_shape": (3, 3)}, "columns, 4"),
        ({"class_weight": "balance"}, "class_weight=balance: should be 'auto', 'balanced' or 'none'"),
        ({"class_weight": {0: 1, 1: -1}}, "0 or more"),
        ({"model": "forest"}, "scikit-learn's own"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(UserError, match=message):
        HybridClassifier(**parameters).fit(np.eye(4), [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("kind", "task"), [(HybridClassifier, "classification"), (HybridRegressor, "regression")]
)
def test_the_defaults_are_the_commands(kind, task):
    ours, commands = kind()._config(), compose_config(["model=vqc", f"task={task}"])
    assert replace(ours, data=commands.data) == commands
    assert ours.data.scaling == commands.data.scaling
    assert ("class_weight" in kind().get_params()) == (task == "classification")


def overlapping(positives):
    y = (np.arange(200) < positives).astype(int)
    return np.random.default_rng(0).normal(size=(200, 1)) + y[:, None], y


@pytest.mark.parametrize(
    ("positives", "class_weight", "weight", "expected"),
    [
        (20, "auto", 1, "balanced"),
        (20, None, 1, None),
        (80, "auto", 1, None),
        (80, "balanced", 1, "balanced"),
        (80, {0: 4, 1: 1}, 1, {0: 4, 1: 1}),
        (100, "auto", 3, None),
        (100, "auto", 3.5, None),
    ],
    ids=str,
)
def test_weights_move_a_linear_model_as_they_move_scikit_learns(positives, class_weight, weight, expected):
    x, y = overlapping(positives)
    weights = np.where(y, weight, 1)
    ours = HybridClassifier("linear", class_weight=class_weight, **EXACT).fit(x, y, weights)
    theirs = LogisticRegression(C=1e6, class_weight=expected).fit(x, y, weights)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=0.02)


def test_a_weighted_linear_regressor_is_weighted_least_squares():
    x, side = overlapping(100)
    y, weights = 1e6 + 50 * x[:, 0] + 200 * side, np.where(side, 6.5, 1)
    ours = HybridRegressor("linear", **EXACT).fit(x, y, weights)
    np.testing.assert_allclose(
        ours.predict(x), LinearRegression().fit(x, y, weights).predict(x), rtol=0, atol=2
    )


def test_reaching_the_cap_is_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_epochs=2"):
        fitted = HybridClassifier("linear", max_epochs=2, patience=5).fit(*overlapping(100))
    assert [set(epoch) >= {"train_loss", "val_loss"} for epoch in fitted.history_] == [True, True]
