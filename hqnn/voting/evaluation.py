"""How each rule and size does with one pool of members, on one split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import ensemble
from ensemble.diagnostics import member_hits
from hqnn.voting.draws import draw_ensembles
from hqnn.voting.options import VoteOptions
from hqnn.voting.panel import Panel

IMPACT_BINS = 20
GENERAL_TASKS = ("multiclass", "bits")
_TASKS_OF_RULE = {"quilt": ("bits", "one_vs_all"), "one_vs_one": ("one_vs_one",)}


@dataclass(frozen=True)
class Outcome:
    """Means over the ensembles drawn. `hits` is the share of them that got each test sample right."""

    rule: str
    size: int
    val_accuracy: float
    hits: np.ndarray
    accuracies: np.ndarray  # of each ensemble drawn, on the test samples
    test_ids: np.ndarray


@dataclass(frozen=True)
class Spread:
    """How a pool's members differ. The arrays give right predictions, then wrong ones."""

    members: int
    disagreement: float
    impact_sums: np.ndarray  # (2,)
    impact_counts: np.ndarray  # (2, IMPACT_BINS), over equal bins from 0 to 1


def voters(pool: Panel, rule: str) -> Panel | None:
    """All the pool's members that suit `rule`, or None if they are too few for it."""
    panel = pool.with_tasks(*_TASKS_OF_RULE.get(rule, GENERAL_TASKS))
    classes = len(pool.samples.classes)
    if rule == "quilt":
        return panel if len(set(panel.targets)) == classes + 1 else None
    if rule == "one_vs_one":
        return panel if len(set(panel.targets)) == classes * (classes - 1) // 2 else None
    return panel if len(panel.members) > 1 else None


def fit(panel: Panel, rule: str) -> ensemble.Combiner:
    targets = panel.targets if rule in _TASKS_OF_RULE else None
    return ensemble.fit(rule, panel.val, panel.samples.val.labels, targets=targets)


def rule_outcomes(pool: Panel, options: VoteOptions, split: int) -> Iterator[Outcome]:
    for rule in _TASKS_OF_RULE:
        if rule in options.rules and (team := voters(pool, rule)):
            yield _outcome(rule, team, [_judge(team, rule, options.seed)])
    general = pool.with_tasks(*GENERAL_TASKS)
    count = len(general.members)
    rules = [rule for rule in options.rules if rule not in _TASKS_OF_RULE]
    for size in sorted({size for size in (*options.sizes, count) if size <= count}) if count > 1 else ():
        judged: dict[str, list[tuple[float, np.ndarray]]] = {rule: [] for rule in rules}
        for indexes in draw_ensembles(general.members, size, options.draws, (options.seed, split)):
            panel = general.take(indexes)
            for rule in rules:
                judged[rule].append(_judge(panel, rule, options.seed))
        yield from (_outcome(rule, panel, results) for rule, results in judged.items())


def single_outcomes(panel: Panel, best: str, mean: str | None = None) -> Iterator[Outcome]:
    """The mean member, and the one that validation picks; members that tie there are averaged."""
    val = member_hits(panel.val, panel.samples.val.labels).mean(axis=1, dtype=np.float64)
    hits = member_hits(panel.test, panel.samples.test.labels)
    for name, rows in ((mean, slice(None)), (best, val == val.max())):
        if name is not None:
            per_sample, per_member = (hits[rows].mean(axis=axis, dtype=np.float64) for axis in (0, 1))
            yield Outcome(name, 1, float(val[rows].mean()), per_sample, per_member, panel.samples.test.ids)


def spread(panel: Panel) -> Spread:
    right = member_hits(panel.test, panel.samples.test.labels)
    sums, counts = np.zeros(2), np.zeros((2, IMPACT_BINS))
    for gaps, hits in zip(ensemble.impact_factors(panel.test), right, strict=True):
        bins = np.minimum(gaps * IMPACT_BINS, IMPACT_BINS - 1).astype(np.intp)
        for row, weights in enumerate((hits, 1 - hits)):
            sums[row] += float(gaps @ weights)
            counts[row] += np.bincount(bins, weights, IMPACT_BINS)
    return Spread(len(panel.members), ensemble.disagreement(panel.test), sums, counts)


def _judge(panel: Panel, rule: str, seed: int) -> tuple[float, np.ndarray]:
    combiner = fit(panel, rule)
    val_accuracy = float((combiner.predict(panel.val, seed) == panel.samples.val.labels).mean())
    return val_accuracy, combiner.predict(panel.test, seed) == panel.samples.test.labels


def _outcome(rule: str, panel: Panel, judged: Sequence[tuple[float, np.ndarray]]) -> Outcome:
    val, hits = (np.array(part) for part in zip(*judged, strict=True))
    size, ids = len(panel.members), panel.samples.test.ids
    return Outcome(rule, size, float(val.mean()), hits.mean(axis=0), hits.mean(axis=1), ids)
