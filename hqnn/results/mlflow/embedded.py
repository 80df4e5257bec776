"""The embedded MLflow store: `mlflow.db` and `mlruns/` in the output folder."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hqnn.results.mlflow import database
from hqnn.results.mlflow.client_process import ClientProcess
from hqnn.results.mlflow.locations import is_misplaced, relocate
from hqnn.results.mlflow.run import RunContent, StoreUnavailableError
from hqnn.results.mlflow.tables import TESTED_REVISIONS, Tables


class EmbeddedStore:
    """One study's experiment."""

    may_hold_rows = True

    def __init__(self, study_dir: Path) -> None:
        self._folder = study_dir.absolute()
        self._path = self._folder.with_name(database.DATABASE_FILE)
        self._client = ClientProcess(database.RELATIVE_URI, self._folder, embedded=True)
        self._refusals: dict[str, StoreUnavailableError] = {}
        self.address = f"sqlite:///{self._path}"

    def revisions(self) -> Mapping[str, str]:
        with self._writer() as writer:
            return writer.revisions()

    def put(self, runs: Iterable[RunContent]) -> None:
        with self._writer() as writer:
            writer.put(runs)

    def remove(self, keys: Iterable[str]) -> None:
        """Move runs to MLflow's bin."""
        with self._writer() as writer:
            writer.remove(keys)

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _writer(self) -> Iterator[Tables | ClientProcess]:
        with database.explaining():
            if self._prepare() in TESTED_REVISIONS:
                with database.transaction(self._path) as db:
                    yield Tables(db, self._folder)
            else:
                yield self._client

    def _prepare(self) -> str:
        """Make the database fit this folder and the installed MLflow. Returns its schema's revision."""
        database.ensure_database(self._path)
        with database.connect(self._path) as db:
            revision = database.schema_revision(db)
        if revision != database.installed_revision():
            if revision in TESTED_REVISIONS:
                self._relocate(back_up=False)
            self._upgrade(revision)
            revision = database.installed_revision()
        # MLflow's client cannot change a path, so in an untested schema this is a migration too.
        self._relocate(back_up=revision not in TESTED_REVISIONS)
        return revision

    def _upgrade(self, revision: str) -> None:
        # A sweep retries for as long as it runs, and each of MLflow's refusals takes seconds.
        if revision in self._refusals:
            raise self._refusals[revision]
        try:
            database.upgrade_schema(self._path)
        except StoreUnavailableError as error:
            self._refusals[revision] = error
            raise

    def _relocate(self, back_up: bool) -> None:
        with database.connect(self._path) as db:
            if not is_misplaced(db, self._folder.parent):
                return
            if back_up:
                database.back_up(db, self._path)
        with database.transaction(self._path) as db:
            relocate(db, self._folder.parent)
