"""The stopping rule of Bowles, Ahmed and Schuld, which reads the batch losses and needs no validation."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Plateau:
    """Level: the mean of the last `window` losses is within half a standard error of the one before.

    Attributes:
        counts: The steps so far, and 1 once they are level.
        recent: The last two windows of losses.
    """

    def __init__(self, window: int) -> None:
        self.window = window
        self.counts, self.recent = np.zeros(2, np.int64), np.zeros(2 * window)

    @property
    def steps(self) -> int:
        return int(self.counts[0])

    @property
    def is_level(self) -> bool:
        return bool(self.counts[1])

    @property
    def sure_steps(self) -> int:
        """Of the coming steps, how many are taken whatever their losses."""
        return max(1, 2 * self.window + 2 - self.steps)

    def note(self, losses: np.ndarray) -> int:
        """Count these steps up to the first that is level, and return how many that are."""
        window, known, count = self.window, np.concatenate([self.recent, losses]), len(losses)
        if (first := self.sure_steps) <= count:
            both = sliding_window_view(known[first:], 2 * window)
            earlier, later = both[:, :window], both[:, window:]
            with np.errstate(invalid="ignore"):
                level = abs(earlier.mean(1) - later.mean(1)) <= later.std(1) / (2 * math.sqrt(window))
            if level.any():
                count, self.counts[1] = first + int(level.argmax()), 1
        self.counts[0] += count
        self.recent[:] = known[count : count + 2 * window]
        return count
