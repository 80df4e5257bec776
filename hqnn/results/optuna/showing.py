"""Making one Optuna study show one board, with the fewest edits."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
)
from optuna.study import StudyDirection
from optuna.trial import TrialState

from hqnn.digest import digest
from hqnn.results.compact import packed
from hqnn.results.optuna.board import Board, Entry
from hqnn.results.optuna.ownership import Owned, Owner
from hqnn.results.optuna.store import LOST, Curve, Editor, StoredTrial, parse_distribution

_UNMARKED_NOTES = ["outdated", "error"]  # what may have to go from a trial whose mark does not list its notes


def show(editor: Editor, owner: Owner, board: Board, owned: Owned) -> None:
    study, names = owned.study, list(board.objectives)
    same_objectives = owned.has_objectives_of(board)
    mark = owner.mark | {"key": board.key, "token": owned.token, "objectives": names}
    if mark != owned.mark or study.metric_names != names or not same_objectives:
        directions = {name: StudyDirection[each.upper()] for name, each in board.objectives.items()}
        editor.describe(study.id, directions, mark)

    entries = sorted(board.entries, key=lambda entry: entry.record.finished)
    wanted = {entry.record.trial_id: _of_entry(entry, len(names)) for entry in entries}
    params: dict[str, Mapping[str, Any]] = {entry.record.trial_id: entry.record.params for entry in entries}
    for trial_id, stored_id in owned.ids.items():
        if trial_id not in wanted:
            stored = owned.trials[stored_id]
            wanted[trial_id] = _without_entry(stored, same_objectives)
            params[trial_id] = {
                key: parse_distribution(distribution).to_external_repr(value)
                for key, (value, distribution) in stored.params.items()
            }

    # A database refuses to rename a study whose trials disagree on a distribution.
    space = _search_space(params.values())
    as_json = {key: distribution_to_json(distribution) for key, distribution in space.items()}
    places, changed, added = owned.ids | _lost_places(owned, wanted), {}, []
    for trial_id, trial in wanted.items():
        trial.params = {
            key: (distribution.to_internal_repr(value), as_json[key])
            for key, distribution in space.items()
            if (value := params[trial_id].get(key)) is not None
        }
        content = digest(list((vars(trial) | {"curve": trial.curve and trial.curve.metric}).values()))
        trial.mark |= {"token": owned.token, "content": content, "notes": sorted(trial.user_attrs)}
        if trial_id not in places:
            added.append(trial)
        elif (stored := owned.trials[places[trial_id]]).mark != trial.mark:
            ours = _our_notes(stored)
            users = {key: value for key, value in stored.user_attrs.items() if key not in ours}
            changed[places[trial_id]] = replace(trial, user_attrs=users | trial.user_attrs)
    if changed or added:
        editor.write(study.id, changed, added)


def _of_entry(entry: Entry, n_objectives: int) -> StoredTrial:
    record, values = entry.record, entry.values
    if record.state == "failed" or values is None or any(map(math.isnan, values)):
        values = None
    # The dashboard picks its best trials among all complete ones, whatever their constraints say.
    is_complete = record.state == "complete" and entry.competes and values is not None
    state = TrialState.COMPLETE if is_complete else TrialState.PRUNED
    notes = entry.notes | {"trial_id": record.trial_id, "finished": record.finished}
    if record.state == "complete" and not is_complete:
        notes["competes"] = False
    return StoredTrial(
        state=TrialState.FAIL if record.state == "failed" else state,
        values=None if values is None else list(map(float, values)),
        user_attrs={key: value for key, value in notes.items() if value is not None},
        curve=Curve(packed(record.epochs), entry.curve if n_objectives == 1 else ""),
        times=(record.started, record.finished),
    )


def _without_entry(stored: StoredTrial, keeps_values: bool) -> StoredTrial:
    """Its folder was deleted, or it is on another board. It stays, with its number and its note."""
    ours = {"trial_id", "finished", *_our_notes(stored)}
    notes = {key: value for key, value in stored.user_attrs.items() if key in ours}
    return StoredTrial(
        state=TrialState.FAIL if stored.state == TrialState.FAIL else TrialState.PRUNED,
        values=stored.values if keeps_values else None,
        user_attrs=notes | {"outdated": "gone", "competes": False},
        mark={"gone": True},
    )


def _our_notes(stored: StoredTrial) -> list[str]:
    return list(stored.mark.get("notes", _UNMARKED_NOTES))


def _lost_places(owned: Owned, wanted: Iterable[str]) -> dict[str, int]:
    """Return trials to the places that damage left, where the count leaves no doubt."""
    lost = [stored_id for stored_id, trial in owned.trials.items() if trial.mark == LOST]
    missing = [trial_id for trial_id in wanted if trial_id not in owned.ids]
    return dict(zip(missing, lost, strict=True)) if len(missing) == len(lost) else {}


def _search_space(all_params: Iterable[Mapping[str, Any]]) -> dict[str, BaseDistribution]:
    values: dict[str, set[Any]] = {}
    for params in all_params:
        for key, value in params.items():
            if value is not None:
                values.setdefault(key, set()).add(value)
    return {key: _distribution(seen) for key, seen in sorted(values.items()) if len(seen) > 1}


def _distribution(values: set[Any]) -> BaseDistribution:
    if all(type(value) is int and abs(value) < 2**53 for value in values):
        return IntDistribution(min(values), max(values))
    if all(type(value) in (int, float) and math.isfinite(value) for value in values):
        low, high = min(values), max(values)
        return FloatDistribution(low, high, log=low > 0 and high / low >= 100)
    return CategoricalDistribution(sorted(values, key=repr))
