"""Brings a store in step with a study's folder."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from hqnn.results.folders import find_trial, trial_dir
from hqnn.results.mlflow.database import DATABASE_FILE
from hqnn.results.mlflow.embedded import EmbeddedStore
from hqnn.results.mlflow.remote import RemoteStore
from hqnn.results.mlflow.run import OUTDATED_TAG, RunContent, RunStore, StoreUnavailableError
from hqnn.results.mlflow.summaries import store_summary, stored_summaries
from hqnn.results.mlflow.trials import trial_revision, trial_run
from hqnn.results.study import Study

# By trial id, further tags of its run. A tag that changes is updated, and one no longer given is removed.
RunTags = Mapping[str, Mapping[str, object]]


def team_tracking_uri(output_dir: Path) -> str | None:
    """`MLFLOW_TRACKING_URI`, unless that is the embedded store: `mlflow.set_tracking_uri` sets it too."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or None
    if uri and Path(uri.removeprefix("sqlite:///")).resolve() == (output_dir / DATABASE_FILE).resolve():
        return None
    return uri


def open_store(study_dir: Path) -> RunStore:
    """The team's store if `MLFLOW_TRACKING_URI` names one, or else the embedded one. Connects lazily."""
    study_dir = study_dir.resolve()
    uri = team_tracking_uri(study_dir.parent)
    return RemoteStore(uri, study_dir) if uri else EmbeddedStore(study_dir)


def sync_runs(store: RunStore, study: Study, run_tags: RunTags | None = None) -> None:
    """Log the trials and summaries that the store lacks or holds in an older form."""
    held, folder = store.revisions(), study.folder.resolve()
    summaries = list(stored_summaries(folder))
    if isinstance(store, EmbeddedStore):
        # The folder is looked for again because a running sweep may have added it since `study` was read.
        unknown = held.keys() - {trial.trial_id for trial in study.trials} - {run.key for run in summaries}
        if gone := [key for key in unknown if not trial_dir(folder, key).exists()]:
            store.remove(gone)
    trials = _changed_trials(study, run_tags or {}, held, store.may_hold_rows)
    store.put(chain(trials, (run for run in summaries if held.get(run.key) != run.revision)))


def _changed_trials(
    study: Study, further: RunTags, held: Mapping[str, str], with_rows: bool
) -> Iterator[RunContent]:
    outdated, study_dir = study.outdated(), study.folder.resolve()
    for trial in study.trials:
        key = trial.trial_id
        tags = {**further.get(key, {}), OUTDATED_TAG: outdated.get(key, "no")}
        if held.get(key) == trial_revision(trial, tags, with_rows):
            continue
        folder = trial_dir(study_dir, key)
        # When an added evaluation fails, the sweep reports a failure but the folder stays complete.
        stored = trial if trial.state == "complete" else find_trial(folder, "complete") or trial
        with suppress(OSError, ValueError, KeyError, TypeError):  # deleted or damaged since it was read
            if (run := trial_run(stored, folder, tags, with_rows)).revision != held.get(key):
                yield run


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

    `curves` gives each metric's value by step. `files` go to a team's server too, so they must hold no
    training row. If MLflow cannot be written, warns and returns False.
    """
    with closing(open_store(study_dir)) as store:
        run = store_summary(study_dir.resolve(), name, params, curves, files)
        try:
            store.put([run])
        except StoreUnavailableError as error:
            warn_unavailable(store, error, "`hqnn ui` catches it up.")
            return False
    return True
