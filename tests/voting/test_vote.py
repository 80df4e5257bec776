"""Votes over studies whose trial folders are written directly, with scores that the tests control."""

import csv
import json
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from itertools import product

import numpy as np
import pytest

import ensemble
from hqnn.analysis import Measurement, read_design
from hqnn.analysis.estimates import Rows
from hqnn.cli import main
from hqnn.errors import UserError
from hqnn.results import Predictions, SplitPredictions, TrialRecord, read_predictions, write_trial
from hqnn.task import METRICS
from hqnn.voting import VoteOptions, load_ensemble, vote_study
from hqnn.voting.draws import draw_ensembles
from hqnn.voting.evaluation import RuleScore
from hqnn.voting.members import select
from hqnn.voting.summary import lead_row

DEVICES = ("belem", "lima", "quito")


def predictions(seed, split=0, skill=(1, 1), classes=(1, 4, 7), first_id=0):
    rng, parts = np.random.default_rng(seed), []
    for index, strength in enumerate(skill):
        labels = np.random.default_rng([split, index]).integers(len(classes), size=60)
        odds = np.exp(rng.normal(size=(60, len(classes))) + strength * np.eye(len(classes))[labels])
        ids = first_id + 1000 * split + 100 * index + np.arange(60)
        parts.append(SplitPredictions(ids, labels, (odds / odds.sum(1, keepdims=True)).astype(np.float32)))
    return Predictions(np.array(classes), *parts)


def add(study, params=(), made=None, state="complete", evaluations=None, **options):
    number = len(list(study.glob("trials/*")))
    params = {
        "model": "vqc",
        "circuit": "variant",
        "backend": "native",
        "seed": number,
        "data.seed": 0,
    } | dict(params)
    made = made or predictions(number, params["data.seed"], **options)
    params = {key: value for key, value in params.items() if value is not None}
    metrics = {"val_accuracy": float(made.val.correct.mean())}
    for name, other in (evaluations or {}).items():
        metrics |= {
            f"{part}_accuracy/{name}": getattr(other, part).correct.mean() for part in ("val", "test")
        }
    record = TrialRecord(f"t{number:03}", state, {}, params, metrics)
    return write_trial(study, record, made, eval_predictions=evaluations)


def stacked(folders, split="test", backend=None):
    parts = [getattr(read_predictions(folder, backend), split) for folder in folders]
    return np.array([part.scores for part in parts]), parts[0].labels


def accuracy(folders, rule="plurality"):
    scores, labels = stacked(folders)
    return (ensemble.aggregate(scores, rule, validation=stacked(folders, "val")) == labels).mean()


def find(rows, **wanted):
    (row,) = [row for row in rows if wanted.items() <= row.items()]
    return row


@pytest.fixture(scope="module")
def eqv(tmp_path_factory):
    study, folders = tmp_path_factory.mktemp("outputs") / "eqv", {}
    for split, backend, variant, seed in product(range(2), ("native", *DEVICES), range(3), range(2)):
        params = {"data.seed": split, "backend": backend, "circuit.seed": variant, "seed": seed}
        folders.setdefault((split, backend), []).append(add(study, params))
    return study, folders, vote_study(study, draws=2)


@pytest.mark.parametrize("rule", ensemble.GENERAL_RULES)
def test_each_split_is_voted_alone_and_ideal_members_stay_out_of_the_mixture(eqv, rule):
    _, folders, result = eqv
    expected = [accuracy([f for device in DEVICES for f in folders[split, device]], rule) for split in (0, 1)]
    row = find(result.accuracies, pool="mixed", rule=rule, size=18)
    assert row["by_split"] == pytest.approx(expected)
    assert row["test_low"] < row["test_accuracy"] == pytest.approx(np.mean(expected))
    alone = find(result.accuracies, pool="lima", rule=rule, size=6)
    assert alone["by_split"] == pytest.approx([accuracy(folders[split, "lima"], rule) for split in (0, 1)])


def test_voting_is_tested_against_averaging_over_the_splits(eqv):
    result = eqv[2]
    vote, mean = (
        find(result.accuracies, pool="mixed", rule=r, size=5)["by_split"] for r in ("plurality", "average")
    )
    row = find(result.comparisons, pool="mixed", size=5, against="average")
    assert row["difference"] == pytest.approx(np.mean(vote) - np.mean(mean))
    assert (row["p_value"] < 0.05) == (not row["low"] <= 0 <= row["high"])
    assert row["wins"] + row["ties"] + row["losses"] == 4


def test_one_sample_won_on_every_split_is_no_evidence():
    rows, accuracy = Rows(np.arange(100), np.zeros(100, int)), METRICS["accuracy"]

    def outcome(split, right):
        value, influence = accuracy.measure(rows.labels, np.eye(2)[1 * (rows.ids >= right)])
        return RuleScore(
            "plurality", 3, 1.0, Measurement(str(split), (), value, rows, influence), [value], {}
        )

    row = lead_row(accuracy, *([outcome(split, right) for split in range(10)] for right in (91, 90)), 0.02)
    assert row["low"] < 0 < row["difference"] == pytest.approx(0.01)
    assert row["p_value"] > 0.5 and row["verdict"] == "undecided"


def test_a_fitted_rule_is_not_picked_for_fitting_the_validation_rows(tmp_path):
    """Sixty members that know nothing let greedy selection learn sixty validation rows by heart."""
    folders = [add(tmp_path, skill=(0, 0)) for _ in range(60)]
    scores, labels = stacked(folders, "val")
    first, second = slice(30), slice(30, None)
    unseen = [
        ensemble.fit("greedy", scores[:, fitted], labels[fitted]).predict(scores[:, other]) == labels[other]
        for fitted, other in ((first, second), (second, first))
    ]
    found = find(vote_study(tmp_path, sizes=[]).accuracies, rule="greedy")["val_accuracy"]
    assert found == pytest.approx(np.mean(unseen))
    assert found + 0.1 < (ensemble.fit("greedy", scores, labels).predict(scores) == labels).mean()


def test_validation_picks_the_rule_and_the_size(eqv):
    result = eqv[2]
    (choice,) = result.choices
    rows = [row for row in result.accuracies if row["pool"] == "mixed" and row["size"] > 1]
    best = max(rows, key=lambda row: (row["val_accuracy"], -row["size"]))
    assert find(rows, rule=choice["rule"], size=choice["size"])["val_accuracy"] == best["val_accuracy"]
    assert choice["size"] == best["size"] and choice["against"]["single_best"]["verdict"] == "ahead"


def test_a_regression_is_voted_by_the_averaging_rules(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.normal(1e6, 10, (2, 200))
    values = truth + rng.normal(size=(4, 2, 200)) * np.array([1, 1, 1, 30])[:, None, None]
    for seed, own in enumerate(values):
        parts = [SplitPredictions(np.arange(200) + 200 * at, truth[at], own[at]) for at in (0, 1)]
        params = {"task": "regression", "metric": "rmse", "seed": seed}
        record = TrialRecord(f"t{seed}", "complete", {}, params, {"val_rmse": np.std(own[0] - truth[0])})
        write_trial(tmp_path, record, Predictions(np.array([]), *parts))
    result = vote_study(tmp_path, sizes=[], save="weighted_average")
    found = {row["rule"]: row["test_rmse"] for row in result.accuracies}
    assert found.keys() == {*ensemble.VALUE_RULES, "single_mean", "single_best"}
    assert found["average"] == pytest.approx(np.sqrt(np.mean((values[:, 1].mean(0) - truth[1]) ** 2)))
    assert [found["weighted_average"], found["greedy"]] == pytest.approx([3**-0.5] * 2, rel=0.15)
    assert found["stacking"] < found["average"] and result.choices[0]["rule"] in (
        "weighted_average",
        "greedy",
    )
    blended = load_ensemble(result.saved.save()).combine(values[:, 1])[0]
    assert np.sqrt(np.mean((blended - truth[1]) ** 2)) == pytest.approx(found["weighted_average"])


def test_impact_factors_are_split_by_right_and_wrong(eqv):
    study, folders, _ = eqv
    result = vote_study(study, where={"backend": "LIMA", "data.seed": 1}, sizes=[])
    scores, labels = stacked(folders[1, "lima"])
    gaps, right = np.diff(np.sort(scores))[..., -1], scores.argmax(2) == labels
    (pool,) = result.pools
    assert (pool["impact_right"], pool["impact_wrong"]) == pytest.approx(
        (gaps[right].mean(), gaps[~right].mean())
    )
    assert pool["histogram_wrong"] == np.histogram(gaps[~right], 20, (0, 1))[0].tolist()
    assert find(result.accuracies, rule="single_mean")["test_accuracy_first_30"] == pytest.approx(
        right[:, :30].mean()
    )


@pytest.mark.parametrize(
    ("size", "copies"), [(3, [1, 1, 1]), (5, [1, 2, 2]), (7, [2, 2, 3]), (11, [3, 4, 4])]
)
def test_copies_are_spread_over_variants_and_devices(eqv, size, copies):
    members = select(read_design(eqv[0]), VoteOptions(where={"backend": DEVICES, "data.seed": 0}))[0]
    ensembles = draw_ensembles(members, size, 10, [0])
    assert len(ensembles) > 5
    for indexes in ensembles:
        places = [members[index].values(("circuit.seed", "backend")) for index in indexes]
        assert sorted(Counter(variant for variant, _ in places).values()) == copies
        assert len(set(places)) == min(size, 9)
        assert len({device for _, device in places}) == 3


def test_the_test_split_chooses_nothing(tmp_path):
    lucky = add(tmp_path, skill=(0, 9))
    sound = [add(tmp_path, skill=(skill, 1)) for skill in (2, 1.2)]
    result = vote_study(tmp_path, save="greedy")
    assert find(result.accuracies, rule="single_best")["test_accuracy"] == pytest.approx(accuracy(sound[:1]))
    assert result.saved.combiner.weights[result.saved.trial_dirs.index(sound[0])] > 0.5
    assert lucky not in vote_study(tmp_path, top=2).saved.trial_dirs


def test_members_that_do_not_belong_are_left_out_with_the_reason(tmp_path):
    sound = [add(tmp_path) for _ in range(3)]
    broken = predictions(0)
    broken.test.scores[5] = np.nan
    strays = [add(tmp_path, first_id=1), add(tmp_path, classes=(1, 4, 9)), add(tmp_path, {"data.seed": 3})]
    expected = dict.fromkeys(strays, "no other member has the same")
    expected |= {add(tmp_path, state="failed"): "failed", add(tmp_path, made=broken): "NaN"}
    expected[add(tmp_path, {"model.task": "one_vs_all", "model.part": 1})] = "lacks a member"
    result = vote_study(tmp_path)
    assert result.saved.trial_dirs == sound
    assert len(result.left_out) == len(expected)
    assert all(reason in dict(result.left_out)[folder.name] for folder, reason in expected.items())


def test_other_problems_and_by_keys_make_groups_with_their_own_controls(tmp_path):
    for qubits, classes, _ in product((16, 4), ((1, 9), (1, 4, 7)), range(2)):
        add(tmp_path, {"qubits": qubits, "data.classes": str(classes)}, classes=classes)
    classical = {
        "model": "svm",
        "control": "tuned",
        "circuit": None,
        "backend": None,
        "data.classes": "(1, 9)",
    }
    svm = add(tmp_path, classical, classes=(1, 9))
    result = vote_study(tmp_path, by="qubits", where={"backend": "native"})
    assert {row["size"] for row in result.accuracies} == {1, 2}
    controls = [row for row in result.accuracies if row["rule"] == "control:svm"]
    assert [row["group"] for row in controls] == [
        "data.classes='(1, 9)' qubits=4",
        "data.classes='(1, 9)' qubits=16",
    ]
    assert controls[0]["test_accuracy"] == pytest.approx(accuracy([svm]))


def test_a_noise_multiplier_makes_a_device_of_its_own(tmp_path):
    for backend, noise in (("lima", 1.0), ("quito", 1.0), ("quito", 4.0)):
        add(tmp_path, {"backend": backend, "backend.noise": noise})
    assert vote_study(tmp_path, where={"device": ["lima", "quito_x4"]}).saved.trial_ids == ["t000", "t002"]


def test_predictions_on_other_backends_can_be_the_members(tmp_path):
    folders = [add(tmp_path, evaluations={"lima": predictions(90 + index)}) for index in range(3)]
    add(tmp_path)
    result = vote_study(tmp_path, eval_backends=["lima"])
    scores, labels = stacked(folders, backend="lima")
    row = find(result.accuracies, pool="lima", rule="average")
    assert row["test_accuracy"] == (scores.mean(0).argmax(1) == labels).mean()
    assert "eval_backend=lima" in dict(result.left_out)["t003"]


@pytest.mark.parametrize(
    ("rule", "tasks"), [("one_vs_one", ["one_vs_one"]), ("quilt", ["bits", "one_vs_all"])]
)
def test_specialists_vote_by_their_own_rule(tmp_path, rule, tasks):
    folders = [
        add(tmp_path, {"model.task": task, "model.part": part * (task != "bits"), "seed": 9 - part})
        for task, part in product(tasks, range(3))
    ]
    result = vote_study(tmp_path)
    assert find(result.accuracies, rule=rule)["test_accuracy"] == accuracy(folders, rule)
    assert result.saved.rule == rule


def test_the_command_writes_logs_and_saves_without_heavy_imports(eqv, tmp_path):
    study = shutil.copytree(eqv[0], tmp_path / "outputs" / "eqv")
    code = (
        "import sys, hqnn.cli; hqnn.cli.main(sys.argv[1:]); print({'torch', 'pennylane'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, "vote", study, "--draws", "2", "--save", "stacking"]
    printed = subprocess.check_output(command, text=True)
    assert printed.endswith("set()\n") and "Plurality minus average" in printed

    rows = list(csv.DictReader((study / "vote.csv").read_text().splitlines()))
    assert [float(row["test_accuracy"]) for row in rows] == [
        row["test_accuracy"] for row in eqv[2].accuracies
    ]
    assert json.loads((study / "vote.json").read_text())["pools"] == eqv[2].pools
    expected = find(eqv[2].accuracies, pool="mixed", rule="stacking", size=18)
    query = "select value from metrics where key = 'mixed/stacking/test_accuracy' and step = 18"
    assert sqlite3.connect(study.parent / "mlflow.db").execute(query).fetchall() == [
        (expected["test_accuracy"],)
    ]

    saved = load_ensemble(study.rename(tmp_path / "moved"))
    scores, labels = stacked(saved.trial_dirs)
    assert (saved.combine(scores)[1] == labels).mean() == expected["by_split"][0]
    assert saved.classes == [1, 4, 7]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--where", "backed=lima"], "Try: backend"),
        (["--where", "backend=lima,oslo"], "backend=oslo. The study has belem, lima"),
        (["--where", "trial_id=t000"], "no other member"),
        (["--rules", "majority"], "should be one of plurality"),
        (["--rules", "quilt"], "a member for every class"),
        (["--save", "quilt", "--sizes", "3", "--draws", "1"], "do not suit"),
        (["--top", "1"], "at least 2"),
        (["--draws", "0"], "from 1 to 1000"),
    ],
)
def test_bad_requests_get_one_message_and_write_nothing(eqv, capsys, arguments, message):
    assert main(["vote", str(eqv[0]), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (eqv[0] / "vote.csv").exists()


def test_a_missing_ensemble_says_how_to_make_it(tmp_path):
    with pytest.raises(UserError, match="hqnn vote"):
        load_ensemble(tmp_path)
