"""What a cluster job runs: it passes trial after trial to a worker, until the parent has no more."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType

from hqnn.sweep.running.forks import fork_server
from hqnn.sweep.running.mailbox import Mailbox
from hqnn.sweep.running.messages import Failed, Lost, Ready
from hqnn.sweep.running.workers import LocalWorker

HEARTBEAT_FILE = "heartbeat"
HEARTBEAT_SECONDS = 2.0


def run_job(folder: Path, patience: float, has_circuits: bool) -> None:
    """Serve the mailbox in `folder` until it is removed, or the parent is silent for `patience` seconds."""
    if not folder.exists():
        return
    stops: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        stops.append(number)

    # SIGUSR2 is submitit's warning of the time limit. The parent submits the next job, not submitit.
    for number in (signal.SIGTERM, signal.SIGUSR2, signal.SIGINT):
        signal.signal(number, note)

    if has_circuits:
        fork_server().preload_circuits()
    mailbox, worker = Mailbox.of_job(folder), LocalWorker()
    with suppress(OSError):  # the mailbox is gone, which NFS may report as a stale handle
        mailbox.send(Ready())
        heartbeat, heard = b"", time.monotonic()
        while not stops and time.monotonic() - heard < patience:
            if (latest := (folder.parent / HEARTBEAT_FILE).read_bytes()) != heartbeat:
                heartbeat, heard = latest, time.monotonic()
            for message in mailbox.receive():
                worker.send(message)
            worker.connection.poll(0.05)
            for message in worker.receive():
                if isinstance(message, Failed) and message.traceback is None:
                    time.sleep(1)  # Slurm signals every process of a job, perhaps the worker first
                    if stops:
                        break
                mailbox.send(message)
        worker.close()
        mailbox.send(Lost(f"got {signal.Signals(stops[0]).name}" if stops else "lost sight of the sweep"))
    worker.close()
