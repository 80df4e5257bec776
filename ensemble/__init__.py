"""Rules that combine classifiers' scores or regressors' values, and their statistics, on NumPy arrays."""

from ensemble.diagnostics import disagreement, impact_factors, member_accuracies
from ensemble.rules import GENERAL_RULES, RULES, Combiner, aggregate, fit
from ensemble.statistics import Comparison, Interval, mcnemar, mean_interval, paired_test, wilson_interval
from ensemble.values import VALUE_RULES, Blend, fit_values

__all__ = [
    "GENERAL_RULES",
    "RULES",
    "VALUE_RULES",
    "Blend",
    "Combiner",
    "Comparison",
    "Interval",
    "aggregate",
    "disagreement",
    "fit",
    "fit_values",
    "impact_factors",
    "mcnemar",
    "mean_interval",
    "member_accuracies",
    "paired_test",
    "wilson_interval",
]
