"""A vote over a study: on each set of samples, then summarised across the splits and folds."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hqnn.analysis import Design, Problem
from hqnn.analysis.selection import grouped
from hqnn.errors import UserError
from hqnn.results import Study, read_study
from hqnn.voting import evaluation, summary
from hqnn.voting.evaluation import GENERAL_QUESTIONS, RuleScore, Scorer, Spread
from hqnn.voting.members import LeftOut, Member, best_by_validation, select
from hqnn.voting.options import VoteOptions
from hqnn.voting.saved import SavedEnsemble
from hqnn.voting.scores import MIXED, MemberScores, load_scores, same_samples
from hqnn.voting.summary import Row

CONTROLS = "controls"

# Members that differ in these had other amounts of data: they are neither mixed nor averaged.
_SIZE_KEYS = ("data.train", "data.val", "data.test", "data.folds")


@dataclass
class VoteResult:
    """Tables, as lists of rows; docs/ensembles.md describes their columns.

    Attributes:
        saved: The first group's first pool on its first split, fitted and ready for new data.
        outcomes: What is behind each row of `accuracies`, by its group, pool, rule and size.
    """

    accuracies: list[Row] = field(default_factory=list)
    comparisons: list[Row] = field(default_factory=list)
    pools: list[Row] = field(default_factory=list)
    choices: list[Row] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    saved: SavedEnsemble | None = None
    outcomes: dict[tuple[str, str, str, int], list[RuleScore]] = field(default_factory=dict, repr=False)


def vote_study(study: Study | Path | str, **options: Any) -> VoteResult:
    """Vote over a study's stored predictions, writing nothing. `options` are those of `VoteOptions`.

    result = hqnn.vote_study("outputs/eqv", where={"backend": ["lima", "quito"]}, sizes=[3, 5])
    pandas.DataFrame(result.accuracies)
    """
    chosen = VoteOptions(**options)
    design = Design(study := study if isinstance(study, Study) else read_study(study))
    members, controls, left_out = select(design, chosen)
    result = VoteResult(left_out=left_out)
    keys = tuple(dict.fromkeys((*_SIZE_KEYS, *chosen.by)))
    members.sort(
        key=lambda member: [_rank(value) for value in member.values((*keys, "data.seed", "data.fold"))]
    )
    by_problem = grouped(members, lambda member: member.result.problem)
    for problem in design.problems:
        own = by_problem.get(problem.key, [])
        named = [key for key in keys if key in chosen.by or len({m.params.get(key) for m in own}) > 1]
        for group in grouped(own, lambda member: member.values(keys)).values():
            first = group[0].params
            parts = [problem.label * (len(by_problem) > 1), *(f"{k}={first[k]}" for k in named if k in first)]
            beside = [c for c in controls if all(c.params.get(k, first.get(k)) == first.get(k) for k in keys)]
            _GroupVote(" ".join(parts).strip() or "all", problem, chosen, result).run(group, beside)

    if not result.choices:
        reasons = Counter(reason for _, reason in left_out)
        raise UserError(
            f"{study.folder} has no ensemble to vote with ({len(members)} of {len(study.trials)} trials are "
            "members). It takes two or more complete trials with the same data and data.seed; quilt and "
            "one_vs_one take a member for every class or pair, and a regression takes an averaging rule."
            + "".join(f"\n  {count} left out: {reason}" for reason, count in reasons.most_common(5))
        )
    if chosen.save and not result.saved and not chosen.eval_backends:
        raise UserError(f"save {chosen.save!r}: the members of {study.folder} do not suit that rule")
    return result


class _GroupVote:
    """Members that answer one question, on any number of splits."""

    def __init__(self, name: str, problem: Problem, options: VoteOptions, result: VoteResult) -> None:
        self.name, self.problem, self.options, self.result = name, problem, options, result
        self.outcomes: dict[tuple[str, str, int], list[RuleScore]] = defaultdict(list)
        self.spreads: dict[str, list[Spread]] = defaultdict(list)
        self.voted: list[Member] = []  # one of each set of samples

    def run(self, members: list[Member], controls: list[Member]) -> None:
        design = self.problem.design
        for place, alike in grouped(members, _samples_key).items():
            beside = [control for control in controls if _samples_key(control) == place]
            for scores in load_scores(
                design, best_by_validation(alike, self.options.top), self.result.left_out
            ):
                scorer = Scorer(design, scores, self.options, len(self.voted))
                if self._vote(scorer, scores):
                    self._add_controls(scorer, scores, beside)
                    self.voted.append(scores.members[0])
                del scores  # or two splits' scores would be in memory at once
        if self.voted:
            self._summarise()

    def _vote(self, scorer: Scorer, scores: MemberScores) -> bool:
        if len(scores.members) == 1 and not scores.members[0].record.is_specialist:
            reason = "no other member has the same classes and validation and test samples"
            self.result.left_out.append(scores.members[0].left_out(reason))
            return False
        used: set[Member] = set()
        for name, pool in scores.pools():
            outcomes = list(scorer.rule_outcomes(pool))
            general = pool.asked(*GENERAL_QUESTIONS)
            if general.members:
                best = general.take([general.members.index(best_by_validation(general.members, 1)[0])])
                outcomes += [scorer.singles("single_mean", general), scorer.singles("single_best", best)]
                if general.has_classes:
                    self.spreads[name].append(scorer.spread(general))
            for outcome in outcomes:
                self.outcomes[name, outcome.rule, outcome.size].append(outcome)
            used.update(general.members)
            for rule in self.options.rules:
                if voters := evaluation.voters(pool, rule):
                    used.update(voters.members)
                    self._offer_to_save(name, rule, voters)
        reason = "its rule was not asked for, or lacks a member for some class or pair"
        self.result.left_out += [member.left_out(reason) for member in scores.members if member not in used]
        return bool(used)

    def _add_controls(self, scorer: Scorer, scores: MemberScores, controls: Sequence[Member]) -> None:
        for name, alike in grouped(
            controls, lambda control: f"control:{control.record.control_name}"
        ).items():
            for best in load_scores(self.problem.design, best_by_validation(alike, 1), self.result.left_out):
                if same_samples(best.samples, scores.samples):
                    self.outcomes[CONTROLS, name, 1].append(scorer.singles(name, best))

    def _offer_to_save(self, pool: str, rule: str, voters: MemberScores) -> None:
        # `hqnn predict` runs each member on its training backend, which is not what such a vote saw.
        if self.result.saved or self.options.eval_backends or self.options.save not in (None, rule):
            return
        self.result.saved = SavedEnsemble(
            self.problem.design.study.folder,
            [member.record.trial_id for member in voters.members],
            voters.samples.classes.tolist(),
            evaluation.fit(voters, rule),
            f"group {self.name}, pool {pool}, data.seed={voters.members[0].params.get('data.seed')}",
            self.options.seed,
        ).without_idle_members()

    def _summarise(self) -> None:
        metric, result = self.problem.metric, self.result
        margin = self.problem.margin([member.result for member in self.voted])
        in_order = sorted(self.outcomes, key=lambda k: (k[0] != MIXED, k[0] == CONTROLS, k[0], k[2]))
        compared = "plurality" if self.spreads else "average"
        for pool, rule, size in in_order:
            outcomes = result.outcomes[self.name, pool, rule, size] = self.outcomes[pool, rule, size]
            place = {"group": self.name, "pool": pool, "rule": rule, "size": size}
            result.accuracies.append(place | summary.score_row(metric, outcomes))
            rivals = (("average", size), ("single_mean", 1), ("single_best", 1))
            for rival, rival_size in rivals if rule == compared else ():
                if rival != rule and (theirs := self.outcomes.get((pool, rival, rival_size))):
                    found = summary.lead_row(metric, outcomes, theirs, margin)
                    tally = summary.tally_row(metric, outcomes, theirs)
                    result.comparisons.append(
                        place | {"against": rival, "metric": metric.name} | found | tally
                    )
        for pool in sorted(self.spreads, key=lambda pool: (pool != MIXED, pool)):
            result.pools.append({"group": self.name, "pool": pool} | summary.spread_row(self.spreads[pool]))

        if ensembles := [key for key in in_order if key[1] in self.options.rules]:
            widest = ensembles[0][0]
            own = [each for key in ensembles if key[0] == widest for each in self.outcomes[key]]
            singles = [key for key in in_order if key[0] == CONTROLS or key[:2] == (widest, "single_best")]
            choice = summary.choice_row(metric, own, {key[1]: self.outcomes[key] for key in singles}, margin)
            result.choices.append({"group": self.name, "problem": self.problem.key, "pool": widest} | choice)


def _samples_key(member: Member) -> Hashable:
    """Tells sets of samples apart before any scores are read. Loading checks the samples themselves."""
    return member.result.problem, member.record.fingerprints.get("holdout") or member.params.get("data.seed")


def _rank(value: object) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, str(value))
