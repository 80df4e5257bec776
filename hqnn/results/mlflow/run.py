"""What an MLflow run holds, apart from the store that it goes to."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from hqnn.results.record import TrialRecord

KEY_TAG = "hqnn.key"
REVISION_TAG = "hqnn.revision"

# Tells the UI that the experiment holds training runs, not language-model traces.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}

# MLflow reports usage and fetches a catalogue of models unless told not to.
OFFLINE_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}

_STATUS = {"complete": "FINISHED", "failed": "FAILED", "pruned": "KILLED"}
_NAME_PARTS = {"model": "{}", "circuit": "{}", "qubits": "{}q", "layers": "{}l", "observable": "{}"}
_LONGEST_TEXT = 5000


@dataclass(frozen=True)
class Run:
    """A finished run. `key` identifies it within its study; `revision` changes when its content does."""

    key: str
    revision: str
    name: str
    status: str
    started: float
    finished: float
    params: Mapping[str, object]
    curves: Mapping[str, Mapping[int, float]]
    tags: Mapping[str, object]
    artifacts: Path

    @property
    def milliseconds(self) -> tuple[int, int]:
        return int(self.started * 1000), int(self.finished * 1000)

    def logged_params(self) -> dict[str, str]:
        return _as_logged(self.params)

    def logged_tags(self) -> dict[str, str]:
        own = {KEY_TAG: self.key, REVISION_TAG: self.revision, "mlflow.runName": self.name}
        return _as_logged({**self.tags, **own})

    def logged_points(self) -> list[tuple[str, float, int, int]]:
        """Name, value, time and step of each point; every curve's last step comes last."""
        # A curve keeps its time when a later evaluation is added, so that MLflow sees no new points.
        started, finished = self.milliseconds
        return [
            (_legal_name(name), float(value), started if len(curve) > 1 else finished, int(step))
            for name, curve in self.curves.items()
            for step, value in sorted(curve.items())
            if value is not None and math.isfinite(value)
        ]


class RunStore(Protocol):
    """One study's MLflow experiment. Both methods raise `StoreUnavailableError`."""

    address: str

    def revisions(self) -> Mapping[str, str]:
        """By key, the revision of each run that the store holds in full."""

    def put(self, runs: Iterable[Run]) -> None:
        """Add runs, each in place of any earlier one with its key."""


class StoreUnavailableError(Exception):
    """MLflow could not be read or written. The trial folders are unaffected."""


def trial_revision(trial: TrialRecord, outdated: str | None) -> str:
    return f"{trial.finished!r}/{outdated or 'current'}"


def trial_run(trial: TrialRecord, folder: Path, outdated: str | None) -> Run:
    curves: dict[str, dict[int, float]] = {}
    for step, epoch in enumerate(trial.epochs, start=1):
        for name, value in epoch.items():
            curves.setdefault(name, {})[step] = value
    # MLflow's tables show a curve's last point, which must be the figure in results.csv.
    last = len(trial.epochs)
    for name, value in trial.metrics.items():
        curve = curves.setdefault(name, {})
        curve[last if curve.get(last, value) == value else last + 1] = value

    parts = [
        form.format(trial.params[k]) for k, form in _NAME_PARTS.items() if trial.params.get(k) is not None
    ]
    tags = {
        "trial_id": trial.trial_id,
        "state": trial.state,
        "outdated": outdated or "no",
        "error": trial.error,
    }
    return Run(
        key=trial.trial_id,
        revision=trial_revision(trial, outdated),
        name="-".join([*parts, trial.trial_id[:8]]),
        status=_STATUS[trial.state],
        started=trial.started,
        finished=trial.finished,
        params=trial.shown_params(),
        curves=curves,
        tags=tags | {f"{kind}_fingerprint": value for kind, value in trial.fingerprints.items()},
        artifacts=folder,
    )


def _as_logged(values: Mapping[str, object]) -> dict[str, str]:
    return {
        _legal_name(key): str(value)[:_LONGEST_TEXT] for key, value in values.items() if value is not None
    }


def _legal_name(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)[:250]
