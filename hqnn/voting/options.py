"""What a vote can be asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ensemble import RULES
from hqnn.errors import UserError

MAX_DRAWS = 1000


@dataclass(frozen=True)
class VoteOptions:
    """
    Attributes:
        where: Keeps the trials whose key has one of the values, as in `{"backend": ["lima", "quito"]}`.
            Beside the trials' own keys there are `device` and `trial_id`.
        by: Keys whose values are voted apart.
        top: Keeps this many members of each split, the best on validation data.
        eval_backends: Takes each trial's predictions on these backends, each as a member.
        sizes: Ensemble sizes. All members together are always voted too.
        draws: Ensembles drawn for each size and split; their accuracies are averaged.
        rules: The rules to apply, where the members suit them.
        save: The rule of the saved ensemble; by default the first of `rules` that applies.
        seed: Fixes the draws of members, and those that break exact ties.
    """

    where: Mapping[str, Sequence[object]] = field(default_factory=dict)
    by: Sequence[str] = ()
    top: int | None = None
    eval_backends: Sequence[str] = ()
    sizes: Sequence[int] = (3, 5, 7, 9, 11)
    draws: int = 10
    rules: Sequence[str] = ("quilt", "one_vs_one", *RULES[:-2])
    save: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        listed = {key: v if isinstance(v, list | tuple | range) else [v] for key, v in self.where.items()}
        object.__setattr__(self, "where", listed)
        for name in ("by", "eval_backends", "rules"):
            value = getattr(self, name)
            object.__setattr__(self, name, tuple(dict.fromkeys([value] if isinstance(value, str) else value)))
        for rule in self.rules:
            if rule not in RULES:
                raise UserError(f"rule {rule!r}: should be one of {', '.join(RULES)}")
        if self.save is not None and self.save not in self.rules:
            raise UserError(f"save {self.save!r}: should be one of the rules voted: {', '.join(self.rules)}")
        if self.top is not None and self.top < 2:
            raise UserError(f"top {self.top}: an ensemble needs at least 2 members")
        if min(self.sizes, default=1) < 1:
            raise UserError(f"size {min(self.sizes)}: should be at least 1")
        if not 1 <= self.draws <= MAX_DRAWS:
            raise UserError(f"draws {self.draws}: should be from 1 to {MAX_DRAWS}")
        if self.seed < 0:
            raise UserError(f"seed {self.seed}: should be 0 or more")
