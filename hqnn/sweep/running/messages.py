"""What passes between the parent and a worker, on this machine or in a cluster job."""

import traceback
from dataclasses import dataclass
from typing import Any

from hqnn.config import TrialConfig
from hqnn.errors import UserError
from hqnn.results import Param, TrialRecord
from hqnn.task import METRICS, Metric


@dataclass(frozen=True)
class PlannedTrial:
    """A checked trial.

    Attributes:
        configs: Of the cells that ask for it. They differ only in what is done with the trained model.
        record: Its stored result, if that needs no further work.
        is_added: Whether only `controls=true` asks for it.
    """

    trial_id: str
    configs: tuple[TrialConfig, ...]
    params: dict[str, Param]
    fingerprints: dict[str, str]
    seconds: float
    bytes: int
    record: TrialRecord | None = None
    is_added: bool = False

    @property
    def config(self) -> TrialConfig:
        return self.configs[0]

    @property
    def is_predictable(self) -> bool:
        """Whether `seconds` can be trusted: neither a user's model nor a device's queue has a part in it."""
        return "model.function" not in self.params and not any(each.uses_hardware for each in self.configs)

    @property
    def metric(self) -> Metric:
        return METRICS[str(self.params["metric"])]

    @property
    def split(self) -> tuple[str, ...]:
        """Its problem and test set. Only trials that share them may influence each other."""
        return self.fingerprints["source"], self.metric.name, self.fingerprints["test"]


@dataclass(frozen=True)
class Call:
    """Asks for a method of `requests.Requests`, by name so that the parent need not import it."""

    method: str
    arguments: tuple[Any, ...]
    time_limit: float | None = None


Calls = tuple[Call, ...]  # sent at once and answered one by one, so that a worker does not wait in between


@dataclass(frozen=True)
class Scores:
    """A trial's latest validation scores, by epoch. If it may be pruned, it waits for a `Decision`."""

    trial_id: str
    by_epoch: dict[int, float | None]


@dataclass(frozen=True)
class Decision:
    trial_id: str
    prune_after: int | None


@dataclass(frozen=True)
class Returned:
    value: Any


@dataclass(frozen=True)
class Failed:
    """The call raised, ran out of time, or its process died. `refusal` is set if the user can fix it."""

    reason: str
    traceback: str | None = None
    refusal: UserError | None = None

    @classmethod
    def by(cls, error: Exception) -> "Failed":
        trace = "".join(traceback.format_exception(error))
        if isinstance(error, UserError):
            return cls(str(error), trace, error)
        return cls(f"{type(error).__name__}: {error}".removesuffix(": "), trace)


@dataclass(frozen=True)
class Ready:
    """A cluster job has left the queue and takes calls."""


@dataclass(frozen=True)
class Lost:
    """A cluster job ended through no fault of its trial: cancelled, pre-empted or out of time."""

    reason: str
