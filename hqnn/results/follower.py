"""Keeping a view in step with a running sweep, from a thread, so that a slow store holds up no trial."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from hqnn.results.manifest import read_launches
from hqnn.results.record import TrialRecord
from hqnn.results.study import Study

_SHORTEST_PAUSE = 1.0
_RETRY_PAUSE = 10.0
# A refresh costs more as a study grows. Pausing this many times as long holds its share of a core flat.
_PAUSE_PER_COST = 50


class Follower(ABC):
    """For the one process that owns a study:

        with follower:
            follower.add(record)  # once its folder is written

    Entering catches up with the folders, and leaving waits for a last refresh: after Ctrl-C or an error, for
    no longer than `patience`.
    """

    def __init__(self, study: Study, patience: float | None) -> None:
        self._latest, self._patience, self._cost = study, patience, 0.0
        self._trials = {trial.trial_id: trial for trial in study.trials}
        self._changed, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name=f"hqnn-{type(self).__name__}", daemon=True)

    @abstractmethod
    def _refresh(self, is_last: bool) -> bool:
        """Returns whether the store could be reached."""

    def __enter__(self) -> Self:
        self._changed.set()
        self._thread.start()
        return self

    def add(self, record: TrialRecord) -> None:
        self._trials[record.trial_id] = record
        self._changed.set()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._closing.set()
        self._changed.set()
        self._thread.join(None if error_type is None else self._patience)

    def study(self) -> Study:
        """As it stands, without reading every trial again. The same object while nothing changes."""
        folder, trials = self._latest.folder, sorted(self._trials.copy().values(), key=lambda t: t.finished)
        if (study := Study(folder, trials, read_launches(folder), [])) != self._latest:
            self._latest = study
        return self._latest

    @contextmanager
    def _paced(self) -> Iterator[None]:
        """For the work that every refresh repeats on the whole study."""
        began = time.thread_time()
        yield
        self._cost = time.thread_time() - began

    def _follow(self) -> None:
        while self._changed.wait():
            self._changed.clear()
            is_last = self._closing.is_set()
            if not (is_reached := self._refresh(is_last)):
                self._changed.set()
            if is_last:
                return
            self._closing.wait(
                max(_SHORTEST_PAUSE if is_reached else _RETRY_PAUSE, _PAUSE_PER_COST * self._cost)
            )
