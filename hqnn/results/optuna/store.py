"""What the view needs of the journal and of a database.

Optuna's own storages refuse to change a finished trial or a study's directions, and deleting a study to
write it anew loses its id and notes. So both are edited in their stored formats.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from optuna.distributions import json_to_distribution
from optuna.study import StudyDirection
from optuna.trial import TrialState

from hqnn.results.compact import PackedEpochs

MARK = "hqnn"  # a user attribute of our studies and a system attribute of our trials: a rename copies those
METRIC_NAMES = "study:metric_names"

parse_distribution = lru_cache(1024)(json_to_distribution)


@dataclass
class StoredStudy:
    id: int
    name: str
    directions: list[StudyDirection]
    user_attrs: dict[str, Any] = field(default_factory=dict)
    metric_names: list[str] | None = None


class Curve(NamedTuple):
    """Intermediate values, which are spelled out only when a trial is written."""

    epochs: PackedEpochs
    metric: str

    def points(self) -> dict[int, float]:
        return self.epochs.curve(self.metric)


@dataclass
class StoredTrial:
    """`curve` and `times` are not read, and writing None leaves them as they are.

    Attributes:
        params: By name, Optuna's internal value and its distribution as JSON.
        mark: The system attribute MARK.
        times: Start and end, in seconds since the Unix epoch.
    """

    state: TrialState
    values: list[float] | None = None
    params: dict[str, tuple[float, str]] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    mark: dict[str, Any] = field(default_factory=dict)
    curve: Curve | None = None
    times: tuple[float, float] | None = None


LOST = {"lost": True}  # the mark of a trial that only holds the place of a damaged one


class Editor(Protocol):
    def studies(self) -> list[StoredStudy]:
        """Oldest first."""

    def trials(self, study_id: int) -> dict[int, StoredTrial]:
        """By Optuna's id, oldest first."""

    def create_study(self, name: str) -> StoredStudy:
        """A study that awaits `describe`."""

    def describe(
        self, study_id: int, objectives: dict[str, StudyDirection], mark: dict[str, Any]
    ) -> None: ...

    def write(self, study_id: int, changed: dict[int, StoredTrial], added: list[StoredTrial]) -> None: ...


class Store(Protocol):
    def editing(self) -> AbstractContextManager[Editor]:
        """The edits take effect together when the block ends well."""
