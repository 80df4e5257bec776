"""A study as read from its folder: its trials, and which of them newer data or circuits have outdated."""

import logging
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hqnn.config.keys import REPEAT_KEYS, SOURCE_KEYS
from hqnn.config.portable import SECTIONS
from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.results.folders import read_trials
from hqnn.results.manifest import Launch, read_launches
from hqnn.results.record import Param, TrialRecord

_NAMES_CODE = re.compile(r"\.(function$|options\.)")
# Fingerprints that all repeats of a configuration must share, each with what a change is called.
_OF_CODE = {"own_files": "code", "libraries": "libraries", "calibration": "calibration", "hqnn": "hqnn"}
# Format 1 has only these. They also follow the features, whose number a rare category can change by split.
_OF_GATES = ("code", "circuit")

_Version = tuple[Hashable, str]  # a kin of trials, and a fingerprint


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
        """By trial id, what has changed since: `data`, `code`, `circuit`, `calibration`, `hqnn` and so on.

        New data or code outdates all that used the old, so that no mean holds both, run again or not.
        """
        return self._outdated

    @cached_property
    def _outdated(self) -> dict[str, str]:
        asked = {trial_id: launch.started for launch in self.launches for trial_id in launch.trial_ids}
        # Asking for a finished trial again makes it current, as when an edit to the data is undone.
        ordered = sorted(self.trials, key=lambda t: max(t.finished, asked.get(t.trial_id, 0.0)))
        params = _with_one_name_per_function({trial.trial_id: trial.training_params() for trial in ordered})
        reasons: dict[str, str] = {}

        def compare(kin: Callable[[dict[str, Param]], Hashable], kind: str, reason: str) -> None:
            """Trials of one `kin` must have the fingerprint of the newest that has one."""
            having = [each for each in ordered if kind in each.fingerprints]
            if kind in _OF_GATES:
                having = [each for each in having if "hqnn" not in each.fingerprints]
            if len({each.fingerprints[kind] for each in having}) < 2:
                return
            versions = {t.trial_id: (kin(params[t.trial_id]), t.fingerprints[kind]) for t in having}
            allowed = set(dict(versions.values()).items())
            if kind in _OF_GATES:
                allowed |= self._asked_beside(allowed, versions)
            for trial_id, version in versions.items():
                if version not in allowed:
                    reasons.setdefault(trial_id, reason)

        compare(lambda own: _chosen(own, SOURCE_KEYS), "source", "data")
        compare(
            lambda own: _chosen(own, [key for key in own if key.startswith(("data", "task"))]), "data", "data"
        )
        for kind, reason in (_OF_CODE | {kind: kind for kind in _OF_GATES}).items():
            compare(_configuration, kind, reason)
        # Format 1 has no fingerprint of hqnn and names no metric, so any later trial of its kind replaces it.
        first = [trial for trial in ordered if "hqnn" not in trial.fingerprints]
        later = {
            _configuration(params[t.trial_id], "metric")
            for t in ordered
            if first and "hqnn" in t.fingerprints
        }
        for trial in first:
            if _configuration(params[trial.trial_id]) in later:
                reasons.setdefault(trial.trial_id, "hqnn")
        compare(lambda own: _chosen(own, [key for key in own if _NAMES_CODE.search(key)]), "own_code", "code")
        seen = set()
        for trial in reversed(ordered):
            if (
                settings := repr(sorted(item for item in trial.params.items() if item[1] is not None))
            ) in seen:
                reasons.setdefault(trial.trial_id, "settings")
            seen.add(settings)
        return reasons

    def _asked_beside(self, newest: set[_Version], versions: dict[str, _Version]) -> set[_Version]:
        """The versions that one command asked for together with the newest of their kin."""
        found: set[_Version] = set()
        for launch in self.launches:
            asked = {versions[trial_id] for trial_id in launch.trial_ids if trial_id in versions}
            kins = {kin for kin, _ in asked & newest}
            found |= {version for version in asked if version[0] in kins}
        return found

    def revision(self) -> str:
        """Changes whenever `current` does, or one of its trials gains an evaluation."""
        return digest(sorted((trial.trial_id, trial.finished) for trial in self.current()))

    def current(self) -> list[TrialRecord]:
        """The complete trials that are not outdated: those that rankings and votes may use."""
        outdated = self.outdated()
        return [t for t in self.trials if t.state == "complete" and t.trial_id not in outdated]


def _with_one_name_per_function(params: dict[str, dict[str, Param]]) -> dict[str, dict[str, Param]]:
    """Trials that carry no code hold the absolute path of a file that later ones name briefly."""
    keys = [f"{section}.function" for section in SECTIONS]
    names = {str(own[key]) for own in params.values() for key in keys if key in own}
    brief = {
        name: max(endings, key=len)
        for name in names
        if name.startswith("/") and (endings := [other for other in names if name.endswith(f"/{other}")])
    }
    return (
        {
            trial_id: own | {key: brief[str(own[key])] for key in keys if own.get(key) in brief}
            for trial_id, own in params.items()
        }
        if brief
        else params
    )


def _chosen(params: dict[str, Param], keys: Iterable[str]) -> Hashable:
    return frozenset((key, params[key]) for key in keys if params.get(key) is not None)


def _configuration(params: dict[str, Param], *ignored: str) -> Hashable:
    return _chosen(params, params.keys() - {*REPEAT_KEYS, *ignored})


def varying_keys(trials: Sequence[TrialRecord]) -> list[str]:
    """The keys that take more than one value among the trials that have them."""
    values: dict[str, set[str]] = {}
    for trial in trials:
        for key, value in trial.params.items():
            if value is not None:
                values.setdefault(key, set()).add(repr(value))
    return [key for key, seen in values.items() if len(seen) > 1]


def read_study(folder: Path | str, *, compact: bool = False) -> Study:
    """Read a study folder, finished or not. `compact` records share their parts, and must not be changed."""
    folder = Path(folder)
    launches = read_launches(folder) if folder.is_dir() else []
    if not launches and not (folder / "trials").is_dir():
        nearby = [*study_folders(folder), *study_folders(folder.parent), *study_folders(Path("outputs"))]
        hint = f" Studies nearby: {', '.join(dict.fromkeys(map(str, nearby[:10])))}." if nearby else ""
        raise UserError(
            f"{folder} is not a study folder, which is <output_dir>/<study> and holds trials/.{hint}"
        )
    trials, damaged = read_trials(folder, compact)
    return Study(folder, trials, launches, damaged)


def study_folders(output_dir: Path) -> list[Path]:
    """The studies in an output folder."""
    return sorted(trials.parent for trials in output_dir.glob("*/trials/"))
