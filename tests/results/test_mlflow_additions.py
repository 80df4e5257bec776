"""What users do in MLflow survives what hqnn does, whichever way the store is written."""

import shutil

import pytest

from hqnn.results import read_study, trial_dir
from hqnn.results.mlflow import embedded
from hqnn.results.mlflow.database import ensure_database
from hqnn.results.mlflow.view import log_summary
from hqnn.results.views import StudyViews, refresh_views


@pytest.fixture(params=["tables", "untested_schema", "team"])
def kind(request, monkeypatch, client_in_process):
    if request.param == "untested_schema":
        monkeypatch.setattr(embedded, "TESTED_REVISIONS", set())
        monkeypatch.delattr(embedded.Tables, "__init__")
    return request.param


@pytest.fixture
def user(request, kind, study, user_of):
    if kind == "team":
        return request.getfixturevalue("team")
    study.parent.mkdir()
    ensure_database(study.parent / "mlflow.db")
    return user_of(study.parent)


def test_additions_survive_a_trial_s_whole_life(study, add_trial, user, kind, user_of, tmp_path):
    def check(folder=study):
        refresh_views(folder)
        user.assert_annotated(run := user.run("a"))
        assert run.info.run_id == first.info.run_id
        return run

    same = {"params": {"seed": 0}, "fingerprints": {"data": "1"}}
    add_trial(study, "a", "failed", error="killed", **same)
    refresh_views(study)
    user.annotate(first := user.run("a"))
    assert check().info.status == "FAILED"

    add_trial(study, "a", "pruned", epochs=[{"val_accuracy": 0.5}], metrics={"train_seconds": 9.0}, **same)
    assert "error" not in check().data.tags
    record = add_trial(study, "a", **same)
    assert check().info.status == "FINISHED"

    for score in (0.625, 0.125):  # an evaluation, and the same under a new calibration
        metrics = record.metrics | {"val_accuracy/lima": score}
        add_trial(
            study, "a", started=record.started, metrics=metrics, files={"predictions.lima.npz": "x"}, **same
        )
        assert check().data.metrics == metrics | {"my_auc": 0.9}
    assert user.curve(first, "val_accuracy") == [(1, 0.5), (2, 0.75)]
    assert "predictions.lima.npz" in user.files(first)

    user.client.delete_run(first.info.run_id)
    check()

    moved = study.parent.rename(tmp_path / "moved")
    user = user if kind == "team" else user_of(moved)
    add_trial(moved / study.name, "b", params={"seed": 0}, fingerprints={"data": "2"})
    assert check(moved / study.name).data.tags["outdated"] == "data"


def test_additions_survive_training_a_deleted_trial_again(study, add_trial, user):
    add_trial(study, "a")
    refresh_views(study)
    user.annotate(first := user.run("a"))
    shutil.rmtree(trial_dir(study, "a"))
    add_trial(study, "a", metrics={"val_accuracy": 0.25}, epochs=[])
    refresh_views(study)
    user.assert_annotated(first)
    [current] = [run for run in user.runs("a") if run.data.tags["outdated"] == "no"]
    assert user.curve(current, "val_accuracy") == [(0, 0.25)] and "train_seconds" not in current.data.metrics


def test_additions_survive_a_new_vote(study, add_trial, user):
    add_trial(study, "a")
    for name in ("vote.csv", "ensemble.json"):
        (study / name).write_text("first")
    files = [study / "vote.csv", study / "ensemble.json"]
    log_summary(study, "vote", {"top": 3, "by": "qubits"}, {"plurality": {3: 0.5}}, files)
    user.annotate(first := user.run("summary/vote"))
    log_summary(study, "vote", {"top": 3, "by": "qubits"}, {"plurality": {3: 0.5}}, files)
    user.assert_annotated(user.run("summary/vote"))

    files[0].write_text("second")
    log_summary(study, "vote", {"top": 5}, {"average": {5: 0.75}}, files[:1])
    refresh_views(study)
    user.assert_annotated(first)
    newest = user.runs("summary/vote")[0]
    assert (newest.info.run_name, newest.data.tags["mlflow.note.content"]) == ("favourite", "a note")
    assert newest.data.params.items() - {("my_param", "x")} == {("top", "5")}
    assert newest.data.metrics.items() - {("my_auc", 0.9)} == {("average", 0.75)}
    assert user.files(newest) - {"plots"} == {"vote.csv"} and user.read(newest, "vote.csv") == "second"


def test_further_tags_come_change_and_go(study, add_trial, user):
    add_trial(study, "a")
    with StudyViews(read_study(study), lambda study: {"a": {"rank": len(study.trials)}}):
        pass
    assert user.run("a").data.tags["rank"] == "1"
    user.annotate(user.run("a"))
    refresh_views(study, lambda study: {"a": {"rank": 2}})
    assert user.run("a").data.tags["rank"] == "2"
    refresh_views(study)
    assert "rank" not in user.run("a").data.tags
    user.assert_annotated(user.run("a"))


def test_a_renamed_experiment_is_followed_and_a_deleted_one_restored(study, add_trial, user):
    add_trial(study, "a")
    refresh_views(study)
    user.annotate(first := user.run("a"))
    experiment = first.info.experiment_id
    user.annotate(by_hand := user.client.create_run(experiment))
    user.client.rename_experiment(experiment, "second")
    user.client.create_experiment(study.name)
    user.client.delete_experiment(experiment)
    add_trial(study, "b")
    add_trial(study.with_name("second"), "c")
    for folder in (study, study.with_name("second")):
        refresh_views(folder)
    names = [user.client.get_experiment(user.run(key).info.experiment_id).name for key in "abc"]
    assert names == ["second", "second", "second (2)"]
    user.assert_annotated(first)
    user.assert_annotated(by_hand)


@pytest.mark.parametrize("in_bin", [False, True])
def test_someone_else_s_experiment_of_the_same_name_is_left_whole(study, add_trial, user, tmp_path, in_bin):
    theirs = user.client.create_experiment(study.name, location := (tmp_path / "theirs").as_uri(), {"a": "b"})
    user.annotate(by_hand := user.client.create_run(theirs))
    if in_bin:
        user.client.delete_experiment(theirs)
    before = user.client.get_run(by_hand.info.run_id).to_dictionary()
    add_trial(study, "a")
    refresh_views(study)
    after = user.client.get_experiment(theirs)
    assert (after.artifact_location, after.tags["a"], after.lifecycle_stage == "deleted") == (
        location,
        "b",
        in_bin,
    )
    assert user.client.get_run(by_hand.info.run_id).to_dictionary() == before
    assert (user.run("a").info.experiment_id == theirs) != in_bin
