"""The families of models on one problem: each one's winner by validation, and how it tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ensemble import Interval
from hqnn.analysis import verdicts
from hqnn.analysis.design import Problem
from hqnn.analysis.estimates import Estimate, estimate, lead
from hqnn.analysis.placement import Result, Role
from hqnn.analysis.selection import Configuration, grouped, mean_over_splits, rank
from hqnn.wording import count


@dataclass(frozen=True)
class Family:
    """`tested` are the refits of each split's winner, or the winners' own trials if one has no refit.

    `lead` is over the family that validates best. All those intervals hold at once.
    """

    name: str
    settings: str
    n_configurations: int
    validation: float
    tested: list[Result]
    test: Estimate
    lead: Interval | None = None

    @property
    def is_refitted(self) -> bool:
        return self.tested[0].role is Role.REFIT

    @property
    def basis(self) -> str:
        """What was tested, in words."""
        return count(len(self.tested), "refit" if self.is_refitted else "trial")


def winner(results: Sequence[Result], preferred: Sequence[str]) -> Configuration[Result] | None:
    """Of one family on one split. A configuration that failed or met its cap wins only where all did."""
    unsound = {each.configuration for each in results if not each.is_complete or each.record.is_unconverged}
    sound = [each for each in results if each.configuration not in unsound]
    ranked = rank(sound, results[0].metric, preferred) or rank(results, results[0].metric, preferred)
    return ranked[0] if ranked else None


def rank_families(problem: Problem) -> list[Family]:
    """Best by validation first. Empty unless the sweep compared several, or refitted one."""
    tried = [
        r for r in problem.results if r.role in (Role.CANDIDATE, Role.CLASSICAL) and not r.record.is_control
    ]
    found = (_family(problem, name, own) for name, own in grouped(tried, lambda r: r.record.family).items())
    families = sorted(
        filter(None, found), key=lambda each: (-problem.metric.sign * each.validation, each.name)
    )
    if len(families) < 2:
        return [each for each in families if each.is_refitted]
    first, level = families[0], verdicts.shared_level(len(families) - 1)

    def against_first(family: Family) -> Interval | None:
        ours, theirs = (problem.design.measure(each.tested, "test") for each in (family, first))
        is_comparable = {each.split for each in ours} & {each.split for each in theirs}
        return lead(problem.metric, ours, theirs).interval(level) if is_comparable else None

    return [first, *(replace(each, lead=against_first(each)) for each in families[1:])]


def _family(problem: Problem, name: str, results: list[Result]) -> Family | None:
    splits = grouped(results, lambda each: each.split).values()
    if not (winners := [found for own in splits if (found := winner(own, problem.refitted))]):
        return None
    chosen = [result for each in winners for result in each.complete]
    refits = grouped(problem.refits, lambda each: (each.split, each.configuration))
    places = dict.fromkeys((each.split, each.configuration) for each in chosen)
    tested = (
        [each for place in places for each in refits[place]] if places.keys() <= refits.keys() else chosen
    )
    return Family(
        name,
        "; ".join(dict.fromkeys(problem.within_family(each.complete[0]) for each in winners)),
        len({each.configuration for each in results}),
        mean_over_splits(chosen, lambda each: each.validation),
        tested,
        estimate(problem.metric, problem.design.measure(tested, "test")),
    )
