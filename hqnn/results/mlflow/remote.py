"""A team's MLflow store, named by `MLFLOW_TRACKING_URI` and written through MLflow's client."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hqnn.results.mlflow.run import (
    EXPERIMENT_TAGS,
    KEY_TAG,
    OFFLINE_ENVIRONMENT,
    REVISION_TAG,
    Run,
    StoreUnavailableError,
)
from hqnn.wording import without_secrets

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import RunInfo

# By default the client retries for minutes, and a repeated request can create a run twice.
_CLIENT_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


class RemoteStore:
    """One study's experiment. Runs that others logged there are left alone."""

    def __init__(self, uri: str, study_name: str) -> None:
        self._uri = uri
        self._name = study_name
        self.address = without_secrets(uri)
        self._client: MlflowClient | None = None
        self._experiment = ""
        self._runs: dict[str, RunInfo] = {}
        self._revisions: dict[str, str] = {}

    def revisions(self) -> dict[str, str]:
        with self._connection():
            return self._revisions

    def put(self, runs: Iterable[Run]) -> None:
        with self._connection() as client:
            for run in runs:
                self._put(client, run)

    def _put(self, client: "MlflowClient", run: Run) -> None:
        from mlflow.entities import Metric, Param, RunTag

        started, finished = run.milliseconds
        info = self._runs.get(run.key)
        if info is not None and info.start_time != started:
            _discard(client, info)
            info = None
        if info is None:
            # The key goes in with the run, so that a run cut short is found and finished next time.
            info = client.create_run(self._experiment, started, {KEY_TAG: run.key}, run.name).info
            self._runs[run.key] = info
        client.log_artifacts(info.run_id, str(run.artifacts))
        client.log_batch(
            info.run_id,
            metrics=[Metric(*point) for point in run.logged_points()],
            params=[Param(*pair) for pair in run.logged_params().items()],
            tags=[RunTag(*pair) for pair in run.logged_tags().items()],
            synchronous=True,
        )
        client.set_terminated(info.run_id, run.status, finished)
        self._revisions[run.key] = run.revision

    @contextmanager
    def _connection(self) -> Iterator["MlflowClient"]:
        try:
            self._client = self._client or self._connect()
            yield self._client
        except Exception as error:  # each kind of tracking and artifact store raises its own
            # What reached the server is unknown, so the next attempt asks it afresh.
            self._client = None
            raise StoreUnavailableError(without_secrets(str(error))[:300]) from None

    def _connect(self) -> "MlflowClient":
        os.environ.update(_CLIENT_DEFAULTS | dict(os.environ) | OFFLINE_ENVIRONMENT)
        from mlflow import MlflowClient

        client = MlflowClient(self._uri)
        if (found := client.get_experiment_by_name(self._name)) is None:
            self._experiment = client.create_experiment(self._name, tags=EXPERIMENT_TAGS)
        else:
            self._experiment = found.experiment_id
        self._runs, self._revisions = {}, {}
        token = None
        while True:
            page = client.search_runs([self._experiment], max_results=1000, page_token=token)
            for run in page:
                key = run.data.tags.get(KEY_TAG)
                if key in self._runs:
                    _discard(client, run.info)
                elif key is not None:
                    self._runs[key] = run.info
                    if run.info.status != "RUNNING":
                        self._revisions[key] = run.data.tags.get(REVISION_TAG, "")
            if not (token := page.token):
                return client


def _discard(client: "MlflowClient", info: "RunInfo") -> None:
    """Move a superseded run to MLflow's bin."""
    if client.get_run(info.run_id).info.status == "RUNNING":
        client.set_terminated(info.run_id, "KILLED")
    client.delete_run(info.run_id)
