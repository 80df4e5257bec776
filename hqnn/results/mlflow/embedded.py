"""The embedded MLflow store, `<output_dir>/mlflow.db`.

Rows go straight into MLflow's tables. Its client needs several transactions for a run, between
which a crash leaves it RUNNING and half logged; here a run appears finished or not at all, at a
small fraction of the cost and without importing MLflow. The tests read it all back through MLflow.
"""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hqnn.results.files import StorageError
from hqnn.results.mlflow.run import EXPERIMENT_TAGS, KEY_TAG, REVISION_TAG, Run, StoreUnavailableError
from hqnn.results.mlflow.schema import ensure_database

DATABASE_FILE = "mlflow.db"
_FOLDER_TAG = "hqnn.folder"

_OUR_RUNS = """
    SELECT own.value, revision.value FROM runs
    JOIN tags own USING (run_uuid) JOIN tags revision USING (run_uuid)
    WHERE experiment_id = ? AND lifecycle_stage = 'active' AND own.key = ? AND revision.key = ?
"""
_PUT_RUN = """
    INSERT OR REPLACE INTO runs (
        run_uuid, name, status, start_time, end_time, artifact_uri, experiment_id,
        lifecycle_stage, source_type, source_name, entry_point_name, user_id, source_version
    ) VALUES (?, ?, ?, ?, ?, ?, ?, 'active', 'UNKNOWN', '', '', 'hqnn', '')
"""
_PUT_POINT = """
    INSERT OR REPLACE INTO {} (key, value, timestamp, step, run_uuid, is_nan) VALUES (?, ?, ?, ?, ?, 0)
"""
_PUT_PAIR = "INSERT OR REPLACE INTO {} (key, value, run_uuid) VALUES (?, ?, ?)"


class EmbeddedStore:
    """One study's experiment. A run's artifacts are the trial folder itself, so nothing is copied."""

    def __init__(self, study_dir: Path) -> None:
        self._folder = study_dir.absolute()
        self._database = self._folder.parent / DATABASE_FILE
        self.address = f"sqlite:///{self._database}"

    def revisions(self) -> dict[str, str]:
        with self._transaction() as (db, experiment):
            return dict(db.execute(_OUR_RUNS, (experiment, KEY_TAG, REVISION_TAG)))

    def put(self, runs: Iterable[Run]) -> None:
        with self._transaction() as (db, experiment):
            for run in runs:
                run_id = self._run_id(run.key)
                started, finished = run.milliseconds
                artifacts = run.artifacts.absolute().as_uri()
                db.execute(_PUT_RUN, (run_id, run.name, run.status, started, finished, artifacts, experiment))
                # Other tags stay: they may be notes that someone added in the UI.
                for table in ("params", "metrics", "latest_metrics"):
                    db.execute(f"DELETE FROM {table} WHERE run_uuid = ?", (run_id,))
                db.execute("DELETE FROM tags WHERE run_uuid = ? AND key = 'error'", (run_id,))
                for table, pairs in (("params", run.logged_params()), ("tags", run.logged_tags())):
                    db.executemany(_PUT_PAIR.format(table), [(*pair, run_id) for pair in pairs.items()])
                points = [(*point, run_id) for point in run.logged_points()]
                db.executemany(_PUT_POINT.format("metrics"), points)
                db.executemany(_PUT_POINT.format("latest_metrics"), {p[0]: p for p in points}.values())

    def remove(self, keys: Iterable[str]) -> None:
        """Move runs to MLflow's bin."""
        with self._transaction() as (db, _):
            db.executemany(
                "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?",
                [(_now(), self._run_id(key)) for key in keys],
            )

    def _run_id(self, key: str) -> str:
        """The same in a rebuilt database, so that links to a run keep working."""
        return hashlib.sha256(f"{self._folder.name}/{key}".encode()).hexdigest()[:32]

    @contextmanager
    def _transaction(self) -> Iterator[tuple[sqlite3.Connection, int]]:
        try:
            ensure_database(self._database)
            with closing(sqlite3.connect(self._database, timeout=60)) as db, db:
                db.execute("BEGIN IMMEDIATE")
                _follow_move(db, self._folder.parent)
                yield db, self._experiment(db)
        except (OSError, StorageError) as error:
            raise StoreUnavailableError(str(error)) from error
        except sqlite3.Error as error:
            advice = "If the file is damaged, delete it: it is rebuilt from the trial folders"
            raise StoreUnavailableError(f"{error}. {advice}") from error

    def _experiment(self, db: sqlite3.Connection) -> int:
        name, uri = self._folder.name, self._folder.as_uri()
        query = "SELECT experiment_id, lifecycle_stage FROM experiments WHERE name = ?"
        if found := db.execute(query, (name,)).fetchone():
            experiment, stage = found
            if stage != "active":
                db.execute("UPDATE experiments SET lifecycle_stage = 'active' WHERE name = ?", (name,))
        else:
            experiment = db.execute(
                "INSERT INTO experiments (name, artifact_location, lifecycle_stage, creation_time,"
                " last_update_time) VALUES (?, ?, 'active', ?, ?)",
                (name, f"{uri}/mlflow", _now(), _now()),
            ).lastrowid
        db.executemany(
            "INSERT OR IGNORE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)",
            [(*tag, experiment) for tag in (EXPERIMENT_TAGS | {_FOLDER_TAG: uri}).items()],
        )
        return experiment


def _follow_move(db: sqlite3.Connection, output_dir: Path) -> None:
    """MLflow stores absolute paths: point every study's at where the output folder now is."""
    # The template's Default experiment points into the scratch folder that it was made in.
    default = (output_dir / "mlruns").as_uri()
    db.execute(
        "UPDATE experiments SET artifact_location = ? WHERE experiment_id = 0 AND artifact_location != ?",
        (default, default),
    )
    query = "SELECT experiment_id, name, value FROM experiments JOIN experiment_tags USING (experiment_id)"
    for experiment, name, old in db.execute(f"{query} WHERE key = ?", (_FOLDER_TAG,)).fetchall():
        if (new := (output_dir / name).as_uri()) == old:
            continue
        places = ("runs", "artifact_uri"), ("experiments", "artifact_location"), ("experiment_tags", "value")
        for table, column in places:
            db.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                f" WHERE experiment_id = :id AND substr({column}, 1, length(:old)) = :old",
                {"new": new, "old": old, "id": experiment},
            )


def _now() -> int:
    return int(time.time() * 1000)
