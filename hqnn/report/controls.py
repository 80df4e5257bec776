"""One configuration against each of its controls, on the same seeds and test samples."""

from dataclasses import dataclass

import pandas as pd

from ensemble import Interval
from hqnn.report.design import CONTROL, SEEDS, TASK, TRIAL, Design
from hqnn.report.ranking import best_trials
from hqnn.report.uncertainty import accuracy_interval, difference_interval, over_repeats, read_outcomes, sign
from hqnn.results import TrialRecord
from hqnn.results.study import SPLIT_KEYS

_ABLATIONS = {
    "frozen": "the frozen circuit",
    "unentangled": "the circuit without entanglers",
    "classical": "a classical layer in its place",
}


@dataclass(frozen=True)
class ControlResult:
    """`lead` is the configuration's test accuracy minus the control's, over the `repeats` they share."""

    kind: str
    repeats: int
    val_accuracy: float
    test_accuracy: Interval
    lead: Interval

    @property
    def name(self) -> str:
        return _ABLATIONS.get(self.kind, self.kind)

    @property
    def verdict(self) -> str:
        return {1: "ahead", 0: "within noise", -1: "behind"}[sign(self.lead)]


def compare_with_controls(design: Design, chosen: pd.DataFrame) -> list[ControlResult]:
    """`chosen` holds one configuration's repeats.

    An ablation must be of this very configuration. A classical model gets the same chance as it had:
    of its configurations on this split, the best by validation.
    """
    ours: TrialRecord = chosen[TRIAL].iloc[0]
    frame = design.frame
    controls = frame[(frame[CONTROL] != "") & (frame[TASK] == chosen[TASK].iloc[0])]
    controls = controls[controls[SEEDS].isin(chosen[SEEDS])]
    results = []
    for kind, rows in controls.groupby(CONTROL):
        free = {"control", *design.repeat_keys}
        keys = ours.params.keys() - free if kind in _ABLATIONS else set(SPLIT_KEYS)
        rows = rows[[_agree(ours, trial, keys) for trial in rows[TRIAL]]]
        if not rows.empty and (result := _compare(design, kind, chosen, best_trials(rows))):
            results.append(result)
    return sorted(results, key=lambda result: result.kind not in _ABLATIONS)


def _agree(first: TrialRecord, second: TrialRecord, keys: set[str]) -> bool:
    return all(
        first.params[key] == second.params[key] for key in keys & first.params.keys() & second.params.keys()
    )


def _compare(design: Design, kind: str, chosen: pd.DataFrame, control: pd.DataFrame) -> ControlResult | None:
    ours, theirs = (rows.set_index(SEEDS) for rows in (chosen, control))
    shared = [
        seeds
        for seeds, trial in theirs[TRIAL].items()
        if design.outcomes(trial, "test").index.equals(design.outcomes(ours[TRIAL][seeds], "test").index)
    ]
    if not shared:
        return None
    first, second = (list(read_outcomes(design, rows.loc[shared]).values()) for rows in (ours, theirs))
    validation = over_repeats(theirs.loc[shared], "val_accuracy").estimate
    return ControlResult(
        kind, len(first), validation, accuracy_interval(second), difference_interval(first, second)
    )
