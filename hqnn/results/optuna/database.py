"""A database of Optuna's, edited through its tables in one transaction."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql
from optuna.storages import RDBStorage
from optuna.study import StudyDirection
from optuna.trial import TrialState

from hqnn.errors import UserError
from hqnn.results.optuna.store import MARK, METRIC_NAMES, StoredStudy, StoredTrial

TESTED_REVISION = "v3.2.0.a"
_SPECIAL = {"INF_POS": math.inf, "INF_NEG": -math.inf}

Row = dict[str, Any]


class Database:
    def __init__(self, url: str) -> None:
        self._url, self._schema = url, sql.MetaData()

    @contextmanager
    def editing(self) -> Iterator["_Editor"]:
        if not self._schema.tables:
            storage = RDBStorage(self._url, engine_kwargs={"poolclass": sql.NullPool})  # creates the tables
            if (revision := storage.get_current_version()) != TESTED_REVISION:
                raise UserError(f"its schema is {revision}; this hqnn writes only {TESTED_REVISION}")
            schema = sql.MetaData()
            schema.reflect(storage.engine, only=lambda name, _: name.startswith(("stud", "trial")))
            self._engine, self._schema = storage.engine, schema
        with self._engine.begin() as connection:
            yield _Editor(connection, self._schema)


class _Editor:
    def __init__(self, connection: sql.Connection, schema: sql.MetaData) -> None:
        self._run, self._tables = connection.execute, schema.tables

    def studies(self) -> list[StoredStudy]:
        studies = {
            row.study_id: StoredStudy(row.study_id, row.study_name, []) for row in self._read("studies")
        }

        def rows(table: str, **equal: Any) -> Iterator[tuple[StoredStudy, Any]]:
            # A colleague may have made a study since the first query.
            return ((studies[r.study_id], r) for r in self._read(table, **equal) if r.study_id in studies)

        for study, row in rows("study_directions"):
            study.directions.append(StudyDirection[row.direction])
        for study, row in rows("study_user_attributes"):
            study.user_attrs[row.key] = json.loads(row.value_json)
        for study, row in rows("study_system_attributes", key=METRIC_NAMES):
            study.metric_names = json.loads(row.value_json)
        return list(studies.values())

    def trials(self, study_id: int) -> dict[int, StoredTrial]:
        trials = {
            r.trial_id: StoredTrial(TrialState[r.state]) for r in self._read("trials", study_id=study_id)
        }

        def rows(name: str, *columns: str) -> Iterator[Any]:
            table, parent = self._tables[name], self._tables["trials"]
            query = (
                sql.select(*table.c["trial_id", *columns]).join(parent).where(parent.c.study_id == study_id)
            )
            found = self._run(query.order_by(table.c[columns[0]])).all()
            return ((trials[trial_id], *rest) for trial_id, *rest in found if trial_id in trials)

        for trial, _, value, kind in rows("trial_values", "objective", "value", "value_type"):
            trial.values = [*(trial.values or []), _SPECIAL.get(kind, value)]
        for trial, key, *param in rows("trial_params", "param_name", "param_value", "distribution_json"):
            trial.params[key] = tuple(param)
        for trial, key, value in rows("trial_user_attributes", "key", "value_json"):
            trial.user_attrs[key] = json.loads(value)
        for trial, key, value in rows("trial_system_attributes", "key", "value_json"):
            if key == MARK:
                trial.mark = json.loads(value)
        return trials

    def create_study(self, name: str) -> StoredStudy:
        self._insert("studies", [{"study_name": name}])
        return StoredStudy(self._read("studies", study_name=name)[0].study_id, name, [])

    def describe(self, study_id: int, objectives: dict[str, StudyDirection], mark: dict[str, Any]) -> None:
        study = {"study_id": study_id}
        self._lock(study_id)
        self._delete("study_directions", [study])
        self._insert(
            "study_directions",
            (study | {"objective": n, "direction": each.name} for n, each in enumerate(objectives.values())),
        )
        for table, key, value in (
            ("study_user_attributes", MARK, mark),
            ("study_system_attributes", METRIC_NAMES, list(objectives)),
        ):
            self._delete(table, [{**study, "key": key}])
            self._insert(table, [study | _attribute(key, value)])

    def write(self, study_id: int, changed: dict[int, StoredTrial], added: list[StoredTrial]) -> None:
        table = self._tables["trials"]
        self._lock(study_id)
        ids = sql.select(table.c.trial_id).where(table.c.study_id == study_id).with_for_update()
        first = len(self._run(ids).all())
        self._insert(
            "trials",
            ({"study_id": study_id, "number": n} | _columns(each) for n, each in enumerate(added, first)),
        )
        new_ids = self._run(ids.order_by(table.c.trial_id)).scalars().all()[first:]
        trials = changed | dict(zip(new_ids, added, strict=True))

        for has_times in (True, False):
            rows = [{"id": i} | _columns(t) for i, t in changed.items() if bool(t.times) == has_times]
            if rows:
                self._run(table.update().where(table.c.trial_id == sql.bindparam("id")), rows)
        for name in ("trial_values", "trial_params", "trial_user_attributes"):
            self._delete(name, [{"trial_id": each} for each in changed])
        self._delete("trial_system_attributes", [{"trial_id": each, "key": MARK} for each in changed])
        self._delete(
            "trial_intermediate_values", [{"trial_id": i} for i, t in changed.items() if t.curve is not None]
        )
        details: dict[str, list[Row]] = {}
        for trial_id, trial in trials.items():
            for name, row in _details(trial):
                details.setdefault(name, []).append(row | {"trial_id": trial_id})
        for name, rows in details.items():
            self._insert(name, rows)

    def _lock(self, study_id: int) -> None:
        """Optuna locks the study's row to number a trial. SQLite locks only for a write, hence the update."""
        table = self._tables["studies"]
        self._run(table.update().where(table.c.study_id == study_id).values(study_name=table.c.study_name))

    def _read(self, name: str, **equal: Any) -> list[Any]:
        table = self._tables[name]
        return list(self._run(table.select().filter_by(**equal).order_by(*table.primary_key)))

    def _insert(self, name: str, rows: Iterable[Row]) -> None:
        if listed := list(rows):
            self._run(self._tables[name].insert(), listed)

    def _delete(self, name: str, rows: list[Row]) -> None:
        if rows:
            matching: Row = {key: sql.bindparam(key) for key in rows[0]}
            self._run(self._tables[name].delete().filter_by(**matching), rows)


def _columns(trial: StoredTrial) -> Row:
    times = [datetime.fromtimestamp(each, UTC).replace(tzinfo=None) for each in trial.times or ()]
    return {
        "state": trial.state.name,
        **dict(zip(("datetime_start", "datetime_complete"), times, strict=False)),
    }


def _details(trial: StoredTrial) -> Iterator[tuple[str, Row]]:
    for n, value in enumerate(trial.values or []):
        yield "trial_values", {"objective": n} | _number("value", value)
    for step, value in (trial.curve.points() if trial.curve else {}).items():
        yield "trial_intermediate_values", {"step": step} | _number("intermediate_value", value)
    for key, (value, distribution) in trial.params.items():
        yield "trial_params", {"param_name": key, "param_value": value, "distribution_json": distribution}
    for key, note in trial.user_attrs.items():
        yield "trial_user_attributes", _attribute(key, note)
    yield "trial_system_attributes", _attribute(MARK, trial.mark)


def _attribute(key: str, value: Any) -> Row:
    return {"key": key, "value_json": json.dumps(value)}


def _number(column: str, value: float) -> Row:
    if math.isfinite(value):
        return {column: float(value), f"{column}_type": "FINITE"}
    kind = "NAN" if math.isnan(value) else "INF_POS" if value > 0 else "INF_NEG"
    return {column: None, f"{column}_type": kind}
