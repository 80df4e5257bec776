"""Runs written through MLflow's client. Only the process of `client_process` imports this.

The client can take back neither a parameter nor a point of a curve. A run is therefore updated where the
new content only adds to it, and otherwise marked as superseded by a new one.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.entities import Run as StoredRun

from hqnn.results.mlflow.artifacts import ARTIFACTS_FOLDER, copy_files, experiment_folder
from hqnn.results.mlflow.experiments import NEW_EXPERIMENT_TAGS, STUDY_TAG, Experiment, choose_experiment
from hqnn.results.mlflow.locations import OUTPUT_TAG, local_path
from hqnn.results.mlflow.origin import Origin
from hqnn.results.mlflow.run import (
    KEY_TAG,
    NAME_TAG,
    OUTDATED_TAG,
    REVISION_TAG,
    SUMMARY_PREFIX,
    Logged,
    RunContent,
    outline,
)

_ORIGIN_TAG = "hqnn.origin"
# A run's own start time cannot be changed when its trial is trained again.
_STARTED_TAG = "hqnn.started"
_SUPERSEDED = "superseded"


class ClientStore:
    """One study's experiment. On a team's server, only runs from this study folder are ever changed."""

    def __init__(self, uri: str, study_dir: Path, embedded: bool) -> None:
        self._client = MlflowClient(uri)
        self._origin = None if embedded else Origin.of(study_dir)
        self._experiment = self._open_experiment(study_dir, embedded)
        self._revisions: dict[str, str] = {}
        self._run_ids: dict[str, list[str]] = defaultdict(list)
        search = partial(self._client.search_runs, [self._experiment], run_view_type=ViewType.ALL)
        for stored in _all_pages(search):
            if (key := stored.data.tags.get(KEY_TAG)) is None:
                continue
            self._run_ids[key].append(stored.info.run_id)
            if self._is_from_here(stored) and _is_current(stored):
                revision = stored.data.tags.get(REVISION_TAG, "")
                self._revisions.setdefault(key, "" if self._lost_its_files(stored) else revision)

    def revisions(self) -> dict[str, str]:
        return self._revisions

    def put(self, run: RunContent) -> None:
        known = self._read(run.key)
        own = [stored for stored in known if self._is_own(stored, run)]
        # A copy of a study adds no run for as long as it has nothing new to say.
        if own or not any(_is_current(s) and s.data.tags.get(REVISION_TAG) == run.revision for s in known):
            continued = [s for s in own if _same_training(s, run)] + [s for s in own if _leads_to(s, run)]
            current = [stored for stored in own if _is_current(stored)]
            target = continued[0] if continued else self._create(run, current)
            for stored in current:
                if stored is not target:
                    self._supersede(stored)
            self._update(target, run)
        self._revisions[run.key] = run.revision

    def remove(self, keys: list[str]) -> None:
        for key in keys:
            for stored in filter(_is_current, self._read(key)):
                self._client.delete_run(stored.info.run_id)
            self._revisions.pop(key, None)

    def _read(self, key: str) -> list[StoredRun]:
        """Afresh, since people go on editing runs during a sweep."""
        return [self._client.get_run(run_id) for run_id in self._run_ids[key]]

    def _is_from_here(self, stored: StoredRun) -> bool:
        return self._origin is None or stored.data.tags.get(_ORIGIN_TAG) == self._origin.tag

    def _is_own(self, stored: StoredRun, run: RunContent) -> bool:
        # Someone may be serving an embedded store of hqnn 0.1.0, whose runs point at the trial folders.
        if stored.info.artifact_uri.endswith(f"/trials/{run.key}"):
            return False
        if self._origin is None or self._is_from_here(stored):
            return True
        return _same_training(stored, run) and self._origin.succeeds(stored.data.tags.get(_ORIGIN_TAG))

    def _lost_its_files(self, stored: StoredRun) -> bool:
        folder = local_path(stored.info.artifact_uri)
        return self._origin is None and folder is not None and not folder.is_dir()

    def _identity(self, run: RunContent) -> dict[str, str]:
        origin = {_ORIGIN_TAG: self._origin.tag} if self._origin else {}
        return {KEY_TAG: run.key, _STARTED_TAG: str(run.milliseconds[0]), **origin}

    def _create(self, run: RunContent, predecessors: list[StoredRun]) -> StoredRun:
        """Its identity goes in with it, so that a run cut short is found and finished next time."""
        inherited = {key: value for stored in predecessors for key, value in _added_tags(stored).items()}
        name = predecessors[0].info.run_name if predecessors else run.name
        created = self._client.create_run(
            self._experiment, run.milliseconds[0], inherited | self._identity(run), name
        )
        self._run_ids[run.key].append(created.info.run_id)
        return created

    def _update(self, stored: StoredRun, run: RunContent) -> None:
        client, run_id, logged = self._client, stored.info.run_id, Logged.from_tags(stored.data.tags)
        if stored.info.lifecycle_stage != "active":
            client.restore_run(run_id)
        if not logged.has_files_of(run) or self._lost_its_files(stored):
            with tempfile.TemporaryDirectory() as folder:
                copy_files(run.files, Path(folder))
                client.log_artifacts(run_id, folder)
        params, curves = run.logged_params(), run.logged_curves()
        client.log_batch(
            run_id,
            metrics=[point for name in curves for point in self._new_points(stored, name, curves[name])],
            params=[Param(*pair) for pair in params.items() if pair[0] not in stored.data.params],
            synchronous=True,
        )
        tags = run.logged_tags(outline(run.name, params, curves)) | self._identity(run)
        for key in (stored.data.tags.keys() & logged.tags) - tags.keys():
            client.delete_tag(run_id, key)
        client.set_terminated(run_id, run.status, run.milliseconds[1])
        # Last, because the revision among them says that all the rest is there.
        client.log_batch(run_id, tags=[RunTag(*pair) for pair in tags.items()], synchronous=True)

    def _new_points(self, stored: StoredRun, name: str, curve: list[tuple[float, int, int]]) -> list[Metric]:
        points = [Metric(name, *point) for point in curve]
        if name not in stored.data.metrics:
            return points
        if stored.data.metrics[name] == points[-1].value and len(points) == 1:
            return []
        held = {(p.step, p.value) for p in self._client.get_metric_history(stored.info.run_id, name)}
        if stored.data.metrics[name] != points[-1].value:
            held.discard((points[-1].step, points[-1].value))
        return [point for point in points if (point.step, point.value) not in held]

    def _supersede(self, stored: StoredRun) -> None:
        """It stays, with all that was added to it. Only an earlier summary that nobody has touched goes."""
        client, run_id, logged = self._client, stored.info.run_id, Logged.from_tags(stored.data.tags)
        if stored.info.status == "RUNNING":
            client.set_terminated(run_id, "KILLED")
        marks = [RunTag(OUTDATED_TAG, _SUPERSEDED), RunTag(REVISION_TAG, _SUPERSEDED)]
        client.log_batch(run_id, tags=marks, synchronous=True)
        if (
            stored.data.tags[KEY_TAG].startswith(SUMMARY_PREFIX)
            and not _added_tags(stored)
            and logged.outline == outline(stored.info.run_name, stored.data.params, stored.data.metrics)
            and {file.path for file in client.list_artifacts(run_id)} <= set(logged.files)
        ):
            client.delete_run(run_id)

    def _open_experiment(self, study_dir: Path, embedded: bool) -> str:
        client = self._client
        known = (
            Experiment(e.experiment_id, e.name, e.lifecycle_stage != "active", e.tags.get(STUDY_TAG))
            for e in _all_pages(partial(client.search_experiments, ViewType.ALL))
        )
        chosen = choose_experiment(study_dir.name, known)
        tags, location = {STUDY_TAG: study_dir.name}, None
        if embedded:
            tags[OUTPUT_TAG] = study_dir.parent.as_uri()
            location = experiment_folder(study_dir.with_name(ARTIFACTS_FOLDER), study_dir.name).as_uri()
        if chosen.id is None:
            return client.create_experiment(chosen.name, location, NEW_EXPERIMENT_TAGS | tags)
        if chosen.deleted:
            client.restore_experiment(chosen.id)
        if chosen.study is None:
            for key, value in tags.items():
                client.set_experiment_tag(chosen.id, key, value)
        return chosen.id


def _all_pages(search: Callable[..., Any]) -> Iterator[Any]:
    page = search(max_results=1000)
    yield from page
    while page.token:
        page = search(max_results=1000, page_token=page.token)
        yield from page


def _is_current(stored: StoredRun) -> bool:
    return stored.info.lifecycle_stage == "active" and stored.data.tags.get(REVISION_TAG) != _SUPERSEDED


def _same_training(stored: StoredRun, run: RunContent) -> bool:
    """Two people who train one trial get one id, but they do not start in the same millisecond."""
    return stored.data.tags.get(_STARTED_TAG, str(stored.info.start_time)) == str(run.milliseconds[0])


def _leads_to(stored: StoredRun, run: RunContent) -> bool:
    """Whether another training's run only lacks content: a failed one has no curves, a pruned one part."""
    state = stored.data.tags.get("state")
    is_part = state == "failed" or (state == "pruned" and run.status == "FINISHED")
    return is_part and all(stored.data.params.get(k, v) == v for k, v in run.logged_params().items())


def _added_tags(stored: StoredRun) -> dict[str, str]:
    ours = {*Logged.from_tags(stored.data.tags).tags, NAME_TAG}
    return {k: v for k, v in stored.data.tags.items() if k not in ours and not k.startswith("hqnn.")}
