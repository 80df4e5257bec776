"""MLflow as a view of the trial folders: one experiment per study, one run per trial."""

import logging
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

from hqnn.results.files import read_json, replace_file, to_json, writing
from hqnn.results.folders import trial_dir
from hqnn.results.mlflow.embedded import EmbeddedStore
from hqnn.results.mlflow.remote import RemoteStore
from hqnn.results.mlflow.run import Run, RunStore, StoreUnavailableError, trial_revision, trial_run
from hqnn.results.study import Study

_SUMMARIES = "mlflow"


def team_tracking_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def open_store(study_dir: Path) -> RunStore:
    """The team's store if `MLFLOW_TRACKING_URI` names one, or else the embedded one. Connects lazily."""
    study_dir = study_dir.resolve()
    uri = team_tracking_uri()
    return RemoteStore(uri, study_dir.name) if uri else EmbeddedStore(study_dir)


def sync_runs(store: RunStore, study: Study) -> None:
    """Log the trials and summaries that the store lacks or holds in an older form."""
    held, outdated, folder = store.revisions(), study.outdated(), study.folder.resolve()
    summaries = list(_stored_summaries(folder))
    if isinstance(store, EmbeddedStore):
        # The folder is looked for again because a running sweep may have added it since `study` was read.
        unknown = held.keys() - {trial.trial_id for trial in study.trials} - {run.key for run in summaries}
        store.remove(key for key in unknown if not trial_dir(folder, key).exists())
    trials = (
        trial_run(trial, trial_dir(folder, trial.trial_id), outdated.get(trial.trial_id))
        for trial in study.trials
        if held.get(trial.trial_id) != trial_revision(trial, outdated.get(trial.trial_id))
    )
    store.put(chain(trials, (run for run in summaries if held.get(run.key) != run.revision)))


def warn_unavailable(store: RunStore, error: StoreUnavailableError, consequence: str) -> None:
    logging.getLogger(__name__).warning(
        "MLflow at %s is not up to date: %s. %s", store.address, str(error).rstrip("."), consequence
    )


def log_summary(
    study_dir: Path,
    name: str,
    params: Mapping[str, object],
    curves: Mapping[str, Mapping[int, float]],
    files: Iterable[Path] = (),
) -> bool:
    """Log a result over many trials, such as a vote, in place of the last one called `name`.

    `curves` gives each metric's value by step. If MLflow cannot be written, warns and returns False.
    """
    artifacts = study_dir.resolve() / _SUMMARIES / name
    with writing(artifacts):
        shutil.rmtree(artifacts, ignore_errors=True)
        artifacts.mkdir(parents=True)
        for file in files:
            shutil.copyfile(file, artifacts / file.name)
    # Kept on disk, so that it is rebuilt and caught up like a trial.
    path = artifacts.with_name(f"{name}.json")
    points = {metric: list(curve.items()) for metric, curve in curves.items()}
    texts = {key: str(value) for key, value in params.items() if value is not None}
    replace_file(path, to_json({"time": time.time(), "params": texts, "curves": points}))
    store = open_store(study_dir)
    try:
        store.put([_summary_run(path)])
    except StoreUnavailableError as error:
        warn_unavailable(store, error, "`hqnn ui` catches it up.")
        return False
    return True


def _stored_summaries(study_dir: Path) -> Iterator[Run]:
    for path in (study_dir / _SUMMARIES).glob("*.json"):
        with suppress(OSError, ValueError, KeyError):  # logging it again mends a damaged one
            yield _summary_run(path)


def _summary_run(path: Path) -> Run:
    stored = read_json(path)
    return Run(
        key=f"summary/{path.stem}",
        revision=repr(stored["time"]),
        name=path.stem,
        status="FINISHED",
        started=stored["time"],
        finished=stored["time"],
        params=stored["params"],
        curves={metric: dict(points) for metric, points in stored["curves"].items()},
        tags={},
        artifacts=path.with_suffix(""),
    )
