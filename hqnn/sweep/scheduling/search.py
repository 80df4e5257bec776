"""An adaptive sweep: a sampler draws a cell whenever a worker is free.

Each problem and each split has a sampler of its own, since one split's validation rows are another's test
rows. Every cell drawn is noted in the study's folder before it runs. The same command replays those cells,
which finds their results or trains them, and then draws on.
"""

import itertools
import json
import logging
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import optuna

from hqnn.analysis.objectives import Direction, objectives
from hqnn.analysis.selection import grouped
from hqnn.config.keys import PROBLEM_KEYS, SPLIT_KEYS
from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.results import TrialRecord
from hqnn.results.files import writing
from hqnn.results.record import FORMAT_VERSION
from hqnn.sweep.composing.space import MAX_CELLS, Axis, Cell, Grid, cells, count_cells
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.scheduling.planning import Planner, distinct
from hqnn.sweep.scheduling.sampling import Point, Proposer
from hqnn.sweep.scheduling.schedule import Schedule
from hqnn.sweep.settings import DEFAULT_SEARCH_TRIALS, SweepSettings

# Draws in a row that are refused, or differ only in keys that cannot matter, before a search ends.
_MAX_BARREN_DRAWS = 100
_NEVER_SEARCHED = (*PROBLEM_KEYS, *SPLIT_KEYS, "data.fold")

Planning = Callable[[Sequence[Cell]], list[PlannedTrial]]


class Search(Schedule):
    plans_as_it_goes = True

    def __init__(self, grid: Grid, settings: SweepSettings, planner: Planner) -> None:
        repeated = {*settings.mean_over, *planner.evaluation_keys}
        searched = [axis for axis in grid.values() if _is_searched(axis, repeated)]
        if not searched:
            raise UserError(
                f"hydra/sweeper/sampler={settings.sampler_name} has nothing to search: give a key other than "
                "the seeds and the data set several values, such as 'layers=range(2,7)'."
            )
        shared = [axis for axis in grid.values() if axis not in searched]
        if count_cells(shared) > MAX_CELLS:
            raise UserError(f"The keys that are not searched span more than {MAX_CELLS:,} trials.")
        budget = settings.n_trials or (MAX_CELLS if settings.is_open_ended else DEFAULT_SEARCH_TRIALS)
        budget = int(min(budget, count_cells(searched)))

        def plan(cells: Sequence[Cell]) -> list[PlannedTrial]:
            return list(itertools.chain.from_iterable(planner.plan(cells, rivals=budget)))

        repeats = list(cells(shared))
        # First, because a function of `__main__` among the choices decides where all trials are checked.
        probed = plan([repeats[0] | probe for probe in (first_cell(searched), *_probes(searched))])
        firsts = planner.plan([repeat | first_cell(searched) for repeat in repeats], rivals=budget)
        super().__init__(distinct(itertools.chain(*firsts, probed)))

        splits = grouped(zip(repeats, firsts, strict=True), lambda pair: pair[1][0].split)
        self._lines = []
        for pairs in splits.values():
            own = [repeat for repeat, _ in pairs]
            asked = distinct(t for _, trials in pairs for t in trials if not t.is_added)
            goals = objectives(settings.objective, asked[0].metric)
            place = {axis.key: own[0][axis.key] for axis in shared if axis.is_swept}
            name = _signature(grid, settings, [*goals, place] if len(splits) > 1 else [*goals])
            journal = planner.study_dir / "searches" / f"{name}.jsonl"
            self._lines.append(_Line(self, plan, own, len(asked), journal, searched, settings, goals, budget))

    def next(self) -> PlannedTrial | None:
        while not self._queue and (line := max(self._lines, key=lambda line: line.cells_left)).cells_left:
            line.draw()
        return super().next()

    def finish(self, trial: PlannedTrial, record: TrialRecord) -> None:
        super().finish(trial, record)
        for line in self._lines:
            line.report()

    def remaining(self) -> int:
        return len(self._queue) + self._undrawn()

    def forecast(self) -> list[PlannedTrial]:
        stand_ins = itertools.cycle([trial for trial in self.preview if not trial.is_added])
        return [*self._queue, *itertools.islice(stand_ins, min(self._undrawn(), MAX_CELLS))]

    def _undrawn(self) -> int:
        return sum(line.cells_left * line.trials_per_cell for line in self._lines)


class _Line:
    """One sampler's cells, on one split. Each runs with all of `repeats` and counts by their mean."""

    def __init__(
        self,
        schedule: Schedule,
        plan: Planning,
        repeats: list[Cell],
        trials_per_cell: int,
        journal: Path,
        axes: Sequence[Axis],
        settings: SweepSettings,
        goals: dict[str, Direction],
        budget: int,
    ) -> None:
        self._schedule, self._plan, self._repeats, self._journal = schedule, plan, repeats, journal
        self._goals, self.trials_per_cell, self.cells_left = goals, trials_per_cell, budget
        history, sampler = _read_points(journal), settings.sampler
        if sampler.get("seed") is not None:  # or a resumed search would draw its first cells again
            sampler = sampler | {"seed": sampler["seed"] + 1000 * len(history)}
        self._proposer = Proposer(axes, sampler, list(goals.values()))
        self._drawn: set[tuple[str, ...]] = set()
        self._open: list[tuple[optuna.Trial, tuple[str, ...]]] = []
        for point in history:
            if self.cells_left:
                self._take(self._proposer.adopt(point))

    def draw(self) -> None:
        """Queue one new cell, or end this line if none can be found."""
        for _ in range(_MAX_BARREN_DRAWS):
            if (asked := self._proposer.propose()) is None:
                break
            _note_point(self._journal, asked.params)
            if self._take(asked):
                return
        self.cells_left = 0

    def report(self) -> None:
        """Tell the sampler of each point whose trials have all ended. A pruned one counts as it stood."""
        records = self._schedule.records
        for point in list(self._open):
            asked, trial_ids = point
            if all(trial_id in records for trial_id in trial_ids):
                self._open.remove(point)
                self._proposer.report(asked, _means([records[i] for i in trial_ids], self._goals))

    def _take(self, asked: optuna.Trial) -> bool:
        """Queue a point's trials. Returns whether it was a new cell, which counts against the budget."""
        cell = self._proposer.cell(asked.params)
        try:
            planned = self._plan([repeat | cell for repeat in self._repeats])
        except UserError as error:
            logging.getLogger(__name__).warning("A drawn cell cannot run: %s", error)
            self._schedule.refusals.append(str(error))
            self._proposer.report(asked, None)
            return False
        self._schedule.add(distinct(planned))
        trial_ids = tuple(trial.trial_id for trial in planned if not trial.is_added)
        self._open.append((asked, trial_ids))
        self.report()
        if trial_ids in self._drawn:
            return False
        self._drawn.add(trial_ids)
        self.cells_left -= 1
        return True


def first_cell(axes: Sequence[Axis]) -> Cell:
    return {axis.key: _extremes(axis)[0] for axis in axes}


def _is_searched(axis: Axis, repeated: Collection[str]) -> bool:
    if axis.interval and axis.name in _NEVER_SEARCHED:
        raise UserError(
            f"{axis.name} cannot be searched, since scores on different data do not compete. List its "
            "values, and each gets a search of its own."
        )
    return axis.is_swept and (axis.interval is not None or axis.name not in (*repeated, *_NEVER_SEARCHED))


def _extremes(axis: Axis) -> Sequence[object]:
    if isinstance(axis.values, range) and len(axis.values) > 32:
        return axis.values[0], axis.values[-1]
    return axis.interval or axis.values


def _probes(axes: Sequence[Axis]) -> list[Cell]:
    """Each choice and each end of a range once, and all the last ones together: what a typo would break."""
    first = first_cell(axes)
    varied = [first | {axis.key: value} for axis in axes for value in _extremes(axis)[1:]]
    return [*varied, {axis.key: _extremes(axis)[-1] for axis in axes}]


def _means(records: Sequence[TrialRecord], columns: Iterable[str]) -> list[float] | None:
    if any(record.state == "failed" for record in records):
        return None
    means = [fmean(record.metrics.get(column, math.nan) for record in records) for column in columns]
    return None if any(map(math.isnan, means)) else means


def _signature(grid: Grid, settings: SweepSettings, aim: list[object]) -> str:
    """Names a search. Its budget and workers are left out, so that they can be raised."""
    axes = [grid[name] for name in sorted(grid) if name not in ("study", "output_dir")]
    return digest(
        [[[axis.key, axis.values, axis.interval, axis.log] for axis in axes], settings.sampler, aim]
    )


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
