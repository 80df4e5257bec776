"""Which of a study's trials are members, which stand beside them as controls, and why others are out."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hqnn.config.backend import IDEAL_BACKENDS
from hqnn.errors import UserError
from hqnn.results import Param, Study, TrialRecord, evaluated_backends, trial_dir
from hqnn.voting.options import VoteOptions

# Copies of one variant may differ in these.
_COPY_KEYS = ("seed", "backend", "device", "trial_id", "gradient", "data.bag", "data.seed")


class LeftOut(NamedTuple):
    trial_id: str
    reason: str


@dataclass(frozen=True, eq=False)
class Member:
    """A trial's predictions on its training backend, or on the one it was `evaluated_on`."""

    record: TrialRecord
    folder: Path
    evaluated_on: str | None = None

    @cached_property
    def params(self) -> dict[str, Param]:
        return self.record.params | {"device": self.device, "trial_id": self.record.trial_id}

    @property
    def backend(self) -> str:
        return self.evaluated_on or str(self.record.params.get("backend", "classical"))

    @property
    def is_noisy(self) -> bool:
        return self.backend not in (*IDEAL_BACKENDS, "classical")

    @cached_property
    def device(self) -> str:
        """The backend, with its noise multiplier unless that is 1: `quito`, `quito_x4`."""
        noise = self.record.params.get("backend.noise", self.record.config.get("backend", {}).get("noise", 1))
        return f"{self.backend}_x{noise:g}" if self.is_noisy and noise != 1 else self.backend

    @cached_property
    def variant(self) -> str:
        design = (
            item for item in self.params.items() if not {item[0], item[0].split(".")[0]} & {*_COPY_KEYS}
        )
        return repr(sorted(design))

    @property
    def val_accuracy(self) -> float:
        suffix = f"/{self.evaluated_on}" if self.evaluated_on else ""
        return self.record.metrics.get(f"val_accuracy{suffix}", 0.0)

    def order(self) -> tuple[object, ...]:
        """Puts each pool's members side by side, in an order that the time of training cannot change."""
        copy = [str(self.params.get(key)) for key in ("seed", "data.bag", "trial_id")]
        return (self.record.is_specialist, self.is_noisy, self.device, self.variant, *copy)

    def values(self, keys: Iterable[str]) -> tuple[Param, ...]:
        return tuple(self.params.get(key) for key in keys)

    def left_out(self, reason: str) -> LeftOut:
        return LeftOut(self.record.trial_id, reason)


def select(study: Study, options: VoteOptions) -> tuple[list[Member], list[Member], list[LeftOut]]:
    """The members, the controls, and the trials that cannot take part. Filtered trials are in none."""
    outdated = study.outdated()
    left_out, usable = [], []
    for record in study.trials:
        trial = Member(record, trial_dir(study.folder, record.trial_id))
        if record.state != "complete":
            left_out.append(trial.left_out(f"it is {record.state}, not complete"))
        elif record.trial_id in outdated:
            left_out.append(trial.left_out(f"a later run changed its {outdated[record.trial_id]}"))
        elif options.eval_backends and "backend" in record.params:
            usable += _evaluations(trial, options.eval_backends, left_out)
        else:
            usable.append(trial)
    if usable:
        _check_keys(usable, options)

    # A control that lacks a filtered key, as `svm` lacks `backend`, still belongs beside the members.
    kept = [trial for trial in usable if all(_matches(trial, *item) for item in options.where.items())]
    members = [trial for trial in kept if options.where.keys() <= trial.params.keys()]
    if not options.where.keys() & {"control", "trial_id"}:
        members = [trial for trial in members if not trial.record.is_control]
    if not options.where.keys() & {"control", "trial_id", "model"}:
        members = [trial for trial in members if trial.record.has_circuit] or members
    chosen = set(members)
    controls = [
        trial
        for trial in kept
        if trial not in chosen
        and not trial.record.is_specialist
        and (trial.record.is_control or not trial.record.has_circuit)
    ]
    return members, controls, left_out


def best_by_validation(members: Sequence[Member], count: int | None) -> list[Member]:
    """The top `count`. Specialists all stay: their accuracies answer other questions."""
    ranked = sorted(members, key=lambda member: (-member.val_accuracy, member.record.trial_id))
    return [m for m in ranked if not m.record.is_specialist][:count] + [
        m for m in ranked if m.record.is_specialist
    ]


def grouped(members: Iterable[Member], keys: Iterable[Hashable]) -> list[list[Member]]:
    groups: dict[Hashable, list[Member]] = {}
    for member, key in zip(members, keys, strict=True):
        groups.setdefault(key, []).append(member)
    return list(groups.values())


def _evaluations(trial: Member, backends: Sequence[str], left_out: list[LeftOut]) -> list[Member]:
    stored, found = evaluated_backends(trial.folder), []
    for backend in map(str.lower, backends):
        if backend in stored:
            found.append(Member(trial.record, trial.folder, backend))
        elif backend == trial.backend:
            found.append(trial)
        else:
            left_out.append(trial.left_out(f"it has no predictions on {backend}; add eval_backend={backend}"))
    return found


def _matches(trial: Member, key: str, wanted: Sequence[object]) -> bool:
    return key not in trial.params or _plain(trial.params[key]) in map(_plain, wanted)


def _plain(value: object) -> object:
    """One spelling for `X` and `x`, `1e-2` and `0.01`, `[1, 9]` and `[1,9]`."""
    text = str(value).lower().replace(" ", "")
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def _check_keys(trials: Sequence[Member], options: VoteOptions) -> None:
    known = sorted({key for trial in trials for key in trial.params})
    for key in (*options.where, *options.by):
        if key not in known:
            hint = ", ".join(get_close_matches(key, known) or known)
            raise UserError(f"No trial has the key {key!r}. Try: {hint}.")
    for key, wanted in options.where.items():
        present = {_plain(t.params[key]): str(t.params[key]) for t in trials if key in t.params}
        for value in wanted:
            if _plain(value) not in present:
                found = ", ".join(sorted(present.values())[:20])
                raise UserError(f"No complete trial has {key}={value}. The study has {found}.")
