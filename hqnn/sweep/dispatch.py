"""The loop of a sweep: a worker gets more trials the moment it has none, several if they are quick."""

import errno
import os
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from hqnn.config.data import ALL_FOLDS
from hqnn.config.portable import portable_keys, within_project
from hqnn.config.user_files import ChangedError
from hqnn.results import TrialRecord, read_trial, trial_dir, write_trial
from hqnn.results.compact import Compactor
from hqnn.results.files import StorageError
from hqnn.sweep.running.inline import InlineWorker
from hqnn.sweep.running.messages import Call, Decision, Failed, Lost, PlannedTrial, Returned, Scores
from hqnn.sweep.running.workers import Worker, wait_for_any
from hqnn.sweep.scheduling.pruning import Pruning
from hqnn.sweep.scheduling.schedule import Schedule
from hqnn.sweep.settings import SweepSettings
from hqnn.sweep.showing.progress import ProgressBar

# Jobs lost in a row without the trial finishing a new epoch. Then the trial itself is the likely cause.
_MAX_LOSSES = 3
_MOST_AT_ONCE = 64
_LEAST_SLOWNESS = 0.5  # replies that are read together seem to have taken no time


@dataclass
class _Work:
    """A worker's trials. It began the first at `started`."""

    trials: deque[PlannedTrial]
    started: float = field(default_factory=time.time)


@dataclass
class Dispatcher:
    """`on_start` gets each trial as it begins, `on_result` its record, and `on_finish` that compacted."""

    schedule: Schedule
    workers: list[Worker]
    study_dir: Path
    threads: int
    settings: SweepSettings
    pruning: Pruning | None
    on_start: Callable[[PlannedTrial], None]
    on_result: Callable[[TrialRecord], None]
    on_finish: Callable[[TrialRecord], None]
    progress: ProgressBar
    _busy: dict[Worker, _Work] = field(default_factory=dict)
    _losses: Counter[str] = field(default_factory=Counter)
    _reached: dict[str, int] = field(default_factory=dict)
    _deadline: float | None = None
    _slowness: float | None = None  # the latest trials' time, over their estimates
    _compact: Compactor = field(default_factory=Compactor)

    def run(self) -> None:
        for inline in (worker for worker in self.workers if isinstance(worker, InlineWorker)):
            inline.on_epochs = partial(self._handle, inline)
        while self._busy or self._has_work():
            for worker in list(self.workers):
                for message in worker.receive():
                    self._handle(worker, message)
                if worker not in self._busy:
                    self._employ(worker)
            if self._busy or self._has_work():
                wait_for_any(self.workers)

    def _has_work(self) -> bool:
        return self.schedule.remaining() > 0 and (self._deadline is None or time.monotonic() < self._deadline)

    def _employ(self, worker: Worker) -> None:
        if worker.is_ready and self._has_work() and (trial := self.schedule.next()):
            if self._deadline is None and self.settings.timeout:  # the queue's wait is not ours to spend
                self._deadline = time.monotonic() + self.settings.timeout
            trials = [trial, *self._company(trial, worker.seconds_at_once)]
            self.on_start(trial)
            self._busy[worker] = _Work(deque(trials))
            worker.send(tuple(map(self._call, trials)))
        elif not self._has_work():  # an idle job would hold its share of the cluster
            self.workers.remove(worker)
            worker.close()

    def _company(self, first: PlannedTrial, seconds: float) -> list[PlannedTrial]:
        """The queued trials that fit into `seconds` with it, leaving enough for the other workers."""
        if self._slowness is None or not first.is_predictable:
            return []
        left, taken = seconds / self._slowness - first.seconds, []
        for _ in range(min(_MOST_AT_ONCE - 1, self.schedule.queued() // (2 * len(self.workers)))):
            trial = self.schedule.peek()
            if not trial.is_predictable or (left := left - trial.seconds) < 0:
                break
            taken.append(trial)
            self.schedule.next()
        return taken

    def _call(self, trial: PlannedTrial) -> Call:
        arguments = (trial, self.study_dir, self.threads, self._may_prune(trial))
        return Call("train", arguments, self.settings.trial_timeout)

    def _may_prune(self, trial: PlannedTrial) -> bool:
        return (
            self.pruning is not None
            and trial.config.control == "none"
            and trial.config.data.fold != ALL_FOLDS
        )

    def _handle(self, worker: Worker, message: Any) -> None:
        if worker not in self._busy:
            return
        work = self._busy[worker]
        trial, started = work.trials[0], work.started
        if isinstance(message, Scores):
            latest = max(message.by_epoch)
            if latest > self._reached.get(trial.trial_id, 0):  # a model may have had to start again
                self._reached[trial.trial_id] = latest
                self._losses.pop(trial.trial_id, None)
            self.progress.advance_within(trial, latest)
            if self.pruning and self._may_prune(trial):
                worker.send(Decision(trial.trial_id, self.pruning.last_epoch(trial, message.by_epoch)))
            return
        work.trials.popleft()
        work.started = time.time()
        if isinstance(message, Lost) or not work.trials:
            del self._busy[worker]
        if isinstance(message, Lost):
            for waiting in reversed(work.trials):
                self.schedule.retry(waiting)
            self._losses[trial.trial_id] += 1
            if self._losses[trial.trial_id] < _MAX_LOSSES:
                self.progress.say(f"Trial {trial.trial_id} goes on in another job: {message.reason}.")
                self.schedule.retry(trial)
                return
            message = Failed(
                f"{_MAX_LOSSES} jobs ended before it finished a new epoch (the last: {message.reason}); "
                "raise hydra.launcher.timeout_min or mem_gb"
            )
        record = (
            message.value if isinstance(message, Returned) else self._record_failure(trial, started, message)
        )
        self._reached.pop(trial.trial_id, None)
        if isinstance(message, Returned) and trial.is_predictable:
            slowness = max((work.started - started) / trial.seconds, _LEAST_SLOWNESS)
            self._slowness = ((self._slowness or slowness) + slowness) / 2
        self.on_result(record)
        record = self._compact(record)
        self.schedule.finish(trial, record)
        if self.pruning and self._may_prune(trial):
            for parted in self.pruning.finish(trial, record):
                self.schedule.retry(parted)
        self.progress.advance(trial, record)
        self.on_finish(record)
        if work.trials:
            self.on_start(work.trials[0])

    def _record_failure(self, trial: PlannedTrial, started: float, failure: Failed) -> TrialRecord:
        if isinstance(failure.refusal, StorageError | ChangedError):  # no fault of this trial alone
            raise failure.refusal
        if os.strerror(errno.ENOSPC) in failure.reason:
            raise StorageError(
                f"{failure.reason}. Finished trials are safe: free some space and run this again."
            )
        record = TrialRecord(
            trial.trial_id,
            "failed",
            portable_keys(asdict(trial.config)),
            trial.params,
            fingerprints=trial.fingerprints,
            error=within_project(failure.reason),
            started=started,
        )
        files = {"traceback.txt": within_project(failure.traceback)} if failure.traceback else {}
        write_trial(self.study_dir, record, files=files)
        # A complete folder stays: its worker died just after writing it, or only a later evaluation failed.
        stored = read_trial(trial_dir(self.study_dir, trial.trial_id))
        return stored if stored.finished >= started else replace(record, metrics=stored.metrics)
