"""What a batch of circuits costs on hardware, known without asking IBM."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hqnn.backends.ibm.calibration import (
    DEFAULT_REPETITION_DELAY,
    Calibration,
    load_snapshot,
    snapshot_folders,
)
from hqnn.errors import UnsupportedCircuitError, UserError
from hqnn.wording import count, duration

# The service's limits, each over all of a job's circuits.
SHOTS_PER_JOB = 10_000_000
INSTRUCTIONS_PER_QUBIT = 26_800_000
LONGEST_JOB_SECONDS = 3 * 3600
# IBM's rule of thumb is 2 s a job and 0.35 ms a shot, of which the usual repetition delay is 0.25.
_SECONDS_PER_JOB = 2.0
_CIRCUIT_SECONDS = 100e-6


@dataclass(frozen=True)
class Usage:
    jobs: int = 0
    executions: int = 0
    shots: int = 0
    seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            *(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __mul__(self, times: int) -> "Usage":
        return Usage(*(value * times for value in vars(self).values()))

    def __str__(self) -> str:
        return (
            f"{count(self.jobs, 'job')}, {self.executions:,} circuit executions "
            f"({self.shots:,} shots), about {device_time(self.seconds)} of device time"
        )


def device_time(seconds: float) -> str:
    """Always in seconds too, the unit of the budget."""
    return f"{seconds:,.0f} s" + (f" ({duration(seconds)})" if seconds >= 120 else "")


def is_rehearsal(device: str) -> bool:
    """The runtime's local mode runs it on this machine."""
    return device.startswith("fake_")


def snapshot_of(device: str) -> Calibration | None:
    name = device.partition("_")[2]
    return load_snapshot(name) if name in snapshot_folders() else None


class CircuitLoad(NamedTuple):
    """What one circuit asks of a device. The defaults stand for a shallow one on most devices."""

    repetition_delay: float = DEFAULT_REPETITION_DELAY
    duration: float = 0.0
    instructions: int = 1  # on its busiest qubit

    def seconds(self, executions: int, shots: int) -> float:
        """Of one job."""
        shot = self.repetition_delay + max(self.duration, _CIRCUIT_SECONDS)
        return _SECONDS_PER_JOB + executions * shots * shot

    def executions_per_job(self, shots: int) -> int:
        if shots > SHOTS_PER_JOB:
            raise UserError(f"shots={shots}: IBM hardware takes at most {SHOTS_PER_JOB:,}")
        if self.instructions > INSTRUCTIONS_PER_QUBIT:
            raise UnsupportedCircuitError(
                f"The circuit takes {self.instructions:,} control instructions on one qubit, and IBM "
                f"hardware at most {INSTRUCTIONS_PER_QUBIT:,}. Use fewer layers."
            )
        if (seconds := self.seconds(1, shots)) > LONGEST_JOB_SECONDS:
            raise UserError(
                f"shots={shots}: one circuit would take {device_time(seconds)}, and IBM stops a job after "
                f"{device_time(LONGEST_JOB_SECONDS)}"
            )
        # Half of the longest job, as the time is an estimate.
        in_time = max(1, int(LONGEST_JOB_SECONDS / 2 / (seconds - _SECONDS_PER_JOB)))
        return min(SHOTS_PER_JOB // shots, INSTRUCTIONS_PER_QUBIT // self.instructions, in_time)


class Size(NamedTuple):
    """Of a job."""

    device: str
    executions: int
    shots: int
    fold: int | None = None


def check_budget(needed: Usage, budget: float, spent: float, ledger: Path) -> None:
    if spent + needed.seconds > budget:
        already = f", and {ledger} records {device_time(spent)} as spent" if spent else ""
        raise UserError(
            f"backend.budget_seconds={budget:g} is too little, so nothing was submitted: this needs "
            f"{needed}{already}. Raise the budget to {math.ceil(spent + needed.seconds)} or more, or use "
            "fewer samples, shots or epochs."
        )
