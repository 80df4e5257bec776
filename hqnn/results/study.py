"""A study as read from its folder: its trials, and which of them newer data or circuits have outdated."""

import logging
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.results.folders import read_trials
from hqnn.results.manifest import Launch, read_launches
from hqnn.results.record import TrialRecord

# Accuracies on another data set, or other classes, do not compete.
TASK_KEYS = ("data", "data.path", "data.label", "data.classes")
SPLIT_KEYS = ("data.train", "data.val", "data.test")


@dataclass(frozen=True)
class Study:
    """`trials` are oldest first. `damaged` has one message per folder left out."""

    folder: Path
    trials: list[TrialRecord]
    launches: list[Launch]
    damaged: list[str]

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def warn_of_damage(self) -> None:
        for message in self.damaged:
            logging.getLogger(__name__).warning("%s", message)

    def outdated(self) -> dict[str, str]:
        """By trial id, what has changed since: `data`, `circuit`, `calibration` or `settings`."""
        asked = {trial_id: launch.started for launch in self.launches for trial_id in launch.trial_ids}
        # Asking for a finished trial again makes it current, as when an edit to the data is undone.
        ordered = sorted(self.trials, key=lambda t: max(t.finished, asked.get(t.trial_id, 0.0)))
        with_data = [trial for trial in ordered if "data" in trial.fingerprints]
        newest_data = {_data_settings(trial): trial.fingerprints["data"] for trial in with_data}
        newest = {_settings(trial.params.items()): trial for trial in ordered}

        reasons = {}
        for trial in ordered:
            if (successor := newest[_settings(trial.params.items())]) is not trial:
                changed = (k for k, v in trial.fingerprints.items() if successor.fingerprints.get(k, v) != v)
                reasons[trial.trial_id] = next(changed, "settings")
        for trial in with_data:
            if newest_data[_data_settings(trial)] != trial.fingerprints["data"]:
                reasons[trial.trial_id] = "data"
        return reasons

    def revision(self) -> str:
        """Changes whenever `current` does, or one of its trials gains an evaluation."""
        return digest(sorted((trial.trial_id, trial.finished) for trial in self.current()))

    def current(self) -> list[TrialRecord]:
        """The complete trials that are not outdated: those that rankings and votes may use."""
        outdated = self.outdated()
        return [t for t in self.trials if t.state == "complete" and t.trial_id not in outdated]


def _settings(items: Iterable[tuple[str, object]]) -> Hashable:
    return frozenset((key, repr(value)) for key, value in items)


def _data_settings(trial: TrialRecord) -> Hashable:
    # The config's own section is included because it shows what a model made of `data.*` defaults.
    typed = [(key, value) for key, value in trial.params.items() if key.partition(".")[0] == "data"]
    return _settings([*typed, ("", trial.config.get("data"))])


def varying_keys(trials: Sequence[TrialRecord]) -> list[str]:
    """The keys that take more than one value among the trials that have them."""
    values: dict[str, set[str]] = {}
    for trial in trials:
        for key, value in trial.params.items():
            if value is not None:
                values.setdefault(key, set()).add(repr(value))
    return [key for key, seen in values.items() if len(seen) > 1]


def read_study(folder: Path | str) -> Study:
    """Read a study folder, finished or not."""
    folder = Path(folder)
    launches = read_launches(folder) if folder.is_dir() else []
    if not launches and not (folder / "trials").is_dir():
        nearby = [*study_folders(folder), *study_folders(folder.parent), *study_folders(Path("outputs"))]
        hint = f" Studies nearby: {', '.join(dict.fromkeys(map(str, nearby[:10])))}." if nearby else ""
        raise UserError(
            f"{folder} is not a study folder, which is <output_dir>/<study> and holds trials/.{hint}"
        )
    trials, damaged = read_trials(folder)
    return Study(folder, trials, launches, damaged)


def study_folders(output_dir: Path) -> list[Path]:
    """The studies in an output folder."""
    return sorted(trials.parent for trials in output_dir.glob("*/trials/"))
