"""MLflow stores absolute paths. This keeps them pointing into the output folder, and out of its studies."""

import shutil
import sqlite3
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hqnn.results.mlflow.artifacts import ARTIFACTS_FOLDER
from hqnn.results.mlflow.experiments import STUDY_TAG

# On each of our experiments: where the output folder was when the paths were written.
OUTPUT_TAG = "hqnn.output_dir"
# In its place hqnn 0.1.0 named the study's folder, and kept all the experiment's artifacts in there.
_STUDY_FOLDER_TAG = "hqnn.folder"

# Table, the column that names a row, and the column of the folder that the row owns.
_OWNERS = (
    ("runs", "run_uuid", "artifact_uri"),
    ("logged_models", "model_id", "artifact_location"),
    ("experiments", "experiment_id", "artifact_location"),
)
_COLUMNS = (
    *((table, column) for table, _, column in _OWNERS),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def local_path(location: str | None) -> Path | None:
    """The folder that an artifact location names, if it is on this machine."""
    if location and location.startswith("file://"):
        return Path(unquote(urlsplit(location).path))
    return Path(location) if location and location.startswith("/") else None


def is_misplaced(db: sqlite3.Connection, output_dir: Path) -> bool:
    places = _tagged(db, OUTPUT_TAG).values()
    return bool(_tagged(db, _STUDY_FOLDER_TAG)) or any(place != output_dir for place in places)


def relocate(db: sqlite3.Connection, output_dir: Path) -> None:
    """Follow a move or a copy of the output folder, and take hqnn 0.1.0's artifacts out of the studies."""
    studies = _tagged(db, _STUDY_FOLDER_TAG)
    earlier = {*_tagged(db, OUTPUT_TAG).values(), *(folder.parent for folder in studies.values())}
    _repoint(db, dict.fromkeys(earlier - {output_dir}, output_dir))
    _copy_out_of_studies(db, output_dir, {folder.name for folder in studies.values()})
    db.executemany(
        "INSERT OR REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)",
        [(STUDY_TAG, folder.name, experiment) for experiment, folder in studies.items()]
        + [(OUTPUT_TAG, output_dir.as_uri(), each) for each in (*studies, *_tagged(db, OUTPUT_TAG))],
    )
    db.execute("DELETE FROM experiment_tags WHERE key = ?", (_STUDY_FOLDER_TAG,))


def _copy_out_of_studies(db: sqlite3.Connection, output_dir: Path, studies: set[str]) -> None:
    """Users' artifacts lie among the trials' files, so whole folders are copied. The originals stay."""
    root = output_dir / ARTIFACTS_FOLDER
    ours = [output_dir / study / part for study in studies for part in ("trials", "mlflow")]
    moves: dict[Path, Path] = {}
    for table, owner, column in _OWNERS:
        for name, location in db.execute(f"SELECT {owner}, {column} FROM {table}").fetchall():
            if (source := local_path(location)) and any(map(source.is_relative_to, ours)):
                target = moves.setdefault(source, root / str(name))
                if table != "experiments" and source.is_dir():
                    shutil.copytree(source, target, ignore_dangling_symlinks=True, dirs_exist_ok=True)
    _repoint(db, moves)


def _repoint(db: sqlite3.Connection, moves: dict[Path, Path]) -> None:
    """Each location follows the nearest of its folders that has moved."""
    for table, column in _COLUMNS if moves else ():
        for row, location in db.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
            path = local_path(location)
            if path and (old := next((each for each in (path, *path.parents) if each in moves), None)):
                new = moves[old] / path.relative_to(old)
                db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (new.as_uri(), row))


def _tagged(db: sqlite3.Connection, tag: str) -> dict[int, Path]:
    rows = db.execute("SELECT experiment_id, value FROM experiment_tags WHERE key = ?", (tag,))
    return {experiment: path for experiment, value in rows if (path := local_path(value))}
