"""The best settings of a sweep, by validation data alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from hqnn.results import TrialRecord
from hqnn.results.pareto import undominated
from hqnn.sweep.settings import DIRECTIONS


@dataclass(frozen=True)
class Setting:
    """The complete trials that differ only in the keys of `mean_over`."""

    trials: list[TrialRecord]

    @property
    def is_control(self) -> bool:
        return self.trials[0].is_control

    def values(self, metric: str) -> list[float]:
        return [trial.metrics[metric] for trial in self.trials]

    def mean(self, metric: str) -> float:
        # Rounded, so that equal accuracies tie whatever order they were summed in.
        return round(fmean(self.values(metric)), 12)


def rank(records: Iterable[TrialRecord], mean_over: Sequence[str]) -> list[Setting]:
    """Best first. Settings that lost seeds to failure or pruning come last: their mean is of the lucky."""
    groups: dict[str, list[TrialRecord]] = {}
    for record in sorted(records, key=lambda record: record.trial_id):
        key = repr(sorted(item for item in record.params.items() if item[0] not in mean_over))
        groups.setdefault(key, []).append(record)
    ranked = []
    for group in groups.values():
        if complete := [record for record in group if record.state == "complete"]:
            setting = Setting(complete)
            order = (
                len(complete) < len(group),
                -setting.mean("val_accuracy"),
                setting.mean("circuit_executions"),
            )
            ranked.append((order, setting))
    return [setting for _, setting in sorted(ranked, key=lambda pair: pair[0])]


def pareto_front(settings: Sequence[Setting], objectives: Sequence[str]) -> list[Setting]:
    """The settings that no other matches in every objective and beats in one."""
    signs = [-1 if DIRECTIONS[name] == "maximize" else 1 for name in objectives]
    costs = np.array([[setting.mean(name) for name in objectives] for setting in settings]) * signs
    return [settings[index] for index in undominated(costs)]
