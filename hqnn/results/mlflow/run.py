"""What an MLflow run holds, apart from the store that it goes to."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Protocol, Self

from hqnn.digest import digest

KEY_TAG = "hqnn.key"
REVISION_TAG = "hqnn.revision"
LOGGED_TAG = "hqnn.logged"
OUTDATED_TAG = "outdated"
NAME_TAG = "mlflow.runName"
SUMMARY_PREFIX = "summary/"

# MLflow reports usage and fetches a catalogue of models unless told not to.
OFFLINE_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}

_LONGEST_TEXT = 5000

Artifacts = Mapping[str, Path | bytes]


@dataclass(frozen=True)
class RunContent:
    """What a finished MLflow run is to hold.

    Attributes:
        key: Identifies it within its study.
        revision: Changes when its content does, and starts with `finished`.
        name: Given once; from then on the name is the user's.
        params: None takes back a parameter that was logged before.
        files: By name, the file to copy or its content.
    """

    key: str
    revision: str
    name: str
    status: str
    started: float
    finished: float
    params: Mapping[str, object]
    curves: Mapping[str, Mapping[int, float]]
    tags: Mapping[str, object]
    files: Artifacts

    @property
    def milliseconds(self) -> tuple[int, int]:
        return int(self.started * 1000), int(self.finished * 1000)

    def logged_params(self) -> dict[str, str]:
        return _as_logged(self.params)

    def withdrawn_params(self) -> list[str]:
        return [_legal_name(key) for key, value in self.params.items() if value is None]

    def logged_tags(self, outline: str = "") -> dict[str, str]:
        tags = _as_logged(self.tags)
        logged = json.dumps({"tags": list(tags), "files": sorted(self.files), "outline": outline})
        return tags | {KEY_TAG: self.key, REVISION_TAG: self.revision, LOGGED_TAG: logged}

    def logged_curves(self) -> dict[str, list[tuple[float, int, int]]]:
        """Value, time and step of each point. MLflow shows the last, which so has the latest time."""
        started, finished = self.milliseconds
        curves = {}
        for name, curve in self.curves.items():
            steps = [step for step in sorted(curve) if curve[step] is not None and math.isfinite(curve[step])]
            if steps:
                curves[_legal_name(name)] = [
                    (float(curve[step]), finished if step == steps[-1] else started, int(step))
                    for step in steps
                ]
        return curves


@dataclass(frozen=True)
class Logged:
    """What hqnn last put into a stored run. All else in that run is the user's.

    Attributes:
        finished: The `RunContent`'s, in milliseconds.
        outline: See `outline`; empty where it was not recorded.
    """

    finished: int | None = None
    tags: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    outline: str = ""

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> Self:
        try:
            finished = int(float(tags[REVISION_TAG].partition("/")[0]) * 1000)
            if LOGGED_TAG not in tags:  # hqnn 0.1.0, where only these could come and go
                if tags.get("state") == "failed":
                    return cls(finished, ("error",), ("traceback.txt",))
                return cls(finished, (), ("ensemble.json",) if tags[KEY_TAG] == "summary/vote" else ())
            logged = json.loads(tags[LOGGED_TAG])
            return cls(finished, tuple(logged["tags"]), tuple(logged["files"]), logged["outline"])
        except (KeyError, ValueError, TypeError, OverflowError):  # cut short, or edited in the UI
            return cls()

    def has_files_of(self, run: RunContent) -> bool:
        return self.finished == run.milliseconds[1] and set(self.files) == set(run.files)


def outline(name: str, params: Iterable[str], metrics: Iterable[str]) -> str:
    """Changes when someone renames a run, or adds a parameter or a metric to it."""
    return digest([name, sorted(params), sorted(metrics)])


class RunStore(Protocol):
    """One study's MLflow experiment. Reading and writing raise `StoreUnavailableError`."""

    address: str
    may_hold_rows: bool
    """Whether files and messages that can hold training rows may go there."""

    def revisions(self) -> Mapping[str, str]:
        """By key, the revision of each run that the store holds in full."""

    def put(self, runs: Iterable[RunContent]) -> None:
        """Add runs or bring them up to date, keeping what users have added."""

    def close(self) -> None:
        """End the store's helper process, if it has one."""


class StoreUnavailableError(Exception):
    """MLflow could not be read or written. The trial folders are unaffected."""


def _as_logged(values: Mapping[str, object]) -> dict[str, str]:
    return {
        _legal_name(key): str(value)[:_LONGEST_TEXT] for key, value in values.items() if value is not None
    }


@cache
def _legal_name(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)[:250]
