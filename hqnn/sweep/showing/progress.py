"""A running sweep's progress: a bar on a terminal, and an occasional line in a log."""

import logging
import time
from typing import Self

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from hqnn.results import TrialRecord
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.scheduling.schedule import Schedule
from hqnn.sweep.settings import SweepSettings
from hqnn.sweep.showing.display import Display

_LOG_SECONDS = 5.0
_USUAL_EPOCHS = 40  # where a trial that trains to convergence shows as half done


class ProgressBar:
    """While it is entered, warnings are printed above it."""

    def __init__(
        self, display: Display, schedule: Schedule, settings: SweepSettings, is_inline: bool
    ) -> None:
        self.say = display.say
        self.finished, self._is_inline = 0, is_inline
        self._display, self._schedule, self._settings = display, schedule, settings
        self._logged = time.monotonic()
        self._shares: dict[str, float] = {}
        columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn(), TimeRemainingColumn()
        self._bar = Progress(
            *columns,
            console=display.console,
            transient=True,
            refresh_per_second=4,
            disable=not display.is_live or is_inline,  # it would draw over a debugger's prompt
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

    def advance_within(self, trial: PlannedTrial, epoch: int) -> None:
        epochs = trial.config.trainer.epochs
        self._move(trial, min(epoch / (epochs or epoch + _USUAL_EPOCHS), 0.99))
        if self._is_inline:
            self._log(f", epoch {epoch}")

    def advance(self, trial: PlannedTrial, record: TrialRecord) -> None:
        self.finished += 1
        if record.state == "failed":
            self.say(f"Trial {self._display.name(record)} failed: {record.error}")
        self._move(trial, 1.0)
        del self._shares[trial.trial_id]
        self._log()

    def _log(self, detail: str = "") -> None:
        if self._bar.disable and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            self.say(self._status() + detail)

    def _move(self, trial: PlannedTrial, share: float) -> None:
        gained = share - self._shares.get(trial.trial_id, 0.0)
        self._shares[trial.trial_id] = share
        self._bar.update(self._task, advance=gained * self._weight(trial), description=self._status())

    def _weight(self, trial: PlannedTrial) -> float:
        """A grid starts with its long trials, so the bar counts estimated time and not trials."""
        return trial.seconds + 0.01 if self._settings.is_grid else float(not trial.is_added)

    def _status(self) -> str:
        running = len(self._schedule.asked) - len(self._schedule.records) - self._schedule.queued()
        total = self.finished + running + self._schedule.remaining()
        count = str(self.finished) if self._settings.is_open_ended else f"{self.finished}/{total}"
        return f"{count} trials"
