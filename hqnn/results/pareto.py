"""The Pareto front of a study's settings."""

import numpy as np


def undominated(costs: np.ndarray) -> list[int]:
    """The rows, in rising order, that no other row matches in every column and undercuts in one."""
    front: list[int] = []
    for index in np.lexsort(costs.T):  # whatever beats a row comes before it
        rivals = costs[front]
        if not ((rivals <= costs[index]).all(axis=1) & (rivals < costs[index]).any(axis=1)).any():
            front.append(index)
    return sorted(front)
