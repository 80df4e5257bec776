"""Every metric, and every row's influence on it, against scikit-learn."""

import math
from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from hqnn.task import METRICS
from hqnn.task.metrics import positive_class, with_positive

pytestmark = pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")


def of_winners(score):
    return lambda labels, scores, **weights: score(labels, scores.argmax(1), **weights)


def one_against_rest(area):
    def score(labels, scores, **weights):
        positives = [1] if scores.shape[1] == 2 else np.unique(labels)
        return np.mean([area(labels == each, scores[:, each], **weights) for each in positives])

    return score


def log_loss(labels, scores, **weights):
    return metrics.log_loss(labels, scores, labels=range(scores.shape[1]), **weights)


REFERENCES = {
    "accuracy": of_winners(metrics.accuracy_score),
    "balanced_accuracy": of_winners(metrics.balanced_accuracy_score),
    "f1": of_winners(partial(metrics.f1_score, average="macro", zero_division=0)),
    "roc_auc": one_against_rest(metrics.roc_auc_score),
    "pr_auc": one_against_rest(metrics.average_precision_score),
    "log_loss": log_loss,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}
# The number of classes, those that occur among the labels, and whether scores tie.
KINDS = {
    "binary": (2, [0, 1], False),
    "binary with ties": (2, [0, 1], True),
    "rare second class": (2, [0, 0, 0, 0, 1], True),
    "four classes": (4, [0, 1, 2, 3], False),
    "absent classes with ties": (5, [0, 2, 3], True),
}
CASES = [
    (name, kind)
    for name, metric in METRICS.items()
    for kind in (KINDS if metric.task == "classification" else ["values"])
]


def sample(kind, rows=30):
    rng = np.random.default_rng(0)
    if kind == "values":
        targets = rng.normal(5, 2, rows)
        return targets, targets + rng.standard_t(3, rows)
    classes, present, has_ties = KINDS[kind]
    labels = rng.permutation(np.resize(present, rows))
    scores = rng.integers(1, 4, (rows, classes)) if has_ties else 3 * rng.random((rows, classes))
    scores[np.arange(rows), labels] += 1
    return labels, scores / scores.sum(1, keepdims=True)


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_the_value_is_scikit_learns(name, kind):
    labels, scores = sample(kind)
    assert METRICS[name].measure(labels, scores).value == pytest.approx(REFERENCES[name](labels, scores))


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_influences_are_the_derivatives_by_the_rows_weights(name, kind):
    labels, scores = sample(kind)
    influence, step = METRICS[name].measure(labels, scores).influence, 1e-5
    for direction in np.random.default_rng(1).normal(size=(3, len(labels))):
        up, down = (REFERENCES[name](labels, scores, sample_weight=1 + h * direction) for h in (step, -step))
        assert influence @ direction == pytest.approx((up - down) / (2 * step), abs=1e-8)
    assert influence.sum() == pytest.approx(0, abs=1e-12)


def test_a_rare_first_class_is_the_positive_one():
    labels, scores = sample("rare second class")
    expected = metrics.average_precision_score(labels, scores[:, 1])
    metric = with_positive(METRICS["pr_auc"], positive_class(np.bincount(1 - labels)))
    assert metric.measure(1 - labels, scores[:, ::-1]).value == pytest.approx(expected)


@pytest.mark.parametrize("name", ["roc_auc", "pr_auc", "r2"])
def test_equal_labels_leave_a_metric_undefined(name):
    scores = sample("values" if name == "r2" else "binary")[1]
    assert math.isnan(METRICS[name].measure(np.ones(len(scores), int), scores).value)
