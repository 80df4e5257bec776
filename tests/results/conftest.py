import uuid
from pathlib import Path

import numpy as np
import pytest

from hqnn.results import Predictions, SplitPredictions, TrialRecord, write_trial
from hqnn.results.mlflow.client_process import ClientProcess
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

    def add(study_dir, trial_id, state="complete", files=None, **fields):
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
        write_trial(study_dir, record, predictions, drawing="0: ──RY─┤ <Z>", files=files)
        return record

    return add


class User:
    """Someone who works on a store through MLflow's own client and command."""

    def __init__(self, uri):
        from mlflow import MlflowClient
        from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

        _artifact_repos_cache.clear()  # by run id, which is the same in each test's store
        self.uri = uri
        self.client = MlflowClient(uri)

    def runs(self, key=None):
        """The active runs of all active experiments, newest first."""
        experiments = [each.experiment_id for each in self.client.search_experiments()]
        return [r for r in self.client.search_runs(experiments) if key in (None, r.data.tags.get("hqnn.key"))]

    def run(self, key):
        [run] = self.runs(key)
        return run

    def files(self, run):
        return {file.path for file in self.client.list_artifacts(run.info.run_id)}

    def read(self, run, name):
        return Path(self.client.download_artifacts(run.info.run_id, name)).read_text(encoding="utf-8")

    def curve(self, run, name):
        return sorted((p.step, p.value) for p in self.client.get_metric_history(run.info.run_id, name))

    def annotate(self, run):
        run_id = run.info.run_id
        self.client.set_tag(run_id, "mlflow.note.content", "a note")
        self.client.log_metric(run_id, "my_auc", 0.9)
        self.client.log_param(run_id, "my_param", "x")
        self.client.update_run(run_id, name="favourite")
        self.client.log_text(run_id, "mine", "plots/roc.txt")

    def assert_annotated(self, run):
        run = self.client.get_run(run.info.run_id)
        assert (run.info.lifecycle_stage, run.info.run_name) == ("active", "favourite")
        assert (run.data.tags["mlflow.note.content"], run.data.tags["mlflow.runName"]) == (
            "a note",
            "favourite",
        )
        assert (run.data.metrics["my_auc"], run.data.params["my_param"]) == (0.9, "x")
        assert self.read(run, "plots/roc.txt") == "mine"

    def collect_garbage(self):
        """Delete every experiment, and run `mlflow gc`."""
        import mlflow
        from mlflow.cli import cli

        for experiment in self.client.search_experiments(filter_string="name != 'Default'"):
            self.client.delete_experiment(experiment.experiment_id)
        try:
            cli(["gc", "--backend-store-uri", self.uri, "--tracking-uri", self.uri], standalone_mode=False)
        finally:
            mlflow.set_tracking_uri(None)


@pytest.fixture
def user_of(tmp_path):
    """Takes a server's address or a folder with an mlflow.db."""

    def open_store(place):
        if isinstance(place, str):
            return User(place)
        # MLflow keeps a connection per address, which would outlast a database that is moved or replaced.
        (alias := tmp_path / uuid.uuid4().hex).symlink_to(place)
        return User(f"sqlite:///{alias}/mlflow.db")

    return open_store


@pytest.fixture
def client_in_process(monkeypatch, user_of):
    """Spares each store the seconds that its own process takes to import MLflow."""
    from hqnn.results.mlflow.client import ClientStore

    def call(self, method, *arguments):
        if "connected" not in vars(self):
            uri, study_dir, embedded = self._store
            self.connected = ClientStore(
                user_of(study_dir.parent).uri if embedded else uri, study_dir, embedded
            )
        return getattr(self.connected, method)(*arguments)

    monkeypatch.setattr(ClientProcess, "_call", call)


@pytest.fixture
def team(tmp_path, monkeypatch, user_of, client_in_process):
    """A user of a team's store, to which hqnn now logs."""
    from hqnn.results.mlflow.database import ensure_database

    (folder := tmp_path / "team").mkdir()
    monkeypatch.chdir(folder)  # its artifacts go under the working folder
    ensure_database(folder / "mlflow.db")
    user = user_of(folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", user.uri)
    return user


@pytest.fixture
def contents():
    """Gives the bytes of every file in a folder."""
    return lambda folder: {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
