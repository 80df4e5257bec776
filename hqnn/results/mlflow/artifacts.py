"""Artifacts are copies, kept outside every study's folder.

MLflow deletes and overwrites whatever a run points to, and so must reach no original, not even by a link.
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hqnn.digest import digest
from hqnn.results.mlflow.run import Artifacts

ARTIFACTS_FOLDER = "mlruns"


def experiment_folder(root: Path, study: str) -> Path:
    """Where MLflow itself puts the artifacts of runs and models that are made in a study's experiment."""
    return root / digest(study)


def stays_inside(name: str) -> bool:
    """Whether a file name that was read from a file or a tag names something in its folder."""
    return bool(name) and not name.startswith("/") and ".." not in name.split("/")


def copy_files(files: Artifacts, folder: Path, earlier: Iterable[str] = ()) -> None:
    """Put `files` into `folder` in place of the `earlier` ones, and leave all others there alone."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in filter(stays_inside, earlier):
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        target = folder / name
        if "/" in name:
            target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            target.write_bytes(content)
        else:
            with suppress(FileNotFoundError):  # a trial that was just deleted must not hold up the others
                shutil.copyfile(content, target)
