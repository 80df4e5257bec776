"""The record of hardware jobs, on disk: what was sent, what it cost and what came back."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from hqnn.backends.ibm.usage import SHOTS_PER_JOB, Size, is_rehearsal
from hqnn.errors import UserError
from hqnn.results.files import read_json, replace_file, replacing, to_json, writing

Payer = dict[str, str]  # the settings of the trial that a job is for; empty outside a trial


@dataclass
class Job:
    """Written before it is submitted, so that no interruption can lose track of a paid job."""

    name: str  # <hash of the batch, to the last bit>-<when it was planned>-<which part of the batch>
    payer: Payer | str  # older records hold only a hash of the settings
    device: str
    executions: int
    shots: int
    seconds: float  # counted against the budget: `limit`, until IBM states the charge
    facts: dict[str, Any]
    read_from: list[list[float]]  # the calibration of the measured qubits at the time
    tag: str = field(default_factory=lambda: f"hqnn-{uuid.uuid4().hex[:16]}")
    id: str | None = None
    state: Literal["open", "collected", "failed"] = "open"
    account: str | None = None
    structure: str = ""  # a hash of all that is run but the angles
    draw: str = ""  # from the seeded shot generator
    first_row: int = 0
    estimate: float = 0.0
    limit: int | None = None  # sent as max_execution_time
    reported: float = 0.0  # the charge so far
    settled: bool = False  # `seconds` is final
    fold: int | None = None  # under zero-noise extrapolation, how many times it applies each gate

    @property
    def content(self) -> str:
        """Whoever waits for the job holds the lock of this name."""
        return self.name.partition("-")[0]

    @property
    def size(self) -> Size:
        return Size(self.device, self.executions, self.shots, self.fold)

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.executions)

    @property
    def likely_seconds(self) -> float:
        if self.settled or self.limit is None:
            return self.seconds
        return max(self.reported, 0.0 if self.state == "failed" else self.estimate)

    @property
    def is_from_unknown_trial(self) -> bool:
        return isinstance(self.payer, str) and bool(self.payer)

    def is_for(self, payer: Payer) -> bool:
        """Settings that only one side knows do not count: another version of hqnn may have other keys."""
        ours = self.payer
        if isinstance(ours, str) or not (shared := ours.keys() & payer.keys()):
            return False
        return all(ours[key] == payer[key] for key in shared)

    def how_to_cancel(self) -> str:
        service = f"QiskitRuntimeService({f'name={self.account!r}' if self.account else ''})"
        job = f"job({self.id!r})" if self.id else f"jobs(job_tags=[{self.tag!r}])[0]"
        return f"qiskit_ibm_runtime.{service}.{job}.cancel()"


def jobs_dir(study_dir: Path) -> Path:
    """Where a study's trials share their record of hardware jobs, and with it one budget."""
    return study_dir / "ibm_jobs"


@dataclass(frozen=True)
class Ledger:
    """A folder with one record per job, shared by all of a study's workers."""

    folder: Path

    def lock(self, name: str) -> FileLock:
        with writing(self.folder):
            (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "locks" / name)

    @contextmanager
    def unattended(self, job: Job, ours: str) -> Iterator[bool]:
        """Whether no other process waits for `job`; none starts to meanwhile. We hold the lock `ours`."""
        if job.state != "open" or job.content == ours:
            yield True
            return
        try:
            held = self.lock(job.content).acquire(blocking=False)
        except Timeout:
            yield False
            return
        with held:
            yield True

    def jobs(self, pattern: str = "*") -> list[Job]:
        return [self._read(path) for path in sorted(self.folder.glob(f"{pattern}.json"))]

    def add(self, job: Job) -> None:
        """The caller holds the lock "budget"."""
        replace_file(self._path(job, "json"), to_json(asdict(job)))

    def refresh(self, job: Job) -> None:
        vars(job).update(vars(self._read(self._path(job, "json"))))

    def update(self, job: Job, **changes: Any) -> None:
        """Change these fields alone, since another worker may have changed others."""
        with self.lock("budget"):
            self.refresh(job)
            vars(job).update(changes)
            self.add(job)

    def release(self, job: Job) -> None:
        """It never reached IBM, and so costs nothing."""
        self.update(job, state="failed", seconds=0.0, settled=True)

    def save_angles(self, job: Job, angles: np.ndarray) -> None:
        self._save(job, "angles.npz", angles=angles)

    def angles(self, job: Job) -> np.ndarray | None:
        return self._load(job, "angles.npz", "angles")

    def save_outcomes(self, job: Job, outcomes: np.ndarray) -> None:
        # Sorted, the shots compress to little more than their counts.
        in_order = np.sort(np.ascontiguousarray(outcomes).view(f"S{outcomes.shape[2]}"), axis=1)
        self._save(job, "npz", outcomes=in_order.view(np.uint8))
        self.update(job, state="collected")

    def outcomes(self, job: Job) -> np.ndarray | None:
        """(executions, shots, bytes) of big-endian numbers, or None if they are not here whole."""
        outcomes = self._load(job, "npz", "outcomes")
        if outcomes is not None and outcomes.ndim < 3:  # older records hold integers
            outcomes = outcomes.astype(">u4").reshape(1, -1, 1).view(np.uint8)
        if outcomes is None or outcomes[..., 0].size != job.executions * job.shots:
            return None
        return outcomes.reshape(job.executions, job.shots, -1)

    def billable_notice(self) -> str:
        """For a user who interrupts: the jobs that go on without us, a line each. Empty if none does."""
        return "".join(
            f"Job {job.id or f'tagged {job.tag}, if it arrived,'} is still on {job.device} and stays "
            f"billable{f', for up to {job.limit} s' if job.limit else ''}. The same command collects it. "
            f"To cancel it, run in Python: {job.how_to_cancel()}\n"
            for job in self.jobs()
            if job.state == "open" and not job.settled and not is_rehearsal(job.device)
        )

    def _path(self, job: Job, suffix: str) -> Path:
        return self.folder / f"{job.name}.{suffix}"

    def _save(self, job: Job, suffix: str, **arrays: Any) -> None:
        with replacing(self._path(job, suffix)) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def _load(self, job: Job, suffix: str, key: str) -> np.ndarray | None:
        try:
            with self._path(job, suffix).open("rb") as file:
                return np.load(file)[key]
        except (FileNotFoundError, EOFError, ValueError, BadZipFile):
            return None

    @staticmethod
    def _read(path: Path) -> Job:
        try:
            job = Job(**read_json(path))
            job.name = path.stem
            if not job.draw and job.content != "failed":  # older records keep these in their name
                _, job.draw, part = job.name.split("-")
                job.first_row = int(part) * (SHOTS_PER_JOB // job.shots)
        except UserError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{path} is damaged ({error}), so the device time spent is unknown. Restore or delete it."
            ) from None
        return job
