"""Summaries across splits and folds. Each function gives one row of a table; NaN stands for "unknown"."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

import numpy as np

from ensemble import Interval
from hqnn.analysis import Measurement, choose_by_split, estimate, rank, statements, verdicts
from hqnn.analysis.estimates import LEVEL, lead
from hqnn.analysis.selection import grouped, mean_over_splits
from hqnn.task import METRICS, Metric
from hqnn.voting.evaluation import RuleScore, Spread
from hqnn.wording import count

Row = dict[str, Any]


def tested(outcomes: Sequence[RuleScore]) -> list[Measurement]:
    return [outcome.test for outcome in outcomes]


def score_row(metric: Metric, outcomes: Sequence[RuleScore]) -> Row:
    value, low, high = estimate(metric, tested(outcomes)).interval()
    splits = grouped(outcomes, lambda outcome: outcome.split).values()

    def mean(name: str) -> float:
        return mean_over_splits(outcomes, lambda outcome: outcome.further[name])

    own = {
        metric.column("test"): value,
        "test_low": low,
        "test_high": high,
        metric.column("val"): mean_over_splits(outcomes, lambda outcome: outcome.validation),
    }
    return (
        own
        | {name: mean(name) for name in outcomes[0].further if name not in own}
        | {
            "splits": len(splits),
            "ensembles": sum(len(outcome.drawn) for outcome in outcomes),
            "metric": metric.name,
            "by_split": [float(np.mean([outcome.test.value for outcome in split])) for split in splits],
        }
    )


def lead_row(
    metric: Metric,
    ours: Sequence[RuleScore],
    theirs: Sequence[RuleScore],
    margin: float,
    level: float = LEVEL,
) -> Row:
    """A positive `difference` is in favour of ours, for a loss too."""
    found = lead(metric, tested(ours), tested(theirs))
    interval = found.interval(level)
    row = dict(zip(("difference", "low", "high"), interval, strict=True))
    return row | {"p_value": found.p_value(), "verdict": verdicts.verdict(interval, margin)}


def tally_row(metric: Metric, ours: Sequence[RuleScore], theirs: Sequence[RuleScore]) -> Row:
    """Two rules of one size were given the same ensembles; otherwise only the samples pair up."""
    rivals = {(each.split, each.repeat): each for each in theirs}
    pairs = [(each, rivals[place]) for each in ours if (place := (each.split, each.repeat)) in rivals]
    leads = [a.drawn - b.drawn if a.size == b.size > 1 else [a.test.value - b.test.value] for a, b in pairs]
    signs = np.sign(metric.sign * np.concatenate(leads).round(12))
    return {name: int((signs == sign).sum()) for name, sign in (("wins", 1), ("ties", 0), ("losses", -1))}


def choice_row(
    metric: Metric, ensembles: Sequence[RuleScore], rivals: Mapping[str, Sequence[RuleScore]], margin: float
) -> Row:
    """The rule and the size that validation picks, and how picking anew on each split tests."""
    best = rank(ensembles, metric)[0].repeats[0]
    chosen = [each for choice in choose_by_split(ensembles, metric).values() for each in choice.repeats]
    shared = {
        name: theirs
        for name, theirs in rivals.items()
        if {t.split for t in theirs} & {c.split for c in chosen}
    }
    level = verdicts.shared_level(len(shared))
    against = {name: lead_row(metric, chosen, theirs, margin, level) for name, theirs in shared.items()}
    interval = estimate(metric, tested(chosen)).interval()
    return {
        "metric": metric.name,
        "rule": best.rule,
        "size": best.size,
        **interval._asdict(),
        "against": against,
    }


def spread_row(spreads: Sequence[Spread]) -> Row:
    """`impact_difference` is wrong minus right, which Qin et al. expect to be positive."""
    counts = np.array([spread.impact_counts for spread in spreads])
    with_both = [spread for spread in spreads if spread.impact_counts.sum(axis=1).all()]
    means = np.array([spread.impact_sums / spread.impact_counts.sum(axis=1) for spread in with_both])
    gaps = [
        spread.place._replace(value=wrong - right)
        for spread, (right, wrong) in zip(with_both, means, strict=True)
    ]
    right, wrong = means.mean(axis=0).tolist() if gaps else (nan, nan)
    gap = estimate(None, gaps).interval() if gaps else Interval(nan, nan, nan)
    return {
        "members": max(spread.members for spread in spreads),
        "disagreement": float(np.mean([spread.disagreement for spread in spreads])),
        "impact_right": right,
        "impact_wrong": wrong,
        "impact_difference": gap.estimate,
        "impact_low": gap.low,
        "impact_high": gap.high,
        "histogram_right": counts[:, 0].sum(axis=0).tolist(),
        "histogram_wrong": counts[:, 1].sum(axis=0).tolist(),
    }


def choice_statement(choice: Mapping[str, Any]) -> str:
    """A row of `choice_row`, in words."""
    metric = METRICS[choice["metric"]]
    value, low, high = (metric.show(choice[key]) for key in Interval._fields)
    rivals = {name.removeprefix("control:"): row["verdict"] for name, row in choice["against"].items()}
    return (
        ("" if choice["group"] == "all" else f"For {choice['group']}: ")
        + f"Validation picks {choice['rule']} over {count(choice['size'], 'member')} ({choice['pool']}). "
        + f"So chosen, an ensemble has a test {metric.title} of {value} [{low}, {high}]"
        + (f". It is {statements.standing(rivals)}." if rivals else ".")
    )
