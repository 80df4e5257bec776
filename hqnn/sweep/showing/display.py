"""What a sweep prints before and after: its plan, its dry run, and how it ended."""

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box, filesize
from rich.console import Console
from rich.table import Table

from hqnn.results import TrialRecord
from hqnn.results.ownership import own_path
from hqnn.results.table import RESULTS_FILE
from hqnn.sweep.composing.space import describe
from hqnn.sweep.scheduling.resources import Allocation
from hqnn.sweep.scheduling.schedule import Schedule
from hqnn.sweep.settings import SweepSettings
from hqnn.wording import count, duration, show

_FAILURES_SHOWN = 5


class Display:
    """`keys` are the swept ones. Users' text is never read as markup."""

    def __init__(self, study_dir: Path, keys: Sequence[str], settings: SweepSettings) -> None:
        self._study_dir, self._keys, self._settings = study_dir, list(keys), settings
        self.console = Console(markup=False, highlight=False, emoji=False)
        self.is_live = self.console.is_terminal or self.console.is_jupyter
        if not self.is_live:
            self.console.width = 250  # a log has no edge to wrap at

    def say(self, text: str = "") -> None:
        self.console.print(text, soft_wrap=True)

    def name(self, record: TrialRecord) -> str:
        where = describe(record.params, self._keys)
        return f"{record.trial_id} ({where})" if where else record.trial_id

    def announce(self, schedule: Schedule, allocation: Allocation) -> None:
        work = f"{count(schedule.remaining(), 'trial')} to run"
        if self._settings.is_open_ended:
            work = f"searching for {duration(self._settings.timeout or 0)}"
        line = f"Study {self._study_dir.name}: {work}"
        if schedule.records:
            line += f", {len(schedule.records)} already done"
        if allocation.workers:
            line += f"; {count(allocation.workers, 'worker')} with {count(allocation.threads, 'thread')} each"
        self.say(f"{line}.")

    def dry_run(self, schedule: Schedule, allocation: Allocation, slowness: float) -> None:
        """`slowness` is this machine's, against the estimates."""
        if self._settings.is_grid:
            trials = schedule.preview
            keys = self.columns([trial.params for trial in trials], [*self._keys, "data.fold"])
            rows = (
                [
                    t.trial_id,
                    *key_cells(t.params, keys),
                    "done" if t.record else "to run",
                    *_cost(slowness * t.seconds, t.bytes),
                ]
                for t in trials
            )
            self.table(None, ["trial", *keys, "state", "time", "memory"], rows)
        else:
            self.say("The sampler picks each trial as it goes. The estimate is from the ends of its ranges.")
        self.announce(schedule, allocation)
        seconds, memory = _cost(
            min(slowness * allocation.seconds, self._settings.timeout or math.inf), allocation.bytes
        )
        self.say(f"Estimated time {seconds}, memory {memory}. Dry run: nothing was trained or written.")

    def conclude(self, schedule: Schedule, ran: int, seconds: float) -> None:
        records = list(schedule.records.values())
        states = Counter(record.state for record in records)
        counts = ", ".join(
            f"{states[state]} {state}" for state in ("complete", "pruned", "failed") if states[state]
        )
        self.say(f"Trials: {counts or 'none'}; {ran} ran now, in {duration(seconds)}.")
        if schedule.remaining():
            self.say("The time budget is spent. The same command goes on from here.")
        if schedule.refusals:
            self.say(f"{count(len(schedule.refusals), 'drawn cell')} could not run: {schedule.refusals[0]}")
        failed = [record for record in records if record.state == "failed"]
        for reason, trials in Counter(record.error for record in failed).most_common(_FAILURES_SHOWN):
            self.say(f"  {trials} failed: {reason}")
        if failed:
            self.say("The same command retries the failed trials.")
        if unconverged := sum(record.is_unconverged for record in records):
            self.say(
                f"{count(unconverged, 'trial')} stopped at a cap while still improving. "
                "trainer.max_epochs raises a network's."
            )

    def point_onward(self, stores: Mapping[str, str]) -> None:
        output_dir = self._study_dir.parent
        self.say(f"  Table       {own_path(self._study_dir / RESULTS_FILE)}")
        for name, address in stores.items():
            self.say(f"  {name:<12}{address}")
        self.say(f"  Report      hqnn report {shlex.quote(str(self._study_dir))}")
        folder = "" if output_dir == Path("outputs") else f" {shlex.quote(str(output_dir))}"
        self.say(f"  Browse      hqnn ui{folder}")

    def columns(self, all_params: Sequence[Mapping[str, Any]], varied: Sequence[str]) -> list[str]:
        kinds = [key for key in ("model", "control") if len({params.get(key) for params in all_params}) > 1]
        keys = dict.fromkeys([*kinds, *varied])
        return [key for key in keys if any(params.get(key) is not None for params in all_params)]

    def table(self, title: str | None, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        table = Table(
            title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
        )
        for header in headers:
            table.add_column(header, overflow="fold")
        for row in rows:
            table.add_row(*row)
        self.console.print(table)


def key_cells(params: Mapping[str, Any], keys: Sequence[str]) -> list[str]:
    return ["" if params.get(key) is None else show(params[key]) for key in keys]


def _cost(seconds: float, size: int) -> tuple[str, str]:
    return duration(seconds), filesize.decimal(size)
