"""What a sweep prints: its progress, its dry run and its closing tables."""

import logging
import math
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import stdev
from typing import Any

from rich import box, filesize
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Table

from hqnn.results import TrialRecord, trial_dir
from hqnn.sweep.messages import Trial
from hqnn.sweep.ranking import Setting, pareto_front, rank
from hqnn.sweep.resources import Allocation
from hqnn.sweep.schedule import Schedule
from hqnn.sweep.settings import SweepSettings
from hqnn.sweep.space import describe, show

_BEST_SHOWN = 10
_FAILURES_SHOWN = 5
_LOG_SECONDS = 5.0


class Display:
    """`keys` are the swept ones. Users' text is never read as markup."""

    def __init__(self, study_dir: Path, keys: Sequence[str], settings: SweepSettings) -> None:
        self._study_dir, self._keys, self._settings = study_dir, list(keys), settings
        self._console = Console(markup=False, highlight=False, emoji=False)
        if not (self._console.is_terminal or self._console.is_jupyter):
            self._console.width = 250  # a log has no edge to wrap at

    def say(self, text: str = "") -> None:
        self._console.print(text, soft_wrap=True)

    def announce(self, schedule: Schedule, allocation: Allocation) -> None:
        work = f"{_count(schedule.remaining(), 'trial')} to run"
        if self._settings.is_open_ended:
            work = f"searching for {_duration(self._settings.timeout or 0)}"
        line = f"Study {self._study_dir.name}: {work}"
        if schedule.records:
            line += f", {len(schedule.records)} already done"
        if allocation.workers:
            line += (
                f"; {_count(allocation.workers, 'worker')} with {_count(allocation.threads, 'thread')} each"
            )
        self.say(f"{line}.")

    def dry_run(self, schedule: Schedule, allocation: Allocation) -> None:
        if self._settings.is_grid:
            trials = schedule.preview
            keys = self._columns([trial.params for trial in trials])
            rows = (
                [
                    t.trial_id,
                    *_cells(t.params, keys),
                    "done" if t.record else "to run",
                    *_cost(t.seconds, t.bytes),
                ]
                for t in trials
            )
            self._table(None, ["trial", *keys, "state", "time", "memory"], rows)
        else:
            self.say("The sampler picks each trial as it goes. The estimate is from the ends of its ranges.")
        self.announce(schedule, allocation)
        seconds, memory = _cost(min(allocation.seconds, self._settings.timeout or math.inf), allocation.bytes)
        self.say(f"Estimated time {seconds}, memory {memory}. Dry run: nothing was trained or written.")

    @contextmanager
    def progress(self, schedule: Schedule) -> Iterator[None]:
        """A bar on a terminal and an occasional line in a log, with warnings printed above it."""
        self._schedule, self._finished, self._best, self._logged = schedule, 0, 0.0, time.monotonic()
        self._shares: dict[str, float] = {}
        # A grid starts with its long trials, so the bar counts estimated time and not trials.
        total = sum(map(self._weight, schedule.forecast()))
        columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn(), TimeRemainingColumn()
        is_live = self._console.is_terminal or self._console.is_jupyter
        self._bar = Progress(
            *columns, console=self._console, transient=True, refresh_per_second=4, disable=not is_live
        )
        self._task = self._bar.add_task(self._status(), total=None if self._settings.is_open_ended else total)
        handler = logging.Handler(logging.WARNING)
        handler.emit = lambda record: self.say(record.getMessage())  # type: ignore[method-assign]
        if is_live:
            logging.getLogger("hqnn").addHandler(handler)
        try:
            with self._bar:
                yield
        finally:
            logging.getLogger("hqnn").removeHandler(handler)

    def advance_within(self, trial: Trial, epoch: int) -> None:
        self._move_bar(trial, min(epoch / trial.config.trainer.epochs, 0.99))

    def _move_bar(self, trial: Trial, share: float) -> None:
        gained = share - self._shares.get(trial.trial_id, 0.0)
        self._shares[trial.trial_id] = share
        self._bar.update(self._task, advance=gained * self._weight(trial), description=self._status())

    def advance(self, trial: Trial, record: TrialRecord) -> None:
        self._finished += 1
        if record.state == "failed":
            self.say(f"Trial {self._name(record)} failed: {record.error}")
        elif not trial.is_control:
            self._best = max(self._best, record.metrics["val_accuracy"])
        self._move_bar(trial, 1.0)
        del self._shares[trial.trial_id]
        if self._bar.disable and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged = time.monotonic()
            self.say(self._status())

    def conclude(self, schedule: Schedule, seconds: float) -> None:
        records = list(schedule.records.values())
        ranked = rank(records, self._settings.mean_over)
        cells = [setting for setting in ranked if not setting.is_control] or ranked
        if len(self._settings.objective) > 1 and cells:
            title = f"Pareto front of {' and '.join(self._settings.objective)}"
            self._results(title, pareto_front(cells, self._settings.objective), cells)
        elif cells:
            self._results(
                "Best by validation accuracy" if cells[1:] else "Result", cells[:_BEST_SHOWN], cells
            )
        if cells is not ranked:  # the best of each kind of control
            kinds = {_kind(s): s for s in reversed(ranked) if s.is_control}
            controls = list(reversed(kinds.values()))
            self._results("Controls", sorted(controls, key=ranked.index), controls)

        states = Counter(record.state for record in records)
        counts = ", ".join(
            f"{states[state]} {state}" for state in ("complete", "pruned", "failed") if states[state]
        )
        self.say(f"Trials: {counts or 'none'}; {self._finished} ran now, in {_duration(seconds)}.")
        if schedule.remaining():
            self.say("The time budget is spent. The same command goes on from here.")
        if schedule.refusals:
            self.say(f"{_count(len(schedule.refusals), 'drawn cell')} could not run: {schedule.refusals[0]}")
        failed = [record for record in records if record.state == "failed"]
        for reason, count in Counter(record.error for record in failed).most_common(_FAILURES_SHOWN):
            self.say(f"  {count} failed: {reason}")
        if failed:
            self.say("The same command retries the failed trials.")
        if cells and len(cells[0].trials) == 1:
            self.say(f"  Best trial  {trial_dir(self._study_dir, cells[0].trials[0].trial_id)}")

    def point_onward(self, stores: Mapping[str, str]) -> None:
        output_dir = self._study_dir.parent
        self.say(f"  Table       {self._study_dir / 'results.csv'}")
        for name, address in stores.items():
            self.say(f"  {name:<12}{address}")
        self.say(f"  Report      hqnn report {shlex.quote(str(self._study_dir))}")
        folder = "" if output_dir == Path("outputs") else f" {shlex.quote(str(output_dir))}"
        self.say(f"  Browse      hqnn ui{folder}")

    def _results(self, title: str, shown: Sequence[Setting], among: Sequence[Setting]) -> None:
        if not shown:
            return
        is_mean = any(len(setting.trials) > 1 for setting in shown)
        keys = self._columns([setting.trials[0].params for setting in among])
        keys = [key for key in keys if not (is_mean and key in self._settings.mean_over)]
        rows = (
            [
                *_cells(setting.trials[0].params, keys),
                _accuracy(setting.values("val_accuracy")),
                _accuracy(setting.values("test_accuracy")),
                f"{setting.mean('train_seconds'):.2f}",
                f"{setting.mean('circuit_executions'):,.0f}",
                str(len(setting.trials)) if is_mean else setting.trials[0].trial_id,
            ]
            for setting in shown
        )
        self._table(
            title, [*keys, "val", "test", "seconds", "executions", "runs" if is_mean else "trial"], rows
        )

    def _columns(self, all_params: Sequence[Mapping[str, Any]]) -> list[str]:
        kinds = [key for key in ("model", "control") if len({params.get(key) for params in all_params}) > 1]
        keys = dict.fromkeys([*kinds, *self._keys])
        return [key for key in keys if any(params.get(key) is not None for params in all_params)]

    def _table(self, title: str | None, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(
            title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
        )
        for header in headers:
            table.add_column(header, overflow="fold")
        for row in rows:
            table.add_row(*row)
        self._console.print(table)

    def _weight(self, trial: Trial) -> float:
        return trial.seconds + 0.01 if self._settings.is_grid else float(not trial.is_control)

    def _status(self) -> str:
        running = len(self._schedule.asked) - len(self._schedule.records) - self._schedule.queued()
        total = self._finished + running + self._schedule.remaining()
        count = str(self._finished) if self._settings.is_open_ended else f"{self._finished}/{total}"
        return f"{count} trials" + (f", best val {self._best:.3f}" if self._best else "")

    def _name(self, record: TrialRecord) -> str:
        where = describe(record.params, self._keys)
        return f"{record.trial_id} ({where})" if where else record.trial_id


def _kind(setting: Setting) -> tuple[object, object]:
    return setting.trials[0].params.get("model"), setting.trials[0].params.get("control")


def _cells(params: Mapping[str, Any], keys: Sequence[str]) -> list[str]:
    return ["" if params.get(key) is None else show(params[key]) for key in keys]


def _accuracy(values: Sequence[float]) -> str:
    mean = sum(values) / len(values)
    return f"{mean:.3f} ± {stdev(values):.3f}" if len(values) > 1 else f"{mean:.3f}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _cost(seconds: float, size: int) -> tuple[str, str]:
    return _duration(seconds), filesize.decimal(size)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
