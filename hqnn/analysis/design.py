"""A study's design: its problems, and within each what competes, what repeats and what validation picks."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from hqnn.analysis import verdicts
from hqnn.analysis.estimates import Estimate, Measurement, Rows, estimate
from hqnn.analysis.factors import chosen_nulls, independent_keys
from hqnn.analysis.placement import Result, Role, place, repeat_keys
from hqnn.analysis.selection import Configuration, choose_by_split, configurations, grouped, in_order, rank
from hqnn.config.data import SYNTHETIC_KEYS, SYNTHETIC_SOURCES
from hqnn.config.keys import PROBLEM_KEYS, SPLIT_KEYS
from hqnn.errors import UserError
from hqnn.results import Param, Predictions, SplitPredictions, Study, TrialRecord, read_predictions, trial_dir
from hqnn.results.study import read_study
from hqnn.task import METRICS, Classification, Metric, constant_scores
from hqnn.wording import show

_DATA_KEYS = (
    "data",
    "data.path",
    "data.label",
    "data.classes",
    "data.group",
    "data.time",
    "data.features",
    "data.difficulty",
)

Reader = Callable[[TrialRecord, str | None], Predictions]


class Design:
    """Made from the trials that are not outdated. `read` gives a trial's predictions under a condition."""

    def __init__(self, study: Study, read: Reader | None = None) -> None:
        self.study = study
        self.read = read or (lambda trial, on: read_predictions(trial_dir(study.folder, trial.trial_id), on))
        self.outdated = study.outdated()
        current = [trial for trial in study.trials if trial.trial_id not in self.outdated]
        self.repeat_keys = repeat_keys(current, [key for each in study.launches for key in each.mean_over])
        results = place(current, self.repeat_keys, self._usual_metric)
        results.sort(key=lambda result: result.record.trial_id)  # the order of finishing decides nothing
        self.results = {result.record.trial_id: result for result in results}
        problems = [Problem(self, own) for own in grouped(results, lambda each: each.problem).values()]
        self.problems = sorted(problems, key=lambda problem: repr(problem.keys))
        self._rows: dict[tuple[str, bytes], Rows] = {}
        self._measured: dict[tuple[Result, str, str | None], Measurement] = {}

    @cached_property
    def samplers(self) -> list[str]:
        """The samplers, other than a grid, that chose trials."""
        return sorted({launch.sampler for launch in self.study.launches} - {"grid"})

    @cached_property
    def swept(self) -> list[str]:
        return list(dict.fromkeys(key for launch in self.study.launches for key in launch.swept))

    def measure(
        self, results: Iterable[Result], part: str, condition: str | None = None
    ) -> list[Measurement]:
        """Complete trials' scores on `val` or `test`, on their own backend or under a condition."""
        return [self._measure(result, part, condition) for result in results]

    def rows(self, problem: str, part: SplitPredictions) -> Rows:
        """One object for equal rows, so that measurements on them add up quickly."""
        return self._rows.setdefault((problem, part.ids.tobytes()), Rows(part.ids, part.labels, part.groups))

    def _measure(self, result: Result, part: str, condition: str | None) -> Measurement:
        if (result, part, condition) not in self._measured:
            predictions = self.read(result.record, condition)
            for name, scored in (("val", predictions.val), ("test", predictions.test)):
                value, influence = result.metric.measure(scored.labels, scored.scores)
                self._measured[result, name, condition] = Measurement(
                    result.split, result.repeat, value, self.rows(result.problem, scored), influence
                )
        return self._measured[result, part, condition]

    def _usual_metric(self, trials: Sequence[TrialRecord]) -> Metric:
        """`metric=auto` for trials of format 1, which are classifiers and name none."""
        for trial in (trial for trial in trials if trial.state == "complete"):
            try:
                found = self.read(trial, None)
            except UserError:
                continue
            task = Classification(tuple(found.classes))
            return task.usual_metric(np.concatenate([found.val.labels, found.test.labels]))
        return METRICS["accuracy"]


class Problem:
    """The trials on one data set under one task and metric. They are never pooled with another's."""

    def __init__(self, design: Design, results: list[Result]) -> None:
        self.design, self.results = design, results
        self.key, self.metric = results[0].problem, results[0].metric
        newest = max(results, key=lambda result: result.record.finished).params
        self.keys = {key: newest[key] for key in PROBLEM_KEYS if newest.get(key) not in (None, "[]")}
        self.keys["metric"] = self.metric.name
        if newest.get("data") not in SYNTHETIC_SOURCES:
            for key in SYNTHETIC_KEYS:
                self.keys.pop(f"data.{key}", None)
        self.candidates = self.of_role(Role.CANDIDATE)
        self.refits = [result for result in self.of_role(Role.REFIT) if result.is_complete]
        self.refitted = sorted({result.configuration for result in self.refits})  # they win ties
        self._test_rows: dict[str, Rows] = {}

    def of_role(self, role: Role) -> list[Result]:
        return [result for result in self.results if result.role is role]

    @cached_property
    def label(self) -> str:
        """What tells it from the study's other problems. Empty if it is the only one."""
        others = self.design.problems
        keys = [key for key in self.keys if len({other.keys.get(key) for other in others}) > 1]
        if any(other.keys == self.keys for other in others if other is not self):
            return f"{_typed(self.keys, ['data', *keys])} ({self.key[:6]})"
        return _typed(self.keys, keys or ["data"]) if others[1:] else ""

    @property
    def data_name(self) -> str:
        """The data as typed: `data=csv data.path=wine.csv data.label=class`."""
        return _typed(self.keys, _DATA_KEYS)

    @property
    def name(self) -> str:
        """Its label, after the data's keys if that does not name the data itself."""
        unsaid = [key for key in _DATA_KEYS if f"{key}=" not in self.label and "data=" not in self.label]
        return f"{_typed(self.keys, unsaid)} {self.label}".strip()

    @cached_property
    def choices(self) -> dict[str, Configuration[Result]]:
        """What each split's own validation rows pick. Their test scores are the honest estimate."""
        return choose_by_split(self.candidates, self.metric, self.refitted)

    @property
    def chosen(self) -> list[Result]:
        return [result for choice in self.choices.values() for result in choice.complete]

    @cached_property
    def ranking(self) -> list[Configuration[Result]]:
        """The configurations that compete over all splits. The first is the one to recommend."""
        if not self.design.samplers or len(self.choices) < 2:
            return rank(self.candidates, self.metric, self.refitted)
        # Each split had a search of its own, so scores are of different rows, and the splits won count first.
        splits = grouped(self.candidates, lambda result: result.split).values()
        keys = {each.key for own in splits for each in rank(own, self.metric)}
        found = in_order((each for each in configurations(self.candidates) if each.key in keys), self.metric)
        wins = Counter(choice.key for choice in self.choices.values())
        return sorted(found, key=lambda each: -wins[each.key])

    @cached_property
    def gridded(self) -> list[Result]:
        """The complete candidates that no sampler chose: the only ones to average over."""
        launches = self.design.study.launches
        asked = {trial_id for launch in launches if launch.sampler == "grid" for trial_id in launch.trial_ids}
        complete = [result for result in self.candidates if result.is_complete]
        return (
            [each for each in complete if each.record.trial_id in asked] if self.design.samplers else complete
        )

    @cached_property
    def factors(self) -> list[str]:
        """The keys that tell the candidates' configurations apart. `family` stands for all that it fixes."""
        families = grouped(self.candidates, lambda result: result.params.get("family"))
        if len(families) < 2 or None in families:
            return self._factors_of(self.candidates)
        return ["family", *dict.fromkeys(key for own in families.values() for key in self._factors_of(own))]

    def _factors_of(self, results: Iterable[Result]) -> list[str]:
        ignored = {*self.design.repeat_keys, *PROBLEM_KEYS, *SPLIT_KEYS}
        return independent_keys([self.shown(each) for each in results], self.design.swept, ignored)

    def shown(self, result: Result) -> dict[str, Param]:
        """A trial's keys, with `null` where that was a choice."""
        return {**result.params} | {key: "null" for key in self._nulls if key not in result.params}

    @cached_property
    def _nulls(self) -> set[str]:
        return chosen_nulls([result.params for result in self.candidates])

    def describe(self, result: Result) -> str:
        """Its configuration, as the overrides that select it within this problem."""
        if "family" in self.factors and "family" in result.params:
            return f"{_typed(self.shown(result), ['family'])} {self.within_family(result)}".strip()
        return _typed(self.shown(result), self.factors or ["model", "circuit", "qubits", "layers"])

    def within_family(self, result: Result) -> str:
        """The overrides that select its configuration among those of its family."""
        kin = (each for each in self.results if each.record.family == result.record.family)
        return _typed(self.shown(result), self._factors_of(kin))

    def constant(self, results: Iterable[Result], part: str = "test") -> list[Measurement]:
        """The scores of always giving the same answer, once for each split of these complete trials."""
        measurements = []
        for split, (first, *_) in grouped(results, lambda result: result.split).items():
            found = self.design.read(first.record, None)
            scored: SplitPredictions = getattr(found, part)
            answer = first.record.facts.get("constant")
            if answer is None:
                answer = constant_scores(self.metric, found.val.labels, len(found.classes))
            value, influence = self.metric.measure(
                scored.labels, np.broadcast_to(answer, scored.scores.shape)
            )
            rows = self.design.rows(first.problem, scored)
            measurements.append(Measurement(split, (), value, rows, influence))
        return measurements

    def margin(self, results: Iterable[Result]) -> float:
        """Within which two scores on the splits of these complete trials count as level."""
        return verdicts.margin(self.metric, estimate(self.metric, self.constant(results)).value)

    def plain(self, results: Iterable[Result], values: Iterable[float]) -> list[Measurement]:
        """One number for each complete trial, such as a time, ready to be averaged over the repeats."""
        pairs = zip(results, values, strict=True)
        return [Measurement(each.split, each.repeat, value, self.test_rows(each)) for each, value in pairs]

    def over_repeats(self, results: Iterable[Result], values: Iterable[float]) -> Estimate:
        """A mean whose interval covers the repeats, and not the luck of rows that they share."""
        return estimate(None, self.plain(results, values))

    def test_rows(self, result: Result) -> Rows:
        if result.split not in self._test_rows:
            self._test_rows[result.split] = self.design.measure([result], "test")[0].rows
        return self._test_rows[result.split]


def read_design(folder: Path | str) -> Design:
    return Design(read_study(folder))


def _typed(params: dict[str, Param], keys: Iterable[str]) -> str:
    present = [key for key in dict.fromkeys(keys) if params.get(key) is not None]
    return " ".join(f"{key}={shlex.quote(show(params[key], digits=None))}" for key in present)
