"""The update of the weights, as the classes of `torch.optim` make it with their defaults."""

import math
from typing import Any

import numpy as np

from hqnn.engine.descent.records import ADAM, ADAMW, MOMENTUM, RMSPROP, floats, integers
from hqnn.engine.jit import routine
from hqnn.engine.lanes import Pointer

BETAS, ALPHA, EPSILON, INERTIA = (0.9, 0.999), 0.99, 1e-8, 0.9


@routine
def update(passes: Any, weights: Pointer, rate: float) -> None:
    gradient, means, squares = floats(passes.gradient), floats(passes.means), floats(passes.squares)
    kind, steps = passes.optimizer, integers(passes.steps)
    steps[0] += 1
    decay = np.float32(0 if kind == ADAMW else passes.weight_decay)
    if kind in (ADAM, ADAMW, RMSPROP):
        is_adam = kind != RMSPROP
        first, second = BETAS if is_adam else (0.0, ALPHA)
        size = np.float32(rate / (1 - first ** steps[0]))
        unbiased = np.float32(1 / math.sqrt(1 - second ** steps[0]) if is_adam else 1)
        kept = np.float32(1 - rate * passes.weight_decay if kind == ADAMW else 1)
        for at in range(passes.n_trainable):
            slope = gradient[at] + decay * weights[at]
            mean = np.float32(first) * means[at] + np.float32(1 - first) * slope
            square = np.float32(second) * squares[at] + np.float32(1 - second) * slope * slope
            means[at], squares[at] = mean, square
            weights[at] = kept * weights[at] - size * mean / (
                np.sqrt(square) * unbiased + np.float32(EPSILON)
            )
    else:
        inertia = np.float32(INERTIA if kind == MOMENTUM else 0)
        for at in range(passes.n_trainable):
            means[at] = inertia * means[at] + gradient[at] + decay * weights[at]
            weights[at] -= np.float32(rate) * means[at]
