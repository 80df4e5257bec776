"""Runs written straight into the tables of `mlflow.db`.

MLflow's client needs several transactions for a run, between which a crash leaves it RUNNING and half
logged; here a run appears finished or not at all, at a small fraction of the cost and without importing
MLflow. The tests read it all back through MLflow.
"""

import hashlib
import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import cast

from hqnn.results.mlflow.artifacts import ARTIFACTS_FOLDER, copy_files, experiment_folder
from hqnn.results.mlflow.experiments import NEW_EXPERIMENT_TAGS, STUDY_TAG, Experiment, choose_experiment
from hqnn.results.mlflow.locations import OUTPUT_TAG, local_path
from hqnn.results.mlflow.run import KEY_TAG, NAME_TAG, REVISION_TAG, Logged, RunContent

# The schemas that the tests have run on. Any other is written through MLflow's client.
TESTED_REVISIONS = {"a8f7c2d654e9"}

_EXPERIMENTS = """
    SELECT experiments.experiment_id, name, lifecycle_stage != 'active', value FROM experiments
    LEFT JOIN experiment_tags tag ON tag.experiment_id = experiments.experiment_id AND key = ?
"""
_OUR_RUNS = """
    SELECT own.value, run_uuid, revision.value, lifecycle_stage = 'active', artifact_uri FROM runs
    JOIN tags own USING (run_uuid) JOIN tags revision USING (run_uuid)
    WHERE experiment_id = ? AND own.key = ? AND revision.key = ? ORDER BY start_time
"""
_PUT_RUN = """
    INSERT INTO runs (
        run_uuid, name, status, start_time, end_time, artifact_uri, experiment_id,
        lifecycle_stage, source_type, source_name, entry_point_name, user_id, source_version
    ) VALUES (?, ?, ?, ?, ?, ?, ?, 'active', 'UNKNOWN', '', '', 'hqnn', '')
    ON CONFLICT (run_uuid) DO UPDATE SET
        status = excluded.status, start_time = excluded.start_time, end_time = excluded.end_time,
        artifact_uri = excluded.artifact_uri, experiment_id = excluded.experiment_id,
        lifecycle_stage = 'active', deleted_time = NULL
"""
_PUT_POINT = """
    INSERT OR REPLACE INTO {} (key, value, timestamp, step, run_uuid, is_nan) VALUES (?, ?, ?, ?, ?, 0)
"""
# In MLflow's own order, so that the latest point of each metric is written last.
_FIND_LATEST = """
    INSERT OR REPLACE INTO latest_metrics (key, value, timestamp, step, run_uuid, is_nan)
    SELECT key, value, timestamp, step, run_uuid, is_nan FROM metrics WHERE run_uuid = ?
    ORDER BY step, timestamp, value
"""
_PUT_PAIR = "INSERT OR REPLACE INTO {} (key, value, run_uuid) VALUES (?, ?, ?)"


class Tables:
    """One study's experiment, for the length of one transaction."""

    def __init__(self, db: sqlite3.Connection, study_dir: Path) -> None:
        self._db = db
        self._study = study_dir.name
        self._root = study_dir.with_name(ARTIFACTS_FOLDER)
        self._experiment = self._open_experiment()
        self._rows = db.execute(_OUR_RUNS, (self._experiment, KEY_TAG, REVISION_TAG)).fetchall()
        self._run_ids = {key: run_id for key, run_id, *_ in self._rows}

    def revisions(self) -> dict[str, str]:
        # `mlflow gc` on a copy of the output folder erases the original's artifacts. They are copied again.
        prefix, root = f"{self._root.as_uri()}/", f"{self._root}/"
        return {
            key: revision if Path(uri.replace(prefix, root, 1)).is_dir() else ""
            for key, run_id, revision, active, uri in self._rows
            if active and run_id == self._run_ids[key]
        }

    def put(self, runs: Iterable[RunContent]) -> None:
        for run in runs:
            self._put(run)

    def remove(self, keys: Iterable[str]) -> None:
        self._db.executemany(
            "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?",
            [(_now(), self._run_id(key)) for key in keys],
        )

    def _put(self, run: RunContent) -> None:
        db, run_id, tags = self._db, self._run_id(run.key), run.logged_tags()
        folder, logged = self._root / run_id, Logged()
        stored = db.execute(
            "SELECT start_time, artifact_uri FROM runs WHERE run_uuid = ?", (run_id,)
        ).fetchone()
        if stored:
            logged = self._take_back(run, run_id, stored[0])
            if (place := local_path(stored[1])) and place.is_relative_to(self._root):
                folder = place
        else:
            tags[NAME_TAG] = run.name
        if not (logged.has_files_of(run) and folder.is_dir()):
            copy_files(run.files, folder, logged.files)

        db.execute(
            _PUT_RUN, (run_id, run.name, run.status, *run.milliseconds, folder.as_uri(), self._experiment)
        )
        for table, pairs in (("params", run.logged_params()), ("tags", tags)):
            db.executemany(_PUT_PAIR.format(table), [(*pair, run_id) for pair in pairs.items()])
        curves = run.logged_curves().items()
        db.executemany(
            _PUT_POINT.format("metrics"), [(n, *point, run_id) for n, curve in curves for point in curve]
        )
        if stored:  # it may hold a user's points too
            db.execute(_FIND_LATEST, (run_id,))
        else:
            db.executemany(
                _PUT_POINT.format("latest_metrics"), [(n, *curve[-1], run_id) for n, curve in curves]
            )

    def _take_back(self, run: RunContent, run_id: str, started: int) -> Logged:
        """Delete the rows that hqnn wrote. Its points are known by their time: the run's start or end."""
        db = self._db
        logged = Logged.from_tags(
            dict(db.execute("SELECT key, value FROM tags WHERE run_uuid = ?", (run_id,)))
        )
        db.execute(
            "DELETE FROM metrics WHERE run_uuid = ? AND timestamp IN (?, ?)",
            (run_id, started, logged.finished),
        )
        db.execute("DELETE FROM latest_metrics WHERE run_uuid = ?", (run_id,))
        for table, keys in (("tags", logged.tags), ("params", run.withdrawn_params())):
            db.executemany(f"DELETE FROM {table} WHERE run_uuid = ? AND key = ?", [(run_id, k) for k in keys])
        return logged

    def _run_id(self, key: str) -> str:
        """The same in a rebuilt database, so that links to a run and its artifacts keep working."""
        return self._run_ids.get(key) or hashlib.sha256(f"{self._study}/{key}".encode()).hexdigest()[:32]

    def _open_experiment(self) -> int:
        db = self._db
        known = (Experiment(str(number), *rest) for number, *rest in db.execute(_EXPERIMENTS, (STUDY_TAG,)))
        chosen = choose_experiment(self._study, known)
        tags = {STUDY_TAG: self._study, OUTPUT_TAG: self._root.parent.as_uri()}
        if chosen.id is not None:
            experiment = int(chosen.id)
        else:
            tags |= NEW_EXPERIMENT_TAGS
            added = db.execute(
                "INSERT INTO experiments (name, artifact_location, lifecycle_stage, creation_time,"
                " last_update_time) VALUES (?, ?, 'active', ?, ?)",
                (chosen.name, experiment_folder(self._root, self._study).as_uri(), _now(), _now()),
            )
            experiment = cast(int, added.lastrowid)
        if chosen.deleted:
            for table, more in (("experiments", ""), ("runs", ", deleted_time = NULL")):
                restore = f"UPDATE {table} SET lifecycle_stage = 'active'{more} WHERE experiment_id = ?"
                db.execute(restore, (experiment,))
        db.executemany(
            "INSERT OR IGNORE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)",
            [(*tag, experiment) for tag in tags.items()],
        )
        return experiment


def _now() -> int:
    return int(time.time() * 1000)
