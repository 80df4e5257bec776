"""From cells to checked trials, each once. Writes nothing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hqnn.analysis.placement import settings
from hqnn.config import TrialConfig, canonical_config, flat_params
from hqnn.config.schema import MOST_TUNING
from hqnn.config.user_code import is_live
from hqnn.errors import UserError
from hqnn.results.compact import Compactor, interned
from hqnn.sweep.composing.composition import Composer
from hqnn.sweep.composing.space import Cell, describe
from hqnn.sweep.running.forks import fork_server
from hqnn.sweep.running.inline import InlineWorker
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.running.workers import LocalWorker
from hqnn.sweep.settings import SweepSettings

_CHUNK = 256

Preload = Callable[[bool], None]  # imports what a trial needs, told whether it has a circuit


class Planner:
    """Checks cells: the schema here, and data, circuit and backend in a worker, which has the imports.

    That worker is this process if `preload` is given and the first cell is the only trial, or if the cell
    names a function of the running program.
    """

    def __init__(
        self,
        composer: Composer,
        first: Cell,
        swept: Sequence[str],
        settings: SweepSettings,
        preload: Preload | None,
    ) -> None:
        self._composer, self._swept, self._settings, self._preload = composer, swept, settings, preload
        self._place: Cell = {}
        self._compact = Compactor()
        config, *other_folds = self._configs(first)
        is_lone = not (swept or other_folds or config.controls)
        self.is_inline = is_live(config) or bool(preload and is_lone)
        self._has_circuit = config.has_circuit
        self.evaluation_keys = set() if {"backend", "backend.name"} & {*swept} else _evaluation_keys(config)
        if config.has_circuit and not self.is_inline:  # before the other cells are composed, which takes time
            fork_server().preload_circuits()
        # Fixed once, or study=${now:...} would name another folder every second.
        self._place = {"study": config.study, "output_dir": config.output_dir}
        self.study_dir = Path(config.output_dir).expanduser() / config.study

    @cached_property
    def worker(self) -> LocalWorker | InlineWorker:
        if self.is_inline and self._preload:
            self._preload(self._has_circuit)
        return InlineWorker() if self.is_inline else LocalWorker()

    def plan(self, cells: Sequence[Cell], rivals: int | None = None) -> list[list[PlannedTrial]]:
        """For each cell its trials, one a fold, each followed by its controls. A bad cell raises `UserError`.

        `rivals` is the number of configurations that compete, if these cells are not all of them.
        """
        pairs = [(index, config) for index, cell in enumerate(cells) for config in self._configs(cell)]
        configs = [config for _, config in pairs]
        if "worker" not in vars(self):
            self.is_inline |= any(map(is_live, configs))
            if not self.is_inline and any(config.has_circuit for config in configs):
                fork_server().preload_circuits()
        rivals = rivals or self._count_rivals(configs)
        planned: list[list[PlannedTrial]] = [[] for _ in cells]
        for start in range(0, len(configs), _CHUNK):
            arguments = configs[start : start + _CHUNK], self.study_dir, self._settings.prunes, rivals
            for at, checked in enumerate(self.worker.ask("check", *arguments), start):
                if isinstance(checked, UserError):
                    raise self._placed(checked, cells[pairs[at][0]]) from checked.__cause__
                planned[pairs[at][0]] += [self._compacted(each, configs[at]) for each in checked]
        return planned

    def _compacted(self, trial: PlannedTrial, asked: TrialConfig) -> PlannedTrial:
        """Without the copies that its way through a worker made."""
        return replace(
            trial,
            configs=trial.configs if trial.is_added else (asked,),
            params=interned(trial.params),
            fingerprints=interned(trial.fingerprints),
            record=trial.record and self._compact(trial.record),
        )

    def approve(self, trials: Iterable[PlannedTrial], dry_run: bool) -> bool:
        """Whether the trials may go ahead. Raises `UserError` if hardware would pass its budget."""
        configs = [config for trial in trials for config in trial.configs if config.uses_hardware]
        return self.worker.ask("approve", configs, self.study_dir, dry_run) if configs else not dry_run

    def close(self) -> None:
        if "worker" in vars(self):
            self.worker.close()

    def _configs(self, cell: Cell) -> list[TrialConfig]:
        try:
            config = self._composer.config(cell | self._place)
            if named := self._settings.metric:
                if config.metric not in ("auto", named):
                    raise UserError(f"hydra.sweeper.objective names val_{named}, but metric={config.metric}.")
                config = replace(config, metric=named)
        except UserError as error:
            raise self._placed(error, cell) from None
        if config.data.folds is None or config.data.fold is not None:
            return [config]
        return [replace(config, data=replace(config.data, fold=fold)) for fold in range(config.data.folds)]

    def _count_rivals(self, configs: Sequence[TrialConfig]) -> int:
        seen = set()
        for config in (each for each in configs if each.controls and each.control == "none"):
            seen.add(repr(settings(flat_params(canonical_config(config)), self._settings.repeat_keys)))
            if len(seen) == MOST_TUNING:
                break
        return len(seen) or 1

    def _placed(self, error: UserError, cell: Cell) -> UserError:
        where = describe({key.lstrip("+"): value for key, value in cell.items()}, self._swept)
        return type(error)(f"{error}\n  in the cell {where}") if where else error


def distinct(trials: Iterable[PlannedTrial]) -> list[PlannedTrial]:
    """One trial for each id, asking for all that any of its cells wants added to the trained model."""
    merged: dict[str, PlannedTrial] = {}
    for trial in trials:
        first = merged.setdefault(trial.trial_id, trial)
        if first is not trial:
            merged[trial.trial_id] = replace(
                first,
                configs=first.configs + tuple(each for each in trial.configs if _adds(each, first.configs)),
                record=trial.record and first.record,
                is_added=trial.is_added and first.is_added,
            )
    return list(merged.values())


def _adds(config: TrialConfig, others: Sequence[TrialConfig]) -> bool:
    is_known = config.conditions.keys() <= {label for other in others for label in other.conditions}
    return not is_known or config.diagnostics > any(other.diagnostics for other in others)


def _evaluation_keys(config: TrialConfig) -> set[str]:
    """The options that only an `eval_backend` reads, and which so cannot change a trial."""
    read = {key for each in config.conditions.values() for key in each.deciding_options()}
    return {f"backend.{key}" for key in read - config.backend.deciding_options().keys()}
