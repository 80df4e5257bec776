"""From cells to checked trials, each once. Writes nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hqnn.config import TrialConfig
from hqnn.errors import UserError
from hqnn.sweep.composition import Composer
from hqnn.sweep.forks import fork_server
from hqnn.sweep.messages import Trial
from hqnn.sweep.sharing import Sharer
from hqnn.sweep.space import Cell, describe
from hqnn.sweep.workers import LocalWorker

_CHUNK = 256


class Planner:
    """Checks cells: the schema here, and data, circuit and backend in a worker, which has the imports."""

    def __init__(self, composer: Composer, first: Cell, swept: Sequence[str], prunes: bool) -> None:
        self._composer, self._swept, self._prunes = composer, swept, prunes
        self._sharer = Sharer()
        self._place: Cell = {}
        config = self._config(first)
        if config.has_circuit:  # before the other cells are composed, which may take seconds
            fork_server().preload_circuits()
        # Fixed once, or study=${now:...} would name another folder every second.
        self._place = {"study": config.study, "output_dir": config.output_dir}
        self.study_dir = Path(config.output_dir).expanduser() / config.study

    @cached_property
    def worker(self) -> LocalWorker:
        return LocalWorker()

    def plan(self, cells: Sequence[Cell]) -> list[list[Trial]]:
        """For each cell its trial, followed by its controls. A bad cell raises `UserError`."""
        configs = [self._config(cell) for cell in cells]
        if "worker" not in vars(self) and any(config.has_circuit for config in configs):
            fork_server().preload_circuits()
        planned: list[list[Trial]] = []
        for start in range(0, len(configs), _CHUNK):
            chunk = configs[start : start + _CHUNK]
            for checked in self.worker.ask("check", chunk, self.study_dir, self._prunes):
                if isinstance(checked, UserError):
                    raise self._placed(checked, cells[len(planned)])
                planned.append([self._sharer.trial(trial) for trial in checked])
        return planned

    def approve(self, trials: Iterable[Trial], dry_run: bool) -> bool:
        """Whether the trials may go ahead. Raises `UserError` if hardware would pass its budget."""
        configs = [trial.config for trial in trials if _uses_hardware(trial.config)]
        return self.worker.ask("approve", configs, self.study_dir, dry_run) if configs else not dry_run

    def close(self) -> None:
        if "worker" in vars(self):
            self.worker.close()

    def _config(self, cell: Cell) -> TrialConfig:
        try:
            return self._composer.config(cell | self._place)
        except UserError as error:
            raise self._placed(error, cell) from None

    def _placed(self, error: UserError, cell: Cell) -> UserError:
        where = describe({key.lstrip("+"): value for key, value in cell.items()}, self._swept)
        return type(error)(f"{error}\n  in the cell {where}") if where else error


def distinct(trials: Iterable[Trial]) -> list[Trial]:
    """One trial for each id, asking for all that any of its cells wants added to the trained model."""
    merged: dict[str, Trial] = {}
    for trial in trials:
        first = merged.setdefault(trial.trial_id, trial)
        if first is not trial:
            config = replace(
                first.config,
                eval_backend=tuple(dict.fromkeys(first.config.eval_backend + trial.config.eval_backend)),
                diagnostics=first.config.diagnostics or trial.config.diagnostics,
            )
            merged[trial.trial_id] = replace(first, config=config, record=trial.record and first.record)
    return list(merged.values())


def _uses_hardware(config: TrialConfig) -> bool:
    return any(each.is_hardware for each in (config.backend, *map(config.backend.named, config.eval_backend)))
