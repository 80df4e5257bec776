"""Edits to the journal. A changed trial is the line that created it, written anew in its place."""

from datetime import UTC, datetime
from typing import Any

from optuna.study import StudyDirection
from optuna.trial import TrialState

from hqnn.results.optuna.journal_lines import (
    CREATE_STUDY,
    CREATE_TRIAL,
    OWN_ID,
    SET_SYSTEM_ATTR,
    SET_USER_ATTR,
    Index,
    Line,
)
from hqnn.results.optuna.store import MARK, METRIC_NAMES, StoredStudy, StoredTrial


class JournalEditor:
    def __init__(self, index: Index) -> None:
        self._index = index
        self.only_appended = True

    def studies(self) -> list[StoredStudy]:
        studies = {}
        for study_id, name in self._index.names.items():
            directions = self._index.studies[study_id].operation["directions"]
            studies[study_id] = StoredStudy(study_id, name, list(map(StudyDirection, directions)))
        for line in self._index.lines:
            if study := studies.get(line.operation.get("study_id", -1)):
                study.user_attrs |= line.operation.get("user_attr", {})
                study.metric_names = line.operation.get("system_attr", {}).get(
                    METRIC_NAMES, study.metric_names
                )
        return list(studies.values())

    def trials(self, study_id: int) -> dict[int, StoredTrial]:
        lines = enumerate(self._index.trials)
        return {n: _read(line.operation) for n, line in lines if line.operation["study_id"] == study_id}

    def create_study(self, name: str) -> StoredStudy:
        study_id = len(self._index.studies)
        self._index.add(Line.new(CREATE_STUDY, study_name=name, directions=[], **{OWN_ID: study_id}))
        return StoredStudy(study_id, name, [])

    def describe(self, study_id: int, objectives: dict[str, StudyDirection], mark: dict[str, Any]) -> None:
        self.only_appended = False
        self._index.studies[study_id].update(directions=list(objectives.values()))
        self._index.add(Line.new(SET_USER_ATTR, study_id=study_id, user_attr={MARK: mark}))
        self._index.add(
            Line.new(SET_SYSTEM_ATTR, study_id=study_id, system_attr={METRIC_NAMES: list(objectives)})
        )

    def write(self, study_id: int, changed: dict[int, StoredTrial], added: list[StoredTrial]) -> None:
        for trial_id, trial in changed.items():
            self.only_appended = False
            line = self._index.trials[trial_id]
            line.update(**_fields(trial, trial_id, line.operation.get("system_attrs", {})))
        for trial in added:
            fields = _fields(trial, len(self._index.trials), {})
            self._index.add(Line.new(CREATE_TRIAL, study_id=study_id, **fields))


def _read(fields: dict[str, Any]) -> StoredTrial:
    """A trial as it was created, which is all there is to ours: they are created finished."""
    return StoredTrial(
        TrialState(fields.get("state", TrialState.RUNNING)),
        fields.get("values") if fields.get("value") is None else [fields["value"]],
        {key: (value, fields["distributions"][key]) for key, value in fields.get("params", {}).items()},
        fields.get("user_attrs", {}),
        fields.get("system_attrs", {}).get(MARK, {}),
    )


def _fields(trial: StoredTrial, trial_id: int, system_attrs: dict[str, Any]) -> dict[str, Any]:
    values = trial.values or []
    fields: dict[str, Any] = {
        OWN_ID: trial_id,
        "state": trial.state,
        "value": values[0] if len(values) == 1 else None,
        "values": values if len(values) > 1 else None,
        "distributions": {key: distribution for key, (_, distribution) in trial.params.items()},
        "params": {key: value for key, (value, _) in trial.params.items()},
        "user_attrs": trial.user_attrs,
        "system_attrs": system_attrs | {MARK: trial.mark},
    }
    if trial.curve is not None:
        fields["intermediate_values"] = trial.curve.points()
    for key, seconds in zip(("datetime_start", "datetime_complete"), trial.times or (), strict=False):
        fields[key] = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")
    return fields
