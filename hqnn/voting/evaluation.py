"""How each rule and size does with one pool of members, on one set of samples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import ensemble
from ensemble.diagnostics import member_hits
from hqnn.analysis import Design, Measurement
from hqnn.analysis.estimates import Repeat
from hqnn.task import Classification, Measured, Regression
from hqnn.voting.draws import draw_ensembles
from hqnn.voting.options import VoteOptions
from hqnn.voting.scores import MemberScores

IMPACT_BINS = 20
GENERAL_QUESTIONS = ("multiclass", "bits")
_QUESTIONS_OF_RULE = {"quilt": ("bits", "one_vs_all"), "one_vs_one": ("one_vs_one",)}
_UNFITTED_RULES = ("plurality", "average", "one_vs_one")
_SAMPLE_KEYS = ("data.seed", "data.fold")  # the repeats that change the samples; the others are members
_PAPER_TEST_SIZE = 30


@dataclass(frozen=True, eq=False)
class RuleScore:
    """Means over the ensembles drawn. `drawn` is each one's test score, and `further` has other columns."""

    rule: str
    size: int
    validation: float
    test: Measurement
    drawn: np.ndarray
    further: dict[str, float]
    is_complete = True

    @property
    def configuration(self) -> str:
        return f"{self.rule} {self.size}"

    @property
    def split(self) -> str:
        return self.test.split

    @property
    def repeat(self) -> Repeat:
        return self.test.repeat

    @property
    def cost(self) -> float:
        return self.size


@dataclass(frozen=True)
class Spread:
    """How a pool's members differ. The arrays give right predictions, then wrong ones."""

    members: int
    disagreement: float
    impact_sums: np.ndarray  # (2,)
    impact_counts: np.ndarray  # (2, IMPACT_BINS), over equal bins from 0 to 1
    place: Measurement  # its split and repeat


class _Answers(NamedTuple):
    """One ensemble's or member's scores on one part. `winners` are the same with a vote's ties broken."""

    scores: np.ndarray
    winners: np.ndarray


def voters(pool: MemberScores, rule: str) -> MemberScores | None:
    """All the pool's members that suit `rule`, or None if they are too few for it."""
    if not pool.has_classes and rule not in ensemble.VALUE_RULES:
        return None
    team = pool.asked(*_QUESTIONS_OF_RULE.get(rule, GENERAL_QUESTIONS))
    classes = len(pool.samples.classes)
    if rule == "quilt":
        return team if len(set(team.targets)) == classes + 1 else None
    if rule == "one_vs_one":
        return team if len(set(team.targets)) == classes * (classes - 1) // 2 else None
    return team if len(team.members) > 1 else None


def fit(team: MemberScores, rule: str, rows: slice = slice(None)) -> ensemble.Combiner | ensemble.Blend:
    scores, labels = team.val[:, rows], team.samples.val.labels[rows]
    if not team.has_classes:
        return ensemble.fit_values(rule, scores, labels)
    return ensemble.fit(rule, scores, labels, targets=team.targets if rule in _QUESTIONS_OF_RULE else None)


class Scorer:
    """Scores ensembles and single members on one set of samples, by their problem's metric."""

    def __init__(self, design: Design, scores: MemberScores, options: VoteOptions, number: int) -> None:
        first, self._samples = scores.members[0].result, scores.samples
        self._options, self._number, self._metric = options, number, first.metric
        self._plain = (Classification if scores.has_classes else Regression).plain_metric
        repeat = tuple(item for item in first.repeat if item[0] in _SAMPLE_KEYS)
        self._place = Measurement(first.split, repeat, np.nan, design.rows(first.problem, self._samples.test))

    def rule_outcomes(self, pool: MemberScores) -> Iterator[RuleScore]:
        options = self._options
        for rule in _QUESTIONS_OF_RULE:
            if rule in options.rules and (team := voters(pool, rule)):
                yield self._outcome(rule, len(team.members), [self._ensemble(team, rule)])
        general = pool.asked(*GENERAL_QUESTIONS)
        count = len(general.members)
        rules = [rule for rule in options.rules if rule not in _QUESTIONS_OF_RULE and voters(general, rule)]
        for size in sorted({size for size in (*options.sizes, count) if size <= count}):
            draws = draw_ensembles(general.members, size, options.draws, (options.seed, self._number))
            for rule in rules:
                yield self._outcome(rule, size, (self._ensemble(general.take(each), rule) for each in draws))

    def singles(self, name: str, scores: MemberScores) -> RuleScore:
        """The mean of these members, each alone."""
        pairs = zip(scores.val, scores.test, strict=True)
        return self._outcome(name, 1, ((_Answers(val, val), _Answers(test, test)) for val, test in pairs))

    def spread(self, scores: MemberScores) -> Spread:
        right = member_hits(scores.test, self._samples.test.labels)
        sums, counts = np.zeros(2), np.zeros((2, IMPACT_BINS))
        for gaps, hits in zip(ensemble.impact_factors(scores.test), right, strict=True):
            bins = np.minimum(gaps * IMPACT_BINS, IMPACT_BINS - 1).astype(np.intp)
            for row, weights in enumerate((hits, 1 - hits)):
                sums[row] += float(gaps @ weights)
                counts[row] += np.bincount(bins, weights, IMPACT_BINS)
        return Spread(len(scores.members), ensemble.disagreement(scores.test), sums, counts, self._place)

    def _ensemble(self, team: MemberScores, rule: str) -> tuple[_Answers, _Answers]:
        """A fitted rule is validated on each half of the rows as fitted to the other, or it would win."""
        whole, half = fit(team, rule), len(self._samples.val.labels) // 2
        if rule in _UNFITTED_RULES or not half:
            return self._apply(whole, team.val), self._apply(whole, team.test)
        first, second = slice(half), slice(half, None)
        halves = [
            self._apply(fit(team, rule, a), team.val[:, b]) for a, b in ((second, first), (first, second))
        ]
        return _Answers(*map(np.concatenate, zip(*halves, strict=True))), self._apply(whole, team.test)

    def _apply(self, combiner: ensemble.Combiner | ensemble.Blend, scores: np.ndarray) -> _Answers:
        if isinstance(combiner, ensemble.Blend):
            return _Answers(*[combiner.predict(scores)] * 2)
        winners = combiner.predict(scores, self._options.seed)[:, None] == np.arange(scores.shape[2])
        return _Answers(winners if self._metric.reads_winner else combiner.confidences(scores), winners)

    def _outcome(self, rule: str, size: int, answers: Iterable[tuple[_Answers, _Answers]]) -> RuleScore:
        val_labels, test_labels, plain = self._samples.val.labels, self._samples.test.labels, self._plain
        figures, influence = [], np.zeros(len(test_labels))
        for val, test in answers:
            own: Sequence[Measured] = [
                self._metric.measure(val_labels, val.scores),
                self._metric.measure(test_labels, test.scores),
            ]
            same = own
            if plain is not self._metric:
                same = [plain.measure(val_labels, val.winners), plain.measure(test_labels, test.winners)]
            first = plain.measure(test_labels[:_PAPER_TEST_SIZE], test.winners[:_PAPER_TEST_SIZE])
            figures.append([each.value for each in (*own, *same, first)])
            influence += own[1].influence
        validation, score, *further = np.mean(figures, 0).tolist()
        columns = (
            plain.column("val"),
            plain.column("test"),
            f"{plain.column('test')}_first_{_PAPER_TEST_SIZE}",
        )
        measurement = self._place._replace(value=score, influence=influence / len(figures))
        drawn = np.array(figures)[:, 1]
        return RuleScore(rule, size, validation, measurement, drawn, dict(zip(columns, further, strict=True)))
