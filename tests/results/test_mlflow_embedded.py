"""What we write into mlflow.db, as MLflow's own client reads it."""

import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hqnn.results import Study, read_study, read_trials, trial_dir
from hqnn.results.mlflow.view import log_summary
from hqnn.results.views import StudyViews, refresh_views

# Writes trials and syncs as fast as it can, so that a kill is likely to land inside a write.
WRITER = """
import sys
from pathlib import Path
from hqnn.results import TrialRecord, read_study, write_trial
from hqnn.results.mlflow.view import open_store, sync_runs

study, trials = Path(sys.argv[1]), int(sys.argv[2])
for index in range(trials):
    epochs = [{"val_accuracy": epoch / 50} for epoch in range(50)]
    write_trial(study, TrialRecord(str(index), "complete", {}, {"seed": index}, epochs=epochs), drawing="x")
    sync_runs(open_store(study), read_study(study))
    print(flush=True)
assert "mlflow" not in sys.modules
"""


def start_writer(study, trials):
    return subprocess.Popen([sys.executable, "-c", WRITER, study, str(trials)], stdout=subprocess.PIPE)


@pytest.fixture
def read_back(tmp_path, user_of):
    """A client for a snapshot of the store, and the study's runs by key."""

    def read(study):
        (copy := tmp_path / str(time.monotonic_ns())).mkdir()
        shutil.copy(study.parent / "mlflow.db", copy)
        client = user_of(copy).client
        runs = client.search_runs([client.get_experiment_by_name(study.name).experiment_id])
        by_key = {run.data.tags["hqnn.key"]: run for run in runs}
        assert len(by_key) == len(runs)
        return client, by_key

    return read


def test_a_run_has_parameters_curves_figures_and_artifacts(study, add_trial, read_back):
    with StudyViews(Study(study, [], [], [])) as views:
        views.add(record := add_trial(study, "a"))
        views.add(add_trial(study, "b", "failed", error="loss is NaN"))
        views.add(add_trial(study, "c", "pruned", metrics={"val_loss": float("nan")}))
    client, runs = read_back(study)
    assert [runs[key].info.status for key in "abc"] == ["FINISHED", "FAILED", "KILLED"]
    assert runs["b"].data.tags["error"] == "loss is NaN"
    run_id = runs["a"].info.run_id
    assert runs["a"].data.params == {"circuit": "strong", "qubits": "4", "seed": "a"}
    assert runs["a"].data.metrics == record.metrics
    assert [(m.step, m.value) for m in client.get_metric_history(run_id, "val_accuracy")] == [
        (1, 0.5),
        (2, 0.75),
    ]
    assert [m.value for m in client.get_metric_history(run_id, "train_accuracy")] == [0.4, 0.8, 0.9]
    assert {"circuit.txt", "predictions.npz"} <= {file.path for file in client.list_artifacts(run_id)}
    found = client.search_runs(
        [runs["a"].info.experiment_id], "metrics.val_accuracy > 0.7 AND params.qubits = '4'"
    )
    assert [run.info.run_id for run in found] == [run_id]
    assert len((study / "results.csv").read_text().splitlines()) == 4


def test_runs_follow_retries_deletions_and_outdating(study, add_trial, read_back):
    add_trial(study, "retried", "failed", error="killed")
    add_trial(study, "deleted")
    add_trial(study, "old", params={}, fingerprints={"circuit": "1"})
    refresh_views(study)
    add_trial(study, "retried")
    shutil.rmtree(trial_dir(study, "deleted"))
    add_trial(study, "new", params={}, fingerprints={"circuit": "2"})
    refresh_views(study)
    _, runs = read_back(study)
    assert {key: run.data.tags["outdated"] for key, run in runs.items()} == {
        "retried": "no",
        "old": "circuit",
        "new": "no",
    }
    assert runs["retried"].info.status == "FINISHED" and "error" not in runs["retried"].data.tags


def test_a_deleted_database_is_rebuilt_with_the_same_run_ids_and_the_last_vote(study, add_trial, read_back):
    add_trial(study, "a")
    refresh_views(study)
    for accuracy in (0.5, 0.8):
        assert log_summary(
            study, "vote", {"top": 3}, {"qubits=2/plurality": {3: accuracy}}, [study / "results.csv"]
        )
    _, before = read_back(study)
    (study.parent / "mlflow.db").unlink()
    with StudyViews(read_study(study)):
        pass
    client, after = read_back(study)
    assert {key: run.info.run_id for key, run in after.items()} == {
        k: r.info.run_id for k, r in before.items()
    }
    vote = after["summary/vote"]
    assert [(m.step, m.value) for m in client.get_metric_history(vote.info.run_id, "qubits_2/plurality")] == [
        (3, 0.8)
    ]
    assert [file.path for file in client.list_artifacts(vote.info.run_id)] == ["results.csv"]


def test_a_moved_folder_keeps_the_artifacts_of_every_study(study, add_trial, read_back, tmp_path):
    for name in ("first", "second"):
        add_trial(study.with_name(name), "a")
        refresh_views(study.with_name(name))
    moved = study.parent.rename(tmp_path / "résultats 100% #2?")
    refresh_views(moved / "first")
    for name in ("first", "second"):
        client, runs = read_back(moved / name)
        drawing = client.download_artifacts(runs["a"].info.run_id, "circuit.txt", str(tmp_path))
        assert Path(drawing).read_text(encoding="utf-8") == "0: ──RY─┤ <Z>"


@pytest.mark.parametrize("place", ["original", "copy"])
def test_nothing_done_in_mlflow_reaches_a_study_folder(study, add_trial, user_of, contents, tmp_path, place):
    add_trial(study, "a")
    refresh_views(study)
    log_summary(study, "vote", {}, {"plurality": {3: 0.5}}, [study / "results.csv"])
    before, copy = contents(study), shutil.copytree(study.parent, tmp_path / "copy")
    user = user_of(study.parent if place == "original" else copy)
    user.annotate(user.client.create_run(user.run("a").info.experiment_id))
    for run in user.runs():
        for name in {"new.txt", *user.files(run)} - {"plots"}:
            Path(run.info.artifact_uri.removeprefix("file://"), name).write_text("written in place")
            user.client.log_text(run.info.run_id, "logged over", name)
    assert contents(study) == before
    user.collect_garbage()
    assert not user.runs() and contents(study) == contents(copy / study.name) == before

    refresh_views(study)
    user = user_of(study.parent)
    assert user.read(user.run("a"), "circuit.txt") == "0: ──RY─┤ <Z>"
    assert user.files(user.run("summary/vote")) == {"results.csv"}


def test_a_copy_and_its_original_go_separate_ways(study, add_trial, user_of, tmp_path):
    add_trial(study, "a")
    refresh_views(study)
    user = user_of(study.parent)
    user.annotate(user.run("a"))
    user.annotate(by_hand := user.client.create_run("0"))
    copy = shutil.copytree(study.parent, tmp_path / "copy")
    refresh_views(copy / study.name)
    user_of(copy).client.delete_run(by_hand.info.run_id)
    user_of(copy).collect_garbage()
    user = user_of(study.parent)
    user.assert_annotated(user.run("a"))
    user.assert_annotated(by_hand)


def test_points_added_to_our_curves_stay_and_edited_tags_delete_nothing(study, add_trial, user_of, contents):
    add_trial(study, "a")
    refresh_views(study)
    user = user_of(study.parent)
    run_id = user.run("a").info.run_id
    user.client.log_metric(run_id, "val_accuracy", 0.99, step=100)
    outside = '{"tags": [], "files": ["../../first/trials/a/circuit.txt"], "outline": ""}'
    user.client.set_tag(run_id, "hqnn.logged", outside)
    add_trial(study, "a", metrics={"val_accuracy": 0.6}, epochs=[])
    before = contents(study)
    refresh_views(study)
    assert user.curve(user.run("a"), "val_accuracy") == [(0, 0.6), (100, 0.99)]
    assert user.run("a").data.metrics == {"val_accuracy": 0.99}
    assert contents(study) == before


def test_the_embedded_store_named_as_the_tracking_uri_is_not_a_team_s(study, add_trial, user_of, monkeypatch):
    add_trial(study, "a", "failed", error="the whole message")
    monkeypatch.chdir(study.parents[1])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///outputs/mlflow.db")
    refresh_views(study)
    assert user_of(study.parent).run("a").data.tags["error"] == "the whole message"


def test_two_studies_can_start_together_in_an_empty_folder(study, read_back):
    studies = [study, study.with_name("second")]
    writers = [start_writer(each, 10) for each in studies]
    for writer in writers:
        writer.communicate()
        assert writer.returncode == 0
    assert [len(read_back(each)[1]) for each in studies] == [10, 10]


def test_a_kill_at_any_moment_leaves_whole_folders_and_whole_runs(study, read_back):
    delays = random.Random(0)
    for _ in range(5):
        with start_writer(study, 10_000) as writer:
            writer.stdout.readline()
            time.sleep(delays.uniform(0, 0.15))
            writer.send_signal(signal.SIGKILL)
        records, damaged = read_trials(study)
        assert not damaged
        refresh_views(study)
        client, runs = read_back(study)
        assert set(runs) == {record.trial_id for record in records}
        for run in runs.values():
            assert run.info.status == "FINISHED"
            assert len(client.get_metric_history(run.info.run_id, "val_accuracy")) == 50
