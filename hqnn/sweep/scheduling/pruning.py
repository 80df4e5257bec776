"""Optuna's pruners, on studies in memory: the trial folders are what lasts."""

import math
import warnings
from collections.abc import Collection, Hashable
from typing import Any

import optuna
from optuna.trial import TrialState

from hqnn.analysis.objectives import direction
from hqnn.analysis.placement import settings
from hqnn.results import TrialRecord
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.scheduling.sampling import build


class Pruning:
    """Judges configurations by their validation metric, epoch by epoch, against the others of their split.

    The first repeat to report stands for its configuration, and the others share its fate. Otherwise the
    repeats that are left would be the lucky ones.
    """

    def __init__(self, options: dict[str, Any], max_epochs: int, repeat_keys: Collection[str]) -> None:
        if "max_resource" in options and options["max_resource"] is None:
            options = options | {"max_resource": max_epochs}
        build("pruner", options)  # so that a mistake is reported before anything trains
        self._options, self._repeat_keys = options, repeat_keys
        self._studies: dict[Hashable, optuna.Study] = {}
        self._leaders: dict[Hashable, tuple[str, optuna.Trial]] = {}
        self._is_pruned: dict[Hashable, bool] = {}
        self._cut_short: dict[Hashable, list[PlannedTrial]] = {}

    def last_epoch(self, trial: PlannedTrial, scores: dict[int, float | None]) -> int | None:
        """The first of these epochs after which it is pruned. The later ones count for nothing."""
        return next(
            (epoch for epoch, score in scores.items() if self.should_prune(trial, epoch, score)), None
        )

    def should_prune(self, trial: PlannedTrial, epoch: int, score: float | None) -> bool:
        key = self._configuration(trial)
        if (
            (asked := self._report(trial, epoch, score))
            and key not in self._is_pruned
            and asked.should_prune()
        ):
            self._is_pruned[key] = True
        return self._is_pruned.get(key, False)

    def finish(self, trial: PlannedTrial, record: TrialRecord) -> list[PlannedTrial]:
        """Close a trial that ran now, or learn the curve of one stored earlier.

        Returns the pruned repeats to run again because another got through, as on another worker it can.
        """
        key, column = self._configuration(trial), trial.metric.column("val")
        if key not in self._leaders and key not in self._is_pruned:
            for epoch, metrics in enumerate(record.epochs, start=1):
                self._report(trial, epoch, metrics.get(column))
        if record.state == "complete":
            self._is_pruned[key] = False
        elif record.state == "pruned":
            self._is_pruned.setdefault(key, True)
            self._cut_short.setdefault(key, []).append(trial)
        leader, asked = self._leaders.get(key, (None, None))
        if asked and leader == trial.trial_id:
            del self._leaders[key]
            if record.state == "complete":
                self._study(trial).tell(asked, record.metrics.get(column, math.nan))
            else:
                self._study(trial).tell(
                    asked, state=TrialState.PRUNED if record.state == "pruned" else TrialState.FAIL
                )
        return [] if self._is_pruned.get(key) else self._cut_short.pop(key, [])

    def _report(self, trial: PlannedTrial, epoch: int, score: float | None) -> optuna.Trial | None:
        """Optuna's trial, if this one stands for its configuration."""
        key = self._configuration(trial)
        if score is None or (key not in self._leaders and key in self._is_pruned):
            return None
        if key not in self._leaders:
            self._leaders[key] = trial.trial_id, self._study(trial).ask()
        leader, asked = self._leaders[key]
        if leader != trial.trial_id:
            return None
        with warnings.catch_warnings(action="ignore"):  # a retried trial may report an epoch again
            asked.report(score, epoch)
        return asked

    def _study(self, trial: PlannedTrial) -> optuna.Study:
        if trial.split not in self._studies:
            # Hyperband deals out brackets by a hash of the study's name, so the name is fixed.
            self._studies[trial.split] = optuna.create_study(
                study_name="pruning", direction=direction(trial.metric), pruner=build("pruner", self._options)
            )
        return self._studies[trial.split]

    def _configuration(self, trial: PlannedTrial) -> Hashable:
        return trial.split, frozenset(settings(trial.params, self._repeat_keys).items())
