"""A trial as an MLflow run, and the part of it that may leave the machine."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from hqnn.digest import digest
from hqnn.results.compact import packed
from hqnn.results.folders import DRAWING_FILE, RECORD_FILE, written_files
from hqnn.results.mlflow.artifacts import stays_inside
from hqnn.results.mlflow.run import OUTDATED_TAG, Artifacts, RunContent
from hqnn.results.ownership import content_hash
from hqnn.results.predictions import predictions_name
from hqnn.results.record import TrialRecord

_STATUS = {"complete": "FINISHED", "failed": "FAILED", "pruned": "KILLED"}
_NAME_PARTS = {"model": "{}", "circuit": "{}", "qubits": "{}q", "layers": "{}l", "observable": "{}"}

# Both are allow-lists, so that a new file or model stays on the machine until someone has checked it.
# preprocessing.npz is left out: its extremes, medians and categories are cells of the training table.
_FILES_WITHOUT_ROWS = (predictions_name(), predictions_name("*"), DRAWING_FILE)
_MODELS_WITHOUT_ROWS = ("quanv", "vqc", "dressed", "linear", "mlp", "cnn")
_WEIGHTS_FILE = "weights.safetensors"


def trial_revision(trial: TrialRecord, tags: Mapping[str, object], with_rows: bool) -> str:
    return f"{trial.finished!r}/{digest([tags, with_rows])}"


def trial_run(trial: TrialRecord, folder: Path, tags: Mapping[str, object], with_rows: bool) -> RunContent:
    """`tags` are those that depend on the rest of the study. Raises `OSError` if the folder is gone."""
    paths = {name: folder / name for name in written_files(folder) if stays_inside(name)}
    files: Artifacts = paths | {RECORD_FILE: folder / RECORD_FILE}
    if not with_rows:
        files = _without_rows(paths, folder / RECORD_FILE, trial)
        trial = replace(trial, error=_without_message(trial.error))

    name = [
        form.format(trial.params[k]) for k, form in _NAME_PARTS.items() if trial.params.get(k) is not None
    ]
    own_tags = {"trial_id": trial.trial_id, "state": trial.state, OUTDATED_TAG: "no", "error": trial.error}
    fingerprints = {f"{kind}_fingerprint": value for kind, value in trial.fingerprints.items()}
    return RunContent(
        key=trial.trial_id,
        revision=trial_revision(trial, tags, with_rows),
        name="-".join([*name, trial.trial_id[:8]]),
        status=_STATUS[trial.state],
        started=trial.started,
        finished=trial.finished,
        params={key: value for key, value in trial.shown_params().items() if value is not None},
        curves=_curves(trial),
        tags={**own_tags, **fingerprints, **tags},
        files=files,
    )


def _curves(trial: TrialRecord) -> dict[str, dict[int, float]]:
    curves = packed(trial.epochs).curves()
    # MLflow's tables show a curve's last point, which must be the figure in results.csv.
    last = len(trial.epochs)
    for name, value in trial.metrics.items():
        curve = curves.setdefault(name, {})
        curve[last if curve.get(last, value) == value else last + 1] = value
    return curves


def _without_rows(paths: Mapping[str, Path], record_file: Path, trial: TrialRecord) -> Artifacts:
    stored = json.loads(record_file.read_bytes())
    files = {
        RECORD_FILE: json.dumps(stored | {"error": _without_message(stored["error"])}, indent=1).encode()
    }
    for name, path in paths.items():
        if _holds_no_rows(name, trial) and path.is_file():
            content = path.read_bytes()
            # One that was edited is the user's. hqnn 0.1.0 recorded only sizes.
            is_intact = stored.get("hashes", {}).get(name) in (None, content_hash(content))
            if is_intact and len(content) == stored["files"][name]:
                files[name] = content
    return files


def _holds_no_rows(name: str, trial: TrialRecord) -> bool:
    if name == _WEIGHTS_FILE:
        return trial.params.get("model") in _MODELS_WITHOUT_ROWS
    return any(fnmatchcase(name, pattern) for pattern in _FILES_WITHOUT_ROWS)


def _without_message(error: str | None) -> str | None:
    """An error's message may quote a cell or print a batch, so only its type is kept."""
    if error is None:
        return None
    kind = re.match(r"[A-Za-z]+(Error|Exception)(?=:|$)", error)
    return f"{kind[0] if kind else 'Failed'}: the message is in {RECORD_FILE} where the trial ran"
