"""A grid, and then each family's winner trained again on all folds."""

from collections.abc import Hashable, Sequence

from hqnn.analysis.families import winner
from hqnn.analysis.placement import place, repeat_keys
from hqnn.config.data import ALL_FOLDS
from hqnn.errors import UserError
from hqnn.results import TrialRecord
from hqnn.results.record import family_of
from hqnn.sweep.composing.space import Cell
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.scheduling.planning import Planner, distinct
from hqnn.sweep.scheduling.schedule import Schedule, longest_first


class Refits(Schedule):
    """A family's refits join the queue once its last trial on a split has ended. Ties go to the earlier cell.

    `repeats` are the keys that each refit of a winner gets, such as its seed.
    """

    plans_as_it_goes = True

    def __init__(
        self, cells: Sequence[Cell], repeats: Sequence[Cell], mean_over: Sequence[str], planner: Planner
    ) -> None:
        planned = planner.plan(cells)
        super().__init__(distinct(trial for trials in planned for trial in trials))
        self._repeats, self._mean_over, self._planner = repeats, mean_over, planner
        self._families: dict[Hashable, dict[str, Cell]] = {}  # the cell of each trial, in the grid's order
        for cell, trials in zip(cells, planned, strict=True):
            for trial in (each for each in trials if not each.is_added):
                if trial.config.data.folds is None or trial.config.data.fold == ALL_FOLDS:
                    raise UserError(
                        "hydra.sweeper.refit needs data.folds, whose validation picks the winners."
                    )
                self._families.setdefault(_family(trial), {}).setdefault(trial.trial_id, cell)
        self.add(longest_first(self.preview))
        self._awaited = {key: own.keys() - self.records.keys() for key, own in self._families.items()}
        # What cannot be refitted is refused before anything trains.
        self._plan([next(iter(self._families[key].values())) for key, ids in self._awaited.items() if ids], 1)
        self._refit([key for key, ids in self._awaited.items() if not ids])

    def finish(self, trial: PlannedTrial, record: TrialRecord) -> None:
        super().finish(trial, record)
        if trial.trial_id in (awaited := self._awaited.get(_family(trial), set())):
            awaited.remove(trial.trial_id)
            if not awaited:
                self._refit([_family(trial)])

    def _refit(self, families: Sequence[Hashable]) -> None:
        winners = [cell for key in families if (cell := self._winning_cell(self._families[key])) is not None]
        self.add(self._plan(winners, len(self._repeats)))

    def _winning_cell(self, cells: dict[str, Cell]) -> Cell | None:
        records = [self.records[trial_id] for trial_id in cells if trial_id in self.records]
        results = place(
            records, repeat_keys(records, self._mean_over), lambda _: self.asked[next(iter(cells))].metric
        )
        best = winner(results, list(dict.fromkeys(each.configuration for each in results)))
        return cells[best.complete[0].record.trial_id] if best else None

    def _plan(self, cells: Sequence[Cell], repeats: int) -> list[PlannedTrial]:
        whole = {"data.fold": ALL_FOLDS, "controls": False}
        refits = [cell | whole | repeat for cell in cells for repeat in self._repeats[:repeats]]
        return [trial for trials in self._planner.plan(refits) for trial in trials]


def _family(trial: PlannedTrial) -> Hashable:
    return trial.split, family_of(trial.params)
