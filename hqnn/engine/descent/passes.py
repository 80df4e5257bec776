"""The kernel that takes a network through its batches. It can stop at any place and go on from there."""

from functools import partial
from typing import Any

import numpy as np

from hqnn.engine.descent import circuits, layers
from hqnn.engine.descent.losses import summed_loss
from hqnn.engine.descent.optimizers import update
from hqnn.engine.descent.records import CIRCUIT, HOSTED, LANES, doubles, floats, integers
from hqnn.engine.jit import Kernel, routine
from hqnn.engine.kernels.distinct import find_distinct
from hqnn.engine.lanes import Pointer, clear, data, skip
from hqnn.engine.sampling.kernels import count_odd

DONE, PAUSED, DIVERGED = -1, -2, -3


@partial(Kernel, calls=(find_distinct, count_odd))
def advance(
    weights: np.ndarray,
    stages: np.ndarray,
    records: np.ndarray,
    last_epoch: int,
    most_steps: int,
    rng: np.random.Generator,
) -> int:
    """Go on until `last_epoch`, for `most_steps`, until the loss is not finite, or to a hosted stage.

    A step's places are its stages, the loss, and the stages in reverse. A hosted stage's place is returned,
    for the caller to run it. Learning leaves each epoch's weights in `snapshots`; else they come from there.
    """
    passes, count = records[0], len(stages)
    last = stages[count - 1]
    while passes.epoch < last_epoch:
        snapshot = skip(floats(passes.snapshots), passes.epoch * passes.n_trainable)
        order = skip(integers(passes.orders), passes.epoch * passes.order_stride + passes.first)
        rows = min(passes.batch, passes.n_rows - passes.first)
        if passes.place == 0:
            if most_steps == 0:
                return PAUSED
            most_steps -= 1
            for at in range(0 if passes.learns or passes.first else passes.n_trainable):
                weights[at] = snapshot[at]
            _load(passes, stages[0], order, rows)
        while passes.place <= (2 * count if passes.learns else count):
            place = passes.place
            passes.place += 1
            if place == count:
                _keep_outputs(passes, last, order, rows)
                doubles(passes.losses)[passes.epoch] += summed_loss(passes, last, order, rows) / passes.n_rows
                if not np.isfinite(doubles(passes.losses)[passes.epoch]):
                    return DIVERGED
                continue
            stage = stages[place if place < count else 2 * count - place]
            if place > count and not stage.target_slopes:
                continue
            if stage.kind == HOSTED:
                return place
            if stage.kind == CIRCUIT and place < count:
                circuits.forward(stage, passes.vectors, rows, passes.learns != 0 or passes.first == 0, rng)
            elif stage.kind == CIRCUIT:
                circuits.backward(stage, passes.vectors, rows, rng)
            elif place < count:
                layers.forward(stage, passes.vectors, rows)
            else:
                layers.backward(stage, passes.vectors)
        if passes.learns:
            update(passes, data(weights), doubles(passes.rates)[passes.epoch])
        passes.place, passes.first = 0, passes.first + rows
        if passes.first == passes.n_rows:
            for at in range(passes.n_trainable if passes.learns else 0):
                snapshot[at] = weights[at]
            passes.epoch, passes.first = passes.epoch + 1, 0
    return DONE


@routine
def _load(passes: Any, first: Any, order: Pointer, rows: int) -> None:
    """The features repeat until the first stage has all its columns. Spare lanes get zeros."""
    stride, table = passes.vectors * LANES, floats(first.source)
    if rows < stride:
        clear(table, first.n_sources * passes.vectors)
    for repeat in range(0, first.n_sources, passes.n_features):
        for row in range(rows):
            features = skip(floats(passes.features), order[row] * passes.n_features)
            for column in range(passes.n_features):
                table[(repeat + column) * stride + row] = features[column]


@routine
def _keep_outputs(passes: Any, last: Any, order: Pointer, rows: int) -> None:
    stride, count = passes.vectors * LANES, last.n_targets
    for row in range(rows if passes.outputs else 0):
        kept = skip(floats(passes.outputs), (passes.epoch * passes.n_rows + order[row]) * count)
        for column in range(count):
            kept[column] = floats(last.target)[column * stride + row]
