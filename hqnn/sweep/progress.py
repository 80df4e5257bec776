"""A running sweep's progress: a bar on a terminal, and an occasional line in a log."""

import logging
import time
from typing import Self

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from hqnn.results import TrialRecord
from hqnn.sweep.display import Display
from hqnn.sweep.messages import Trial
from hqnn.sweep.schedule import Schedule
from hqnn.sweep.settings import SweepSettings

_LOG_SECONDS = 5.0


class ProgressBar:
    """While it is entered, warnings are printed above it."""

    def __init__(self, display: Display, schedule: Schedule, settings: SweepSettings) -> None:
        self.say = display.say
        self.finished = 0
        self._display, self._schedule, self._settings = display, schedule, settings
        self._best, self._logged = 0.0, time.monotonic()
        self._shares: dict[str, float] = {}
        columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn(), TimeRemainingColumn()
        self._bar = Progress(
            *columns,
            console=display.console,
            transient=True,
            refresh_per_second=4,
            disable=not display.is_live,
        )
        total = None if settings.is_open_ended else sum(map(self._weight, schedule.forecast()))
        self._task = self._bar.add_task(self._status(), total=total)
        self._warnings = logging.Handler(logging.WARNING)
        self._warnings.emit = lambda record: self.say(record.getMessage())  # type: ignore[method-assign]

    def __enter__(self) -> Self:
        if self._display.is_live:
            logging.getLogger("hqnn").addHandler(self._warnings)
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()
        logging.getLogger("hqnn").removeHandler(self._warnings)

    def advance_within(self, trial: Trial, epoch: int) -> None:
        self._move(trial, min(epoch / trial.config.trainer.epochs, 0.99))

    def advance(self, trial: Trial, record: TrialRecord) -> None:
        self.finished += 1
        if record.state == "failed":
            self.say(f"Trial {self._display.name(record)} failed: {record.error}")
        elif not trial.is_control:
            self._best = max(self._best, record.metrics["val_accuracy"])
        self._move(trial, 1.0)
        del self._shares[trial.trial_id]
        if not self._display.is_live and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            self.say(self._status())

    def _move(self, trial: Trial, share: float) -> None:
        gained = share - self._shares.get(trial.trial_id, 0.0)
        self._shares[trial.trial_id] = share
        self._bar.update(self._task, advance=gained * self._weight(trial), description=self._status())

    def _weight(self, trial: Trial) -> float:
        """A grid starts with its long trials, so the bar counts estimated time and not trials."""
        return trial.seconds + 0.01 if self._settings.is_grid else float(not trial.is_control)

    def _status(self) -> str:
        running = len(self._schedule.asked) - len(self._schedule.records) - self._schedule.queued()
        total = self.finished + running + self._schedule.remaining()
        count = str(self.finished) if self._settings.is_open_ended else f"{self.finished}/{total}"
        return f"{count} trials" + (f", best val {self._best:.3f}" if self._best else "")
