"""The file `mlflow.db`: making it, opening it, and taking it to the installed MLflow's schema.

Importing MLflow and running its migrations takes seconds, and a crash or a second process midway leaves
a database that MLflow refuses. So MLflow makes an empty one once per version, which is copied from then
on, and it only ever migrates a copy.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from hqnn.results.files import StorageError, replacing
from hqnn.results.mlflow.artifacts import ARTIFACTS_FOLDER
from hqnn.results.mlflow.run import OFFLINE_ENVIRONMENT, StoreUnavailableError

DATABASE_FILE = "mlflow.db"
# For a process in the database's folder: a URL cannot hold every path.
RELATIVE_URI = f"sqlite:///{DATABASE_FILE}"

_LOCK_PATIENCE = 30.0
_DAMAGED = "It is damaged. Move it aside and keep it, since your notes are in it; a new one is then built"
_ADVICE = {
    sqlite3.SQLITE_BUSY: "Another program is holding it; close that one",
    sqlite3.SQLITE_READONLY: "Allow writing to it and to its folder",
    sqlite3.SQLITE_CANTOPEN: "It must be a file, and you must be allowed to write to it and to its folder",
    sqlite3.SQLITE_FULL: "Free some space",
    sqlite3.SQLITE_IOERR: "Check that the disk has space",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}


@contextmanager
def explaining() -> Iterator[None]:
    """Turn a failure to use the database into one message that says what to do."""
    try:
        yield
    except (OSError, StorageError) as error:
        raise StoreUnavailableError(str(error)) from error
    except sqlite3.Error as error:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        raise StoreUnavailableError(
            f"{error}. {_ADVICE.get(primary_code, 'It was left as it is')}"
        ) from error


def connect(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=_LOCK_PATIENCE))


@contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    with connect(path) as db, db:
        db.execute("BEGIN IMMEDIATE")
        yield db


def schema_revision(db: sqlite3.Connection) -> str:
    return ",".join(row[0] for row in db.execute("SELECT version_num FROM alembic_version"))


@cache
def installed_revision() -> str:
    """The only schema that the installed MLflow opens."""
    with _empty_database() as empty, connect(empty) as db:
        return schema_revision(db)


def ensure_database(path: Path) -> None:
    """Create the database at `path` unless it is there."""
    if _has_content(path):
        return
    with _lock(path):
        if _has_content(path):
            return
        # SQLite would replay a deleted database's journal onto the new one.
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        with _empty_database() as empty, replacing(path) as partial:
            shutil.copyfile(empty, partial)
            # The Default experiment points into the scratch folder that it was made in.
            with transaction(partial) as db:
                default = path.absolute().with_name(ARTIFACTS_FOLDER) / "0"
                db.execute("UPDATE experiments SET artifact_location = ?", (default.as_uri(),))


def upgrade_schema(path: Path) -> None:
    """Migrate the database to `installed_revision`, and keep a backup of it as it was."""
    with _lock(path), connect(path) as db, tempfile.TemporaryDirectory() as scratch:
        # Nobody may add a note between the copy and its return, so this keeps its lock until it closes.
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.executescript("BEGIN EXCLUSIVE; COMMIT")
        if (revision := schema_revision(db)) == installed_revision():
            return
        with connect(Path(scratch, DATABASE_FILE)) as copy:
            db.backup(copy)
            if reason := _run_python(["-m", "mlflow", "db", "upgrade", RELATIVE_URI], scratch):
                raise StoreUnavailableError(
                    f"MLflow {metadata.version('mlflow')} cannot migrate its schema {revision} ({reason}). "
                    "It was left as it is. If a newer MLflow wrote it, install that one"
                )
            back_up(db, path)
            copy.backup(db)


def back_up(db: sqlite3.Connection, path: Path) -> None:
    backup = path.with_name(f"{path.name}.{schema_revision(db)}.{time.strftime('%Y%m%d-%H%M%S')}.backup")
    with replacing(backup) as partial, connect(partial) as copy:
        db.backup(copy)


def _lock(path: Path) -> FileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


@contextmanager
def _empty_database() -> Iterator[Path]:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hqnn"
    template = folder / f"mlflow-{metadata.version('mlflow')}.db"
    if os.access(template, os.R_OK) and _has_content(template):
        yield template
        return
    with tempfile.TemporaryDirectory() as scratch:
        create = f"import mlflow; mlflow.MlflowClient({RELATIVE_URI!r}).search_experiments()"
        if reason := _run_python(["-c", create], scratch):
            raise StoreUnavailableError(f"MLflow could not create its database: {reason}")
        created = Path(scratch, DATABASE_FILE)
        # A read-only home folder costs time, nothing more.
        with suppress(StorageError), replacing(template) as partial:
            shutil.copyfile(created, partial)
        yield created


def _run_python(arguments: list[str], folder: str) -> str | None:
    """Why it failed, if it did. A child keeps MLflow's memory, logging and environment out of our process."""
    environment = os.environ | OFFLINE_ENVIRONMENT
    child = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    if child.returncode:
        return child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
    return None
