"""What Optuna shows of a study: each trial with its own scores."""

import math

from hqnn.results import Study, TrialRecord
from hqnn.results.optuna.board import Board, Entry
from hqnn.results.table import MAIN_METRICS
from hqnn.sweep.settings import DIRECTIONS


def boards(study: Study) -> list[Board]:
    objectives = study.launches[-1].objectives if study.launches else ["val_accuracy"]
    outdated = study.outdated()
    entries = [_entry(record, objectives, outdated.get(record.trial_id)) for record in study.trials]
    return [Board("all", "all", {name: DIRECTIONS[name] for name in objectives}, entries)]


def _entry(record: TrialRecord, objectives: list[str], outdated: str | None) -> Entry:
    values = [record.metrics.get(name, math.nan) for name in objectives]
    return Entry(
        record,
        values=None if record.state == "failed" or any(map(math.isnan, values)) else values,
        competes=not (outdated or record.is_control),
        curve={n: each["val_accuracy"] for n, each in enumerate(record.epochs, 1) if "val_accuracy" in each},
        notes={"outdated": outdated, "error": record.error}
        | {name: record.metrics.get(name) for name in MAIN_METRICS},
    )
