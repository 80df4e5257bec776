"""Regression, rare classes and the metrics, through whole trials."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import hqnn
from hqnn.cli import main
from hqnn.config import load_config
from hqnn.data import load_splits
from hqnn.errors import UserError
from hqnn.results import read_predictions, trial_dir
from hqnn.results.folders import RECORD_FILE
from hqnn.task import METRICS
from hqnn.training import complete_trial, new_model, predict_scores, prepare_trial
from hqnn.training.fitting import NETWORK_SETTINGS
from hqnn.training.runtime import repeatable_threads

TRAINER = {"epochs": 15, "batch_size": 20, "lr": 0.03}
OWN = """
import torch

def flat(shape, n_outputs):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4, n_outputs), torch.nn.Flatten(0))

def hybrid(shape, n_outputs, circuit, qubits):
    return torch.nn.Sequential(torch.nn.Flatten(), circuit(4), torch.nn.Linear(qubits, n_outputs))
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arrays(x, y):
    np.savez("data.npz", x=x, y=y)
    return {"name": "npz", "path": "data.npz"}


def trained(tmp_path, **mapping):
    record = complete_trial(load_config({"trainer": TRAINER, "tuning": 1} | mapping), tmp_path, threads=1)
    return record, trial_dir(tmp_path, record.trial_id)


@pytest.mark.parametrize(
    "keys",
    [
        *({"model": name} for name in ("quanv", "vqc", "dressed", "linear", "mlp", "cnn")),
        *({"model": name} for name in ("svm", "forest", "boosting")),
        {"model": {"name": "vqc", "head": "none"}},
        {"model": "vqc", "backend": "lima", "shots": 1000},
        {"model": {"function": "mine.py:flat"}},
        {"model": {"function": "mine.py:hybrid", "hybrid": True}},
    ],
    ids=str,
)
def test_every_model_learns_a_value_and_predicts_it_in_its_own_units(tmp_path, keys):
    (tmp_path / "mine.py").write_text(OWN)
    x = np.random.default_rng(0).random((150, 2, 2))
    y = -1e9 + 30 * x[:, 0, 0] + 10 * x[:, 1, 1]  # float32 cannot tell these apart
    record, folder = trained(tmp_path, task="regression", data=arrays(x, y), layers=2, **keys)
    test = read_predictions(folder).test
    np.testing.assert_array_equal(test.labels, y[test.ids])
    assert record.params["metric"] == "rmse" and "test_accuracy" not in record.metrics
    assert record.metrics["test_rmse"] == pytest.approx(
        metrics.root_mean_squared_error(test.labels, test.scores)
    )
    assert record.metrics["test_r2"] == pytest.approx(metrics.r2_score(test.labels, test.scores))
    assert record.metrics["test_r2"] > 0.6
    np.testing.assert_array_equal(hqnn.predict(folder, x[test.ids]).prediction, test.scores)


def test_a_regression_on_a_table_predicts_by_command_and_as_a_module(tmp_path, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"height": rng.random(60), "side": rng.choice(["north", "south"], 60)})
    table["change"] = (1e-7 * (table.height - (table.side == "north"))).round(12)
    table.to_csv("plots.csv", sep=";", decimal=",", index=False)
    data = {"name": "csv", "path": "plots.csv", "label": "change"}
    record, folder = trained(tmp_path, task="regression", model="vqc", data=data, eval_backend="lima")
    test, noisy = (read_predictions(folder, backend).test for backend in (None, "lima"))
    assert record.metrics["test_mae/lima"] == pytest.approx(
        metrics.mean_absolute_error(test.labels, noisy.scores)
    )

    for options, expected in (([], test), (["--backend", "lima"], noisy)):
        assert main(["predict", str(folder), "plots.csv", *options]) == 0
        printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
        assert list(printed) == ["file", "row", "prediction"]
        np.testing.assert_allclose(printed.prediction[test.ids], expected.scores, rtol=0, atol=1e-12)
    assert [main(["predict", str(folder), "plots.csv", "-o", "out.csv"]) for _ in range(2)] == [0, 0]
    model = hqnn.load_model(folder)
    features = torch.tensor(load_splits(load_config({"data": data}).data, "regression").test.features)
    np.testing.assert_allclose(model.scores(model(features)).detach(), test.scores, rtol=0, atol=1e-12)


def rare_positives():
    y = (np.arange(1000) < 30).astype(int)
    return arrays(np.random.default_rng(0).normal(size=(1000, 2)) + 1.2 * y[:, None], y)


@pytest.mark.parametrize("model", ["vqc", "linear", "svm", "boosting"])
def test_a_rare_class_is_weighted_and_scored_by_default(tmp_path, model):
    data, found = rare_positives(), {}
    for weight in ("auto", "none"):
        trainer = {"epochs": 8, "batch_size": 100, "lr": 0.1, "class_weight": weight}
        record, folder = trained(tmp_path, model=model, data=data, trainer=trainer)
        test = read_predictions(folder).test
        found[record.params["trainer.class_weight"]] = metrics.recall_score(
            test.labels, test.scores.argmax(1)
        )
        assert record.params["metric"] == "balanced_accuracy"
    assert found["balanced"] >= max(0.5, found["none"] + 0.3)


@pytest.mark.parametrize(
    ("rare", "expected"), [(50, ("accuracy", "none")), (49, ("balanced_accuracy", "balanced"))]
)
def test_auto_turns_where_a_class_has_under_half_the_rows(rare, expected):
    y = np.repeat([0, 1, 2], [100, rare, 70])
    for seed in range(3):
        data = arrays(np.eye(3)[y], y) | {"seed": seed}
        params = prepare_trial(load_config({"model": "linear", "data": data})).params
        assert (params["metric"], params["trainer.class_weight"]) == expected


SCORERS = {
    "accuracy": lambda y, scores: metrics.accuracy_score(y, scores.argmax(1)),
    "balanced_accuracy": lambda y, scores: metrics.balanced_accuracy_score(y, scores.argmax(1)),
    "f1": lambda y, scores: metrics.f1_score(y, scores.argmax(1), average="macro"),
    "roc_auc": lambda y, scores: metrics.roc_auc_score(y, scores[:, 1]),
    "pr_auc": lambda y, scores: metrics.average_precision_score(y, scores[:, 1]),
    "log_loss": lambda y, scores: -metrics.log_loss(y, scores),
    "rmse": lambda y, values: -metrics.root_mean_squared_error(y, values),
    "mae": lambda y, values: -metrics.mean_absolute_error(y, values),
    "r2": metrics.r2_score,
}


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_each_metric_picks_the_setting_that_is_best_by_it(tmp_path, task):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(300, 3))
    y = x[:, 0] * x[:, 1] + x[:, 2] + rng.exponential(size=300) ** 2 / 2
    data = arrays(x, y if task == "regression" else y > 1)
    splits = load_splits(load_config({"data": data}).data, task)
    names, chosen = [name for name, metric in METRICS.items() if metric.task == task], set()
    model, each = new_model(load_config({"model": "svm"}), (3,), splits.task), []
    for setting in model.settings:
        with repeatable_threads(1):
            model.fit(splits.train, splits.val, **setting)
        each.append(predict_scores(model, splits.val.features))
    for name in names:
        keys = {"task": task, "metric": name, "model": "svm", "trainer": {"class_weight": "none"}}
        record, folder = trained(tmp_path, data=data, tuning=12, **keys)
        best = max(SCORERS[name](splits.val.labels, scores) for scores in each)
        assert SCORERS[name](splits.val.labels, read_predictions(folder).val.scores) == pytest.approx(best)
        assert record.facts["tried"] == 12
        chosen.add(str(record.facts["tuned"]))
    assert len(chosen) > 1


def test_a_tuned_network_keeps_the_best_of_its_settings(tmp_path):
    keys = {"model": "mlp", "data": "wine", "metric": "log_loss", "trainer": {"epochs": 2, "batch_size": 32}}
    tuned, _ = trained(tmp_path, control="tuned", tuning=3, **keys)
    alone = {
        lr: trained(tmp_path, **keys | {"trainer": keys["trainer"] | {"lr": lr}})[0].metrics["val_log_loss"]
        for lr in (setting["lr"] for setting in NETWORK_SETTINGS[:3])
    }
    assert tuned.metrics["val_log_loss"] == min(alone.values()) == alone[tuned.facts["tuned"]["lr"]]


def test_a_metric_that_the_rows_cannot_define_is_refused():
    data = rare_positives() | {"val": 3}
    with pytest.raises(UserError, match="metric=roc_auc needs different labels, and all 3 of the validation"):
        prepare_trial(load_config({"model": "linear", "metric": "roc_auc", "data": data}))


def test_a_trials_record_does_not_grow_with_the_square_of_its_classes(tmp_path):
    sizes = []
    for classes in (40, 400):
        rows = np.arange(5 * classes)
        data = arrays(rows[:, None] % 13, rows % classes)
        _, folder = trained(tmp_path, model="linear", data=data, trainer={"epochs": 1, "batch_size": 500})
        sizes.append((folder / RECORD_FILE).stat().st_size)
    assert sizes[1] < 10 * sizes[0]
