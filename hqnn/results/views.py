"""Keeps `results.csv` and MLflow in step with the trial folders while a sweep runs."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from hqnn.results.files import StorageError
from hqnn.results.follower import Follower
from hqnn.results.mlflow.run import StoreUnavailableError
from hqnn.results.mlflow.view import RunTags, open_store, sync_runs, warn_unavailable
from hqnn.results.ownership import own_path
from hqnn.results.study import Study, read_study
from hqnn.results.table import RESULTS_FILE, write_results

_PATIENCE_WHEN_INTERRUPTED = 5.0
_CATCH_UP = "No result is lost: the same command, or `hqnn ui`, catches it up."


def _no_tags(study: Study) -> RunTags:
    return {}


class StudyViews(Follower):
    """`run_tags` gives further tags of the study's runs. `refresh_views` must be given the same."""

    def __init__(self, study: Study, run_tags: Callable[[Study], RunTags] = _no_tags) -> None:
        super().__init__(study, _PATIENCE_WHEN_INTERRUPTED)
        study.folder.mkdir(parents=True, exist_ok=True)
        self._store, self._run_tags = open_store(study.folder), run_tags
        self._table_lock = threading.Lock()
        self._is_reached = True

    @property
    def tracking_uri(self) -> str:
        return self._store.address

    def __exit__(self, error_type: type[BaseException] | None, *rest: object) -> None:
        try:
            self._write_table()
        finally:
            super().__exit__(error_type, *rest)

    def _write_table(self) -> Study:
        with self._table_lock:
            write_results(study := self.study())
        return study

    def _refresh(self, is_last: bool) -> bool:
        with self._paced():
            study = self.study()
            with suppress(StorageError):  # reported by the last write, if the disk is still full then
                study = study if is_last else self._write_table()
            tags = self._run_tags(study)
        was_reached, self._is_reached = self._is_reached, True
        try:
            sync_runs(self._store, study, tags)
        except StoreUnavailableError as error:
            self._is_reached = False
            if is_last or was_reached:
                warn_unavailable(self._store, error, _CATCH_UP if is_last else "The sweep goes on.")
        if is_last:
            self._store.close()
        return self._is_reached


def refresh_views(study_dir: Path, run_tags: Callable[[Study], RunTags] = _no_tags) -> None:
    """Bring MLflow up to date with a study's folders, and `results.csv` if it is missing.

    Safe beside a running sweep, whose newer `results.csv` it never overwrites.
    """
    study = read_study(study_dir, compact=True)
    study.warn_of_damage()
    if not own_path(study_dir / RESULTS_FILE).exists():
        write_results(study)
    with closing(open_store(study_dir)) as store:
        try:
            sync_runs(store, study, run_tags(study))
        except StoreUnavailableError as error:
            warn_unavailable(store, error, "No result is lost.")
