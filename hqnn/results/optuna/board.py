"""What Optuna is to show of a study."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from hqnn.results.record import TrialRecord
from hqnn.results.study import Study

Direction = Literal["minimize", "maximize"]


@dataclass(frozen=True)
class Entry:
    """One Optuna trial.

    Attributes:
        values: One per objective, or None.
        competes: Whether it may be Optuna's best trial.
        curve: The metric of its epochs that gives its intermediate values.
        notes: Its user attributes, in values that JSON can hold. None leaves one out.
    """

    record: TrialRecord
    values: list[float] | None
    competes: bool
    curve: str
    notes: dict[str, Any]


@dataclass(frozen=True)
class Board:
    """One Optuna study. `key` identifies it in its folder; `label` tells it from the others by name."""

    key: str
    label: str
    objectives: dict[str, Direction]
    entries: list[Entry]


Boards = Callable[[Study], list[Board]]
