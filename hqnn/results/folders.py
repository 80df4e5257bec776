"""Trial folders: each appears or changes in one step, keeps what users put there, and shows damage.

A new version is written in `.staging`. One rename commits it: to the trial's folder or, if that exists, to
`.hqnn-next` inside it. From there its files move into place, and whoever reads the folder finishes a move
that was interrupted.
"""

import itertools
import logging
import re
import shutil
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields
from os.path import lexists
from pathlib import Path
from typing import Any

from hqnn.errors import UserError
from hqnn.results.compact import Compactor
from hqnn.results.files import UNIQUE_NAME, NewerFormatError, read_json, to_json, writing
from hqnn.results.ownership import content_hash, names_beside, warn_name_taken
from hqnn.results.predictions import Predictions, predictions_name
from hqnn.results.record import State, TrialRecord

RECORD_FILE = "trial.json"
DRAWING_FILE = "circuit.txt"
_STAGING = ".staging"
_NEXT = ".hqnn-next"
_FOR_PEOPLE = ".txt"  # hqnn never reads these, so editing one is no damage
_TRIAL_ID = re.compile("[0-9a-f]{16}")
_RECORD_KEYS = frozenset(field.name for field in fields(TrialRecord))
_FIRST_RELEASE_FILES = (
    "predictions.npz",
    "weights.safetensors",
    "preprocessing.npz",
    "circuit.txt",
    "traceback.txt",
)

FileContent = bytes | str | Callable[[Path], object]


class DamagedTrialError(UserError):
    """A trial folder lacks a file, or holds one that is not as it was written."""


def trial_dir(study_dir: Path, trial_id: str) -> Path:
    return study_dir / "trials" / trial_id


def write_trial(
    study_dir: Path,
    record: TrialRecord,
    predictions: Predictions | None = None,
    *,
    eval_predictions: Mapping[str, Predictions] | None = None,
    drawing: str | None = None,
    files: Mapping[str, FileContent] | None = None,
) -> Path:
    """Write a trial's folder in one step and return its path.

    `files` maps further file names to bytes, text, or a function that writes the path it is given.
    An earlier version of the trial is replaced, except that a complete trial never gives way to
    a failed or pruned one.
    """
    contents = dict(files or {})
    if predictions is not None:
        contents[predictions_name()] = predictions.save
    contents |= {predictions_name(name): each.save for name, each in (eval_predictions or {}).items()}
    if drawing is not None:
        contents[DRAWING_FILE] = drawing

    folder = trial_dir(study_dir, record.trial_id)
    if record.state != "complete" and find_trial(folder, "complete"):
        return folder
    with writing(folder):
        earlier = _earlier_record(folder)
        _commit(folder, vars(record), contents, earlier)
        written = _stored_record(folder)["files"] if earlier else {}
        for name in earlier.get("files", {}).keys() - written.keys():
            if _is_as_written(folder / name, earlier):
                (folder / name).unlink()
    return folder


def amend_trial(
    study_dir: Path,
    record: TrialRecord,
    *,
    eval_predictions: Mapping[str, Predictions] | None = None,
    files: Mapping[str, FileContent] | None = None,
) -> Path:
    """Give a finished trial a new record and further files in one step. Its other files stay untouched."""
    contents = dict(files or {})
    contents |= {predictions_name(name): each.save for name, each in (eval_predictions or {}).items()}
    folder = trial_dir(study_dir, record.trial_id)
    with writing(folder):
        earlier = _stored_record(folder)
        _commit(folder, earlier | vars(record), contents, earlier)
    return folder


def _commit(
    folder: Path, record: Mapping[str, Any], contents: Mapping[str, FileContent], earlier: Mapping[str, Any]
) -> None:
    staged = folder.parents[1] / _STAGING / uuid.uuid4().hex
    try:
        staged.mkdir(parents=True)
        for name, content in contents.items():
            if callable(content):
                content(staged / name)
            else:
                (staged / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if exists := folder.is_dir():
            _spare_users_files(folder, staged, earlier)
        # Sizes reveal what a power cut or an unfinished copy leaves behind, at the price of a stat.
        sizes, hashes = dict(record.get("files", {})), dict(record.get("hashes", {}))
        for path in staged.iterdir():
            written = path.read_bytes()
            sizes[path.name], hashes[path.name] = len(written), content_hash(written)
        text = to_json({**record, "epochs": list(record.get("epochs", ())), "files": sizes, "hashes": hashes})
        (staged / RECORD_FILE).write_text(text, encoding="utf-8")
        folder.parent.mkdir(exist_ok=True)
        staged.rename(folder / _NEXT if exists else folder)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    _finish_commit(folder)


def _spare_users_files(folder: Path, staged: Path, earlier: Mapping[str, Any]) -> None:
    """Our text goes beside a file of theirs. A file that readers find by its name needs that name."""
    for new in list(staged.iterdir()):

        def is_free(path: Path, new: Path = new) -> bool:
            if not lexists(path) or _is_as_written(path, earlier):
                return True
            return path.is_file() and not path.is_symlink() and path.read_bytes() == new.read_bytes()

        if is_free(old := folder / new.name):
            continue
        if new.suffix == _FOR_PEOPLE:
            beside = next(filter(is_free, names_beside(old)))
            new.rename(staged / beside.name)
            warn_name_taken(old, beside)
        else:
            _set_aside(old)
    if not earlier and lexists(folder / RECORD_FILE):
        _set_aside(folder / RECORD_FILE)


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"{path.name}.kept{number or ''}") for number in itertools.count())
    aside = path.rename(next(name for name in names if not lexists(name)))
    logging.getLogger(__name__).warning("%s was not as hqnn wrote it, and is now %s.", path, aside.name)


def _finish_commit(folder: Path) -> None:
    """Several processes may do this at once, and any of them may be killed."""
    with suppress(FileNotFoundError):
        for path in sorted((folder / _NEXT).iterdir(), key=lambda path: path.name == RECORD_FILE):
            with suppress(FileNotFoundError):
                path.replace(folder / path.name)
        with suppress(OSError):  # the next commit may be here already
            (folder / _NEXT).rmdir()


def _stored_record(folder: Path) -> dict[str, Any]:
    """trial.json, whose `files` are those that hqnn wrote."""
    _finish_commit(folder)
    stored = read_json(folder / RECORD_FILE)
    if "hashes" not in stored:  # the first release also listed users' files, when it added an evaluation
        backends = stored.get("facts", {}).get("eval_calibrations", ())
        ours = {*_FIRST_RELEASE_FILES, *map(predictions_name, backends)}
        stored["files"] = {name: size for name, size in stored["files"].items() if name in ours}
        stored["hashes"] = {}
    return stored


def _earlier_record(folder: Path) -> dict[str, Any]:
    try:
        return _stored_record(folder)
    except NewerFormatError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def _is_as_written(path: Path, stored: Mapping[str, Any]) -> bool:
    if (
        not path.is_file()
        or path.is_symlink()
        or path.stat().st_size != stored.get("files", {}).get(path.name)
    ):
        return False
    return stored["hashes"].get(path.name) in (None, content_hash(path.read_bytes()))


def written_files(folder: Path) -> list[str]:
    """The names of the files that hqnn wrote in a trial's folder, beside trial.json."""
    return list(_stored_record(folder)["files"])


def clear_staging(study_dir: Path) -> None:
    """Remove what killed writers left. Call it only while nothing else writes to the study."""
    for staged in list((study_dir / _STAGING).glob(UNIQUE_NAME)):
        # The first release, killed while it swapped two versions of a trial, left both here.
        if (staged / "old").is_dir() and (trial_id := _earlier_record(staged / "new").get("trial_id")):
            if trial_dir(study_dir, trial_id).exists():
                continue
            with writing(staged):
                (staged / "old").rename(trial_dir(study_dir, trial_id))
        shutil.rmtree(staged, ignore_errors=True)


def read_trial(folder: Path) -> TrialRecord:
    """Read one trial folder, checking that the files it needs are there at their written size."""
    try:
        stored = _stored_record(folder)
        for name, size in stored["files"].items():
            if not name.endswith(_FOR_PEOPLE) and (found := (folder / name).stat().st_size) != size:
                raise ValueError(f"{name} has {found} bytes, not {size}")
        return TrialRecord(**{key: stored[key] for key in stored.keys() & _RECORD_KEYS})
    except NewerFormatError:
        raise
    except FileNotFoundError as error:
        reason = f"{Path(error.filename).name} is missing"
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = str(error) if type(error) is ValueError else f"{RECORD_FILE} cannot be read: {error}"
    raise DamagedTrialError(f"{folder} is not a whole trial folder ({reason}).")


def find_trial(folder: Path, *states: State) -> TrialRecord | None:
    """The trial in `folder`, if it is there, whole, and in one of `states`."""
    try:
        record = read_trial(folder)
    except DamagedTrialError:
        return None
    return record if record.state in states else None


def read_trained(folder: Path) -> TrialRecord:
    """Read a trial whose model is wanted."""
    record = read_trial(folder)
    if record.state != "complete":
        raise UserError(f"{folder} holds no model: the trial is {record.state}.")
    return record


def read_trials(study_dir: Path, compact: bool = False) -> tuple[list[TrialRecord], list[str]]:
    """A study's sound trials, oldest first, and a message for each damaged one. Ignores users' folders."""
    records, damaged, compactor = [], [], Compactor()
    for folder in sorted((study_dir / "trials").glob("[!.]*/")):
        try:
            record = read_trial(folder)
        except DamagedTrialError as error:
            if _TRIAL_ID.fullmatch(folder.name) or _earlier_record(folder).get("trial_id") == folder.name:
                damaged.append(f"{error} It is left out; the sweep's command trains it again.")
            continue
        if record.trial_id == folder.name:
            records.append(compactor(record) if compact else record)
        elif not trial_dir(study_dir, record.trial_id).exists():
            damaged.append(f"{folder} is a renamed copy of trial {record.trial_id}. It is left out.")
    return sorted(records, key=lambda record: record.finished), damaged
