"""Which of a study's trials are members, which stand beside them as controls, and why others are out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple

from hqnn.analysis import Design, Result, Role, rank
from hqnn.analysis.estimates import Repeat
from hqnn.config.backend import BackendConfig
from hqnn.config.canonical import backend_params
from hqnn.errors import UserError
from hqnn.results import Param, TrialRecord
from hqnn.voting.options import VoteOptions

# Copies of one variant may differ in these.
_COPY_KEYS = ("seed", "backend", "device", "trial_id", "gradient", "data.bag", "data.seed", "data.fold")


class LeftOut(NamedTuple):
    trial_id: str
    reason: str


@dataclass(frozen=True, eq=False)
class Member:
    """A trial's predictions on its training backend, or under one of its record's `conditions`."""

    result: Result
    condition: str | None = None
    is_complete = True
    repeat: Repeat = ()

    @property
    def record(self) -> TrialRecord:
        return self.result.record

    @cached_property
    def params(self) -> dict[str, Param]:
        """The trial's, with the options of the backend that gave these predictions."""
        options = backend_params(self.backend) if self.backend else {}
        return self.record.params | options | {"device": self.device, "trial_id": self.record.trial_id}

    @cached_property
    def backend(self) -> BackendConfig | None:
        return self.record.conditions[self.condition] if self.condition else self.record.backend

    @property
    def is_noisy(self) -> bool:
        return bool(self.backend and self.backend.is_noisy)

    @property
    def device(self) -> str:
        return self.backend.label if self.backend else "classical"

    @property
    def configuration(self) -> str:
        """Members compete one by one, and not as the repeats of a configuration."""
        return f"{self.record.trial_id} {self.device}"

    @property
    def split(self) -> str:
        return self.result.split

    @property
    def validation(self) -> float:
        return self.result.value(self.result.metric.column("val", self.condition))

    @property
    def cost(self) -> float:
        return self.result.cost

    @cached_property
    def variant(self) -> str:
        design = (
            item for item in self.params.items() if not {item[0], item[0].split(".")[0]} & {*_COPY_KEYS}
        )
        return repr(sorted(design))

    def order(self) -> tuple[object, ...]:
        """Puts each pool's members side by side, in an order that the time of training cannot change."""
        copy = [str(self.params.get(key)) for key in ("seed", "data.bag", "trial_id")]
        return (self.record.is_specialist, self.is_noisy, self.device, self.variant, *copy)

    def values(self, keys: Iterable[str]) -> tuple[Param, ...]:
        return tuple(self.params.get(key) for key in keys)

    def left_out(self, reason: str) -> LeftOut:
        return LeftOut(self.record.trial_id, reason)


def select(design: Design, options: VoteOptions) -> tuple[list[Member], list[Member], list[LeftOut]]:
    """The members, the controls, and the trials that cannot take part. Filtered trials are in none."""
    left_out, usable = [], []
    for record in design.study.trials:
        if record.state != "complete":
            left_out.append(LeftOut(record.trial_id, f"it is {record.state}, not complete"))
        elif reason := design.outdated.get(record.trial_id):
            left_out.append(LeftOut(record.trial_id, f"a later run changed its {reason}"))
        elif record.is_refit:
            left_out.append(LeftOut(record.trial_id, "it is a refit, which has no validation rows"))
        elif options.eval_backends and record.backend:
            usable += _evaluations(design.results[record.trial_id], options.eval_backends, left_out)
        else:
            usable.append(Member(design.results[record.trial_id]))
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
    """The top `count`, or all. Specialists all stay: their scores answer other questions."""
    if count is None:
        return list(members)
    general = [member for member in members if member.result.role is not Role.MEMBER]
    ranked = [each.repeats[0] for each in rank(general, members[0].result.metric)] or general
    return ranked[:count] + [member for member in members if member.result.role is Role.MEMBER]


def _evaluations(result: Result, backends: Sequence[str], left_out: list[LeftOut]) -> list[Member]:
    """A backend's name stands for it with any options, each of which is a device of its own."""
    offered = [Member(result, name) for name in (*result.record.conditions, None)]
    found: dict[str, Member] = {}
    for name in map(str.lower, backends):
        matching = [each for each in offered if each.backend and name in (each.backend.name, each.device)]
        if not matching:
            left_out.append(offered[-1].left_out(f"it has no predictions on {name}; add eval_backend={name}"))
        found |= {each.device: each for each in reversed(matching)}
    return list(found.values())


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
