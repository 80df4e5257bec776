"""Workers that are submitit jobs. A job runs many trials, so a sweep puts only a few jobs in the queue."""

import getpass
import itertools
import shutil
import subprocess
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

from hqnn.errors import UserError
from hqnn.results.files import writing
from hqnn.sweep.running.job import HEARTBEAT_FILE, HEARTBEAT_SECONDS, run_job
from hqnn.sweep.running.mailbox import Mailbox
from hqnn.sweep.running.messages import Calls, Decision, Lost, Ready
from hqnn.sweep.running.workers import Worker
from hqnn.sweep.settings import Launcher

_QUEUE_POLL_SECONDS = 10.0
_MAX_FALSE_STARTS = 3
# How long a job waits for a silent parent. A network file system may stall for a while.
_PATIENCE_SECONDS = {"slurm": 120.0, "local": 10.0}


class Cluster:
    """Submits and watches one sweep's jobs. The caller holds the study's lock."""

    def __init__(self, launcher: Launcher, study_dir: Path, has_circuits: bool) -> None:
        self.kind, self._has_circuits = launcher.kind, has_circuits
        self._executor = _make_executor(launcher)
        self._mailboxes = study_dir / ".mailboxes"
        # Jobs that outlived an earlier parent end when their mailboxes go.
        shutil.rmtree(self._mailboxes, ignore_errors=True)
        self._folder = self._mailboxes / uuid.uuid4().hex
        with writing(self._folder):
            self._folder.mkdir(parents=True)
            (self._folder / HEARTBEAT_FILE).touch()
        self._numbers = itertools.count()
        self._queued: set[str] = set()
        self._polled = time.monotonic()
        self._closed = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def _beat(self) -> None:
        while not self._closed.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                (self._folder / HEARTBEAT_FILE).write_text(str(time.time()))

    def make_worker(self) -> "JobWorker":
        return JobWorker(self)

    def submit(self) -> tuple[submitit.Job, Mailbox]:
        folder = self._folder / str(next(self._numbers))
        try:
            with writing(folder):
                mailbox = Mailbox.of_parent(folder)
                job = self._executor.submit(run_job, folder, _PATIENCE_SECONDS[self.kind], self._has_circuits)
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"Slurm refused the job: {error}".strip()) from None
        self._queued.add(job.job_id)
        return job, mailbox

    def has_ended(self, job: submitit.Job) -> bool:
        if self.kind == "local":
            return job.done()
        if time.monotonic() - self._polled > _QUEUE_POLL_SECONDS:
            # submitit would ask sacct, which knows nothing on a cluster without accounting.
            command = ["squeue", "--noheader", "--all", "--format=%i", f"--user={getpass.getuser()}"]
            with suppress(subprocess.SubprocessError):  # a busy controller says nothing about our jobs
                self._queued = set(subprocess.check_output(command, text=True, timeout=30).split())
            self._polled = time.monotonic()
        return job.job_id not in self._queued

    def close(self) -> None:
        self._closed.set()
        shutil.rmtree(self._mailboxes, ignore_errors=True)


class JobWorker(Worker):
    """One job at a time: when it is cancelled, pre-empted or out of time, another is submitted."""

    seconds_at_once = 3.0  # each message waits for a poll of the shared folder

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._false_starts = 0
        self._submit()

    def _submit(self) -> None:
        self._job, self._mailbox = self._cluster.submit()
        self.is_ready = False

    def send(self, message: Calls | Decision) -> None:
        with writing(self._job.paths.folder):
            self._mailbox.send(message)

    def receive(self) -> list[Any]:
        has_ended = self._cluster.has_ended(self._job)  # asked first, so that its last words are read
        messages = self._mailbox.receive()
        if Ready() in messages:
            self.is_ready, self._false_starts = True, 0
        lost = next((m for m in messages if isinstance(m, Lost)), Lost("ended") if has_ended else None)
        messages = [message for message in messages if not isinstance(message, Ready | Lost)]
        if lost:
            messages.append(Lost(f"job {self._job.job_id} {lost.reason}"))
            self._false_starts += not self.is_ready
            if self._false_starts == _MAX_FALSE_STARTS:
                raise UserError(
                    f"{_MAX_FALSE_STARTS} jobs in a row ended before they could take a trial. "
                    f"The last one's log is {self._job.paths.stderr}."
                )
            self._mailbox.remove()
            self._submit()
        return messages

    def close(self) -> None:
        self._mailbox.remove()  # which ends a running job
        if self._cluster.kind == "slurm" and not self.is_ready:
            self._job.cancel(check=False)


def _make_executor(launcher: Launcher) -> submitit.AutoExecutor:
    options = dict(launcher.options)
    executor = submitit.AutoExecutor(options.pop("submitit_folder"), cluster=launcher.kind)
    options.pop("max_num_timeout", None)
    if launcher.kind == "slurm":
        # A requeued job would come back to a mailbox that the parent has given up.
        options["additional_parameters"] = options["additional_parameters"] | {"no-requeue": True}
        # The warning of the time limit ends a job, so it must leave most of the minutes to work in.
        options["signal_delay_s"] = min(options["signal_delay_s"], 10 * options["timeout_min"])
    executor.update_parameters(
        **{k if hasattr(BaseQueueConf, k) else f"{launcher.kind}_{k}": v for k, v in options.items()}
    )
    return executor
