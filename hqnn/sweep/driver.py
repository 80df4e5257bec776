"""One command, from its overrides to its closing table."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from hqnn.errors import UserError
from hqnn.results import Launch, TrialRecord, clear_staging, read_study, read_trial, record_launch, trial_dir
from hqnn.results.lock import study_lock, try_acquire
from hqnn.results.optuna.quiet import quiet
from hqnn.results.optuna.view import OptunaView, check_url
from hqnn.results.views import StudyViews
from hqnn.sweep.boards import boards
from hqnn.sweep.composition import Composer, resolve
from hqnn.sweep.dispatch import Dispatcher
from hqnn.sweep.display import Display
from hqnn.sweep.planning import Planner
from hqnn.sweep.progress import ProgressBar
from hqnn.sweep.pruning import Pruning
from hqnn.sweep.resources import allocate
from hqnn.sweep.schedule import Schedule, grid_cells, grid_schedule
from hqnn.sweep.search import Search, first_cell
from hqnn.sweep.settings import SweepSettings, load_launcher, load_settings
from hqnn.sweep.space import Grid, parse_params
from hqnn.sweep.workers import LocalWorker, Worker
from hqnn.wording import without_secrets


@dataclass(frozen=True)
class Outcome:
    """`records` are the results of the trials that the command asked for."""

    study_dir: Path
    records: list[TrialRecord]
    succeeded: bool


class Sweep:
    """A single trial is the sweep of one cell. Making one checks the command and writes nothing."""

    def __init__(self, composer: Composer, master: DictConfig) -> None:
        self._began, self._options = time.monotonic(), composer.command_options()
        self._settings = settings = _read_settings(master)
        self._grids = _merge_grids(composer, settings)
        self._swept = _swept_keys(self._grids)
        _refuse_collapsing_sweeps(self._grids, settings)
        if settings.storage:
            check_url(settings.storage)
        self._cells = grid_cells(self._grids, settings) if settings.is_grid else []
        first = first_cell(list(self._grids[0].values()))
        self._planner = Planner(composer, first, self._swept, settings.prunes)
        self._study_dir = self._planner.study_dir
        master.hydra.sweep.dir = str(self._study_dir.absolute())  # submitit's logs go under it
        self._launcher = load_launcher(resolve(master.hydra.launcher))
        self._display = Display(self._study_dir, self._swept, settings)

    def run(self, arguments: Sequence[str]) -> Outcome:
        with quiet(), closing(self._planner), ExitStack() as held:
            schedule = self._plan()
            pruning = self._make_pruning(schedule)
            if self._settings.dry_run:
                self._display.dry_run(schedule, allocate(schedule.forecast(), self._settings, self._launcher))
            if not self._planner.approve(schedule.forecast(), self._settings.dry_run):
                return Outcome(self._study_dir, list(schedule.records.values()), True)

            lock = study_lock(self._study_dir)
            held.callback(lock.release)
            if not try_acquire(lock):
                self._display.say(f"Another hqnn is running {self._study_dir}. Waiting for it to finish.")
                lock.acquire()
                schedule = self._plan()
                pruning = self._make_pruning(schedule)
            self._train(schedule, pruning, [*self._options, *map(without_secrets, arguments)])
        records = list(schedule.records.values())
        has_failed = schedule.refusals or any(record.state == "failed" for record in records)
        return Outcome(self._study_dir, records, not has_failed)

    def _plan(self) -> Schedule:
        if self._settings.is_grid:
            return grid_schedule(self._planner.plan(self._cells))
        return Search(self._grids[0], self._settings, self._planner)

    def _make_pruning(self, schedule: Schedule) -> Pruning | None:
        if not self._settings.prunes:
            return None
        pruning = Pruning(self._settings.pruner, max(t.config.trainer.epochs for t in schedule.preview))
        for record in sorted(schedule.records.values(), key=lambda record: record.finished):
            if not record.is_control:
                pruning.finish(record)
        return pruning

    def _train(self, schedule: Schedule, pruning: Pruning | None, arguments: list[str]) -> None:
        settings, study_dir, display = self._settings, self._study_dir, self._display
        clear_staging(study_dir)
        launch = Launch(
            arguments,
            self._swept,
            settings.sampler_name,
            list(schedule.asked),
            objectives=list(settings.objective),
        )
        record_launch(study_dir, launch)
        views = StudyViews(study_dir)
        stored = read_study(study_dir)
        stored.warn_of_damage()
        optuna_view = OptunaView(stored, boards, settings.storage)

        def on_finish(record: TrialRecord) -> None:
            if record.state == "failed":  # its folder may hold an earlier, complete result
                record = read_trial(trial_dir(study_dir, record.trial_id))
            views.add(record)
            optuna_view.add(record)

        allocation = allocate(schedule.forecast(), settings, self._launcher)
        display.announce(schedule, allocation)
        with views, optuna_view, ExitStack() as running:
            progress = running.enter_context(ProgressBar(display, schedule, settings))
            workers = self._start_workers(allocation.workers, schedule, running)
            Dispatcher(
                schedule, workers, study_dir, allocation.threads, settings, pruning, on_finish, progress
            ).run()
            if not settings.is_grid:
                record_launch(study_dir, replace(launch, trial_ids=list(schedule.asked)))

        display.conclude(schedule, progress.finished, time.monotonic() - self._began)
        stores = {"Optuna": optuna_view.address} if settings.storage else {}
        if not views.tracking_uri.startswith("sqlite"):
            stores["MLflow"] = views.tracking_uri
        display.point_onward(stores)

    def _start_workers(self, count: int, schedule: Schedule, running: ExitStack) -> list[Worker]:
        workers: list[Worker] = []
        if self._launcher.kind == "workers":
            # A grid needs no more checking, and its checker already holds the data and the circuits.
            workers = [self._planner.worker] if self._settings.is_grid and count else []
            make: Callable[[], Worker] = LocalWorker
        else:
            from hqnn.sweep.cluster import Cluster

            has_circuits = any(trial.config.has_circuit for trial in schedule.preview)
            cluster = Cluster(self._launcher, self._study_dir, has_circuits)
            make = running.enter_context(closing(cluster)).make_worker
        while len(workers) < count:
            workers.append(running.enter_context(closing(make())))
        return workers


def _read_settings(master: DictConfig) -> SweepSettings:
    options = {key: value for key, value in resolve(master.hydra.sweeper).items() if not key.startswith("_")}
    # An interpolation in a sweep, such as data.bag: ${seed}, is filled in for each cell.
    written: Any = OmegaConf.to_container(master.hydra.sweeper)
    return load_settings(options | {key: written[key] for key in ("params", "grids") if key in written})


def _merge_grids(composer: Composer, settings: SweepSettings) -> list[Grid]:
    params = parse_params(settings.params, composer.loader)
    return [params | parse_params(grid, composer.loader) | composer.typed for grid in settings.grids or [{}]]


def _refuse_collapsing_sweeps(grids: Sequence[Grid], settings: SweepSettings) -> None:
    """Values that would otherwise be dropped without a word."""
    for grid in grids:
        swept = {name for name, axis in grid.items() if axis.is_swept}
        if "backend" in swept and "backend.name" in grid:
            raise UserError(
                "backend.name would replace every backend of this sweep. List the device itself instead, "
                "as in backend=native,ibm_fez."
            )
        if "eval_backend" in swept and not settings.is_grid:
            raise UserError(
                "eval_backend cannot be searched, since it does not change a trial. "
                "Give all its values as one list, as in eval_backend=[lima,quito]."
            )


def _swept_keys(grids: Sequence[Grid]) -> list[str]:
    """The keys that vary within a grid or between grids."""
    names = dict.fromkeys(name for grid in grids for name in grid)
    swept = [
        name
        for name in names
        if any(name not in grid or grid[name].is_swept or grid[name] != grids[0].get(name) for grid in grids)
    ]
    for name in {"study", "output_dir", "experiment"}.intersection(swept):
        raise UserError(f"{name} cannot be swept: run one command for each.")
    return swept
