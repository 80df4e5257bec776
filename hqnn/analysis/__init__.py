"""What a study's trials say: the one home of selection, estimates, comparisons and their intervals.

Everything that shows a result asks here. Loads neither torch nor pandas.
"""

from hqnn.analysis.answer import Answer, Comparison, answer
from hqnn.analysis.design import Design, Problem, read_design
from hqnn.analysis.estimates import Estimate, Measurement, contrast, estimate
from hqnn.analysis.placement import Result, Role
from hqnn.analysis.selection import Configuration, choose_by_split, rank

__all__ = [
    "Answer",
    "Comparison",
    "Configuration",
    "Design",
    "Estimate",
    "Measurement",
    "Problem",
    "Result",
    "Role",
    "answer",
    "choose_by_split",
    "contrast",
    "estimate",
    "rank",
    "read_design",
]
