"""Binomial draws by transformed rejection (Hörmann, 1993), which needs less set-up than NumPy's method."""

import math
from functools import cache

import numpy as np

from hqnn.engine.jit import inlined
from hqnn.engine.lanes import Pointer

_MOST_TRIES = 2**14
_LEAST_MEAN = 10  # of the rarer result, for the method to hold


@cache
def log_factorials() -> np.ndarray:
    return np.concatenate([[0.0], np.log(np.arange(1, _MOST_TRIES + 1)).cumsum()])


@inlined
def binomial(tries: int, chance: float, logs: Pointer, rng: np.random.Generator) -> int:
    """`logs` points at `log_factorials()`."""
    rare = min(chance, 1 - chance)
    if tries * rare < _LEAST_MEAN or tries > _MOST_TRIES:
        return rng.binomial(tries, chance)
    deviation, mode = math.sqrt(tries * rare * (1 - rare)), int((tries + 1) * rare)
    slope = 1.15 + 2.53 * deviation
    tail, sure = -0.0873 + 0.0248 * slope + 0.01 * rare, 0.92 - 4.2 / slope
    while True:
        across, height = rng.random() - 0.5, rng.random()
        margin = 0.5 - abs(across)
        place = (2 * tail / margin + slope) * across + tries * rare + 0.5
        if not 0 <= place < tries + 1:
            continue
        count = int(place)
        if margin >= 0.07 and height <= sure:
            break
        height *= (2.83 + 5.1 / slope) * deviation / (tail / (margin * margin) + slope)
        ways = logs[mode] + logs[tries - mode] - logs[count] - logs[tries - count]
        if math.log(height) <= ways + (count - mode) * math.log(rare / (1 - rare)):
            break
    return count if chance <= 0.5 else tries - count
