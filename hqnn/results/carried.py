"""The copies of the user's code and config files that a study carries, in `code/<digest>/`."""

import hashlib
import json
from collections.abc import Mapping
from os.path import lexists
from pathlib import Path
from typing import Any

from hqnn.errors import UserError
from hqnn.results.files import replacing

CODE_FOLDER = "code"

Hashes = dict[str, str]  # by a file's portable name


def full_hash(content: Any) -> str:
    """Unlike `digest` it is not cut short, since somebody may be looking for a collision."""
    if not isinstance(content, bytes):  # as it will be read back, with text for keys
        content = json.dumps(json.loads(json.dumps(content, default=repr)), sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()


def carried_folder(study_dir: Path, hashes: Hashes) -> Path:
    return study_dir / CODE_FOLDER / full_hash(hashes)[:12]


def carry(study_dir: Path, files: Mapping[str, bytes]) -> Hashes:
    """A copy that is there already stays, edited or not."""
    hashes = {name: full_hash(content) for name, content in files.items()}
    write_missing(carried_folder(study_dir, hashes), files)
    return hashes


def write_missing(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        if not lexists(path := inside(folder, name)):
            with replacing(path) as partial:
                partial.write_bytes(content)


def refuse_others(folder: Path, files: Mapping[str, bytes], advice: str) -> None:
    for name, content in files.items():
        if lexists(path := inside(folder, name)) and not (path.is_file() and path.read_bytes() == content):
            raise UserError(f"{path} exists with other content, and stays as it is. {advice}")


def read_carried(study_dir: Path, hashes: Hashes) -> dict[str, bytes]:
    """Only the files that are listed, and only as they were written."""
    files = {}
    for name, expected in hashes.items():
        path = inside(carried_folder(study_dir, hashes), name)
        if not path.is_file():
            raise UserError(f"{path} is missing. Copy the whole study, with its {CODE_FOLDER}/ folder.")
        files[name] = path.read_bytes()
        if full_hash(files[name]) != expected:
            raise UserError(f"{path} was edited after training. Undo the edit, or copy the study again.")
    return files


def inside(folder: Path, name: str) -> Path:
    """`name` comes from a study, which anybody may have written."""
    if Path(name).is_absolute() or ".." in Path(name).parts or not name.isprintable():
        raise UserError(f"The study names a file {name!r}, which is no path inside a project.")
    return folder / name
