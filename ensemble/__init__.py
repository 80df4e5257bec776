"""Rules that combine classifiers' scores, and their statistics. NumPy arrays in and out."""

from ensemble.diagnostics import disagreement, impact_factors, member_accuracies
from ensemble.rules import GENERAL_RULES, RULES, Combiner, aggregate, fit
from ensemble.statistics import Comparison, Interval, mcnemar, mean_interval, paired_test, wilson_interval

__all__ = [
    "GENERAL_RULES",
    "RULES",
    "Combiner",
    "Comparison",
    "Interval",
    "aggregate",
    "disagreement",
    "fit",
    "impact_factors",
    "mcnemar",
    "mean_interval",
    "member_accuracies",
    "paired_test",
    "wilson_interval",
]
