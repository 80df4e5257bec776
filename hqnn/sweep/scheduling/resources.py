"""How many trials run at a time, and with how many threads each."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

from loky import cpu_count

from hqnn.machine import available_bytes
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.settings import Launcher, SweepSettings

WORKER_BYTES = 300 * 2**20  # what a worker needs beyond its trial; the libraries' pages are shared
_START_SECONDS = 3.5  # imports, planning and the closing table
_QISKIT_SECONDS = 2.0  # its import, and a device's snapshot
_SECONDS_PER_CIRCUIT = 0.08  # each worker traces, plans and draws it once
_SECONDS_PER_JOB = 120.0  # a cluster job should outlast its wait in the queue and its imports


@dataclass(frozen=True)
class Allocation:
    """`seconds` and `bytes` are estimates for the whole sweep."""

    workers: int
    threads: int
    seconds: float
    bytes: int


def allocate(pending: Sequence[PlannedTrial], settings: SweepSettings, launcher: Launcher) -> Allocation:
    if not pending:
        return Allocation(0, 1, 0.0, 0)
    total_seconds = sum(trial.seconds for trial in pending)
    needs = sorted((trial.bytes + WORKER_BYTES for trial in pending), reverse=True)
    cores = cpu_count()  # honours affinity and a container's quota
    if settings.n_jobs:
        workers = settings.n_jobs
    elif launcher.kind == "slurm":
        # Cells drawn at the same time cannot learn from each other.
        most = launcher.options["array_parallelism"] if settings.is_grid else 4
        workers = min(math.ceil(total_seconds / _SECONDS_PER_JOB), most)
    else:
        available = available_bytes()
        workers = sum(sum(needs[:count]) <= available for count in range(1, cores + 1))
    workers = max(1, min(workers, len(pending)))
    shared = 1 if launcher.kind == "slurm" else max(1, cores // workers)

    circuits = {trial.fingerprints.get("circuit") for trial in pending} - {None}
    start = _START_SECONDS + _QISKIT_SECONDS * any("calibration" in trial.fingerprints for trial in pending)
    loads = [start + _SECONDS_PER_CIRCUIT * min(len(circuits), len(pending) / workers)] * workers
    for trial in pending:
        heapq.heapreplace(loads, loads[0] + trial.seconds)
    return Allocation(
        workers, launcher.options.get("cpus_per_task") or shared, max(loads), sum(needs[:workers])
    )
