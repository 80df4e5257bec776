"""Trial folders: each appears whole or not at all, and one that was damaged later is noticed."""

import shutil
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from hqnn.errors import UserError
from hqnn.results.files import NewerFormatError, read_json, to_json, writing
from hqnn.results.predictions import Predictions, predictions_name
from hqnn.results.record import State, TrialRecord

RECORD_FILE = "trial.json"
DRAWING_FILE = "circuit.txt"
_STAGING = ".staging"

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
    An earlier folder of the same trial is replaced, except that a complete trial never gives way to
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
    staging = study_dir / _STAGING / uuid.uuid4().hex
    try:
        with writing(folder):
            _fill(staging / "new", record, contents)
            folder.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                folder.rename(staging / "old")
            (staging / "new").rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return folder


def _fill(folder: Path, record: TrialRecord, contents: Mapping[str, FileContent]) -> None:
    folder.mkdir(parents=True)
    for name, content in contents.items():
        if callable(content):
            content(folder / name)
        else:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    # Sizes reveal what a power cut or an unfinished copy leaves behind, at the price of a stat.
    sizes = {p.relative_to(folder).as_posix(): p.stat().st_size for p in folder.rglob("*") if p.is_file()}
    (folder / RECORD_FILE).write_text(to_json({**vars(record), "files": sizes}), encoding="utf-8")


def clear_staging(study_dir: Path) -> None:
    """Remove what killed writers left. Call it only while nothing else writes to the study."""
    shutil.rmtree(study_dir / _STAGING, ignore_errors=True)


def read_trial(folder: Path) -> TrialRecord:
    """Read one trial folder, checking that all its files are there at their written size."""
    try:
        content = read_json(folder / RECORD_FILE)
        for name, size in content.pop("files").items():
            if (found := (folder / name).stat().st_size) != size:
                raise ValueError(f"{name} has {found} bytes, not {size}")
        return TrialRecord(**content)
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


def read_trials(study_dir: Path) -> tuple[list[TrialRecord], list[str]]:
    """A study's sound trials, oldest first, and one message for each damaged folder."""
    records, damaged = [], []
    for folder in sorted((study_dir / "trials").glob("[!.]*/")):
        try:
            record = read_trial(folder)
        except DamagedTrialError as error:
            damaged.append(f"{error} It is left out; the sweep's command trains it again.")
            continue
        if record.trial_id == folder.name:
            records.append(record)
        else:
            damaged.append(f"{folder} is a renamed copy of trial {record.trial_id}. It is left out.")
    return sorted(records, key=lambda record: record.finished), damaged
