"""What a batch of circuits costs on hardware, known without asking IBM."""

from dataclasses import dataclass

from hqnn.backends.ibm.calibration import DEFAULT_REPETITION_DELAY, load_snapshot, snapshot_folders
from hqnn.errors import UserError
from hqnn.wording import count, duration

SHOTS_PER_JOB = 10_000_000  # the service's limit, over all of a job's circuits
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


def executions_per_job(shots: int) -> int:
    if shots > SHOTS_PER_JOB:
        raise UserError(f"shots={shots}: IBM hardware takes at most {SHOTS_PER_JOB:,}")
    return SHOTS_PER_JOB // shots


def batch_usage(executions: int, shots: int, repetition_delay: float) -> Usage:
    jobs = -(-executions // executions_per_job(shots))
    seconds = jobs * _SECONDS_PER_JOB + executions * shots * (repetition_delay + _CIRCUIT_SECONDS)
    return Usage(jobs, executions, executions * shots, seconds)


def expected_repetition_delay(device: str) -> float:
    """From the device's snapshot, where there is one: some processors wait 16 times longer than most."""
    snapshot = device.partition("_")[2]
    return (
        load_snapshot(snapshot).repetition_delay
        if snapshot in snapshot_folders()
        else DEFAULT_REPETITION_DELAY
    )
