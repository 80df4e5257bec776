import numpy as np
import pytest
import torch
from sklearn import metrics

from hqnn.config import load_config
from hqnn.config.schema import TrainerConfig
from hqnn.data import load_splits
from hqnn.errors import UserError
from hqnn.results import read_predictions, read_trial, trial_dir
from hqnn.training import (
    DivergedError,
    checkpoint,
    complete_trial,
    load_model,
    missing_evaluations,
    predict_scores,
    prepare_trial,
)
from hqnn.training.building import untrained_model
from hqnn.training.controls import control_configs
from hqnn.training.optimizer import Optimizer

MNIST = {"classes": [0, 1, 2, 3], "train": 100, "val": 100, "test": 100}


def scores(study, record, backend=None):
    return read_predictions(trial_dir(study, record.trial_id), backend).test.scores


def test_the_papers_trial_learns_mnist_and_its_folder_is_whole(tmp_path):
    config = load_config(
        {"data": MNIST, "shots": 1024, "trainer": {"epochs": 5, "batch_size": 5, "lr": 0.01}}
    )
    record = complete_trial(config, tmp_path)
    folder = trial_dir(tmp_path, record.trial_id)
    test = read_predictions(folder).test
    true, predicted = test.labels, test.scores.argmax(1)

    assert record.metrics["test_accuracy"] == metrics.accuracy_score(true, predicted) >= 0.85
    assert record.metrics["test_f1"] == pytest.approx(metrics.f1_score(true, predicted, average="macro"))
    assert record.facts["test_confusion"] == metrics.confusion_matrix(true, predicted).tolist()
    assert record.facts["gradient"] == record.params["gradient"] == "matched"
    assert record.epochs[-1]["val_accuracy"] == record.metrics["val_accuracy"]
    # 196 patches; a step runs each once and twice more for each of 36 weights; seven passes evaluate.
    assert record.metrics["train_executions"] == 196 * 500 * (1 + 2 * 36)
    assert record.metrics["circuit_executions"] == record.metrics["train_executions"] + 196 * 700
    assert "Rot" in (folder / "circuit.txt").read_text()
    np.testing.assert_array_equal(
        predict_scores(load_model(folder), load_splits(config.data).test.features), test.scores
    )
    assert complete_trial(config, tmp_path).finished == record.finished


def test_balanced_accuracy_on_uneven_classes(tmp_path):
    config = load_config({"model": "linear", "data": "breast_cancer", "trainer": {"epochs": 1}})
    record = complete_trial(config, tmp_path)
    val = read_predictions(trial_dir(tmp_path, record.trial_id)).val
    expected = metrics.balanced_accuracy_score(val.labels, val.scores.argmax(1))
    assert record.metrics["val_balanced_accuracy"] == pytest.approx(expected)
    assert expected != pytest.approx(record.metrics["val_accuracy"])


@pytest.mark.parametrize("stop_after", [1, 3])
def test_an_interrupted_trial_resumes_to_the_same_bits(tiny, tmp_path, monkeypatch, stop_after):
    monkeypatch.setattr(checkpoint, "MIN_SECONDS_BETWEEN_SAVES", 0)
    config = tiny(shots=20, trainer={"schedule": "cosine"})
    whole = complete_trial(config, tmp_path / "whole", threads=2)

    def interrupt(epochs):
        if stop_after in epochs:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        complete_trial(config, tmp_path, on_epochs=interrupt)
    torch.manual_seed(5)
    before = torch.get_rng_state()
    resumed = complete_trial(config, tmp_path, threads=1)

    assert resumed.facts["resumed_after_epoch"] == stop_after
    assert resumed.epochs == whole.epochs
    untimed = {"train_seconds": 0, "train_cpu_seconds": 0}
    assert resumed.metrics | untimed == whole.metrics | untimed
    np.testing.assert_array_equal(scores(tmp_path, resumed), scores(tmp_path / "whole", whole))
    assert not any((tmp_path / "checkpoints").iterdir())
    assert torch.equal(torch.get_rng_state(), before)


def test_a_damaged_checkpoint_starts_the_trial_afresh(tiny, tmp_path):
    config = tiny(model="linear")
    path = checkpoint.Checkpoint(tmp_path, prepare_trial(config).trial_id).path
    path.parent.mkdir()
    path.write_bytes(b"cut short")
    assert complete_trial(config, tmp_path).epochs == complete_trial(config, tmp_path / "other").epochs


def test_a_pruned_trial_never_sees_the_test_split(tiny, tmp_path):
    config = tiny(model="linear", trainer={"epochs": 6, "eval_every": 2})
    record = complete_trial(config, tmp_path, on_epochs=min)
    assert (record.state, len(record.epochs)) == ("pruned", 2)
    assert "val_accuracy" in record.metrics and "test_accuracy" not in record.metrics
    assert complete_trial(config, tmp_path).state == "complete"


def test_nan_fails_the_trial(tiny, tmp_path):
    with pytest.raises(DivergedError, match=r"trainer\.lr"):
        complete_trial(tiny(model="mlp", trainer={"lr": 1e30, "optimizer": "sgd"}), tmp_path)
    assert not (tmp_path / "trials").exists()


def test_evaluations_are_added_without_training_again(tiny, tmp_path):
    first = complete_trial(tiny(), tmp_path)
    later = tiny(eval_backend=["default_qubit", "Lima"], diagnostics=True)
    prepared = prepare_trial(later)
    assert prepared.trial_id == first.trial_id
    assert missing_evaluations(prepared, first) == ["default_qubit", "lima", "diagnostics"]

    complete_trial(later, tmp_path, on_epochs=lambda *_: pytest.fail("trained again"))
    folder = trial_dir(tmp_path, first.trial_id)
    record = read_trial(folder)
    assert not missing_evaluations(prepared, record)
    assert record.metrics.items() >= first.metrics.items()
    assert {"test_accuracy/lima", "expressibility"} <= record.metrics.keys()
    assert sorted(record.conditions) == ["default_qubit", "lima"]
    np.testing.assert_allclose(scores(tmp_path, record, "default_qubit"), scores(tmp_path, record), atol=1e-5)
    assert 1e-4 < np.abs(scores(tmp_path, record, "lima") - scores(tmp_path, record)).max() < 0.3


def test_each_set_of_an_evaluations_options_is_a_condition_of_one_trial(tiny, tmp_path):
    first = complete_trial(tiny(eval_backend="lima", backend={"noise": 30}), tmp_path)
    for options in ({}, {"noise": 0}, {"noise": 30, "mitigate_readout": True}):
        config = tiny(eval_backend="lima", backend=options)
        record = complete_trial(config, tmp_path, on_epochs=lambda *_: pytest.fail("trained again"))
    folder, labels = (
        trial_dir(tmp_path, first.trial_id),
        ["lima", "lima_x0", "lima_x30", "lima_x30_mitigate_readout"],
    )
    assert record.trial_id == first.trial_id and sorted(read_trial(folder).conditions) == labels
    assert len({record.metrics[f"test_loss/{label}"] for label in labels}) == 4
    np.testing.assert_allclose(scores(tmp_path, record, "lima_x0"), scores(tmp_path, record), atol=1e-5)
    features = load_splits(config.data).test.features
    for label in labels:
        again = predict_scores(load_model(folder, backend=label), features)
        np.testing.assert_array_equal(again, scores(tmp_path, record, label))


@pytest.mark.parametrize(("observable", "dead"), [("x", 8), ("z", 0)])
def test_dead_weights_are_recorded_unasked(tiny, tmp_path, observable, dead):
    # RX commutes with X, and CNOTs keep a product of Xs one.
    facts = complete_trial(tiny(circuit="basic", layers=2, observable=observable), tmp_path).facts
    assert (facts["dead_weights"], facts["circuit_weights"]) == (dead, 8)


def test_training_keeps_the_best_epoch_and_resumes_to_it(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "MIN_SECONDS_BETWEEN_SAVES", 0)
    data = {"name": "moons", "noise": 1.0}
    config = tiny(model="mlp", data=data, trainer={"epochs": None, "patience": 6, "lr": 0.1})
    whole = complete_trial(config, tmp_path / "whole")
    losses = [epoch["val_loss"] for epoch in whole.epochs]
    assert whole.facts["converged"] and whole.facts["best_epoch"] == 1 + np.argmin(losses) < len(losses)
    val = load_splits(config.data).val
    kept = predict_scores(load_model(trial_dir(tmp_path / "whole", whole.trial_id)), val.features)
    assert metrics.log_loss(val.labels, kept) == pytest.approx(min(losses), rel=1e-4)

    with pytest.raises(ZeroDivisionError):
        complete_trial(config, tmp_path, on_epochs=lambda epochs: not 1 / (max(epochs) + 1 - len(losses)))
    resumed = complete_trial(config, tmp_path)
    assert (resumed.epochs, resumed.facts["resumed_after_epoch"]) == (whole.epochs, len(losses) - 1)
    np.testing.assert_array_equal(scores(tmp_path, resumed), scores(tmp_path / "whole", whole))


def test_a_trial_at_its_cap_is_marked(tiny, tmp_path):
    record = complete_trial(tiny(trainer={"epochs": None, "max_epochs": 2, "patience": 5}), tmp_path)
    assert (record.facts["converged"], len(record.epochs)) == (False, 2)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_all_controls_train_and_load(tiny, tmp_path, task):
    for config in control_configs(tiny(task=task)):
        record = complete_trial(config, tmp_path)
        model = load_model(trial_dir(tmp_path, record.trial_id))
        features = load_splits(config.data, task).test.features
        np.testing.assert_array_equal(predict_scores(model, features), scores(tmp_path, record))
        assert ("tuned" in record.facts) == (config.control == "tuned")
        if config.control == "frozen":
            start = untrained_model(config)
            assert torch.equal(*(next(each.stages.parameters()) for each in (model, start)))
            assert not torch.equal(model.head.weight, start.head.weight)
            assert record.metrics["train_executions"] == 3 * 12 * 4
        if config.control == "tuned" and config.model.descends:
            assert len(record.epochs) == 3


def test_identity_follows_what_decides_the_result(tiny):
    def identity(**mapping):
        return prepare_trial(tiny(**mapping)).trial_id

    same = [{"study": "b"}, {"output_dir": "b"}, {"controls": True}, {"gradient": "adjoint"}]
    assert {identity(**change) for change in same} == {identity()}
    different = [
        {},
        {"seed": 1},
        {"data": {"seed": 1}},
        {"shots": 9},
        {"observable": "x"},
        {"backend": "lima"},
    ]
    different += [{"trainer": {"lr": 0.1}}, {"control": "frozen"}, {"circuit": {"init": "small"}}]
    assert len({identity(**change) for change in different}) == len(different)


def test_estimates_grow_with_the_work():
    small, large = (prepare_trial(load_config({"data": MNIST, "qubits": n})) for n in (4, 16))
    assert large.estimated_seconds > 5 * small.estimated_seconds
    assert large.estimated_bytes > small.estimated_bytes


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"model": "dressed", "qubits": 49, "layers": 6}, "qubits alive at once"),
        ({"model": "dressed", "qubits": 49, "backend": "lightning"}, "GiB"),
        ({"device": "cuda:99"}, "device=cuda:99: .* Use device=cpu"),
        ({"qubits": 9, "eval_backend": "lima"}, "lima"),
        ({"eval_backend": "limaa"}, "limaa"),
        ({"eval_backend": "fake_lima"}, "shots=exact"),
        ({"model": "dressed", "encoding": "amplitude", "gradient": "spsa"}, "amplitude"),
    ],
)
def test_what_cannot_run_is_refused_before_training(tiny, mapping, message):
    with pytest.raises(UserError, match=message):
        prepare_trial(tiny(**mapping))


@pytest.mark.parametrize(
    ("name", "reference", "options"),
    [
        ("adam", torch.optim.Adam, {}),
        ("adamw", torch.optim.AdamW, {}),
        ("sgd", torch.optim.SGD, {}),
        ("momentum", torch.optim.SGD, {"momentum": 0.9}),
        ("rmsprop", torch.optim.RMSprop, {}),
    ],
)
def test_optimisers_equal_torchs(name, reference, options):
    ours, theirs = (torch.nn.Parameter(torch.arange(6.0).reshape(2, 3)) for _ in range(2))
    optimizer = Optimizer([ours], TrainerConfig(optimizer=name, weight_decay=0.1))
    torchs = reference([theirs], lr=0.05, weight_decay=0.1, **options)
    for _ in range(5):
        optimizer.step([ours.detach().cos().T.contiguous().T], 0.05)
        theirs.grad = theirs.detach().cos()
        torchs.step()
    torch.testing.assert_close(ours, theirs)
