"""The aggregation rules. Scores are (members, samples, classes) throughout."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ensemble import binary, learned, tally
from ensemble.checks import as_labels, as_scores, as_weights
from ensemble.diagnostics import member_accuracies

GENERAL_RULES = ("plurality", "average", "weighted_vote", "weighted_average", "greedy", "stacking")
RULES = (*GENERAL_RULES, "quilt", "one_vs_one")

_WEIGHTED = ("weighted_vote", "weighted_average")


@dataclass(frozen=True, eq=False)
class Combiner:
    """A rule with all that it learned from validation data. `fit` makes one."""

    rule: str
    weights: np.ndarray  # (members,); for stacking, (members, classes)
    biases: np.ndarray  # (classes,); zero but for stacking
    targets: binary.Targets = ()
    threshold: float = 0.0

    def predict(self, scores: ArrayLike, seed: int = 0) -> np.ndarray:
        """Class indexes, (samples,).

        Equal votes go to the class with the higher mean score. What is still level goes to a fair
        draw that `seed` fixes, so no class and no order of the members is favoured.
        """
        return tally.winners(self._totals(scores), seed)

    def confidences(self, scores: ArrayLike) -> np.ndarray:
        """(samples, classes), summing to 1: shares of the vote, or of the combined score."""
        support = np.maximum(self._totals(scores)[0].T, 0)
        support[~support.any(axis=1)] = 1
        return support / support.sum(axis=1, keepdims=True)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return asdict(self) | {"weights": self.weights.tolist(), "biases": self.biases.tolist()}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        _check_rule(values["rule"])
        weights, biases = (np.array(values[key], dtype=np.float64) for key in ("weights", "biases"))
        return cls(values["rule"], weights, biases, tuple(map(tuple, values["targets"])), values["threshold"])

    def _totals(self, scores: ArrayLike) -> tuple[np.ndarray, ...]:
        """What decides the winner, then what breaks ties; each (classes, samples)."""
        array = as_scores(scores)
        if array.shape[::2] != (len(self.weights), len(self.biases)):
            raise ValueError(
                f"the rule was fitted to {len(self.weights)} members and {len(self.biases)} classes, "
                f"but scores has shape {array.shape}"
            )
        if self.rule == "one_vs_one":
            return binary.one_vs_one_totals(array, self.targets)
        if self.rule == "quilt":
            return binary.quilt_totals(array, self.targets, self.weights, self.threshold)
        combined = tally.weighted_sum(array, self.weights) + self.biases[:, None]
        if self.rule in ("plurality", "weighted_vote"):
            return tally.weighted_votes(array, self.weights), combined
        return (combined,)


def fit(
    rule: str, scores: ArrayLike, labels: ArrayLike, *, targets: Sequence[Sequence[int]] | None = None
) -> Combiner:
    """Fit `rule` to the members' scores on validation data and the true class indexes.

    `targets` is for `one_vs_one` and `quilt`, and gives for each member the classes it tells apart:
    a pair, one class (one-vs-all) or none (a core). By default one-vs-one members come in the order
    (0, 1), (0, 2), ..., and QUILT's cores are followed by one member per class.
    """
    _check_rule(rule, targets)
    array = as_scores(scores, "validation scores")
    truth = as_labels(labels, array)
    members, _, classes = array.shape
    if rule in _WEIGHTED:
        return Combiner(rule, _shares(member_accuracies(array, truth)), np.zeros(classes))
    if rule == "greedy":
        return Combiner(rule, learned.greedy_weights(array, truth), np.zeros(classes))
    if rule == "stacking":
        return Combiner(rule, *learned.stacking_weights(array, truth))
    if rule == "quilt":
        roles = binary.quilt_targets(targets, members, classes)
        cores = np.array([not role for role in roles])
        weights = np.zeros(members)
        weights[cores] = _shares(member_accuracies(array, truth)[cores])
        threshold = binary.quilt_threshold(array, truth, roles, weights)
        return Combiner(rule, weights, np.zeros(classes), roles, threshold)
    return _unfitted(rule, members, classes, None, targets)


def aggregate(
    scores: ArrayLike,
    rule: str = "plurality",
    *,
    validation: tuple[ArrayLike, ArrayLike] | None = None,
    weights: ArrayLike | None = None,
    targets: Sequence[Sequence[int]] | None = None,
    seed: int = 0,
) -> np.ndarray:
    """The ensemble's class index for each sample, from scores of shape (members, samples, classes).

    `plurality`, `average` and `one_vs_one` need nothing else. The other rules are fitted to
    `validation`, a pair of the members' scores and the true labels; the two weighted rules take
    `weights` instead if you have your own. See `fit` for `targets` and `Combiner.predict` for ties.
    """
    _check_rule(rule, targets)
    if weights is not None and (rule not in _WEIGHTED or validation is not None):
        raise ValueError(f"weights are for {' and '.join(_WEIGHTED)}, in place of validation; got {rule!r}")
    if validation is not None:
        return fit(rule, *validation, targets=targets).predict(scores, seed)
    if weights is None and rule not in ("plurality", "average", "one_vs_one"):
        raise ValueError(
            f"rule {rule!r} needs validation=(scores, labels)" + (" or weights" if rule in _WEIGHTED else "")
        )
    array = as_scores(scores)
    return _unfitted(rule, len(array), array.shape[2], weights, targets).predict(array, seed)


def _unfitted(
    rule: str, members: int, classes: int, weights: ArrayLike | None, targets: Sequence[Sequence[int]] | None
) -> Combiner:
    shares = _shares(np.ones(members) if weights is None else as_weights(weights, members))
    pairs = binary.pair_targets(targets, members, classes) if rule == "one_vs_one" else ()
    return Combiner(rule, shares, np.zeros(classes), pairs)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))


def _check_rule(rule: str, targets: object = None) -> None:
    if rule not in RULES:
        raise ValueError(f"unknown rule {rule!r}; the rules are {', '.join(RULES)}")
    if targets is not None and rule in GENERAL_RULES:
        raise ValueError(f"targets are for quilt and one_vs_one, not for {rule!r}")
