"""A problem's answer: what to use, how well choosing it tests, and how it stands against each control."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from ensemble import Interval
from hqnn.analysis import verdicts
from hqnn.analysis.design import Problem
from hqnn.analysis.estimates import SPLIT, Estimate, Measurement, estimate, lead
from hqnn.analysis.placement import Result, Role, settings
from hqnn.analysis.selection import Configuration, choose_by_split, grouped, mean_over_splits
from hqnn.analysis.verdicts import Remedy, Verdict
from hqnn.config.models import ABLATIONS
from hqnn.task import Metric

CONSTANT = "constant"
_PEERS = 6  # the best configurations, which with the controls show how much repeats scatter
_SHARED_SECTIONS = ("data.", "model.", "trainer.")


class Effort(NamedTuple):
    """What a model got on each split. `unconverged` counts the chosen trials that their cap cut short."""

    settings: int
    stopping: str
    unconverged: int


@dataclass(frozen=True)
class Comparison:
    """A positive lead is ours, for a loss too. Its interval is corrected for the number of controls."""

    name: str
    validation: float
    test: Estimate
    difference: Estimate
    level: float
    margin: float
    effort: Effort | None

    @cached_property
    def lead(self) -> Interval:
        return self.difference.interval(self.level)

    @property
    def verdict(self) -> Verdict:
        return verdicts.verdict(self.lead, self.margin)

    @cached_property
    def remedy(self) -> Remedy | None:
        return (
            verdicts.remedy(self.difference, self.level, self.margin) if self.verdict == "undecided" else None
        )


@dataclass(frozen=True)
class Answer:
    """`test` is the score of choosing on each split, which on a single split is that of `recommended`."""

    problem: Problem
    recommended: Configuration[Result]
    test: Estimate
    effort: Effort
    margin: float
    controls: list[Comparison]

    @property
    def baseline(self) -> float:
        return next(control.test.value for control in self.controls if control.name == CONSTANT)

    @property
    def cannot_learn(self) -> bool:
        """Whether no weight of the recommended circuit affects any output."""
        dead, weights = self.recommended.complete[0].record.dead_weights
        return 0 < weights == dead

    def as_json(self) -> dict[str, Any]:
        problem, (value, low, high) = self.problem, self.test.interval()
        return {
            "data": {key: value for key, value in problem.keys.items() if key not in ("task", "metric")},
            "task": problem.metric.task,
            "metric": problem.metric.name,
            "recommended": settings(self.recommended.complete[0].params, problem.design.repeat_keys),
            "trials": [result.record.trial_id for result in self.recommended.complete],
            "cannot_learn": self.cannot_learn,
            "estimate": value,
            "low": low,
            "high": high,
            "baseline": self.baseline,
            "margin": self.margin,
            "test_rows": self.test.rows,
            "splits": self.test.count(SPLIT),
            "effort": self.effort._asdict(),
            "controls": {
                control.name: {
                    "score": control.test.value,
                    **dict(zip(("lead", "low", "high"), control.lead, strict=True)),
                    "verdict": control.verdict,
                    "to_decide": control.remedy and control.remedy._asdict(),
                    "effort": control.effort and control.effort._asdict(),
                }
                for control in self.controls
            },
        }


def answer(problem: Problem, rivals: Mapping[str, Sequence[Result]] | None = None) -> Answer | None:
    """None if no candidate is complete. `rivals` are the controls' trials by name, if not all of them."""
    if not problem.ranking:
        return None
    design, metric, chosen = problem.design, problem.metric, problem.chosen
    ours, constant = design.measure(chosen, "test"), problem.constant(chosen)
    within = problem.margin(chosen)

    controls: list[tuple[str, float, list[Measurement], Effort | None]] = []
    for name, results in (control_trials(problem) if rivals is None else rivals).items():
        eligible = list(_eligible(problem, results))
        if best := [
            each
            for choice in choose_by_split(eligible, metric, problem.refitted).values()
            for each in choice.complete
        ]:
            validation = mean_over_splits(best, lambda result: result.validation)
            controls.append((name, validation, design.measure(best, "test"), _effort(eligible, best)))
    controls.append((CONSTANT, estimate(metric, problem.constant(chosen, "val")).value, constant, None))

    peers = [design.measure(each.complete, "test") for each in reversed(problem.ranking[:_PEERS])]
    neighbours = _neighbours(metric, [*peers, *(theirs for _, _, theirs, effort in controls if effort)])
    level, comparisons = verdicts.shared_level(len(controls)), []
    for name, validation, theirs, effort in controls:
        difference = lead(metric, ours, theirs).among(neighbours)
        score = estimate(metric, theirs)
        comparisons.append(Comparison(name, validation, score, difference, level, within, effort))
    effort = _effort(problem.candidates, chosen)
    test = estimate(metric, ours).among(neighbours)
    return Answer(problem, problem.ranking[0], test, effort, within, comparisons)


def control_trials(problem: Problem) -> dict[str, list[Result]]:
    """The ablations, then the classical models, by name."""
    results = [result for result in problem.results if result.role in (Role.ABLATION, Role.CLASSICAL)]
    named = grouped(results, lambda result: result.record.control_name)
    return {name: named[name] for name in [*ABLATIONS, *sorted(named)] if name in named}


def is_ablation_of(ablation: Result, ours: Result, repeat_keys: Sequence[str]) -> bool:
    """It lacks only the keys of the circuit that it has no use for, and agrees in all the others."""
    theirs, own = (settings(result.params, [*repeat_keys, "control"]) for result in (ablation, ours))
    shared = {key for key in own if key.startswith(_SHARED_SECTIONS)}
    return shared <= theirs.keys() and theirs.items() <= own.items()


def _neighbours(metric: Metric, models: Sequence[list[Measurement]]) -> list[Estimate]:
    """Each model's lead over the next, where they share a split."""
    pairs = (pair for pair in pairwise(models) if {m.split for m in pair[0]} & {m.split for m in pair[1]})
    return [lead(metric, *pair) for pair in pairs]


def _eligible(problem: Problem, results: Sequence[Result]) -> Iterator[Result]:
    """An ablation must be of the split's choice. A classical model must have had as many training rows."""
    for result in results:
        if result.split in problem.choices:
            ours = problem.choices[result.split].complete[0]
            if result.role is Role.ABLATION:
                fits = is_ablation_of(result, ours, problem.design.repeat_keys)
            else:
                fits = result.params.get("data.train") == ours.params.get("data.train")
            if fits:
                yield result


def _effort(tried: Sequence[Result], chosen: Sequence[Result]) -> Effort:
    splits = grouped(tried, lambda result: result.split).values()
    most = max(
        sum({each.configuration: each.record.settings_tried for each in own}.values()) for own in splits
    )
    stopping = "; ".join(sorted({result.record.stopping for result in chosen}))
    return Effort(most, stopping, sum(result.record.is_unconverged for result in chosen))
