"""The faults that an answer must not have, on studies that really train or whose truth is planted."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest

import hqnn
from hqnn.analysis import answer, read_design, statements
from hqnn.cli import main
from hqnn.results import Launch, Predictions, SplitPredictions, TrialRecord, record_launch, write_trial
from hqnn.results.optuna.journal import open_journal
from hqnn.sweep.showing.boards import boards

QUICK = ("trainer.epochs=3", "trainer.lr=0.05", "trainer.batch_size=32")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def table(features, labels):
    pd.DataFrame(features).add_prefix("x").assign(y=labels).to_csv("data.csv", index=False)
    return "data=csv", "data.path=data.csv", "data.label=y"


def answers(study="outputs/default"):
    return json.loads((hqnn.write_report(study).parent / "answer.json").read_text())


def plant(params, val, test=None, state="complete", **fingerprints):
    """A trial that gets the first `val` and `test` of 100 rows right."""
    params = {"model": "vqc", "circuit": "strong", "seed": 0, "data.seed": 0} | params
    labels, parts = np.arange(100) % 2, []
    for at, right in enumerate((val, val if test is None else test)):
        scores = np.eye(2, dtype=np.float32)[np.where(np.arange(100) < right, labels, 1 - labels)]
        parts.append(SplitPredictions(np.arange(100) + 100 * at + 200 * params["data.seed"], labels, scores))
    metrics = {"val_accuracy": val / 100, "test_accuracy": parts[1].correct.mean(), "circuit_executions": 0}
    record = TrialRecord(f"{len(list(Path().glob('trials/*'))):016x}", state, {}, params, metrics)
    predictions = Predictions(np.arange(2), *parts) if state == "complete" else None
    write_trial(Path(), replace(record, fingerprints=fingerprints), predictions)


def planted():
    (problem,) = read_design(".").problems
    return answer(problem)


def test_random_labels_score_as_chance_however_many_splits_and_settings_are_tried():
    rng = np.random.default_rng(0)
    data = table(rng.normal(size=(200, 6)), rng.permutation(200) % 2)
    hqnn.run_sweep(*data, *QUICK, "model=mlp", "model.hidden=range(1,13)", "data.seed=range(5)")
    (found,) = answers()
    assert found["low"] < 0.5 < found["high"] and found["baseline"] == 0.5
    assert found["controls"]["constant"]["verdict"] == "undecided"
    # The estimate is that of each split's own choice.
    trials = hqnn.load_study("outputs/default")
    best = trials[trials.val_accuracy == trials.groupby("data.seed").val_accuracy.transform("max")]
    by_split = best.groupby("data.seed").test_accuracy
    assert by_split.min().mean() - 1e-9 <= found["estimate"] <= by_split.max().mean() + 1e-9


def test_terminal_report_optuna_and_mlflow_name_validations_winner_where_the_test_disagrees(capfd):
    """The label follows the feature in training and validation, and is the opposite in the test rows."""
    x = np.linspace(-1, 1, 60)[:, None]
    y = (x[:, 0] > 0) * 1
    np.savez("data.npz", x_train=x, y_train=y, x_val=x, y_val=y, x_test=x, y_test=1 - y)
    data = ("data=npz", "data.path=data.npz", "data.scaling=none")
    assert (
        main(["-m", *data, "model=linear", "trainer.epochs=20", "trainer.lr=1e-6,0.3", "seed=range(4)"]) == 0
    )
    means = hqnn.load_study("outputs/default").groupby("trainer.lr")[["val_accuracy", "test_accuracy"]].mean()
    assert means.idxmax().tolist() == [0.3, 1e-6]

    assert "validation recommends trainer.lr=0.3\n" in capfd.readouterr().out
    (found,) = answers()
    assert found["recommended"]["trainer.lr"] == 0.3
    assert found["estimate"] == pytest.approx(means.test_accuracy[0.3])
    study = optuna.load_study(study_name="default", storage=open_journal(Path("outputs/optuna.log")))
    assert study.best_params["trainer.lr"] == 0.3
    assert study.best_value == pytest.approx(means.val_accuracy[0.3])
    query = """SELECT DISTINCT params.value FROM params JOIN tags USING (run_uuid)
               WHERE params.key = 'trainer.lr' AND tags.key = 'recommended' AND tags.value = 'yes'"""
    with closing(sqlite3.connect("outputs/mlflow.db")) as database:
        assert database.execute(query).fetchall() == [("0.3",)]


def test_rare_positives_are_judged_by_balanced_accuracy_against_the_constant():
    rng = np.random.default_rng(0)
    hqnn.run_trial(*table(rng.normal(size=(1000, 3)), rng.permutation(1000) < 30), *QUICK, "model=linear")
    (found,) = answers()
    assert (found["metric"], found["baseline"]) == ("balanced_accuracy", 0.5)
    assert found["low"] < 0.5 < found["high"] and found["controls"]["constant"]["verdict"] != "ahead"


def test_a_regression_has_an_answer_for_each_noise_level_and_a_positive_lead_is_good():
    sine = ("data=sine", "task=regression", "data.samples=300", "data.noise=0.1,0.5")
    hqnn.run_sweep(*sine, "model=svm", "seed=0,1")
    quiet, loud = answers()
    assert (quiet["data"]["data.noise"], loud["data"]["data.noise"]) == (0.1, 0.5)
    assert quiet["metric"] == "rmse" and quiet["low"] < 0.1 < quiet["high"] < loud["low"] < 0.5 < loud["high"]
    constant = quiet["controls"]["constant"]
    assert constant["verdict"] == "ahead" and constant["lead"] == pytest.approx(0.5**0.5 - 0.1, abs=0.1)


def test_the_answer_says_what_cannot_learn_what_is_one_circuit_and_what_each_model_got():
    circuit = ("model=vqc", "data=iris", "circuit=basic", "observable=x", "circuit.entangler=none")
    hqnn.run_sweep(*circuit, *QUICK, "circuit.topology=ring,line", "layers=1,2", "controls=true")
    (problem,) = read_design("outputs/default").problems
    found = answer(problem)
    assert len(problem.candidates) == 4 and len(problem.ranking) == 2
    assert found.cannot_learn and "cannot learn" in next(statements.warnings(found))
    efforts = {control.name: control.effort for control in found.controls}
    assert list(efforts) == [
        *("frozen", "unentangled", "classical"),
        *("boosting", "forest", "linear", "mlp", "svm", "constant"),
    ]
    assert efforts["mlp"].stopping == found.effort.stopping == "after 3 epochs"
    assert efforts["mlp"].settings == efforts["forest"].settings >= found.effort.settings == 2


def test_each_noise_level_of_an_evaluation_has_its_own_row():
    trial = ("model=vqc", "data=iris", "qubits=2", "layers=1", "trainer.epochs=20", "trainer.lr=0.1")
    (row,) = hqnn.run_sweep(*trial, "eval_backend=[lima]", "backend.noise=1,300").to_dict("records")
    noise = pd.read_csv(hqnn.write_report("outputs/default").parent / "tables" / "noise.csv", index_col=0)
    assert noise.noisy.to_dict() == pytest.approx(
        {name: row[f"test_accuracy/{name}"] for name in noise.index}
    )
    assert noise.verdict["lima_x300"] == "behind" != noise.verdict["lima"]


def test_each_split_chooses_by_its_own_validation():
    for split, layers, val, test in ((0, 1, 90, 50), (0, 2, 60, 99), (1, 1, 70, 99), (1, 2, 80, 60)):
        plant({"data.seed": split, "layers": layers}, val, test)
    found = planted()
    assert found.as_json()["recommended"]["layers"] == 1 and found.test.value == pytest.approx(0.55)


def test_a_seed_lost_to_the_pruner_counts_as_it_stood():
    for seed in range(3):
        plant({"layers": 1, "seed": seed}, 56)
        plant({"layers": 2, "seed": seed}, 92 if seed else 60, state="complete" if seed else "pruned")
        plant({"layers": 3, "seed": seed}, 10 if seed else 99, state="pruned" if seed else "complete")
    assert [each.repeats[0].params["layers"] for each in planted().problem.ranking] == [2, 1, 3]


def test_seeds_that_agree_by_chance_are_judged_by_how_the_studys_seeds_scatter():
    for seed in range(3):
        plant({"layers": 1, "seed": seed}, 99, 95)
        plant({"layers": 1, "seed": seed, "control": "frozen"}, 80, 80)
    assert planted().controls[0].verdict == "ahead"
    for layers in range(2, 7):
        for seed in range(3):
            plant({"layers": layers, "seed": seed}, 90, (55, 75, 95)[(seed + layers) % 3])
    assert planted().controls[0].verdict == "undecided"


def test_after_a_search_for_each_split_the_splits_won_decide():
    for split, layers, val in ((0, 1, 90), (1, 1, 80), (0, 2, 86), (1, 3, 70)):
        plant({"data.seed": split, "layers": layers}, val)
    record_launch(Path(), Launch([], sampler="tpe"))
    assert planted().as_json()["recommended"]["layers"] == 1
    (board,) = boards(read_design(".").study)
    best = max((entry for entry in board.entries if entry.competes), key=lambda entry: entry.values)
    assert best.record.params["layers"] == 1


def test_the_rare_class_is_the_positive_one_even_if_it_sorts_first():
    rng = np.random.default_rng(0)
    labels = np.where(rng.permutation(500) < 50, "fraud", "ok")
    record = hqnn.run_trial(
        *table(rng.normal(size=(500, 2)), labels), *QUICK, "model=linear", "metric=pr_auc"
    )
    (found,) = answers()
    assert found["baseline"] == pytest.approx(0.1)
    assert found["estimate"] == pytest.approx(record.metrics["test_pr_auc"]) and found["estimate"] < 0.4


def test_old_and_new_code_are_never_averaged():
    for seed in range(3):
        plant({"seed": seed}, 90, code="old")
    plant({"seed": 0}, 40, code="new")
    assert planted().test.value == pytest.approx(0.4)


@pytest.mark.parametrize("seeds", [1, 3])
def test_the_same_four_wins_are_undecided_on_any_number_of_seeds(seeds):
    for seed in range(seeds):
        plant({"seed": seed}, 90, 94)
        plant({"seed": seed, "control": "frozen"}, 90, 90)
    frozen = planted().controls[0]
    assert (frozen.verdict, frozen.lead.estimate) == ("undecided", pytest.approx(0.04))
    assert "more test rows" in statements.to_decide(frozen)
