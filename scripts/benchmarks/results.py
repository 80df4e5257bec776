"""What logging a trial costs beside MLflow's own client, and how long a report takes.

python scripts/benchmarks/results.py [--seeds 1 10]

Each seed is the paper's grid of 270 trials, with made-up outcomes, in a temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from synthetic_study import PAPER_GRID, grid, made_up_trials

from hqnn.results import Predictions, Study, TrialRecord, trial_dir, write_trial
from hqnn.results.mlflow.database import ensure_database
from hqnn.results.mlflow.remote import RemoteStore
from hqnn.results.mlflow.trials import trial_run
from hqnn.results.views import StudyViews

_CLIENT_TRIALS = 50


def time_views(study: Path, trials: list[tuple[TrialRecord, Predictions]]) -> float:
    start = time.perf_counter()
    with StudyViews(Study(study, [], [], [])) as views:
        for record, predictions in trials:
            write_trial(study, record, predictions)
            views.add(record)
    return (time.perf_counter() - start) / len(trials)


def time_client(study: Path, records: list[TrialRecord]) -> float:
    """The same runs through MlflowClient into SQLite: five calls a run, import and connection left out."""
    ensure_database(study / "client.db")
    os.chdir(study)  # the client puts artifacts under the working folder
    store = RemoteStore(f"sqlite:///{study}/client.db", study)
    store.revisions()
    start = time.perf_counter()
    store.put(trial_run(record, trial_dir(study, record.trial_id), {}, False) for record in records)
    seconds = time.perf_counter() - start
    store.close()
    return seconds / len(records)


def time_report(study: Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "hqnn", "report", study], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 10])
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    print("trials   folder + CSV + MLflow   MLflow's client alone   hqnn report")
    for seeds in parser.parse_args().seeds:
        cells = grid(PAPER_GRID | {"seed": range(seeds)})
        trials = list(made_up_trials(cells, lambda cell: 0.9 - cell["qubits"] * cell["layers"] / 500))
        with tempfile.TemporaryDirectory() as folder:
            study = Path(folder) / "grid"
            ensure_database(study.parent / "mlflow.db")
            ours, report = time_views(study, trials), time_report(study)
            theirs = time_client(study, [record for record, _ in trials[:_CLIENT_TRIALS]])
            os.chdir(study.anchor)
        print(f"{len(trials):6} {1000 * ours:15.2f} ms/trial {1000 * theirs:14.2f} ms/trial {report:11.1f} s")


if __name__ == "__main__":
    main()
