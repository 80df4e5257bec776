"""Which trial comes next. `Schedule` is a grid; `hqnn.sweep.scheduling.search.Search` adds a sampler."""

import itertools
import random
from collections import deque
from collections.abc import Iterable, Sequence

from hqnn.config.keys import PROBLEM_KEYS, SPLIT_KEYS
from hqnn.errors import UserError
from hqnn.results import TrialRecord
from hqnn.sweep.composing.space import MAX_CELLS, Cell, Grid, cells, count_cells
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.scheduling.planning import distinct
from hqnn.sweep.settings import SweepSettings


class Schedule:
    """Hands out each trial that lacks a result once.

    Attributes:
        preview: The trials known before the start: all of a grid's, a sample of a search's.
        records: The results of the trials asked for, whether stored earlier or made now.
        refusals: Why cells that a sampler drew could not be run.
    """

    plans_as_it_goes = False

    def __init__(self, preview: Sequence[PlannedTrial]) -> None:
        self.preview = preview
        self.records: dict[str, TrialRecord] = {}
        self.refusals: list[str] = []
        self.asked: dict[str, PlannedTrial] = {}  # by id, in order
        self._queue: deque[PlannedTrial] = deque()

    def add(self, trials: Iterable[PlannedTrial]) -> None:
        for trial in trials:
            if trial.trial_id not in self.asked:
                self.asked[trial.trial_id] = trial
                if trial.record:
                    self.records[trial.trial_id] = trial.record
                else:
                    self._queue.append(trial)

    def next(self) -> PlannedTrial | None:
        return self._queue.popleft() if self._queue else None

    def peek(self) -> PlannedTrial:
        """The trial that `next` would give, while any is queued."""
        return self._queue[0]

    def retry(self, trial: PlannedTrial) -> None:
        self.records.pop(trial.trial_id, None)
        self._queue.appendleft(trial)

    def finish(self, trial: PlannedTrial, record: TrialRecord) -> None:
        self.records[trial.trial_id] = record

    def queued(self) -> int:
        return len(self._queue)

    def remaining(self) -> int:
        """How many trials have not started, drawn or not."""
        return self.queued()

    def forecast(self) -> list[PlannedTrial]:
        """The trials that have not started, or stand-ins for them."""
        return list(self._queue)


def grid_schedule(planned: Iterable[Sequence[PlannedTrial]]) -> Schedule:
    trials = distinct(itertools.chain.from_iterable(planned))
    schedule = Schedule(trials)
    schedule.add(longest_first(trials))
    return schedule


def longest_first(trials: Iterable[PlannedTrial]) -> list[PlannedTrial]:
    """So that no worker is left alone with a long one at the end."""
    return sorted(trials, key=lambda trial: -trial.seconds)


def grid_cells(grids: Sequence[Grid], settings: SweepSettings) -> list[Cell]:
    """The cells of all grids, or a seeded choice of `n_trials` of them, each with all its seeds."""
    for axis in (axis for grid in grids for axis in grid.values() if axis.interval):
        raise UserError(
            f"{axis.name} is an interval, which a grid cannot list. Give its values, or search it with "
            "hydra/sweeper/sampler=tpe."
        )
    if (size := sum(count_cells(grid.values()) for grid in grids)) > MAX_CELLS:
        raise UserError(
            f"The grid has {size:,} cells, and the limit is {MAX_CELLS:,}. Narrow it, or search it with "
            "hydra/sweeper/sampler=tpe."
        )
    listed = [cell for grid in grids for cell in cells(grid.values())]
    if settings.n_trials is None:
        return listed
    repeats: dict[str, list[Cell]] = {}
    shared = {*settings.repeat_keys, *PROBLEM_KEYS, *SPLIT_KEYS}
    for cell in listed:
        setting = repr([item for item in cell.items() if item[0].lstrip("+") not in shared])
        repeats.setdefault(setting, []).append(cell)
    groups = list(repeats.values())
    # A shuffle's prefix, so that a larger budget keeps the cells of a smaller one.
    random.Random(settings.sampler.get("seed") or 0).shuffle(groups)
    return [cell for group in groups[: settings.n_trials] for cell in group]
