"""From parameters to each angle's sine and cosine, and from the angles' slopes back to the parameters."""

from math import pi

import numpy as np

from hqnn.engine.jit import routine
from hqnn.engine.kernels.layout import Machine
from hqnn.engine.kernels.vectors import cos_sin_small
from hqnn.engine.lanes import Pointer, load, splat, store, total, width


@routine
def evaluate_angles(
    machine: Machine,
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

    Whole turns are taken off in float64. That changes only a lane's global sign, and keeps sums of phases small.
    """
    lanes = width(shared)
    for angle in range(start, stop):
        common, first_batched = values[angle], terms[angle]
        while first_batched < terms[angle + 1] and terms[first_batched] < n_shared:
            common += values[first_batched] * shared[terms[first_batched]]
            first_batched += 1
        for lane in range(lanes):
            value = common
            for term in range(first_batched, terms[angle + 1]):
                value += values[term] * batched[rows[lane] + terms[term] - n_shared]
            machine.half_angles[angle * lanes + lane] = 0.5 * value - pi * np.rint(value * (0.5 / pi))
    for angle in range(start, stop):
        cos, sin = cos_sin_small(load(machine.half_angles, angle))
        store(machine.cosines, angle, cos)
        store(machine.sines, angle, sin)
        store(machine.shears, angle, sin / (cos + splat(cos, 1.0)))


@routine
def pass_on_slopes(
    machine: Machine,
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
                shared[terms[term]] += values[term] * total(load(machine.slopes, angle))
            else:
                for lane in range(inputs):
                    batched[rows[lane] + terms[term] - n_shared] += (
                        values[term] * machine.slopes[angle * lanes + lane]
                    )
        store(machine.slopes, angle, splat(batched, 0.0))
