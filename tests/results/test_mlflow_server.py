"""A team's store: what may go there, whose run is whose, and a real `mlflow server` that is down at first."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import psutil
import pytest

from hqnn.errors import UserError
from hqnn.results import Study, read_study, trial_dir
from hqnn.results.mlflow.database import ensure_database
from hqnn.results.mlflow.view import log_summary
from hqnn.results.views import StudyViews, refresh_views

ROW = "Smith,1970-01-01,positive"
MODEL_FILES = {"weights.safetensors": ROW, "preprocessing.npz": ROW}
# A program that uses hqnn as a library.
CALLER = """
import logging, os, sys
from pathlib import Path
from hqnn.results.views import refresh_views

before = dict(os.environ)
refresh_views(Path(sys.argv[1]))
assert os.environ == before and "mlflow" not in sys.modules and not logging.getLogger("mlflow").handlers
"""


@contextmanager
def mlflow_server(folder, port):
    folder.mkdir()
    ensure_database(folder / "team.db")
    options = f"--backend-store-uri sqlite:///team.db --host 127.0.0.1 --port {port} --workers 1"
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    del environment["MLFLOW_TRACKING_URI"]
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *options.split()],
        cwd=folder,
        env=environment,
        process_group=0,
    )
    try:
        while server.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.2)
        yield
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_a_sweep_outlasts_its_server_and_catches_up(study, add_trial, tmp_path, monkeypatch, caplog):
    from mlflow import MlflowClient

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://someone:secret@127.0.0.1:{port}")

    with StudyViews(Study(study, [], [], [])) as views:
        views.add(cut_short := add_trial(study, "a"))
        views.add(add_trial(study, "b", "failed"))
    assert "is not up to date" in caplog.text and "secret" not in caplog.text

    with mlflow_server(tmp_path / "server", port):
        client = MlflowClient(f"http://127.0.0.1:{port}")
        experiment = client.create_experiment(study.name)
        # What a kill between two requests leaves, and a run that a colleague logged.
        client.create_run(experiment, int(cut_short.started * 1000), {"hqnn.key": "a"})
        client.set_terminated(client.create_run(experiment, run_name="theirs").info.run_id)
        subprocess.run([sys.executable, "-c", CALLER, study], check=True)
        with StudyViews(read_study(study)) as views:
            views.add(add_trial(study, "b"))
        assert log_summary(study, "vote", {}, {"plurality": {3: 0.8}})
        assert not [child for child in psutil.Process().children() if "client_process" in child.cmdline()[-1]]

        found = client.search_runs([experiment])
        runs = {run.data.tags.get("hqnn.key"): run for run in found}
        assert len(found) == 4 and set(runs) == {"a", "b", "summary/vote", None}
        assert {run.info.status for run in found} == {"FINISHED"}
        assert runs["a"].data.metrics == cut_short.metrics
        assert runs["summary/vote"].data.metrics == {"plurality": 0.8}
        assert "predictions.npz" in {file.path for file in client.list_artifacts(runs["a"].info.run_id)}

    caplog.clear()
    with StudyViews(read_study(study)) as views:
        views.add(add_trial(study, "c"))
    assert "catches it up" in caplog.text
    assert len((study / "results.csv").read_text().splitlines()) == 4
    assert not (study.parent / "mlflow.db").exists()


def test_no_training_row_and_no_file_of_the_user_s_is_uploaded(study, add_trial, team, contents, tmp_path):
    for model in ("svm", "own", "some_later_kernel"):
        add_trial(study, model, params={"model": model}, files=MODEL_FILES | {"later.npz": ROW})
    add_trial(study, "vqc", params={"model": "vqc"}, files=MODEL_FILES | {"weights.safetensors": "angles"})
    add_trial(study, "failed", "failed", error=f"ValueError: cannot read {ROW}", files={"traceback.txt": ROW})
    add_trial(study, "refused", "failed", error=f"{ROW} has too few columns")
    for name in ("rows.csv", "predictions.mine.npz", "circuit.txt"):
        (trial_dir(study, "vqc") / name).write_text(ROW)
    (study / "mlflow" / "vote").mkdir(parents=True)
    (study / "mlflow" / "vote" / "rows.csv").write_text(ROW)
    log_summary(study, "vote", {}, {})
    refresh_views(study)

    assert len(team.runs()) == 7
    assert not [path for path, content in contents(tmp_path / "team").items() if b"Smith" in content]
    assert team.files(team.run("svm")) == {"trial.json", "circuit.txt", "predictions.npz"}
    assert team.read(team.run("vqc"), "weights.safetensors") == "angles"
    assert team.run("failed").data.tags["error"].startswith("ValueError: ")
    assert json.loads(team.read(team.run("failed"), "trial.json"))["state"] == "failed"


def test_all_that_hqnn_wrote_is_uploaded_on_request(study, add_trial, team, monkeypatch):
    add_trial(study, "svm", params={"model": "svm"}, files=MODEL_FILES)
    (trial_dir(study, "svm") / "mine.txt").write_text("mine")
    refresh_views(study)
    monkeypatch.setenv("HQNN_MLFLOW_UPLOAD", "all")
    refresh_views(study)
    assert team.files(team.run("svm")) == {"trial.json", "circuit.txt", "predictions.npz", *MODEL_FILES}
    monkeypatch.setenv("HQNN_MLFLOW_UPLOAD", "yes")
    with pytest.raises(UserError, match="HQNN_MLFLOW_UPLOAD is 'yes'; allowed: no_rows, all"):
        refresh_views(study)


@pytest.mark.parametrize("state", ["complete", "failed"])
def test_two_people_who_run_one_study_keep_their_own_runs(study, add_trial, team, tmp_path, state):
    def work(folder, score):
        add_trial(folder, "a", state, metrics={"score": score})
        refresh_views(folder)
        log_summary(folder, "vote", {}, {"score": {3: score}})

    work(study, 0.25)
    first = [run.to_dictionary() for run in team.runs()]
    for score in (0.5, 0.75):
        work(tmp_path / "colleague" / study.name, score)
    refresh_views(study)
    assert [run.to_dictionary() for run in team.runs()[-2:]] == first
    current = [run for run in team.runs() if run.data.tags.get("outdated") != "superseded"]
    assert [run.data.metrics["score"] for run in current] == [0.75, 0.75, 0.25, 0.25]


def test_a_copied_study_adds_a_run_only_where_it_differs(study, add_trial, team, tmp_path):
    record = add_trial(study, "a", metrics={"score": 0.25}, epochs=[])
    refresh_views(study)
    original = team.run("a").to_dictionary()
    copy = shutil.copytree(study, tmp_path / "colleague" / study.name)
    refresh_views(copy)
    assert len(team.runs()) == 1
    add_trial(copy, "a", metrics={"score": 0.25, "score/lima": 0.125}, epochs=[], started=record.started)
    for folder in (copy, study, copy):
        refresh_views(folder)
    assert len(team.runs()) == 2 and original in [run.to_dictionary() for run in team.runs()]


def test_a_replaced_run_stays_if_someone_added_to_it(study, team):
    additions = (
        lambda run_id: None,
        lambda run_id: team.client.set_tag(run_id, "mine", "x"),
        lambda run_id: team.client.log_text(run_id, "x", "mine.txt"),
        lambda run_id: team.client.log_metric(run_id, "mine", 1),
        lambda run_id: team.client.log_param(run_id, "mine", 1),
        lambda run_id: team.client.update_run(run_id, name="mine"),
    )
    for number, add in enumerate(additions):
        folder = study.with_name(str(number))
        log_summary(folder, "vote", {"top": 3}, {"score": {3: 0.5}})
        add(run_id := team.runs()[0].info.run_id)
        log_summary(folder, "vote", {"top": 5}, {"score": {5: 0.75}})
        assert team.client.get_run(run_id).info.lifecycle_stage == ("active" if number else "deleted")
        assert team.runs()[0].data.params == {"top": "5"}
