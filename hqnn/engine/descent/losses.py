"""Cross-entropy, squared error and any quadratic of the error, with their slopes."""

import math
from typing import Any

import numpy as np

from hqnn.engine.descent.records import CROSS_ENTROPY, LANES, QUADRATIC, floats
from hqnn.engine.jit import routine
from hqnn.engine.lanes import Pointer, clear, skip


@routine
def summed_loss(passes: Any, last: Any, order: Pointer, rows: int) -> float:
    """Of the `last` stage's outputs for these rows. Slopes, if it has any, become those of the mean."""
    stride, count, added = passes.vectors * LANES, last.n_targets, 0.0
    targets, learns = floats(passes.targets), passes.learns and last.target_slopes
    clear(floats(last.target_slopes), count * passes.vectors if learns else 0)
    for row in range(rows):
        outputs, slopes = skip(floats(last.target), row), skip(floats(last.target_slopes), row)
        weight = floats(passes.row_weights)[order[row]] if passes.row_weights else np.float32(1)
        share = weight / np.float32(rows)
        if passes.loss == CROSS_ENTROPY:
            label, top, mass = np.int64(targets[order[row]]), outputs[0], np.float32(0)
            for column in range(1, count):
                top = max(top, outputs[column * stride])
            for column in range(count):
                odds = math.exp(outputs[column * stride] - top)
                mass += odds
                if learns:
                    slopes[column * stride] = odds
            added += weight * (math.log(mass) - np.float64(outputs[label * stride] - top))
            for column in range(count if learns else 0):
                slopes[column * stride] = share * (
                    slopes[column * stride] / mass - np.float32(column == label)
                )
        elif passes.loss == QUADRATIC:
            terms = skip(targets, order[row] * 3 * count)
            for column in range(count):
                error = outputs[column * stride] - terms[column]
                bent, slope = terms[count + column] * error, terms[2 * count + column]
                added += weight * (bent + slope) * error
                if learns:
                    slopes[column * stride] = share * (bent + bent + slope)
        else:
            for column in range(count):
                error = outputs[column * stride] - targets[order[row] * count + column]
                added += weight * (error * error) / count
                if learns:
                    slopes[column * stride] = np.float32(2 / count) * share * error
    return added
