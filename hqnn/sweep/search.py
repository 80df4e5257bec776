"""An adaptive sweep: the sampler draws a cell whenever a worker is free.

Every cell drawn is noted in the study's folder before it runs. The same command replays those cells,
which finds their results or trains them, and then draws on.
"""

import itertools
import json
import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import optuna

from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.results import TrialRecord
from hqnn.results.files import writing
from hqnn.results.record import FORMAT_VERSION
from hqnn.sweep.messages import Trial
from hqnn.sweep.planning import Planner, distinct
from hqnn.sweep.sampling import Point, Proposer
from hqnn.sweep.schedule import Schedule
from hqnn.sweep.settings import DEFAULT_SEARCH_TRIALS, SweepSettings
from hqnn.sweep.space import MAX_CELLS, Axis, Cell, Grid, cells, count_cells

# Draws in a row that are refused, or differ only in keys that cannot matter, before the search ends.
_MAX_BARREN_DRAWS = 100


class Search(Schedule):
    def __init__(self, grid: Grid, settings: SweepSettings, planner: Planner) -> None:
        searched = [axis for axis in grid.values() if _is_searched(axis, settings)]
        if not searched:
            raise UserError(
                f"hydra/sweeper/sampler={settings.sampler_name} has nothing to search: give a key other than "
                f"{' and '.join(settings.mean_over)} several values, such as 'layers=range(2,7)'."
            )
        shared = [axis for axis in grid.values() if axis not in searched]
        if count_cells(shared) > MAX_CELLS:
            raise UserError(f"The keys of hydra.sweeper.mean_over span more than {MAX_CELLS:,} trials.")
        self._repeats = list(cells(shared))
        self._planner, self._objective = planner, settings.objective
        self._journal = planner.study_dir / "searches" / f"{_signature(grid, settings)}.jsonl"
        self._history = deque(_read_points(self._journal))
        sampler = settings.sampler
        if sampler.get("seed") is not None:  # or a resumed search would draw its first cells again
            sampler = sampler | {"seed": sampler["seed"] + 1000 * len(self._history)}
        self._proposer = Proposer(searched, sampler, settings.objective)
        self._cells_left = int(min(settings.n_trials or _default_budget(settings), self._proposer.size))
        self._drawn: set[tuple[str, ...]] = set()
        self._open: list[tuple[optuna.Trial, tuple[str, ...]]] = []

        probes = [self._repeats[0] | probe for probe in _probes(searched)]
        probes += [repeat | first_cell(searched) for repeat in self._repeats[1:]]
        super().__init__(distinct(itertools.chain.from_iterable(planner.plan(probes))))
        while self._history and self._cells_left:
            self._take(self._proposer.adopt(self._history.popleft()))

    def next(self) -> Trial | None:
        barren = 0
        while not self._queue and self._cells_left:
            if barren == _MAX_BARREN_DRAWS or (asked := self._proposer.propose()) is None:
                self._cells_left = 0
                break
            _note_point(self._journal, asked.params)
            barren = 0 if self._take(asked) else barren + 1
        return super().next()

    def finish(self, trial: Trial, record: TrialRecord) -> None:
        super().finish(trial, record)
        self._report()

    def remaining(self) -> int:
        return len(self._queue) + self._cells_left * len(self._repeats)

    def forecast(self) -> list[Trial]:
        stand_ins = itertools.cycle([trial for trial in self.preview if not trial.is_control] or self.preview)
        count = min(self._cells_left * len(self._repeats), MAX_CELLS)
        return [*self._queue, *itertools.islice(stand_ins, count)]

    def _take(self, asked: optuna.Trial) -> bool:
        """Queue a point's trials. Returns whether it was a new cell, which counts against the budget."""
        cell = self._proposer.cell(asked.params)
        try:
            planned = self._planner.plan([repeat | cell for repeat in self._repeats])
        except UserError as error:
            logging.getLogger(__name__).warning("A drawn cell cannot run: %s", error)
            self.refusals.append(str(error))
            self._proposer.report(asked, None)
            return False
        self.add(itertools.chain.from_iterable(planned))
        trial_ids = tuple(trials[0].trial_id for trials in planned)
        self._open.append((asked, trial_ids))
        self._report()
        if trial_ids in self._drawn:
            return False
        self._drawn.add(trial_ids)
        self._cells_left -= 1
        return True

    def _report(self) -> None:
        """Tell the sampler of each point whose trials have all ended. A pruned one counts as it stood."""
        for point in list(self._open):
            asked, trial_ids = point
            if all(trial_id in self.records for trial_id in trial_ids):
                self._open.remove(point)
                self._proposer.report(asked, _means([self.records[i] for i in trial_ids], self._objective))


def first_cell(axes: Sequence[Axis]) -> Cell:
    return {axis.key: _extremes(axis)[0] for axis in axes}


def _default_budget(settings: SweepSettings) -> int:
    return MAX_CELLS if settings.is_open_ended else DEFAULT_SEARCH_TRIALS


def _is_searched(axis: Axis, settings: SweepSettings) -> bool:
    return axis.is_swept and (axis.interval is not None or axis.name not in settings.mean_over)


def _extremes(axis: Axis) -> Sequence[object]:
    if isinstance(axis.values, range) and len(axis.values) > 32:
        return axis.values[0], axis.values[-1]
    return axis.interval or axis.values


def _probes(axes: Sequence[Axis]) -> list[Cell]:
    """Each choice and each end of a range once, and all the last ones together: what a typo would break."""
    first = first_cell(axes)
    varied = [first | {axis.key: value} for axis in axes for value in _extremes(axis)[1:]]
    return [first, *varied, {axis.key: _extremes(axis)[-1] for axis in axes}]


def _means(records: Sequence[TrialRecord], objective: Sequence[str]) -> list[float] | None:
    if any(record.state == "failed" for record in records):
        return None
    return [fmean(record.metrics[name] for record in records) for name in objective]


def _signature(grid: Grid, settings: SweepSettings) -> str:
    """Names a search. Its budget and workers are left out, so that they can be raised."""
    axes = [grid[name] for name in sorted(grid) if name not in ("study", "output_dir")]
    described = [[axis.key, axis.values, axis.interval, axis.log] for axis in axes]
    return digest([described, settings.sampler, settings.objective])


def _note_point(journal: Path, point: Point) -> None:
    with writing(journal):
        journal.parent.mkdir(exist_ok=True)
        with journal.open("a") as file:  # the newline comes first, to end a line that a crash tore
            file.write("\n" + json.dumps({"format_version": FORMAT_VERSION, "point": point}))


def _read_points(journal: Path) -> list[Point]:
    points = []
    for line in journal.read_bytes().splitlines() if journal.exists() else ():
        with suppress(ValueError, KeyError, TypeError):
            points.append(json.loads(line)["point"])
    return points
