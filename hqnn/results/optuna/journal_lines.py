"""The lines of Optuna's journal: reading them, and mending those that are damaged.

A line is one operation. Studies and trials get their ids by counting the lines that create them, and
notes refer to those ids, so a damaged line of that kind needs a stand-in.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import Any

from optuna.study import StudyDirection
from optuna.trial import TrialState

from hqnn.results.optuna.store import LOST, MARK, parse_distribution

CREATE_STUDY, DELETE_STUDY, SET_USER_ATTR, SET_SYSTEM_ATTR, CREATE_TRIAL = range(5)
OWN_ID = "hqnn_id"  # on our lines, the id of what they create: it tells how many lines before them were lost

_FIELDS = {
    CREATE_STUDY: {"study_name", "directions"},
    DELETE_STUDY: {"study_id"},
    SET_USER_ATTR: {"study_id", "user_attr"},
    SET_SYSTEM_ATTR: {"study_id", "system_attr"},
    CREATE_TRIAL: {"study_id", "datetime_start"},
    5: {"trial_id", "param_name", "param_value_internal", "distribution"},
    6: {"trial_id", "state", "values"},
    7: {"trial_id", "step", "intermediate_value"},
    8: {"trial_id", "user_attr"},
    9: {"trial_id", "system_attr"},
    10: set(),
}
# Optuna's readers remember a byte offset. Spare room lets a line change without moving the later ones.
_ROOM = 768
_CURVE = "intermediate_values"
_NOTE_PART = re.compile(r"(dashboard:(?:\d+:)?note_str:)(\d+)")

Operation = dict[str, Any]


@dataclass
class Line:
    """`operation` is `text` without the intermediate values, which are most of a journal and never read."""

    operation: Operation
    text: bytes = b""

    def __post_init__(self) -> None:
        self.operation.pop(_CURVE, None)

    @classmethod
    def new(cls, code: int, **fields: Any) -> "Line":
        line = cls({"op_code": code, "worker_id": MARK})
        line.update(**fields)
        return line

    def update(self, **fields: Any) -> None:
        self.operation = (json.loads(self.text) if self.text else self.operation) | fields
        text = json.dumps(self.operation, separators=(",", ":")).encode()
        self.operation.pop(_CURVE, None)
        room = {CREATE_TRIAL: _ROOM, CREATE_STUDY: 32}.get(self.operation["op_code"], 0)
        self.text = text.ljust(len(self.text) if len(text) <= len(self.text) else len(text) + room)


class Index:
    """The lines that create studies and trials, by id, counted as Optuna counts them."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.studies: list[Line] = []
        self.trials: list[Line] = []
        self.names: dict[int, str] = {}  # of the studies that are not deleted

    def add(self, line: Line) -> None:
        self.lines.append(line)
        operation, code = line.operation, line.operation["op_code"]
        if code == CREATE_STUDY and operation["study_name"] not in self.names.values():
            self.names[len(self.studies)] = operation["study_name"]
            self.studies.append(line)
        elif code == DELETE_STUDY:
            self.names.pop(operation["study_id"], None)
        elif code == CREATE_TRIAL and operation["study_id"] in self.names:
            self.trials.append(line)


def read_index(content: bytes) -> tuple[Index, bool]:
    """The journal, mended if need be, and whether it was damaged. A torn last line never took effect."""
    texts = content.split(b"\n")[:-1]
    lines = [_parse(text) for text in texts]
    if all(lines):
        index = Index()
        for line in filter(None, lines):
            index.add(line)
        return index, False
    mender = _Mender(content)
    for text, whole in zip(texts, lines, strict=True):
        # Damage to a line's end joins it to the next.
        for piece in [text] if whole else re.split(rb'(?=\{"op_code")', text):
            mender.take(whole or _parse(piece), piece)
    return mender.finish(), True


def _parse(text: bytes) -> Line | None:
    try:
        operation = json.loads(text)
        if not operation.keys() >= _FIELDS[operation["op_code"]] | {"worker_id"}:
            return None
        for key in operation.get("params", ()):
            parse_distribution(operation["distributions"][key])
        for key in ("datetime_start", "datetime_complete"):
            if operation.get(key):
                datetime.fromisoformat(operation[key])
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return Line(operation, text)


class _Mender:
    """Keeps every whole line, and adds the stand-ins that give later lines their old meaning."""

    def __init__(self, content: bytes) -> None:
        self._content, self._index = content, Index()
        self._unnamed: set[int] = set()
        self._last_study = 0
        self._hole: tuple[int, int, int] | None = None  # of unreadable damage: lines and trials before, study

    def take(self, line: Line | None, text: bytes) -> None:
        if line is None:
            self._replace_remains(text)
            return
        index, operation, code = self._index, line.operation, line.operation["op_code"]
        if "study_id" in operation:
            self._last_study = operation["study_id"]
            self._fill_studies(self._last_study + 1)
        if code == CREATE_STUDY:
            self._fill_studies(operation.get(OWN_ID, 0))
            self._last_study = len(index.studies)
        elif code == CREATE_TRIAL:
            if OWN_ID in operation:
                self._fill_trials(operation[OWN_ID])
                self._hole = None
            if self._last_study in self._unnamed and operation.get("values"):
                directions = [StudyDirection.MAXIMIZE] * len(operation["values"])
                index.studies[self._last_study].update(directions=directions)
        elif code == SET_USER_ATTR and self._last_study in self._unnamed:
            self._name(operation["user_attr"].get(MARK))
        elif "trial_id" in operation:
            self._fill_trials(operation["trial_id"] + 1)
            for trial in index.trials[operation["trial_id"] :][:1]:
                if trial.operation.get("system_attrs") == {MARK: LOST}:  # its later lines can still fill it
                    trial.update(state=TrialState.RUNNING, system_attrs={})
        for noted in re.findall(r"dashboard:(\d+):note_ver", " ".join(operation.get("system_attr", ()))):
            self._fill_trials(int(noted) + 1)
        index.add(line)

    def finish(self) -> Index:
        for line in list(self._missing_parts_of_notes()):
            self._index.add(line)
        return self._index

    def _replace_remains(self, text: bytes) -> None:
        index = self._index
        if text.startswith(b'{"op_code":%d,' % CREATE_STUDY):
            if name := re.search(rb'"study_name":"([\w .()-]+)",', text):
                self._add_study(name[1].decode())
            else:
                self._fill_studies(len(index.studies) + 1)
        elif text.startswith(b'{"op_code":%d,' % CREATE_TRIAL):
            if study := re.search(rb'"study_id":(\d+),', text):
                self._last_study = int(study[1])
                self._fill_studies(self._last_study + 1)
                if self._last_study not in index.names:
                    return
            self._hole = None
            self._fill_trials(len(index.trials) + 1)
        elif text and self._last_study in index.names:
            self._hole = len(index.lines), len(index.trials), self._last_study

    def _add_study(self, name: str) -> None:
        self._index.add(Line.new(CREATE_STUDY, study_name=name, directions=[StudyDirection.MAXIMIZE]))

    def _is_credible(self, count: int) -> bool:
        """A damaged digit must not make millions of stand-ins. No line is shorter than 50 bytes."""
        return count <= len(self._content) // 50

    def _fill_studies(self, count: int) -> None:
        for study_id in range(len(self._index.studies), count if self._is_credible(count) else 0):
            self._unnamed.add(study_id)
            self._add_study(f"recovered {study_id}")

    def _fill_trials(self, count: int) -> None:
        index = self._index
        if count <= len(index.trials) or not self._is_credible(count):
            return
        if self._hole and self._hole[1] < len(index.trials):
            line_at, trial_at, study_id = self._hole
        else:
            if self._last_study not in index.names:
                self._last_study = len(index.studies)
                self._fill_studies(self._last_study + 1)
            line_at, trial_at, study_id = len(index.lines), len(index.trials), self._last_study
        fields = {"datetime_start": None, "state": TrialState.FAIL, "system_attrs": {MARK: LOST}}
        added = [Line.new(CREATE_TRIAL, study_id=study_id, **fields) for _ in range(len(index.trials), count)]
        index.lines[line_at:line_at] = index.trials[trial_at:trial_at] = added

    def _name(self, mark: Any) -> None:
        if isinstance(mark, dict) and "folder" in mark:
            name = PurePath(mark["folder"]).name
            is_used = b'"study_name":' + json.dumps(name).encode() in self._content
            if not is_used and name not in self._index.names.values():
                self._index.studies[self._last_study].update(study_name=name)
                self._index.names[self._last_study] = name

    def _missing_parts_of_notes(self) -> Iterator[Line]:
        """The dashboard keeps a long note in numbered parts, and fails on a gap."""
        parts: dict[tuple[int, str], set[int]] = {}
        for line in self._index.lines:
            if line.operation["op_code"] == SET_SYSTEM_ATTR:
                for part in filter(None, map(_NOTE_PART.fullmatch, line.operation["system_attr"])):
                    parts.setdefault((line.operation["study_id"], part[1]), set()).add(int(part[2]))
        for (study_id, prefix), numbers in parts.items():
            for number in set(range(max(numbers))) - numbers:
                yield Line.new(SET_SYSTEM_ATTR, study_id=study_id, system_attr={f"{prefix}{number}": ""})
