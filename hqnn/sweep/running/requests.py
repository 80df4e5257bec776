"""What a worker does. Only workers import this, since it loads torch and PennyLane."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from hqnn.config import TrialConfig
from hqnn.errors import UserError
from hqnn.results import TrialRecord, find_trial, trial_dir
from hqnn.sweep.running.messages import Call, Failed, PlannedTrial, Returned, Scores
from hqnn.training import complete_trial, missing_evaluations, prepare_trial
from hqnn.training.controls import control_configs
from hqnn.training.costs import machine_slowness

_SECONDS_BETWEEN_REPORTS = 0.05  # of progress alone; an epoch can take microseconds


def serve(connection: Connection) -> None:
    """Answer calls until the parent hangs up."""

    def report(scores: Scores, waits: bool) -> int | None:
        connection.send(scores)
        while waits:  # a verdict may have been meant for a process that died
            if (decision := connection.recv()).trial_id == scores.trial_id:
                return decision.prune_after
        return None

    def reply(call: Call) -> Returned | Failed:
        try:
            return requests.answer(call)
        except Exception as error:
            return Failed.by(error)
        finally:
            sys.stdout.flush()  # workers end by being killed

    requests = Requests(report)
    with suppress(EOFError, ConnectionError):
        while True:
            if isinstance(calls := connection.recv(), tuple):  # else a verdict on a process that has died
                for call in calls:
                    connection.send(reply(call))


class Requests:
    """`report(scores, waits)` passes them on and, if it waits for a verdict, gives the last epoch."""

    def __init__(self, report: Callable[[Scores, bool], int | None]) -> None:
        self._report = report

    def answer(self, call: Call) -> Returned:
        return Returned(getattr(self, call.method)(*call.arguments))

    def check(
        self, configs: Sequence[TrialConfig], study_dir: Path, prunes: bool, rivals: int
    ) -> list[list[PlannedTrial] | UserError]:
        """For each config its trial, followed by its controls. Ends with the first refusal, if any."""
        checked: list[list[PlannedTrial] | UserError] = []
        for config in configs:
            try:
                controls = control_configs(config, rivals) if config.controls else []
                checked.append(
                    [_check(each, study_dir, prunes, each is not config) for each in (config, *controls)]
                )
            except UserError as error:
                return [*checked, error]
        return checked

    def approve(self, configs: Sequence[TrialConfig], study_dir: Path, dry_run: bool) -> bool:
        """Hold the sweep to its budget of device time. False if the user asked only for the estimate."""
        from hqnn.training.device_time import approve_device_time

        return approve_device_time([prepare_trial(config) for config in configs], study_dir, dry_run)

    def slowness(self) -> float:
        return machine_slowness()

    def train(self, trial: PlannedTrial, study_dir: Path, threads: int, may_prune: bool) -> TrialRecord:
        column, reported = trial.metric.column("val"), time.monotonic()

        def on_epochs(epochs: dict[int, dict[str, float]]) -> int | None:
            nonlocal reported
            if not may_prune and time.monotonic() - reported < _SECONDS_BETWEEN_REPORTS:
                return None
            reported = time.monotonic()
            return self._report(
                Scores(trial.trial_id, {epoch: each.get(column) for epoch, each in epochs.items()}), may_prune
            )

        for config in trial.configs:
            record = complete_trial(
                config, study_dir, threads=threads, on_epochs=on_epochs, trial_id=trial.trial_id
            )
            if record.state != "complete":
                break
        return record


def _check(config: TrialConfig, study_dir: Path, prunes: bool, is_added: bool) -> PlannedTrial:
    prepared = prepare_trial(config)
    folder = trial_dir(study_dir, prepared.trial_id)
    record = find_trial(folder, "complete", "pruned") if prunes else find_trial(folder, "complete")
    if record and record.state == "complete" and missing_evaluations(prepared, record):
        record = None
    return PlannedTrial(
        prepared.trial_id,
        (config,),
        prepared.params,
        prepared.fingerprints,
        prepared.estimated_seconds,
        prepared.estimated_bytes,
        record,
        is_added,
    )
