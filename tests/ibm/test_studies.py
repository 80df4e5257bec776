"""Whole studies under noise, as users type them."""

import numpy as np
import pandas as pd
import pytest

import hqnn
from hqnn.cli import main
from hqnn.errors import UnsupportedCircuitError
from hqnn.results import read_predictions, read_study, trial_dir
from hqnn.sweep.composing.composition import compose_config
from hqnn.training import complete_trial, prepare_trial
from hqnn.training.evaluation import predict_scores
from hqnn.training.stored import load_model

SMALL = ["model=vqc", "data=iris", "qubits=2", "layers=1", "trainer.epochs=2"]


def trained(study, *overrides):
    return complete_trial(compose_config(list(overrides)), study)


def test_a_hundred_qubits_train_on_fez_and_predict_again(tmp_path):
    keys = ["model=vqc", "data=iris", "circuit=hardware_efficient", "qubits=100", "layers=3", "backend=fez"]
    record = trained(tmp_path, *keys, "trainer.epochs=8")
    assert record.epochs[-1]["train_loss"] < 0.8 * record.epochs[0]["train_loss"]
    assert (record.facts["two_qubit_gates"], record.facts["simulation_width"]) == (297, 4)
    folder = trial_dir(tmp_path, record.trial_id)
    features = hqnn.data.load_splits(compose_config(keys).data, "classification").test.features
    scores = predict_scores(load_model(folder), features)
    np.testing.assert_allclose(scores, read_predictions(folder).test.scores, atol=1e-6)


def test_a_deep_circuit_is_evaluated_shot_by_shot_and_refused_for_training_beforehand(tmp_path):
    deep = ["model=vqc", "data=iris", "qubits=13", "circuit.topology=full", "layers=1", "trainer.epochs=1"]
    deep += ["data.val=3", "data.test=3"]
    with pytest.raises(UnsupportedCircuitError, match=r"13 entangled qubits.*eval_backend"):
        prepare_trial(compose_config([*deep, "backend=fez", "shots=8"]))
    few, many = (
        prepare_trial(compose_config([*deep, "eval_backend=fez", f"shots={shots}"])).estimated_seconds
        for shots in (10**5, 10**6)
    )
    assert many / few == pytest.approx(10, rel=0.1)
    assert trained(tmp_path, *deep, "eval_backend=fez", "shots=8").facts["simulation/fez"] == "trajectories"


def test_rates_of_an_evaluation_train_once_and_are_reported(tmp_path):
    for rate in (0, 0.75):
        record = trained(tmp_path, *SMALL, "eval_backend=noisy", f"backend.depolarizing={rate}")
    assert len(read_study(tmp_path).trials) == 1
    assert record.metrics["test_loss/noisy"] == pytest.approx(record.metrics["test_loss"], abs=1e-5)
    assert main(["report", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "report" / "tables" / "rate_depolarizing.csv")
    assert table["backend.depolarizing"].tolist() == [0, 0.75]
    assert table["test_accuracy"].tolist() == pytest.approx([record.metrics["test_accuracy"], 1 / 3])


def test_members_of_one_day_are_voted_on_others(tmp_path):
    drift = ["experiment=eqv_drift", "data=iris", "data.classes=null", "data.size=null", "trainer.epochs=1"]
    drift += ["data.train=30", "data.val=30", "data.test=30", "shots=exact", "backend.overrotation=0.2"]
    for name in ("lima", "quito"):
        record = trained(tmp_path, *drift, f"backend={name}")
    assert list(record.conditions) == [f"quito_overrotation0.2_day{day}" for day in range(1, 9)]
    assert len({record.metrics[f"test_loss/{label}"] for label in record.conditions}) == 8
    vote = hqnn.vote_study(tmp_path, eval_backends=["lima", "quito"], by="backend.day", rules="average")
    assert [row["group"] for row in vote.choices] == [f"backend.day={day}" for day in range(9)]
    assert (
        load_model(trial_dir(tmp_path, record.trial_id), backend="quito_day9").blueprint.circuit.backend.label
        == "quito_overrotation0.2_day9"
    )
