"""Keeps Optuna in step with the trial folders: one finished trial for each, and so never a running one."""

import logging
from pathlib import Path

from hqnn.errors import UserError
from hqnn.results import Study, read_study
from hqnn.results.follower import Follower
from hqnn.results.lock import study_lock, try_acquire
from hqnn.results.optuna.board import Boards
from hqnn.results.optuna.journal import JOURNAL_FILE, Journal
from hqnn.results.optuna.ownership import Owner
from hqnn.results.optuna.showing import show
from hqnn.results.optuna.store import Store
from hqnn.results.study import study_folders
from hqnn.wording import without_secrets


class OptunaView(Follower):
    def __init__(self, folders: Study, boards: Boards, url: str | None = None) -> None:
        super().__init__(folders, 0.0 if url else None)  # Ctrl-C does not wait for a database
        self._boards, self._is_shared = boards, bool(url)
        journal = folders.folder.parent / JOURNAL_FILE
        self.address = without_secrets(url) if url else str(journal)
        self._store = _open_database(url) if url else Journal(journal)
        self._shown: Study | None = None

    def sync(self) -> str | None:
        """Make Optuna agree with the folders. Returns what prevented that, if anything."""
        if (study := self.study()) is self._shown:
            return None
        with self._paced():
            problem = _sync(self._store, Owner(study, self._is_shared), self._boards)
        self._shown = None if problem else study
        return problem

    def _refresh(self, is_last: bool) -> bool:
        if (problem := self.sync()) and is_last:
            logging.getLogger(__name__).warning(
                "Optuna at %s is not up to date: %s. No result is lost: the same command catches it up.",
                self.address,
                problem,
            )
        return not problem


def rebuild(output_dir: Path, boards: Boards) -> Path:
    """Bring the journal up to date with every study that no sweep is writing, and return its path."""
    journal = Journal(output_dir / JOURNAL_FILE)
    for study_dir in study_folders(output_dir):
        if try_acquire(lock := study_lock(study_dir)):
            try:
                problem = _sync(journal, Owner(read_study(study_dir, compact=True), is_shared=False), boards)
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
