"""Records that take little memory, for holding thousands. Their parts are shared: never change one."""

import math
import sys
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hqnn.results.record import TrialRecord


class PackedEpochs(Sequence[dict[str, float]]):
    """Stands for the list of each epoch's metrics, in a tenth of its memory."""

    __slots__ = ("_names", "_values")

    def __init__(self, epochs: Sequence[dict[str, float]]) -> None:
        self._names = tuple(map(sys.intern, dict.fromkeys(name for epoch in epochs for name in epoch)))
        self._values = array("d", [epoch.get(name, math.nan) for epoch in epochs for name in self._names])

    def __len__(self) -> int:
        return len(self._values) // len(self._names) if self._names else 0

    def __getitem__(self, index: Any) -> Any:
        places = range(len(self))[index]
        return self._epoch(places) if isinstance(places, int) else [self._epoch(at) for at in places]

    def __iter__(self) -> Iterator[dict[str, float]]:
        return map(self._epoch, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def _epoch(self, at: int) -> dict[str, float]:
        values = self._values[at * len(self._names) : (at + 1) * len(self._names)]
        return {name: value for name, value in zip(self._names, values, strict=True) if value == value}

    def curves(self) -> dict[str, dict[int, float]]:
        """Each metric by its epoch, counted from 1."""
        return {name: self.curve(name) for name in self._names}

    def curve(self, name: str) -> dict[int, float]:
        values = self._values[self._names.index(name) :: len(self._names)] if name in self._names else ()
        return {epoch: value for epoch, value in enumerate(values, 1) if value == value}


def packed(epochs: Sequence[dict[str, float]]) -> PackedEpochs:
    return epochs if isinstance(epochs, PackedEpochs) else PackedEpochs(epochs)


class Compactor:
    """Gives the records of one study a single copy of what they have in common."""

    def __init__(self) -> None:
        self._sections: dict[str, Any] = {}

    def __call__(self, record: TrialRecord) -> TrialRecord:
        return replace(
            record,
            config={sys.intern(key): self._shared(value) for key, value in record.config.items()},
            params=interned(record.params),
            metrics=interned(record.metrics),
            epochs=packed(record.epochs),
            facts=interned(record.facts),
            fingerprints=self._shared(record.fingerprints),
            versions=self._shared(record.versions),
        )

    def _shared(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if (key := repr(value)) not in self._sections:
            self._sections[key] = interned(value)
        return self._sections[key]


def interned(values: dict[str, Any]) -> dict[str, Any]:
    return {sys.intern(key): sys.intern(v) if type(v) is str else v for key, v in values.items()}
