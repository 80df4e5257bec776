"""Keeps Optuna in step with the trial folders: one finished trial for each, and so never a running one."""

import logging
import threading
import time
from pathlib import Path
from typing import Self

from hqnn.errors import UserError
from hqnn.results import Launch, Study, TrialRecord, read_launches, read_study
from hqnn.results.lock import study_lock, try_acquire
from hqnn.results.optuna.board import Boards
from hqnn.results.optuna.journal import JOURNAL_FILE, Journal
from hqnn.results.optuna.ownership import Owner
from hqnn.results.optuna.showing import show
from hqnn.results.optuna.store import Store
from hqnn.results.study import study_folders
from hqnn.wording import without_secrets

_SHORTEST_PAUSE = 1.0
_RETRY_PAUSE = 10.0
_PAUSE_PER_COST = 50  # holds the view's share of a core flat as the study grows


class OptunaView:
    """For the one process that owns a study:

        with OptunaView(study, boards, url) as view:
            view.add(record)  # once its folder is written

    It follows from a thread, so that a slow or dead database holds up no trial, and catches up on leaving.
    """

    def __init__(self, folders: Study, boards: Boards, url: str | None = None) -> None:
        self._study_dir, self._boards, self._is_shared = folders.folder, boards, bool(url)
        self._records = {record.trial_id: record for record in folders.trials}
        journal = folders.folder.parent / JOURNAL_FILE
        self.address = without_secrets(url) if url else str(journal)
        self._store = _open_database(url) if url else Journal(journal)
        self._shown: tuple[list[TrialRecord], list[Launch]] | None = None
        self._changed, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_fresh, name="hqnn-optuna", daemon=True)

    def __enter__(self) -> Self:
        self._changed.set()
        self._thread.start()
        return self

    def add(self, record: TrialRecord) -> None:
        self._records[record.trial_id] = record
        self._changed.set()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._closing.set()
        self._changed.set()
        if error_type is not None and self._is_shared:
            return  # Ctrl-C does not wait for a database
        self._thread.join()
        if problem := self.sync():
            logging.getLogger(__name__).warning(
                "Optuna at %s is not up to date: %s. No result is lost: the same command catches it up.",
                self.address,
                problem,
            )

    def sync(self) -> str | None:
        """Make Optuna agree with the folders. Returns what prevented that, if anything."""
        records = sorted(self._records.copy().values(), key=lambda record: record.finished)
        launches = read_launches(self._study_dir)
        if (records, launches) == self._shown:
            return None
        owner = Owner(Study(self._study_dir, records, launches, []), self._is_shared)
        problem = _sync(self._store, owner, self._boards)
        self._shown = None if problem else (records, launches)
        return problem

    def _keep_fresh(self) -> None:
        while self._changed.wait():
            self._changed.clear()
            if self._closing.is_set():
                return
            began = time.thread_time()
            shortest = _RETRY_PAUSE if self.sync() else _SHORTEST_PAUSE
            if self._closing.wait(max(shortest, _PAUSE_PER_COST * (time.thread_time() - began))):
                return


def rebuild(output_dir: Path, boards: Boards) -> Path:
    """Bring the journal up to date with every study that no sweep is writing, and return its path."""
    journal = Journal(output_dir / JOURNAL_FILE)
    for study_dir in study_folders(output_dir):
        if try_acquire(lock := study_lock(study_dir)):
            try:
                problem = _sync(journal, Owner(read_study(study_dir), is_shared=False), boards)
            finally:
                lock.release()
            if problem:
                logging.getLogger(__name__).warning("Optuna does not show %s: %s.", study_dir, problem)
    return journal.path


def _sync(store: Store, owner: Owner, boards: Boards) -> str | None:
    try:
        wanted = boards(owner.folders)
        with store.editing() as editor:
            for board, owned in owner.assign(editor, wanted):
                show(editor, owner, board, owned)
    except Exception as error:  # each database driver has its own
        return without_secrets(str(error.__cause__ or error)).partition("\n")[0] or repr(error)
    return None


def _open_database(url: str) -> Store:
    from hqnn.results.optuna.database import Database  # SQLAlchemy is slow to import

    return Database(url)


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
