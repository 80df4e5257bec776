import numpy as np
import pytest

from hqnn.results import Predictions, SplitPredictions, TrialRecord, write_trial
from hqnn.results.mlflow.run import OFFLINE_ENVIRONMENT


@pytest.fixture(autouse=True)
def embedded_and_offline(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    for name, value in OFFLINE_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def study(tmp_path):
    return tmp_path / "outputs" / "first"


@pytest.fixture
def add_trial():
    """Writes a trial folder and returns its record. Keywords replace the record's fields."""

    def add(study_dir, trial_id, state="complete", **fields):
        content = {"config": {}, "params": {"circuit": "strong", "qubits": 4, "seed": trial_id}}
        predictions = None
        if state == "complete":
            split = SplitPredictions(np.array([7, 8, 9]), np.array([0, 1, 1]), np.eye(2)[[0, 1, 0]])
            predictions = Predictions(np.array(["cat", "dog"]), split, split)
            content["metrics"] = {"train_accuracy": 0.9, "val_accuracy": 0.75, "train_seconds": 1.5}
            content["epochs"] = [
                {"train_accuracy": 0.4, "val_accuracy": 0.5},
                {"train_accuracy": 0.8, "val_accuracy": 0.75},
            ]
        record = TrialRecord(trial_id, state, **content | fields)
        write_trial(study_dir, record, predictions, drawing="0: ──RY─┤ <Z>")
        return record

    return add
