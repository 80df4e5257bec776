"""Keeps a large sweep's parent small: its trials repeat the same keys, versions and config sections."""

import sys
from dataclasses import fields, replace
from typing import Any

from hqnn.results import TrialRecord
from hqnn.sweep.messages import Trial


class Sharer:
    """Makes equal parts one object. What it returns must not be changed in place."""

    def __init__(self) -> None:
        self._seen: dict[str, Any] = {}

    def record(self, record: TrialRecord) -> TrialRecord:
        parts = _interned(vars(record))
        parts["config"] = {key: self._shared(value) for key, value in parts["config"].items()}
        return TrialRecord(**parts | {key: self._shared(parts[key]) for key in ("versions", "fingerprints")})

    def trial(self, trial: Trial) -> Trial:
        config = {
            field.name: self._shared(getattr(trial.config, field.name)) for field in fields(trial.config)
        }
        return replace(
            trial,
            config=replace(trial.config, **config),
            params=_interned(trial.params),
            fingerprints=self._shared(trial.fingerprints),
            record=trial.record and self.record(trial.record),
        )

    def _shared(self, value: Any) -> Any:
        return value if isinstance(value, int | float) else self._seen.setdefault(repr(value), value)


def _interned(value: Any) -> Any:
    if isinstance(value, dict):
        return {_interned(key): _interned(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_interned(each) for each in value]
    return sys.intern(value) if type(value) is str else value
