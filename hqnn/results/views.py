"""Keeps `results.csv` and MLflow in step with the trial folders while a sweep runs."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from hqnn.results.files import StorageError
from hqnn.results.manifest import read_launches
from hqnn.results.mlflow.run import StoreUnavailableError
from hqnn.results.mlflow.view import RunTags, open_store, sync_runs, warn_unavailable
from hqnn.results.ownership import own_path
from hqnn.results.record import TrialRecord
from hqnn.results.study import Study, read_study
from hqnn.results.table import RESULTS_FILE, write_results

_SHORTEST_PAUSE = 1.0
_RETRY_PAUSE = 10.0
# A refresh costs more as a study grows. Pausing this many times as long holds its share of a core flat.
_PAUSE_PER_COST = 50
_PATIENCE_WHEN_INTERRUPTED = 5.0
_CATCH_UP = "No result is lost: the same command, or `hqnn ui`, catches it up."


def _no_tags(study: Study) -> RunTags:
    return {}


class StudyViews:
    """For the one process that owns a study:

        with StudyViews(study) as views:
            views.add(record)  # once its folder is written

    Entering catches up with the folders and leaving flushes. In between the work happens on a
    thread, so neither a slow MLflow server nor a dead one holds the sweep up. `run_tags` gives
    further tags of the study's runs; `refresh_views` must be given the same, or it removes them.
    """

    def __init__(self, study: Study, run_tags: Callable[[Study], RunTags] = _no_tags) -> None:
        self._folder = study.folder
        self._trials = {trial.trial_id: trial for trial in study.trials}
        self._store = open_store(study.folder)
        self._run_tags = run_tags
        self._changed = threading.Event()
        self._closing = threading.Event()
        self._table_lock = threading.Lock()
        self._thread = threading.Thread(target=self._keep_fresh, name="hqnn-views", daemon=True)

    @property
    def tracking_uri(self) -> str:
        return self._store.address

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._changed.set()
        self._thread.start()
        return self

    def add(self, record: TrialRecord) -> None:
        self._trials[record.trial_id] = record
        self._changed.set()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._closing.set()
        self._changed.set()
        try:
            self._write_table()
        finally:
            self._thread.join(None if error_type is None else _PATIENCE_WHEN_INTERRUPTED)

    def study(self) -> Study:
        """As it stands, without reading every trial again."""
        trials = sorted(self._trials.copy().values(), key=lambda trial: trial.finished)
        return Study(self._folder, trials, read_launches(self._folder), [])

    def _write_table(self) -> None:
        with self._table_lock:
            write_results(self.study())

    def _keep_fresh(self) -> None:
        warned = False
        while self._changed.wait():
            self._changed.clear()
            last_round = self._closing.is_set()
            began = time.thread_time()
            if not last_round:
                with suppress(StorageError):  # reported by the last write, if the disk is still full then
                    self._write_table()
            study = self.study()
            tags = self._run_tags(study)
            pause = max(_SHORTEST_PAUSE, _PAUSE_PER_COST * (time.thread_time() - began))
            try:
                sync_runs(self._store, study, tags)
                warned = False
            except StoreUnavailableError as error:
                if last_round or not warned:
                    warn_unavailable(self._store, error, _CATCH_UP if last_round else "The sweep goes on.")
                warned, pause = True, max(pause, _RETRY_PAUSE)
                self._changed.set()
            if last_round:
                self._store.close()
                return
            self._closing.wait(pause)


def refresh_views(study_dir: Path, run_tags: Callable[[Study], RunTags] = _no_tags) -> None:
    """Bring MLflow up to date with a study's folders, and `results.csv` if it is missing.

    Safe beside a running sweep, whose newer `results.csv` it never overwrites.
    """
    study = read_study(study_dir)
    study.warn_of_damage()
    if not own_path(study_dir / RESULTS_FILE).exists():
        write_results(study)
    with closing(open_store(study_dir)) as store:
        try:
            sync_runs(store, study, run_tags(study))
        except StoreUnavailableError as error:
            warn_unavailable(store, error, "No result is lost.")
