"""A vote over a study: within each data split, then summarised across the splits."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hqnn.errors import UserError
from hqnn.results import Study, read_study
from hqnn.results.study import SPLIT_KEYS, TASK_KEYS
from hqnn.voting import evaluation, summary
from hqnn.voting.evaluation import GENERAL_TASKS, Outcome, Spread
from hqnn.voting.members import LeftOut, Member, best_by_validation, grouped, select
from hqnn.voting.options import VoteOptions
from hqnn.voting.panel import MIXED, Panel, load_panels, same_samples
from hqnn.voting.saved import SavedEnsemble
from hqnn.voting.summary import Row

CONTROLS = "controls"

# Trials that differ in these answer different questions: they are neither mixed nor averaged.
_PROBLEM_KEYS = (*TASK_KEYS, *SPLIT_KEYS)


@dataclass
class VoteResult:
    """Tables, as lists of rows; docs/ensembles.md describes their columns.

    `saved` is the first group's first pool on its first split, fitted and ready for new data.
    """

    accuracies: list[Row] = field(default_factory=list)
    comparisons: list[Row] = field(default_factory=list)
    pools: list[Row] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    saved: SavedEnsemble | None = None


def vote_study(study: Study | Path | str, **options: Any) -> VoteResult:
    """Vote over a study's stored predictions, writing nothing. `options` are those of `VoteOptions`.

    result = hqnn.vote_study("outputs/eqv", where={"backend": ["lima", "quito"]}, sizes=[3, 5])
    pandas.DataFrame(result.accuracies)
    """
    chosen = VoteOptions(**options)
    study = study if isinstance(study, Study) else read_study(study)
    members, controls, left_out = select(study, chosen)
    result = VoteResult(left_out=left_out)
    keys = tuple(dict.fromkeys((*_PROBLEM_KEYS, *chosen.by)))
    named = [key for key in keys if key in chosen.by or len({m.params.get(key) for m in members}) > 1]
    members.sort(key=lambda member: [_rank(value) for value in member.values((*keys, "data.seed"))])
    for group in grouped(members, (member.values(keys) for member in members)):
        first = group[0].params
        name = " ".join(f"{key}={first[key]}" for key in named if key in first) or "all"
        beside = [c for c in controls if all(c.params.get(k, first.get(k)) == first.get(k) for k in keys)]
        _GroupVote(name, study.folder, chosen, result).run(group, beside)

    if not any(row["rule"] in chosen.rules for row in result.accuracies):
        reasons = Counter(reason for _, reason in left_out)
        raise UserError(
            f"{study.folder} has no ensemble to vote with ({len(members)} of {len(study.trials)} trials are "
            "members). It takes two or more complete trials with the same data and data.seed; quilt and "
            "one_vs_one take a member for every class or pair."
            + "".join(f"\n  {count} left out: {reason}" for reason, count in reasons.most_common(5))
        )
    if chosen.save and not result.saved and not chosen.eval_backends:
        raise UserError(f"save {chosen.save!r}: the members of {study.folder} do not suit that rule")
    return result


class _GroupVote:
    """Members that answer one question, on any number of splits."""

    def __init__(self, name: str, folder: Path, options: VoteOptions, result: VoteResult) -> None:
        self.name, self.folder, self.options, self.result = name, folder, options, result
        self.outcomes: dict[tuple[str, str, int], dict[int, Outcome]] = defaultdict(dict)
        self.spreads: dict[str, list[Spread]] = defaultdict(list)
        self.splits = 0

    def run(self, members: list[Member], controls: list[Member]) -> None:
        for alike in grouped(members, map(_split_key, members)):
            beside = [control for control in controls if _split_key(control) == _split_key(alike[0])]
            for panel in load_panels(best_by_validation(alike, self.options.top), self.result.left_out):
                if self._vote(panel):
                    self._add_controls(panel, beside)
                    self.splits += 1
                del panel  # or two splits' scores would be in memory at once
        self._summarise()

    def _vote(self, panel: Panel) -> bool:
        if len(panel.members) == 1 and not panel.members[0].record.is_specialist:
            reason = "no other member has the same classes and validation and test samples"
            self.result.left_out.append(panel.members[0].left_out(reason))
            return False
        used: set[Member] = set()
        for name, pool in panel.pools():
            outcomes = list(evaluation.rule_outcomes(pool, self.options, self.splits))
            general = pool.with_tasks(*GENERAL_TASKS)
            if general.members:
                outcomes += evaluation.single_outcomes(general, "single_best", "single_mean")
                self.spreads[name].append(evaluation.spread(general))
            self._add(name, outcomes)
            used.update(general.members)
            for rule in self.options.rules:
                if voters := evaluation.voters(pool, rule):
                    used.update(voters.members)
                    self._offer_to_save(name, rule, voters)
        reason = "its rule was not asked for, or lacks a member for some class or pair"
        self.result.left_out += [member.left_out(reason) for member in panel.members if member not in used]
        return bool(used)

    def _add_controls(self, panel: Panel, controls: Sequence[Member]) -> None:
        for alike in grouped(controls, (control.record.control_name for control in controls)):
            rule = f"control:{alike[0].record.control_name}"
            for best in load_panels(best_by_validation(alike, 1), self.result.left_out):
                if same_samples(best.samples, panel.samples):
                    self._add(CONTROLS, list(evaluation.single_outcomes(best, rule)))

    def _add(self, pool: str, outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            self.outcomes[pool, outcome.rule, outcome.size][self.splits] = outcome

    def _offer_to_save(self, pool: str, rule: str, voters: Panel) -> None:
        # `hqnn predict` runs each member on its training backend, which is not what such a vote saw.
        if self.result.saved or self.options.eval_backends or self.options.save not in (None, rule):
            return
        self.result.saved = SavedEnsemble(
            self.folder,
            [member.record.trial_id for member in voters.members],
            voters.samples.classes.tolist(),
            evaluation.fit(voters, rule),
            f"group {self.name}, pool {pool}, data.seed={voters.members[0].params.get('data.seed')}",
            self.options.seed,
        ).without_idle_members()

    def _summarise(self) -> None:
        in_order = sorted(self.outcomes, key=lambda k: (k[0] != MIXED, k[0] == CONTROLS, k[0], k[2]))
        for pool, rule, size in in_order:
            outcomes = self.outcomes[pool, rule, size]
            place = {"group": self.name, "pool": pool, "rule": rule, "size": size}
            self.result.accuracies.append(place | summary.accuracy_row(list(outcomes.values())))
            rivals = (("average", size), ("single_mean", 1), ("single_best", 1))
            for rival, rival_size in rivals if rule == "plurality" else ():
                if theirs := self.outcomes.get((pool, rival, rival_size)):
                    row = place | {"against": rival} | summary.comparison_row(outcomes, theirs)
                    self.result.comparisons.append(row)
        for pool in sorted(self.spreads, key=lambda pool: (pool != MIXED, pool)):
            self.result.pools.append(
                {"group": self.name, "pool": pool} | summary.spread_row(self.spreads[pool])
            )


def _split_key(member: Member) -> Hashable:
    """Tells splits apart before any scores are read. Loading checks the samples themselves."""
    return member.record.fingerprints.get("holdout") or member.params.get("data.seed")


def _rank(value: object) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, str(value))
