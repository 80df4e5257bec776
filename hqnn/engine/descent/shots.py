"""A circuit stage's shots: its outputs as they estimate them, and the noise that they give its gradient."""

from typing import Any

import numpy as np
from numba import carray

from hqnn.engine.descent.binomial import binomial
from hqnn.engine.descent.records import doubles, floats, integers
from hqnn.engine.jit import inlined, routine
from hqnn.engine.lanes import Pointer, pointer_at, skip
from hqnn.engine.sampling import kernels

_invert = kernels.invert_distributions.compiled(np.float32)
_count_odd = kernels.count_odd.compiled(np.float64)
_weighted_variance = kernels.weighted_variance.compiled(np.float64)
_add_slope_noise = kernels.add_slope_noise.compiled(np.float32)


@inlined
def _draws(circuit: Any, inputs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts and outcomes as in `Draws`, and the outputs' masks."""
    counted, listed = (inputs, 1) if circuit.draws_counts else (1, inputs)
    return (
        carray(doubles(circuit.counts), (counted, circuit.n_draws)),
        carray(pointer_at(circuit.outcomes, np.int32), (listed, circuit.n_draws)),
        carray(pointer_at(circuit.masks, np.int32), circuit.n_outputs),
    )


@routine
def estimate_outputs(circuit: Any, inputs: int, rng: np.random.Generator) -> None:
    """Draw from the distributions that follow the exact outputs, and leave the means in `odd`."""
    count, which, outputs = circuit.n_outputs, integers(circuit.which), floats(circuit.outputs)
    size, (counts, outcomes, masks) = circuit.n_columns - count, _draws(circuit, inputs)
    table, uniforms = carray(outputs, (circuit.n_distinct, circuit.n_columns)), doubles(circuit.uniforms)
    for row in range(inputs):
        if circuit.draws_counts:
            chances = skip(outputs, which[row] * circuit.n_columns + count)
            _multinomial(circuit, chances, size, skip(doubles(circuit.counts), row * size), rng)
            continue
        for shot in range(circuit.shots):
            uniforms[shot] = rng.random()
        found = skip(pointer_at(circuit.outcomes, np.int32), row * circuit.shots)
        _invert(
            table, size, carray(skip(which, row), 1), carray(uniforms, (1, circuit.shots)),
            carray(found, (1, circuit.shots)), carray(doubles(circuit.shot_scratch), size + 1),
        )  # fmt: skip
    odd = carray(doubles(circuit.odd), (inputs, count))
    _count_odd(counts, outcomes, masks, odd)
    for row in range(inputs):
        for column in range(count):
            is_sound = np.isfinite(table[which[row], column])
            odd[row, column] = 1 - 2 * odd[row, column] / circuit.shots if is_sound else np.nan


@routine
def _multinomial(
    circuit: Any, chances: Pointer, size: int, counts: Pointer, rng: np.random.Generator
) -> None:
    """Each outcome takes a binomial share of the shots that are left."""
    shots, rest, logs, left = circuit.shots, doubles(circuit.uniforms), doubles(circuit.log_factorials), 0.0
    for outcome in range(size - 1, -1, -1):
        left += chances[outcome]
        rest[outcome] = left
    for outcome in range(size):
        chance = chances[outcome] / rest[outcome]
        drawn = shots if chance >= 1 else binomial(shots, chance, logs, rng) if chance > 0 and shots else 0
        counts[outcome] = drawn
        shots -= drawn


@routine
def add_shot_noise(circuit: Any, inputs: int, rng: np.random.Generator) -> None:
    """As `gradient=matched` defines it, from the upstream gradient in `shot_weights`."""
    (counts, outcomes, masks), variance = _draws(circuit, inputs), carray(doubles(circuit.variance), inputs)
    scratch, weights = doubles(circuit.shot_scratch), doubles(circuit.shot_weights)
    no_offsets = carray(skip(scratch, circuit.n_columns + circuit.n_draws), (1, circuit.n_draws))
    _weighted_variance(
        counts, outcomes, masks, carray(weights, (inputs, circuit.n_outputs)), no_offsets, variance,
        carray(scratch, circuit.n_draws),
    )  # fmt: skip
    rows = inputs if circuit.batched_gradient else 1  # else only the sum is seen, so one draw serves
    for row in range(rows, inputs):
        variance[0] += variance[row]
    for at in range(rows * circuit.n_noisy):
        doubles(circuit.normals)[at] = rng.standard_normal() * (0.5 / circuit.shots) ** 0.5
    _add_slope_noise(
        carray(
            floats(circuit.batched_gradient), (inputs if circuit.batched_gradient else 0, circuit.n_batched)
        ),
        carray(doubles(circuit.variance), rows),
        carray(doubles(circuit.normals), (rows, circuit.n_noisy)),
        carray(integers(circuit.noise_terms), (circuit.n_noise_terms, 2)),
        carray(doubles(circuit.noise_coefficients), circuit.n_noise_terms),
        carray(doubles(circuit.shared_gradient), circuit.n_shared),
    )
