"""Which of the code that a study names is the user's own.

A folder can claim anything of itself. So what the user runs is noted in their home, under the hash of all
that decides what runs: the functions, their options and the content of their files.
"""

import json
import logging
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from hqnn.config import user_sources
from hqnn.config.portable import SECTIONS, named_file
from hqnn.errors import UserError
from hqnn.results.carried import full_hash
from hqnn.results.files import StorageError, replace_file
from hqnn.results.folders import RECORD_FILE, find_trial, trial_dir
from hqnn.results.record import TrialRecord

_SECONDS_TO_WRITE = 1.0


class UntrustedCodeError(UserError):
    """Code that a study names is not known to be the user's own, and has not run."""

    @classmethod
    def of(cls, folder: Path, named: str, copies: Path | None = None) -> "UntrustedCodeError":
        where = f" The study's copy is in {copies}." if copies else ""
        return cls(
            f"{folder} names code that you are not known to have run on this account: {named}. It could do "
            f"all that you can.{where} If you trust it, add --trust-code, or trust_code=True in Python."
        )


def calls(config: Mapping[str, Any]) -> dict[str, tuple[str, Any]]:
    """By section of a stored config, the user's function and its options."""
    sections = {name: config[name] for name in SECTIONS if isinstance(config.get(name), Mapping)}
    return {
        name: (keys["function"], keys.get("options"))
        for name, keys in sections.items()
        if keys.get("function")
    }


def remember(claim: Any, note: Mapping[str, Any] | None = None) -> None:
    """Note that the user has chosen to run `claim`."""
    try:
        replace_file(_note_file(claim), json.dumps(note or {}))
    except StorageError:
        if note:  # a command alone needs its note only to be rerun
            _warn_of_unwritable(_note_file(claim).parent)


def recall(claim: Any) -> dict[str, Any] | None:
    """The note that `remember` was given with exactly this claim."""
    try:
        return json.loads(_note_file(claim).read_bytes())
    except (OSError, ValueError):
        return None


def _note_file(claim: Any) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state, "hqnn", "own", f"{full_hash(claim)}.json")


@cache
def _warn_of_unwritable(folder: Path) -> None:
    logging.getLogger(__name__).warning(
        "Cannot write %s, where hqnn notes which code is yours, so this study will need --trust-code. "
        "XDG_STATE_HOME names another place.",
        folder,
    )


def is_own_without_note(folder: Path, record: TrialRecord, named: list[str]) -> bool:
    """For a trial from before studies carried code. Any folder can claim that, so the file system decides."""
    for file in filter(None, map(named_file, named)):
        # Such trials hold resolved paths. With others, a sender need not know where the file will lie.
        if Path(file) != Path(file).resolve():
            return False
    return _was_written_here(folder, record) or _is_of_this_project(folder, record, named)


def _was_written_here(folder: Path, record: TrialRecord) -> bool:
    """An archive can set a file's time of modification, but not its time of change."""
    state = (folder / RECORD_FILE).lstat()
    delays = (state.st_mtime - record.finished, state.st_ctime - record.finished)
    return state.st_uid == os.getuid() and all(abs(delay) < _SECONDS_TO_WRITE for delay in delays)


def _is_of_this_project(folder: Path, record: TrialRecord, named: list[str]) -> bool:
    """The working folder holds the trial where it was trained, and the code, apart from all studies."""
    project = Path.cwd()
    study = Path(str(record.config.get("output_dir")), str(record.config.get("study")))
    place = trial_dir(study, record.trial_id).resolve()
    original = find_trial(place, "complete") if place.is_relative_to(project) else None
    if (
        not original
        or calls(original.config) != calls(record.config)
        or project.is_relative_to(folder.parents[1])
    ):
        return False
    # What came with a study lies under the same top folder.
    received = [
        project / each.relative_to(project).parts[0] for each in (place, folder) if project in each.parents
    ]
    return all(
        file is not None
        and project in file.parents
        and not any(map(file.is_relative_to, received))
        and not user_sources.library_folder(file.parent)
        and (not file.exists() or file.stat().st_uid == os.getuid())
        for file in map(_source_of, named)
    )


def _source_of(reference: str) -> Path | None:
    if file := named_file(reference):
        return Path(file)
    module = reference.rpartition(":")[0]
    spec = user_sources.find_module(module) if all(map(str.isidentifier, module.split("."))) else None
    return Path(spec.origin).resolve() if spec and spec.has_location and spec.origin else None
