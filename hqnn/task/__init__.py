"""What is to be predicted, and how a prediction is scored. Loads NumPy and nothing heavier."""

from hqnn.task.kinds import Classification, Regression, Task, constant_scores
from hqnn.task.metrics import METRICS, Measured, Metric, is_imbalanced, metric_of

__all__ = [
    "METRICS",
    "Classification",
    "Measured",
    "Metric",
    "Regression",
    "Task",
    "constant_scores",
    "is_imbalanced",
    "metric_of",
]
