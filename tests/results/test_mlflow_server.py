"""A team's server: a real `mlflow server` on loopback, which is down at first."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

from hqnn.results.mlflow.schema import ensure_database
from hqnn.results.mlflow.view import log_summary
from hqnn.results.views import StudyViews, refresh_views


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

    with StudyViews(study) as views:
        views.add(cut_short := add_trial(study, "a"))
        views.add(add_trial(study, "b", "failed"))
    assert "is not up to date" in caplog.text and "secret" not in caplog.text

    with mlflow_server(tmp_path / "server", port):
        client = MlflowClient(f"http://127.0.0.1:{port}")
        experiment = client.create_experiment(study.name)
        # What a kill between two requests leaves, and a run that a colleague logged.
        client.create_run(experiment, int(cut_short.started * 1000), {"hqnn.key": "a"})
        client.set_terminated(client.create_run(experiment, run_name="theirs").info.run_id)
        refresh_views(study)
        with StudyViews(study) as views:
            views.add(add_trial(study, "b"))
        for accuracy in (0.5, 0.8):
            assert log_summary(study, "vote", {}, {"plurality": {3: accuracy}})

        found = client.search_runs([experiment])
        runs = {run.data.tags.get("hqnn.key"): run for run in found}
        assert len(found) == 4 and set(runs) == {"a", "b", "summary/vote", None}
        assert {run.info.status for run in found} == {"FINISHED"}
        assert runs["a"].data.metrics == cut_short.metrics
        assert runs["summary/vote"].data.metrics == {"plurality": 0.8}
        assert "predictions.npz" in {file.path for file in client.list_artifacts(runs["a"].info.run_id)}

    caplog.clear()
    with StudyViews(study) as views:
        views.add(add_trial(study, "c"))
    assert "catches it up" in caplog.text
    assert len((study / "results.csv").read_text().splitlines()) == 4
    assert not (study.parent / "mlflow.db").exists()
