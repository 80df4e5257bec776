"""What passes between the parent and a worker, on this machine or in a cluster job."""

from dataclasses import dataclass
from typing import Any

from hqnn.config import TrialConfig
from hqnn.errors import UserError
from hqnn.results import Param, TrialRecord


@dataclass(frozen=True)
class Trial:
    """A checked trial. `record` is its stored result, if that needs no further work."""

    trial_id: str
    config: TrialConfig
    params: dict[str, Param]
    fingerprints: dict[str, str]
    seconds: float
    bytes: int
    record: TrialRecord | None = None

    @property
    def is_control(self) -> bool:
        return self.config.control != "none"


@dataclass(frozen=True)
class Call:
    """Asks for a method of `hqnn.sweep.tasks.Tasks`, by name so that the parent need not import it."""

    method: str
    arguments: tuple[Any, ...]
    time_limit: float | None = None


@dataclass(frozen=True)
class Epoch:
    """A trial's progress. If it may be pruned, it waits for a `Verdict`."""

    number: int
    val_accuracy: float | None


@dataclass(frozen=True)
class Verdict:
    prune: bool


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Failed:
    """The call raised, ran out of time, or its process died. `refusal` is set if the user can fix it."""

    reason: str
    traceback: str | None = None
    refusal: UserError | None = None


@dataclass(frozen=True)
class Ready:
    """A cluster job has left the queue and takes calls."""


@dataclass(frozen=True)
class Lost:
    """A cluster job ended through no fault of its trial: cancelled, pre-empted or out of time."""

    reason: str
