"""One command, from its overrides to its closing table."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from hqnn.analysis import Design
from hqnn.config.live_code import digests_held
from hqnn.errors import UserError
from hqnn.results import Launch, TrialRecord, clear_staging, read_study, read_trial, record_launch, trial_dir
from hqnn.results.carried import carry
from hqnn.results.lock import study_lock, try_acquire
from hqnn.results.optuna.quiet import quiet
from hqnn.results.optuna.view import OptunaView, check_url
from hqnn.results.trust import remember
from hqnn.results.views import StudyViews
from hqnn.sweep.composing.composition import Composer, resolve
from hqnn.sweep.composing.hydra_setup import Callbacks
from hqnn.sweep.composing.space import Cell, Grid, cells, describe, parse_params
from hqnn.sweep.dispatch import Dispatcher
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.running.workers import LocalWorker, Worker
from hqnn.sweep.scheduling.planning import Planner, Preload
from hqnn.sweep.scheduling.pruning import Pruning
from hqnn.sweep.scheduling.refits import Refits
from hqnn.sweep.scheduling.resources import Allocation, allocate
from hqnn.sweep.scheduling.schedule import Schedule, grid_cells, grid_schedule
from hqnn.sweep.scheduling.search import Search, first_cell
from hqnn.sweep.settings import SweepSettings, load_launcher, load_settings
from hqnn.sweep.showing.boards import boards, run_tags
from hqnn.sweep.showing.closing import show_findings
from hqnn.sweep.showing.display import Display
from hqnn.sweep.showing.progress import ProgressBar


@dataclass(frozen=True)
class Outcome:
    """`records` are the results of the trials that the command asked for.

    `errors` are what failed trials raised, where they ran in this process.
    """

    study_dir: Path
    records: list[TrialRecord]
    succeeded: bool
    errors: Sequence[BaseException] = ()


class Sweep:
    """A single trial is the sweep of one cell. Making one checks the command and writes nothing.

    With `preload`, a lone trial runs in this process, unless it is to be timed out or sent to a cluster.
    """

    def __init__(
        self, composer: Composer, master: DictConfig, callbacks: Callbacks, preload: Preload | None = None
    ) -> None:
        self._began, self._composer, self._callbacks = time.monotonic(), composer, callbacks
        self._settings = settings = _read_settings(master)
        self._grids = _merge_grids(composer, settings)
        self._swept = _swept_keys(self._grids)
        _refuse_collapsing_sweeps(self._grids, settings)
        if settings.storage:
            check_url(settings.storage)
        self._cells = grid_cells(self._grids, settings) if settings.is_grid else []
        self._refits = _refit_cells(composer, settings)
        first = first_cell(list(self._grids[0].values()))
        self._needs_process = bool(settings.trial_timeout) or "Basic" not in master.hydra.launcher._target_
        self._planner = Planner(
            composer, first, self._swept, settings, None if self._needs_process else preload
        )
        self._study_dir = self._planner.study_dir
        master.hydra.sweep.dir = str(self._study_dir.absolute())  # submitit's logs go under it
        self._launcher = load_launcher(resolve(master.hydra.launcher))
        self._display = Display(self._study_dir, self._swept, settings)

    def run(self, arguments: Sequence[str], check_count: Callable[[int], None] | None = None) -> Outcome:
        """`check_count` is told how many trials besides controls a grid has, before any trains."""
        with quiet(), digests_held(), closing(self._planner), ExitStack() as held:
            schedule = self._plan()
            if check_count and (own := sum(t.config.control == "none" for t in schedule.asked.values())):
                check_count(own)
            pruning = self._make_pruning(schedule)
            if self._settings.dry_run:
                self._display.dry_run(
                    schedule, self._allocate(schedule), self._planner.worker.ask("slowness")
                )
            if not self._planner.approve(schedule.forecast(), self._settings.dry_run):
                return Outcome(self._study_dir, list(schedule.records.values()), True)

            lock = study_lock(self._study_dir)
            held.callback(lock.release)
            if not try_acquire(lock):
                self._display.say(f"Another hqnn is running {self._study_dir}. Waiting for it to finish.")
                lock.acquire()
                schedule = self._plan()
                pruning = self._make_pruning(schedule)
            try:
                self._train(schedule, pruning, self._composer.stored_command(arguments))
            except KeyboardInterrupt:
                self._name_billable_jobs()
                raise
        records = list(schedule.records.values())
        has_failed = schedule.refusals or any(record.state == "failed" for record in records)
        return Outcome(self._study_dir, records, not has_failed, getattr(self._planner.worker, "errors", ()))

    def _plan(self) -> Schedule:
        if self._refits:
            schedule: Schedule = Refits(self._cells, self._refits, self._settings.mean_over, self._planner)
        elif self._settings.is_grid:
            schedule = grid_schedule(self._planner.plan(self._cells))
        else:
            schedule = Search(self._grids[0], self._settings, self._planner)
        if self._planner.is_inline and self._needs_process:
            raise UserError(
                "A function of __main__ runs only in this process, so it takes neither a launcher nor "
                "hydra.sweeper.trial_timeout. Move it to a file."
            )
        return schedule

    def _allocate(self, schedule: Schedule) -> Allocation:
        settings = replace(self._settings, n_jobs=1) if self._planner.is_inline else self._settings
        return allocate(schedule.forecast(), settings, self._launcher)

    def _make_pruning(self, schedule: Schedule) -> Pruning | None:
        if not self._settings.prunes:
            return None
        most_epochs = max(trial.config.trainer.most_epochs for trial in schedule.preview)
        pruning = Pruning(self._settings.pruner, most_epochs, self._settings.repeat_keys)
        for record in sorted(schedule.records.values(), key=lambda record: record.finished):
            if not (record.is_control or record.is_refit):
                for parted in pruning.finish(schedule.asked[record.trial_id], record):
                    schedule.retry(parted)
        return pruning

    def _train(self, schedule: Schedule, pruning: Pruning | None, arguments: list[str]) -> None:
        settings, study_dir, display = self._settings, self._study_dir, self._display
        clear_staging(study_dir)
        launch = Launch(
            arguments,
            self._swept,
            settings.sampler_name,
            list(schedule.asked),
            list(settings.objective),
            list(settings.mean_over),
        )
        self._record(launch)
        stored = read_study(study_dir, compact=True)
        stored.warn_of_damage()
        views, optuna_view = StudyViews(stored, run_tags), OptunaView(stored, boards, settings.storage)

        def on_start(trial: PlannedTrial) -> None:
            self._callbacks.start_job(trial.trial_id, trial.config, study_dir)

        def on_result(record: TrialRecord) -> None:
            self._callbacks.end_job(record, describe(record.params, self._swept).split())

        def on_finish(record: TrialRecord) -> None:
            if record.state == "failed":  # its folder may hold an earlier, complete result
                record = read_trial(trial_dir(study_dir, record.trial_id))
            views.add(record)
            optuna_view.add(record)

        allocation = self._allocate(schedule)
        display.announce(schedule, allocation)
        with views, optuna_view, ExitStack() as running:
            progress = running.enter_context(
                ProgressBar(display, schedule, settings, self._planner.is_inline)
            )
            workers = self._start_workers(allocation.workers, schedule, running)
            Dispatcher(
                schedule,
                workers,
                study_dir,
                allocation.threads,
                settings,
                pruning,
                on_start,
                on_result,
                on_finish,
                progress,
            ).run()
            if schedule.plans_as_it_goes:
                self._record(replace(launch, trial_ids=list(schedule.asked)))

        own = {trial_id for trial_id, trial in schedule.asked.items() if not trial.is_added}
        show_findings(display, Design(views.study()), own, settings.objective)
        display.conclude(schedule, progress.finished, time.monotonic() - self._began)
        stores = {"Optuna": optuna_view.address} if settings.storage else {}
        if not views.tracking_uri.startswith("sqlite"):
            stores["MLflow"] = views.tracking_uri
        display.point_onward(stores)

    def _record(self, launch: Launch) -> None:
        launch = replace(launch, files=carry(self._study_dir, self._composer.own_files()))
        remember(launch.claim)
        record_launch(self._study_dir, launch)

    def _start_workers(self, count: int, schedule: Schedule, running: ExitStack) -> list[Worker]:
        workers: list[Worker] = []
        if self._launcher.kind == "workers":
            # A grid needs no more checking, and its checker already holds the data and the circuits.
            workers = (
                [self._planner.worker]
                if (not schedule.plans_as_it_goes or self._planner.is_inline) and count
                else []
            )
            make: Callable[[], Worker] = LocalWorker
        else:
            from hqnn.sweep.running.cluster import Cluster

            has_circuits = any(trial.config.has_circuit for trial in schedule.preview)
            cluster = Cluster(self._launcher, self._study_dir, has_circuits)
            make = running.enter_context(closing(cluster)).make_worker
        while len(workers) < count:
            workers.append(running.enter_context(closing(make())))
        return workers

    def _name_billable_jobs(self) -> None:
        """Workers are killed before they can say so themselves."""
        from hqnn.backends.ibm.ledger import Ledger, jobs_dir

        if not self._planner.is_inline:
            print(Ledger(jobs_dir(self._study_dir)).billable_notice(), end="", file=sys.stderr)


def _read_settings(master: DictConfig) -> SweepSettings:
    options = {key: value for key, value in resolve(master.hydra.sweeper).items() if not key.startswith("_")}
    # An interpolation in a sweep, such as data.bag: ${seed}, is filled in for each cell.
    written: Any = OmegaConf.to_container(master.hydra.sweeper)
    return load_settings(options | {key: written[key] for key in ("params", "grids") if key in written})


def _merge_grids(composer: Composer, settings: SweepSettings) -> list[Grid]:
    params = parse_params(settings.params, composer.loader)
    grids = [params | parse_params(grid, composer.loader) for grid in settings.grids or [{}]]
    typed = dict(composer.typed)
    if "family" in typed and settings.grids and all("family" in grid for grid in grids):
        grids = _of_families(grids, typed.pop("family").values)
    return [grid | typed for grid in grids]


def _of_families(grids: Sequence[Grid], wanted: Sequence[str]) -> list[Grid]:
    """Where each grid names its family, `family=` on the command line picks among them."""
    names = [grid["family"].values[0] for grid in grids]
    for name in (each for each in wanted if each not in names):
        raise UserError(f"family={name}: should be one of {', '.join(dict.fromkeys(map(str, names)))}.")
    return [grid for grid, name in zip(grids, names, strict=True) if name in wanted]


def _refit_cells(composer: Composer, settings: SweepSettings) -> list[Cell]:
    if settings.refit is None:
        return []
    grid = parse_params(settings.refit, composer.loader)
    for name in (name for name, axis in grid.items() if name != "seed" or axis.interval):
        raise UserError(f"hydra.sweeper.refit.{name}: a refit can differ only in seed, as in seed: range(5).")
    return list(cells(grid.values()))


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
