"""An empty MLflow database, made by MLflow itself once per version and copied from then on.

Importing MLflow and running its migrations takes seconds, and a crash or a second process midway
leaves a database that MLflow refuses. A copy takes a millisecond and appears in one step.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from hqnn.results.files import StorageError, replacing
from hqnn.results.mlflow.run import OFFLINE_ENVIRONMENT, StoreUnavailableError

_CREATE = "import mlflow; mlflow.MlflowClient('sqlite:///empty.db').search_experiments()"


def ensure_database(path: Path) -> None:
    """Create the database at `path` unless it is there."""
    if _has_content(path):
        return
    with FileLock(path.with_name(f".{path.name}.lock")):
        if _has_content(path):
            return
        # SQLite would replay a deleted database's journal onto the new one.
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hqnn"
        template = cache / f"mlflow-{metadata.version('mlflow')}.db"
        if _has_content(template):
            _copy(template, path)
            return
        with tempfile.TemporaryDirectory() as scratch:
            created = _create(Path(scratch))
            _copy(created, path)
            with suppress(StorageError):  # a read-only home folder costs time, nothing more
                _copy(created, template)


def _has_content(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.stat().st_size > 0


def _create(folder: Path) -> Path:
    """A child process keeps MLflow's memory, logging set-up and environment out of ours."""
    environment = os.environ | OFFLINE_ENVIRONMENT
    child = subprocess.run(
        [sys.executable, "-c", _CREATE], cwd=folder, env=environment, capture_output=True, text=True
    )
    if child.returncode:
        reason = child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
        raise StoreUnavailableError(f"MLflow could not create its database: {reason}")
    return folder / "empty.db"


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)
