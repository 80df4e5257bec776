"""A study as a table with one row per trial: `results.csv`, or a DataFrame."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hqnn.results.files import replace_file
from hqnn.results.ownership import Recognises, starts_with, write_own
from hqnn.results.record import TrialRecord
from hqnn.results.study import Study, read_study, varying_keys
from hqnn.task import METRICS, Classification

if TYPE_CHECKING:
    import pandas as pd

RESULTS_FILE = "results.csv"

_SETTINGS = ("circuit", "qubits", "layers", "observable", "shots", "backend", "gradient", "seed")
COSTS = ("train_seconds", "circuit_executions")
_FIRST_RELEASE_HEADER = "trial_id,state,circuit,qubits,layers,observable,shots,backend,gradient,seed,"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def main_columns(trial: TrialRecord) -> list[str]:
    """Those of the trial's own metric. Format 1 names none, and led with accuracy."""
    metric = METRICS[str(trial.params.get("metric", Classification.plain_metric.name))]
    return [metric.column(part) for part in ("train", "val", "test")]


def trial_table(study: Study) -> tuple[list[str], list[dict[str, Any]]]:
    """Columns, the most telling first, and one row per trial. A row lacks the keys it has no value for."""
    outdated = study.outdated()
    rows = [
        {
            **trial.shown_params(),
            **trial.metrics,
            **{f"{kind}_fingerprint": value for kind, value in trial.fingerprints.items()},
            "trial_id": trial.trial_id,
            "state": trial.state,
            "error": trial.error,
            "outdated": outdated.get(trial.trial_id),
            **{fact: trial.facts[fact] for fact in ("best_epoch", "converged") if fact in trial.facts},
        }
        for trial in study.trials
    ]
    leading = [
        "trial_id",
        "state",
        *_SETTINGS,
        *varying_keys(study.trials),
        *(column for trial in study.trials for column in main_columns(trial)),
        *COSTS,
        "error",
        "outdated",
    ]
    return list(dict.fromkeys([*leading, *(key for row in rows for key in row)])), rows


def csv_text(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets a leading `'`."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_text, columns))
    writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    replace_file(path, csv_text(columns, rows))


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def write_results(study: Study) -> Path:
    columns, rows = trial_table(study)
    is_earlier = is_table_with(_FIRST_RELEASE_HEADER, columns)
    return write_own(study.folder / RESULTS_FILE, csv_text(columns, rows), is_earlier)


def is_table_with(header_start: str, columns: Sequence[str]) -> Recognises:
    """Recognises what `csv_text` wrote, unless it has gained a column or a remark."""

    def recognises(path: Path) -> bool:
        if not starts_with(header_start)(path):
            return False
        with path.open(newline="", encoding="utf-8", errors="replace") as file:
            try:
                header, *rows = csv.reader(file)
            except csv.Error:
                return False
        return set(header) <= set(columns) and all(len(row) == len(header) for row in rows)

    return recognises


def load_study(folder: Path | str) -> "pd.DataFrame":
    """One row per trial of the study in `folder`, with the columns of its `results.csv`.

    It reads the trial folders, so it is up to date while a sweep runs.

        trials = hqnn.load_study("outputs/first")
        trials.groupby(["circuit", "qubits"]).val_accuracy.mean()
    """
    import pandas as pd

    study = read_study(folder)
    study.warn_of_damage()
    columns, rows = trial_table(study)
    return pd.DataFrame(rows, columns=columns)
