"""Optuna's pruners, on a study in memory: the trial folders are what lasts."""

import math
import warnings
from typing import Any

import optuna
from optuna.trial import TrialState

from hqnn.results import TrialRecord
from hqnn.sweep.sampling import build


class Pruning:
    """Judges running trials by their validation accuracy, epoch by epoch, against the others."""

    def __init__(self, options: dict[str, Any], max_epochs: int) -> None:
        if "max_resource" in options and options["max_resource"] is None:
            options = options | {"max_resource": max_epochs}
        # Hyperband deals out brackets by a hash of the study's name, so the name is fixed.
        self._study = optuna.create_study(
            study_name="pruning", direction="maximize", pruner=build("pruner", options)
        )
        self._running: dict[str, optuna.Trial] = {}

    def should_prune(self, trial_id: str, epoch: int, accuracy: float | None) -> bool:
        if accuracy is None or math.isnan(accuracy):
            return False
        if trial_id not in self._running:
            self._running[trial_id] = self._study.ask()
        with warnings.catch_warnings(action="ignore"):  # a retried trial may report an epoch again
            self._running[trial_id].report(accuracy, epoch)
        return self._running[trial_id].should_prune()

    def finish(self, record: TrialRecord) -> None:
        """Close a trial that ran now, or learn the curve of one stored earlier."""
        if record.trial_id not in self._running:
            for epoch, metrics in enumerate(record.epochs, start=1):
                self.should_prune(record.trial_id, epoch, metrics.get("val_accuracy"))
        if asked := self._running.pop(record.trial_id, None):
            if record.state == "complete":
                self._study.tell(asked, record.metrics["val_accuracy"])
            else:
                self._study.tell(
                    asked, state=TrialState.PRUNED if record.state == "pruned" else TrialState.FAIL
                )
