"""What a worker does. Only workers import this, since it loads torch and PennyLane."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from hqnn.config import TrialConfig
from hqnn.errors import UserError
from hqnn.results import TrialRecord, find_trial, trial_dir
from hqnn.sweep.messages import Call, Epoch, Failed, Returned, Trial
from hqnn.training import missing_evaluations, prepare_trial, run_trial
from hqnn.training.controls import control_configs


def serve(connection: Connection) -> None:
    """Answer calls until the parent hangs up."""
    tasks = Tasks(connection)
    with suppress(EOFError, ConnectionError):
        while True:
            if isinstance(call := connection.recv(), Call):  # else a verdict on a process that has died
                connection.send(_answer(tasks, call))


def _answer(tasks: "Tasks", call: Call) -> Returned | Failed:
    try:
        return Returned(getattr(tasks, call.method)(*call.arguments))
    except UserError as error:
        return Failed(str(error), traceback.format_exc(), error)
    except Exception as error:
        return Failed(f"{type(error).__name__}: {error}".removesuffix(": "), traceback.format_exc())
    finally:
        sys.stdout.flush()  # workers end by being killed


class Tasks:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def check(
        self, configs: Sequence[TrialConfig], study_dir: Path, prunes: bool
    ) -> list[list[Trial] | UserError]:
        """For each config its trial, followed by its controls. Ends with the first refusal, if any."""
        checked: list[list[Trial] | UserError] = []
        for config in configs:
            try:
                controls = control_configs(config) if config.controls else []
                checked.append([_check(each, study_dir, prunes) for each in (config, *controls)])
            except UserError as error:
                return [*checked, error]
        return checked

    def approve(self, configs: Sequence[TrialConfig], study_dir: Path, dry_run: bool) -> bool:
        """Hold the sweep to its budget of device time. False if the user asked only for the estimate."""
        from hqnn.training.hardware import approve_device_time

        return approve_device_time([prepare_trial(config) for config in configs], study_dir, dry_run)

    def train(self, config: TrialConfig, study_dir: Path, threads: int, may_prune: bool) -> TrialRecord:
        def on_epoch(epoch: int, metrics: dict[str, float]) -> bool:
            self._connection.send(Epoch(epoch, metrics.get("val_accuracy")))
            return may_prune and self._connection.recv().prune

        return run_trial(config, study_dir, threads=threads, on_epoch=on_epoch)


def _check(config: TrialConfig, study_dir: Path, prunes: bool) -> Trial:
    prepared = prepare_trial(config)
    folder = trial_dir(study_dir, prepared.trial_id)
    record = find_trial(folder, "complete", "pruned") if prunes else find_trial(folder, "complete")
    if record and record.state == "complete" and missing_evaluations(prepared, record):
        record = None
    return Trial(
        prepared.trial_id,
        config,
        prepared.params,
        prepared.fingerprints,
        prepared.estimated_seconds,
        prepared.estimated_bytes,
        record,
    )
