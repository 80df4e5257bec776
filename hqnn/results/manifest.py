"""The commands that made a study: its `study.json`. Everything else works without it."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path

from hqnn.results.carried import Hashes
from hqnn.results.files import NewerFormatError, read_json, to_json
from hqnn.results.ownership import is_json_with, own_path, write_own

MANIFEST_FILE = "study.json"
_is_manifest = is_json_with("launches")


@dataclass(frozen=True)
class Launch:
    """One `hqnn` command run on a study.

    Attributes:
        arguments: Its overrides and options.
        swept: The dotted keys that it varied.
        sampler: `grid` (a single trial too), or the name of the Optuna sampler.
        trial_ids: The trials that it asked for, done or not, as far as they were known at its start.
        objectives: The columns that it optimised: a validation metric, and perhaps costs.
        mean_over: The keys that it averaged over, and did not search.
        files: The hashes of the user's config files that it read, which the study carries.
    """

    arguments: list[str]
    swept: list[str] = field(default_factory=list)
    sampler: str = "grid"
    trial_ids: list[str] = field(default_factory=list)
    objectives: list[str] = field(default_factory=list)
    mean_over: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.time)
    files: Hashes = field(default_factory=dict)

    @property
    def claim(self) -> list[object]:
        """All that decides what running it again does, beside its trials' code."""
        return [self.arguments, self.files]


def read_launches(study_dir: Path) -> list[Launch]:
    """A study's launches, oldest first."""
    path = own_path(study_dir / MANIFEST_FILE)
    try:
        # The name may be the user's, whose own format_version says nothing about hqnn.
        if not path.is_file() or b'"launches"' not in path.read_bytes():
            return []
        return [Launch(**launch) for launch in read_json(path)["launches"]]
    except NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        if _is_manifest(path):
            logging.getLogger(__name__).warning("%s is damaged and ignored (%s).", path, error)
        return []


def record_launch(study_dir: Path, launch: Launch) -> None:
    """Add a launch, in place of an earlier one of the same command. The caller holds the study's lock."""
    launches = [earlier for earlier in read_launches(study_dir) if earlier.arguments != launch.arguments]
    content = to_json({"launches": [vars(each) for each in (*launches, launch)]})
    write_own(study_dir / MANIFEST_FILE, content, _is_manifest)
