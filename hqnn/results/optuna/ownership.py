"""Which Optuna studies and trials are a folder's own. All others are left alone."""

import itertools
import socket
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hqnn.digest import digest
from hqnn.results.optuna.board import Board
from hqnn.results.optuna.store import LOST, MARK, Editor, StoredStudy, StoredTrial
from hqnn.results.study import Study

_FORMER_MARK = "layout"  # what studies had before MARK


class Owned:
    """An Optuna study, and by `trial_id` the trials in it that hqnn wrote."""

    def __init__(self, study: StoredStudy, trials: dict[int, StoredTrial]) -> None:
        self.study, self.trials, self.mark = study, trials, _mark_of(study)
        self.token = self.mark.get("token") or uuid.uuid4().hex[:16]
        self.ids: dict[str, int] = {}
        for stored_id, trial in trials.items():
            has_token = not self.mark or trial.mark.get("token") == self.token
            if has_token and "finished" in trial.user_attrs and "trial_id" in trial.user_attrs:
                self.ids.setdefault(str(trial.user_attrs["trial_id"]), stored_id)

    def shares(self, board: Board) -> int:
        return sum(entry.record.trial_id in self.ids for entry in board.entries)

    def has_objectives_of(self, board: Board) -> bool:
        directions = [direction.name.lower() for direction in self.study.directions]
        names = self.study.metric_names or self.mark.get("objectives") or list(board.objectives)
        return (names, directions) == (list(board.objectives), list(board.objectives.values()))

    def can_show(self, board: Board) -> bool:
        """New objectives would give another meaning to the values of trials that someone added."""
        ours = set(self.ids.values())
        return self.has_objectives_of(board) or all(
            stored_id in ours or trial.mark == LOST for stored_id, trial in self.trials.items()
        )


@dataclass(frozen=True)
class Owner:
    """A study folder, as it is known to a shared database or to the journal that lies beside it."""

    folders: Study
    is_shared: bool

    @property
    def mark(self) -> dict[str, Any]:
        if self.is_shared:
            return {"folder": str(self.folders.folder.resolve()), "host": digest(socket.gethostname())}
        return {"folder": self.folders.name, "host": None}

    def assign(self, editor: Editor, boards: list[Board]) -> Iterator[tuple[Board, Owned]]:
        """Give each board the study with its key, else the one that holds its trials, else a new one."""
        studies = editor.studies()
        free = [owned for study in studies if (owned := self._claim(editor, study))]
        chosen: dict[str, Owned] = {}
        for by_key, board in itertools.product((True, False), boards):
            fitting = [
                owned
                for owned in free
                if (owned.mark.get("key") == board.key if by_key else owned.shares(board) or not owned.ids)
                and owned.can_show(board)
            ]
            if fitting and board.key not in chosen:
                chosen[board.key] = max(fitting, key=lambda owned: owned.shares(board))
                free.remove(chosen[board.key])

        taken = {study.name for study in studies}
        for board in boards:
            if board.key in chosen:
                yield board, chosen[board.key]
            elif board.entries:
                name = next(name for name in self._names(board, board is boards[0]) if name not in taken)
                taken.add(name)
                yield board, Owned(editor.create_study(name), {})

    def _names(self, board: Board, is_first: bool) -> Iterator[str]:
        if is_first:
            yield self.folders.name
        yield (labelled := f"{self.folders.name} ({board.label})")
        yield from (f"{labelled} {n}" for n in itertools.count(2))

    def _claim(self, editor: Editor, study: StoredStudy) -> Owned | None:
        mark, name = _mark_of(study), self.folders.name
        was_ours = isinstance(study.user_attrs.get(_FORMER_MARK), list)
        if mark:
            is_certain = self.mark.items() <= mark.items()
            is_possible = Path(mark["folder"]).name == name
        else:
            is_certain = was_ours and study.name == name and not self.is_shared
            is_possible = was_ours or study.name == name
        if not is_certain and (not is_possible or self._is_another(mark.get("folder", study.name))):
            return None
        owned = Owned(study, editor.trials(study.id))
        return owned if is_certain or self._made(owned) else None

    def _is_another(self, folder: str) -> bool:
        """Whether that folder is still there, so that this one is at most its copy."""
        other = self.folders.folder.resolve().parent / folder
        try:
            return not other.samefile(self.folders.folder)
        except OSError as error:
            return isinstance(error, PermissionError)

    def _made(self, owned: Owned) -> bool:
        """Recognise a moved folder. A colleague's same command has the same ids, but not the same times."""
        finished = {record.trial_id: record.finished for record in self.folders.trials}
        shown = {
            trial_id: trial.user_attrs["finished"]
            for trial_id, stored_id in owned.ids.items()
            if not (trial := owned.trials[stored_id]).mark.get("gone")
        }
        return shown.keys() <= finished.keys() and any(finished[each] == shown[each] for each in shown)


def _mark_of(study: StoredStudy) -> dict[str, Any]:
    mark = study.user_attrs.get(MARK)
    return mark if isinstance(mark, dict) and {"folder", "token"} <= mark.keys() else {}
