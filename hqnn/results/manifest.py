"""The commands that made a study: its `study.json`. Everything else works without it."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path

from hqnn.results.files import NewerFormatError, read_json, replace_file, to_json

MANIFEST_FILE = "study.json"


@dataclass(frozen=True)
class Launch:
    """One `hqnn` command run on a study.

    Attributes:
        arguments: Its overrides and options.
        swept: The dotted keys that it varied.
        sampler: `grid` (a single trial too), or the name of the Optuna sampler.
        trial_ids: The trials that it asked for, done or not, as far as they were known at its start.
        objectives: The metrics that it optimised.
    """

    arguments: list[str]
    swept: list[str] = field(default_factory=list)
    sampler: str = "grid"
    trial_ids: list[str] = field(default_factory=list)
    objectives: list[str] = field(default_factory=lambda: ["val_accuracy"])
    started: float = field(default_factory=time.time)


def read_launches(study_dir: Path) -> list[Launch]:
    """A study's launches, oldest first."""
    path = study_dir / MANIFEST_FILE
    try:
        return [Launch(**launch) for launch in read_json(path)["launches"]]
    except FileNotFoundError:
        return []
    except NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        logging.getLogger(__name__).warning("%s is damaged and ignored (%s).", path, error)
        return []


def record_launch(study_dir: Path, launch: Launch) -> None:
    """Add a launch, in place of an earlier one of the same command. The caller holds the study's lock."""
    launches = [earlier for earlier in read_launches(study_dir) if earlier.arguments != launch.arguments]
    replace_file(study_dir / MANIFEST_FILE, to_json({"launches": [vars(x) for x in (*launches, launch)]}))
