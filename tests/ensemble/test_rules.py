import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import LinearSVC

import ensemble
from ensemble.binary import class_pairs


def binary_scores(first_class):
    """One sample, from each member's confidence in class 0."""
    return np.array([[[value, 1 - value]] for value in first_class])


def noisy_members(members=10, samples=120, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=samples)
    skill = rng.uniform(0.3, 2, size=(members, 1, 1))
    odds = np.exp(rng.normal(size=(members, samples, classes)) + skill * np.eye(classes)[labels])
    return odds / odds.sum(axis=2, keepdims=True), labels


@pytest.mark.parametrize(
    ("confidences", "mean"),
    [([0.1, 0.6, 0.55], 0.4167), ([0.57, 0.63, 0.38, 0.27, 0.61], 0.492), ([0.6, 0.55, 0.1], 0.4167)],
)
def test_the_papers_worked_examples(confidences, mean):
    scores = binary_scores(confidences)
    assert ensemble.aggregate(scores, rule="plurality").tolist() == [0]
    assert ensemble.aggregate(scores, rule="average").tolist() == [1]
    assert ensemble.fit("average", scores, [0]).confidences(scores)[0, 0] == pytest.approx(mean, abs=1e-4)


def test_the_papers_impact_factors():
    assert ensemble.impact_factors(binary_scores([0.1, 0.6, 0.55]))[:, 0] == pytest.approx([0.8, 0.2, 0.1])


def test_a_plurality_needs_no_majority():
    hesitant = [[0.1, 0.2, 0.4, 0.3]] * 3
    sure = np.repeat(np.eye(4)[[0, 1, 3]], 2, axis=0)
    scores = np.concatenate([hesitant, sure])[:, None]
    assert ensemble.aggregate(scores).tolist() == [2]
    assert ensemble.aggregate(scores, "average").tolist() == [3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rule", ["plurality", "average", "weighted_vote", "weighted_average"])
def test_simple_rules_match_a_loop_over_samples(rule, dtype, monkeypatch):
    monkeypatch.setattr("ensemble.tally._BLOCK_SIZE", 1500)  # three members to a block, and one left over
    scores, labels = noisy_members()
    scores = scores.astype(dtype)
    weights = (scores.argmax(2) == labels).mean(1) if "weighted" in rule else np.ones(len(scores))
    expected = []
    for sample in scores.transpose(1, 0, 2):
        votes = np.bincount(sample.argmax(1), weights, 4).round(9) * ("average" not in rule)
        expected.append(max(range(4), key=lambda index: (votes[index], weights @ sample[:, index])))
    assert ensemble.aggregate(scores, rule, validation=(scores, labels)).tolist() == expected


@pytest.mark.parametrize("rule", ensemble.GENERAL_RULES)
def test_no_rule_depends_on_the_order_of_members_or_classes(rule):
    scores, labels = noisy_members(members=4)  # an even count, so many votes tie
    order = np.array([2, 0, 3, 1])
    renamed = np.argsort(order)
    shuffled = scores[::-1, :, order]
    expected = renamed[ensemble.aggregate(scores, rule, validation=(scores, labels))]
    assert (ensemble.aggregate(shuffled, rule, validation=(shuffled, renamed[labels])) == expected).all()


@pytest.mark.parametrize("rule", ["plurality", "average"])
def test_exact_ties_are_drawn_fairly_among_the_tied_classes(rule):
    cycle = np.array([[0.7, 0.2, 0.1, 0], [0.1, 0.7, 0.2, 0], [0.2, 0.1, 0.7, 0]])
    scores = np.repeat(cycle[:, None], 3000, axis=1)
    labels = ensemble.aggregate(scores, rule)
    assert np.bincount(labels, minlength=4) / 3000 == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0], abs=0.03)
    assert (ensemble.aggregate(scores[::-1], rule) == labels).all()
    assert (ensemble.aggregate(scores, rule, seed=1) != labels).any()


def test_an_undecided_member_splits_its_vote():
    scores = binary_scores([0.5, 0.5, 0.4])
    assert ensemble.aggregate(scores).tolist() == [1]
    assert ensemble.member_accuracies(scores, [0]).tolist() == [0.5, 0.5, 0]


@pytest.mark.parametrize("rule", ensemble.RULES)
def test_a_fitted_rule_survives_json(rule):
    scores, labels = noisy_members(members=6)
    combiner = ensemble.fit(rule, scores, labels)
    restored = ensemble.Combiner.from_dict(json.loads(json.dumps(combiner.to_dict())))
    predicted, confidences = restored.predict(scores), restored.confidences(scores)
    assert (predicted == combiner.predict(scores)).all()
    assert confidences.sum(axis=1) == pytest.approx(1)
    assert confidences[np.arange(len(labels)), predicted] == pytest.approx(confidences.max(axis=1))
    assert restored.predict(scores[:, :0]).shape == (0,)


def test_greedy_matches_a_search_that_recomputes_every_correlation():
    scores, labels = noisy_members()
    truth = np.eye(4)[labels].ravel()
    picks, path = [], []
    for _ in range(30):
        fits = [np.corrcoef(scores[[*picks, m]].mean(0).ravel(), truth)[0, 1] for m in range(10)]
        picks.append(int(np.argmax(fits)))
        path.append(max(fits))
    best = picks[: np.argmax(path) + 1]
    weights = ensemble.fit("greedy", scores, labels).weights
    assert weights == pytest.approx(np.bincount(best, minlength=10) / len(best))
    doubled = ensemble.fit("greedy", np.concatenate([scores, scores]), labels).weights
    assert doubled == pytest.approx(np.tile(weights, 2) / 2)


def test_greedy_keeps_everyone_where_no_selection_does_better():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=4000)
    scores = rng.normal(size=(100, 4000, 2)) + 0.2 * np.eye(2)[labels]
    assert ensemble.fit("greedy", scores, labels).weights == pytest.approx(0.01)


@pytest.mark.parametrize("samples", [8, 120])
def test_stacking_is_ridge_regression_around_the_average(samples):
    scores, labels = noisy_members(samples=samples)
    combiner = ensemble.fit("stacking", scores, labels)
    for index, column in enumerate(scores.transpose(2, 1, 0)):
        ridge = Ridge(alpha=10 * column.var(axis=0).sum()).fit(
            column, (labels == index) - column.mean(axis=1)
        )
        assert combiner.weights[:, index] == pytest.approx(ridge.coef_ + 0.1)
        assert combiner.biases[index] == pytest.approx(ridge.intercept_)


def test_one_vs_one_matches_scikit_learn():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(200, 3)), rng.integers(4, size=200)
    model = OneVsOneClassifier(LinearSVC()).fit(features, labels)
    scores = np.zeros((6, 200, 4))
    for member, (_, second), classifier in zip(scores, class_pairs(4), model.estimators_, strict=True):
        member[:, second] = classifier.decision_function(features)
    assert (ensemble.aggregate(scores, "one_vs_one") == model.predict(features)).all()
    order = [5, 5, 5, 4, 3, 2, 1, 0]  # copies of a pair share its vote
    targets = [class_pairs(4)[index][::-1] for index in order]
    assert (ensemble.aggregate(scores[order], "one_vs_one", targets=targets) == model.predict(features)).all()


def test_quilt_asks_the_one_vs_all_members_only_about_a_doubtful_bit():
    # The high bit is surely set. The low bit leans to class 2, weakly and then strongly.
    core = [[0, 0, 0.56, 0.44], [0, 0, 0.9, 0.1]]
    one_vs_all = [[np.eye(4)[index] * score] * 2 for index, score in enumerate([0.99, 0.1, 0.3, 0.6])]
    scores = np.array([core, *one_vs_all])
    combiner = ensemble.fit("quilt", scores, [3, 2])
    assert combiner.threshold == pytest.approx(0.15)
    assert combiner.predict(scores).tolist() == [3, 2]
    assert ensemble.fit("quilt", scores, [2, 2]).predict(scores).tolist() == [2, 2]


def test_quilt_never_decodes_a_class_that_does_not_exist():
    scores, labels = noisy_members(members=8, classes=5)
    combiner = ensemble.Combiner.from_dict(ensemble.fit("quilt", scores, labels).to_dict() | {"threshold": 1})
    assert set(combiner.predict(scores)) == set(range(5))


def test_diagnostics_match_their_definitions():
    scores, _ = noisy_members()
    votes, ranked = scores.argmax(axis=2), np.sort(scores, axis=2)
    pairs = [(votes[first] != votes[second]).mean() for first, second in class_pairs(10)]
    assert ensemble.disagreement(scores) == pytest.approx(np.mean(pairs))
    assert ensemble.disagreement(binary_scores([0.5, 1])) == pytest.approx(0.5)
    assert ensemble.impact_factors(scores) == pytest.approx(ranked[..., -1] - ranked[..., -2])


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (np.ones((3, 2)), {}, r"shape \(3, 2\)"),
        ([np.ones((2, 2)), np.ones((3, 2))], {}, "same number of samples"),
        ([[[1, 0]], [[np.nan, 0]]], {}, "member 1 has NaN"),
        (np.ones((2, 1, 2)), {"rule": "majority"}, "'majority'; the rules are plurality"),
        (np.ones((2, 1, 2)), {"rule": "greedy"}, "needs validation"),
        (np.ones((2, 1, 2)), {"weights": [1, 2]}, "weights are for"),
        (np.ones((2, 1, 2)), {"rule": "weighted_vote", "weights": [1, -1]}, "non-negative"),
        (np.ones((2, 1, 2)), {"rule": "greedy", "validation": (np.ones((2, 1, 2)), [9])}, "from 0 to 1"),
        (np.ones((2, 1, 2)), {"rule": "greedy", "validation": (np.ones((3, 1, 2)), [0])}, "fitted to 3"),
        (np.ones((2, 1, 3)), {"rule": "one_vs_one"}, "each of the 3 pairs"),
        (np.ones((2, 1, 2)), {"rule": "quilt", "validation": (np.ones((2, 1, 2)), [0])}, "one core"),
    ],
)
def test_bad_input_is_named(scores, options, message):
    with pytest.raises(ValueError, match=message):
        ensemble.aggregate(scores, **options)


def test_importing_it_loads_neither_hqnn_nor_torch():
    code = "import sys, ensemble; print({'hqnn', 'torch', 'pennylane'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
