"""From parameters to each angle's sine and cosine, and from the angles' slopes back to the parameters."""

from math import pi

import numpy as np

from hqnn.engine.jit import routine
from hqnn.engine.kernels.arithmetic import cos_sin_small
from hqnn.engine.kernels.flat_plan import Workspace
from hqnn.engine.lanes import Pointer, fma, gather, load, nearest, skip, splat, store, total, width


@routine
def evaluate_angles(
    workspace: Workspace,
    start: int,
    stop: int,
    terms: Pointer,
    values: Pointer,
    shared: Pointer,
    n_shared: int,
    batched: Pointer,
    rows: Pointer,
) -> None:
    """`rows` holds each lane's place in `batched`.

    Multiples of 2π are taken off. That changes only a lane's global sign, and keeps sums of phases small.
    """
    for angle in range(start, stop):
        term, common = terms[angle], 0.5 * values[angle]
        while term < terms[angle + 1] and terms[term] < n_shared:
            common += 0.5 * values[term] * shared[terms[term]]
            term += 1
        half = splat(shared, common - pi * np.rint(common / pi))
        while term < terms[angle + 1]:
            half = fma(
                splat(shared, 0.5 * values[term]), gather(skip(batched, terms[term] - n_shared), rows), half
            )
            term += 1
        half = fma(nearest(half * splat(half, 1 / pi)), splat(half, -pi), half)
        store(workspace.half_angles, angle, half)
        cos, sin = cos_sin_small(half)
        store(workspace.cosines, angle, cos)
        store(workspace.sines, angle, sin)
        store(workspace.shears, angle, sin / (cos + splat(cos, 1.0)))


@routine
def pass_on_slopes(
    workspace: Workspace,
    start: int,
    stop: int,
    terms: Pointer,
    values: Pointer,
    shared: Pointer,
    n_shared: int,
    batched: Pointer,
    rows: Pointer,
    inputs: int,
) -> None:
    """Add the slopes to the gradients `shared` and, for `inputs` lanes, `batched`; then clear them."""
    lanes = width(batched)
    for angle in range(start, stop):
        for term in range(terms[angle], terms[angle + 1]):
            if terms[term] < n_shared:
                shared[terms[term]] += values[term] * total(load(workspace.slopes, angle))
            else:
                for lane in range(inputs):
                    batched[rows[lane] + terms[term] - n_shared] += (
                        values[term] * workspace.slopes[angle * lanes + lane]
                    )
        store(workspace.slopes, angle, splat(batched, 0.0))
