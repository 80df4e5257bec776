"""The record of hardware jobs, on disk: what was paid for, what came back, and what the budget has left."""

from __future__ import annotations

import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock

from hqnn.backends.ibm.usage import Usage, device_time
from hqnn.errors import UserError
from hqnn.results.files import read_json, replace_file, to_json, writing


@dataclass
class Job:
    """Written before it is submitted, so that no interruption can lose track of a paid job."""

    name: str  # <what is run>-<which draw of it>-<which part of the batch>
    payer: str
    device: str
    executions: int
    shots: int
    seconds: float
    facts: dict[str, Any]
    read_from: list[list[float]]  # the calibration of the measured qubits at the time
    tag: str = field(default_factory=lambda: f"hqnn-{uuid.uuid4().hex[:16]}")
    id: str | None = None
    state: Literal["open", "collected", "failed"] = "open"


@dataclass(frozen=True)
class Ledger:
    """A folder with one file per job, shared by all of a study's workers."""

    folder: Path
    payer: str = ""  # marks new jobs, so that a resumed trial is not charged for them again

    def lock(self, name: str) -> FileLock:
        with writing(self.folder):
            (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "locks" / name)

    def jobs(self, pattern: str = "*") -> list[Job]:
        return [self._read(path) for path in sorted(self.folder.glob(f"{pattern}.json"))]

    def check_budget(self, needed: Usage, budget: float, spent: float) -> None:
        if spent + needed.seconds > budget:
            already = f", and {self.folder} records {device_time(spent)} as spent" if spent else ""
            raise UserError(
                f"backend.budget_seconds={budget:g} is too little, so nothing was submitted: this needs "
                f"{needed}{already}. Raise the budget to {np.ceil(spent + needed.seconds):.0f}, or use "
                "fewer samples, shots or epochs."
            )

    def reserve(self, jobs: list[Job], budget: float) -> None:
        """Record all of `jobs`, or none if they would pass the budget."""
        needed = sum(
            (Usage(1, job.executions, job.executions * job.shots, job.seconds) for job in jobs), Usage()
        )
        names = {job.name for job in jobs}
        with self.lock("budget"):
            others = (job for job in self.jobs() if job.name not in names)  # a second try replaces the first
            self.check_budget(needed, budget, sum(job.seconds for job in others))
            for job in jobs:
                self.save(job)

    def save(self, job: Job) -> None:
        replace_file(self.folder / f"{job.name}.json", to_json(asdict(job)))

    def save_outcomes(self, job: Job, outcomes: np.ndarray) -> None:
        path = self.folder / f"{job.name}.npz"
        with writing(path):  # sorted, the shots compress to little more than their counts
            np.savez_compressed(path, outcomes=np.sort(outcomes).astype(np.min_scalar_type(outcomes.max())))
        job.state = "collected"
        self.save(job)

    def outcomes(self, job: Job) -> np.ndarray:
        """(executions, shots)."""
        with np.load(self.folder / f"{job.name}.npz") as stored:
            return stored["outcomes"].astype(np.int32)

    def save_failure(self, job: Job) -> None:
        """Keep its cost on the books, and free its name for another attempt."""
        path = self.folder / f"{job.name}.json"
        with writing(path):
            path.replace(path.with_stem(f"failed-{job.tag}"))
        job.name, job.state = f"failed-{job.tag}", "failed"
        self.save(job)

    @staticmethod
    def _read(path: Path) -> Job:
        try:
            return Job(**read_json(path))
        except UserError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{path} is damaged ({error}), so the device time spent is unknown. Restore or delete it."
            ) from None
