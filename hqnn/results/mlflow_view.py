"""MLflow as a view of the trial folders: one experiment per study, one run per trial."""

import logging
import os
import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from hqnn.results.files import writing
from hqnn.results.folders import trial_dir
from hqnn.results.mlflow_embedded import EmbeddedStore
from hqnn.results.mlflow_remote import RemoteStore
from hqnn.results.mlflow_run import Run, RunStore, StoreUnavailableError, trial_revision, trial_run
from hqnn.results.study import Study

_SUMMARY_PREFIX = "summary/"


def team_tracking_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def open_store(study_dir: Path) -> RunStore:
    """The team's store if `MLFLOW_TRACKING_URI` names one, or else the embedded one. Connects lazily."""
    study_dir = study_dir.resolve()
    uri = team_tracking_uri()
    return RemoteStore(uri, study_dir.name) if uri else EmbeddedStore(study_dir)


def sync_runs(store: RunStore, study: Study) -> None:
    """Log the trials that the store lacks or holds in an older form."""
    held, outdated, folder = store.revisions(), study.outdated(), study.folder.resolve()
    if isinstance(store, EmbeddedStore):
        # The folder is looked for again because a running sweep may have added it since `study` was read.
        unknown = held.keys() - {trial.trial_id for trial in study.trials}
        store.remove(
            key for key in unknown if not (key.startswith(_SUMMARY_PREFIX) or trial_dir(folder, key).exists())
        )
    store.put(
        trial_run(trial, trial_dir(folder, trial.trial_id), outdated.get(trial.trial_id))
        for trial in study.trials
        if held.get(trial.trial_id) != trial_revision(trial, outdated.get(trial.trial_id))
    )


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
    artifacts = study_dir.resolve() / "mlflow" / name
    with writing(artifacts):
        shutil.rmtree(artifacts, ignore_errors=True)
        artifacts.mkdir(parents=True)
        for file in files:
            shutil.copyfile(file, artifacts / file.name)
    now = time.time()
    run = Run(_SUMMARY_PREFIX + name, repr(now), name, "FINISHED", now, now, params, curves, {}, artifacts)
    store = open_store(study_dir)
    try:
        store.put([run])
    except StoreUnavailableError as error:
        warn_unavailable(store, error, "Run the same command again to log it.")
        return False
    return True
