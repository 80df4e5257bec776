"""Optuna's picture of a study: one finished trial for each trial folder, and so never a running one."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
)
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from hqnn.errors import UserError
from hqnn.results import Param, Study, TrialRecord, read_launches, read_study
from hqnn.results.lock import study_lock, try_acquire
from hqnn.results.optuna.board import Boards, Entry
from hqnn.results.optuna.journal import JOURNAL_FILE, open_journal
from hqnn.results.optuna.quiet import quiet
from hqnn.results.study import study_folders
from hqnn.wording import without_secrets

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}

Params = Mapping[str, Param]


class OptunaView:
    """Follows a sweep from a thread, so that a slow or dead database holds up no trial."""

    def __init__(self, folders: Study, boards: Boards, url: str | None = None) -> None:
        self._study_dir, self._url, self._boards = folders.folder, url, boards
        self._records = {record.trial_id: record for record in folders.trials}
        self.address = without_secrets(url) if url else str(folders.folder.parent / JOURNAL_FILE)
        self._storage: BaseStorage | None = None
        self._study: optuna.Study | None = None
        self._thread = ThreadPoolExecutor(1, "hqnn-optuna")

    def __enter__(self) -> Self:
        self._thread.submit(self.sync)
        return self

    def add(self, record: TrialRecord) -> None:
        self._records[record.trial_id] = record

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown(cancel_futures=True)
        if error_type is None or not self._url:
            self._study = None
            if problem := self.sync():
                logging.getLogger(__name__).warning(
                    "Optuna at %s is not up to date: %s. No result is lost: the same command catches it up.",
                    self.address,
                    problem,
                )

    def sync(self) -> str | None:
        """Make Optuna agree with the folders. Returns what prevented that, if anything."""
        try:
            records = sorted(self._records.copy().values(), key=lambda record: record.finished)
            self._sync(Study(self._study_dir, records, read_launches(self._study_dir), []))
        except Exception as error:  # each database driver has its own
            self._storage = self._study = None
            return without_secrets(str(error.__cause__ or error)).partition("\n")[0]
        return None

    def _sync(self, folders: Study) -> None:
        if self._storage is None:
            self._storage = (
                optuna.storages.RDBStorage(self._url) if self._url else open_journal(Path(self.address))
            )
        self._objectives = self._boards(folders)[0].objectives
        self._space = _search_space([trial.params for trial in folders.trials])
        layout = [
            list(self._objectives),
            {key: distribution_to_json(each) for key, each in self._space.items()},
        ]
        outdated = folders.outdated()
        wanted = {(t.trial_id, t.finished, outdated.get(t.trial_id)) for t in folders.trials}

        study = self._open(folders.name)
        shown = [
            tuple(trial.user_attrs.get(key) for key in ("trial_id", "finished", "outdated"))
            for trial in study.get_trials(deepcopy=False)
        ]
        if study.user_attrs.get("layout", None if shown else layout) != layout or not wanted.issuperset(
            shown
        ):
            if self._url and not {t.trial_id for t in folders.trials}.issuperset(each[0] for each in shown):
                raise UserError(
                    f"its study {folders.name!r} holds trials of another folder; choose another name"
                )
            optuna.delete_study(study_name=folders.name, storage=self._storage)
            study, shown = self._open(folders.name), []
        if "layout" not in study.user_attrs:
            study.set_metric_names(list(self._objectives))
            study.set_user_attr("layout", layout)
        self._study, self._shown = study, {each[0] for each in shown}
        for entry in self._boards(folders)[0].entries:
            self._append(entry)

    def _open(self, name: str) -> optuna.Study:
        directions = list(self._objectives.values())
        return optuna.create_study(
            storage=self._storage,
            study_name=name,
            directions=directions,
            sampler=optuna.samplers.RandomSampler(),
            load_if_exists=True,
        )

    def _append(self, entry: Entry) -> None:
        record = entry.record
        if self._study is not None and record.trial_id not in self._shown:
            self._study.add_trial(_freeze(entry, self._space))
            self._shown.add(record.trial_id)


def rebuild(output_dir: Path, boards: Boards) -> Path:
    """Bring the journal up to date with every study that no sweep is writing, and return its path."""
    for study_dir in study_folders(output_dir):
        if try_acquire(lock := study_lock(study_dir)):
            try:
                with quiet():
                    problem = OptunaView(read_study(study_dir), boards).sync()
            finally:
                lock.release()
            if problem:
                logging.getLogger(__name__).warning("Optuna does not show %s: %s.", study_dir, problem)
    return output_dir / JOURNAL_FILE


def check_url(url: str) -> None:
    """Refuse a database URL that can never work. Connects to nothing."""
    import sqlalchemy

    try:
        sqlalchemy.create_engine(url)
    except (sqlalchemy.exc.ArgumentError, ImportError, ValueError) as error:
        raise UserError(
            without_secrets(f"hydra.sweeper.storage={url}: {error}. ")
            + "It takes a database URL, such as sqlite:///team.db, whose driver is installed."
        ) from None


def _search_space(all_params: Sequence[Params]) -> dict[str, BaseDistribution]:
    values: dict[str, set[Any]] = {}
    for params in all_params:
        for key, value in params.items():
            if value is not None:
                values.setdefault(key, set()).add(value)
    return {key: _distribution(seen) for key, seen in sorted(values.items()) if len(seen) > 1}


def _distribution(values: set[Any]) -> BaseDistribution:
    if all(type(value) is int and abs(value) < 2**53 for value in values):
        return IntDistribution(min(values), max(values))
    if all(type(value) in (int, float) for value in values):
        low, high = min(values), max(values)
        return FloatDistribution(low, high, log=low > 0 and high / low >= 100)
    return CategoricalDistribution(sorted(values, key=str))


def _freeze(entry: Entry, space: Mapping[str, BaseDistribution]) -> FrozenTrial:
    record = entry.record
    params = {key: record.params[key] for key in space if record.params.get(key) is not None}
    notes = entry.notes | {"trial_id": record.trial_id, "finished": record.finished}
    trial = optuna.trial.create_trial(
        state=_STATES[record.state],
        values=entry.values,
        params=params,
        distributions={key: space[key] for key in params},
        intermediate_values=entry.curve,
        user_attrs={key: value for key, value in notes.items() if value is not None},
    )
    trial.datetime_start = datetime.fromtimestamp(record.started)
    trial.datetime_complete = datetime.fromtimestamp(record.finished)
    return trial
