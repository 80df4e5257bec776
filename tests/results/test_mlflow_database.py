"""Stores of hqnn 0.1.0, other schemas, and a database that cannot be written."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from hqnn.results.mlflow import database, embedded
from hqnn.results.mlflow.tables import TESTED_REVISIONS
from hqnn.results.mlflow.view import log_summary
from hqnn.results.views import refresh_views


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def revision_of(path):
    with closing(sqlite3.connect(path)) as db:
        return database.schema_revision(db)


@pytest.fixture
def released(study):
    """The rows and files that hqnn 0.1.0 left: two trials and a vote, annotated through MLflow's client.

    The user also made a run by hand, registered a model and renamed the experiment.
    """
    text = Path(__file__).with_name("mlflow_0_1_0.json").read_text()
    stored = json.loads(text.replace("$OUTPUT", study.parent.as_uri()))
    for name, content in stored["files"].items():
        (study.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (study.parent / name).write_text(content)
    (study / "results.csv").touch()
    database.ensure_database(path := study.parent / "mlflow.db")
    with closing(sqlite3.connect(path)) as db, db:
        for table, (columns, *rows) in stored["tables"].items():
            marks = ",".join("?" * len(columns))
            db.executemany(f"INSERT OR REPLACE INTO {table} ({','.join(columns)}) VALUES ({marks})", rows)
    return path


def test_the_installed_schema_is_a_tested_one():
    """After an upgrade of MLflow, add its revision, and see that the other tests pass."""
    assert database.installed_revision() in TESTED_REVISIONS


@pytest.mark.parametrize("how", ["in place", "copied", "untested schema"])
def test_a_store_of_0_1_0_opens_whole_and_lets_go_of_the_study(
    released, study, add_trial, user_of, contents, tmp_path, monkeypatch, caplog, how
):
    original, before = study, contents(study)
    if how == "copied":
        study = shutil.copytree(study.parent, tmp_path / "a copy 100%") / study.name
    if how == "untested schema":
        monkeypatch.setattr(embedded, "TESTED_REVISIONS", set())
    refresh_views(study)
    assert not caplog.text and contents(study) == before
    assert len(list(study.parent.glob("*.backup"))) == (how == "untested schema")
    monkeypatch.setattr(embedded, "TESTED_REVISIONS", TESTED_REVISIONS)

    user = user_of(study.parent)
    assert {each.name for each in user.client.search_experiments()} == {"Default", "renamed"}
    assert [user.read(run, "plots/roc.txt") for run in user.runs()] == ["mine"] * 4
    assert user.curve(user.run("a"), "val_accuracy") == [(1, 0.5), (2, 0.75)]
    assert user.curve(user.run("a"), "train_seconds") == [(2, 1.5)]
    assert user.files(user.run("a")) == {"trial.json", "circuit.txt", "plots"}
    assert user.client.get_model_version_download_uri("best", 1) == f"{user.run('a').info.artifact_uri}/plots"

    add_trial(study, "b")
    log_summary(study, "vote", {"sizes": 5}, {"average": {5: 0.75}}, [study / "vote.csv"])
    refresh_views(study)
    for key in ("a", "b", "summary/vote"):
        user.assert_annotated(user.run(key))
    assert "error" not in user.run("b").data.tags and "traceback.txt" not in user.files(user.run("b"))
    vote = user.run("summary/vote")
    assert (set(vote.data.params), set(vote.data.metrics)) == ({"sizes", "my_param"}, {"average", "my_auc"})
    assert user.files(vote) == {"vote.csv", "plots"}

    user.annotate(user.client.create_run(vote.info.experiment_id))
    before = contents(original), contents(study)
    user.collect_garbage()
    assert (contents(original), contents(study)) == before
    assert len([path for path in before[1] if path.name == "roc.txt" and path.parts[0] == "mlflow"]) == 2


def test_an_older_schema_is_migrated_and_backed_up(study, add_trial, user_of):
    add_trial(study, "a")
    refresh_views(study)
    user = user_of(study.parent)
    user.annotate(user.run("a"))
    # The downgrade of MLflow's migration a8f7c2d654e9.
    older = "e7f8a9b0c1d2"
    execute(
        study.parent / "mlflow.db",
        f"DROP TABLE scorer_tags; UPDATE alembic_version SET version_num = '{older}'",
    )
    add_trial(study, "b")
    refresh_views(study)
    assert [revision_of(path) for path in sorted(study.parent.glob("mlflow.db*"))] == [
        database.installed_revision(),
        older,
    ]
    user = user_of(study.parent)
    user.assert_annotated(user.run("a"))
    assert user.run("b").info.status == "FINISHED"


@pytest.mark.parametrize(
    ("trouble", "advice"),
    [
        ("newer", "If a newer MLflow wrote it"),
        ("damaged", "Move it aside and keep it"),
        ("foreign", "It was left as it is"),
        ("locked", "Another program"),
        ("read-only", "Allow writing"),
        ("full", "Free some space"),
    ],
)
def test_a_database_that_cannot_be_written_is_left_as_it_is(
    study, add_trial, monkeypatch, caplog, trouble, advice
):
    add_trial(study, "a")
    refresh_views(study)
    path = study.parent / "mlflow.db"
    scripts = {
        "newer": "UPDATE alembic_version SET version_num = 'f00'",
        "foreign": "DROP TABLE alembic_version",
    }
    execute(path, scripts.get(trouble, ""))
    if trouble == "damaged":
        path.write_bytes(path.read_bytes()[100:])
    # The tests may run as root, whom permissions do not stop. These give SQLite's same two errors.
    if limit := {"read-only": "query_only = 1", "full": "max_page_count = 1"}.get(trouble):
        connect = database.connect

        def limited(path):
            (connection := connect(path)).thing.execute(f"PRAGMA {limit}")
            return connection

        monkeypatch.setattr(database, "connect", limited)
    monkeypatch.setattr(database, "_LOCK_PATIENCE", 0.01)
    before = path.read_bytes()
    add_trial(study, "b", epochs=[{"score": 0.5}] * 1000)
    with closing(sqlite3.connect(path)) as other:
        if trouble == "locked":
            other.execute("BEGIN IMMEDIATE")
        refresh_views(study)
    [message] = caplog.messages
    assert advice in message and "delet" not in message.lower()
    assert path.read_bytes() == before
