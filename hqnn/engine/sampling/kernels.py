"""The loops over shots. An array of one row stands for all inputs."""

import numpy as np

from hqnn.engine.jit import inlined, kernel
from hqnn.engine.lanes import Pointer, data, parity, skip

# Of a large distribution only groups of outcomes get running sums, which take longer than its shots do.
_GROUP, _FEWEST_GROUPED = 8, 2**13


@kernel
def invert_distributions(
    table: np.ndarray,
    size: int,
    which: np.ndarray,
    uniforms: np.ndarray,
    outcomes: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Turn row i of `uniforms` into outcomes of `table[which[i], -size:]`; equal `which` are adjacent.

    A distribution that is not finite gives the outcome -1. `scratch` holds `size` + 1 numbers.
    """
    shots, below, is_grouped = uniforms.shape[1], data(scratch), size >= _FEWEST_GROUPED
    sums = size // _GROUP if is_grouped else size
    for row in range(len(which)):
        probabilities = skip(data(table), (which[row] + 1) * table.shape[1] - size)
        if row == 0 or which[row] != which[row - 1]:
            if is_grouped:
                _accumulate_groups(probabilities, sums, below)
            else:
                _accumulate(probabilities, size, below)
        drawn, found, total = (
            skip(data(uniforms), row * shots),
            skip(data(outcomes), row * shots),
            below[sums],
        )
        for shot in range(shots):
            drawn[shot] *= total
            found[shot] = 0
        # Bisecting all shots a level at a time has no branch to mispredict and no load to wait for.
        half = sums >> 1
        while half:
            middle = skip(below, half)
            for shot in range(shots):
                found[shot] += half * (middle[found[shot]] <= drawn[shot])
            half >>= 1
        for shot in range(shots if is_grouped else 0):
            outcome, rest = _GROUP * found[shot], drawn[shot] - below[found[shot]]
            for at in range(outcome, outcome + _GROUP - 1):
                rest -= abs(probabilities[at])
                outcome += rest >= 0
            found[shot] = outcome
        if not np.isfinite(total):
            found[0] = -1


@inlined
def _accumulate(probabilities: Pointer, size: int, below: Pointer) -> None:
    """Running sums, two at a time, since each addition waits for the one before."""
    below[0] = running = 0.0
    for pair in range(size >> 1):
        first, second = np.float64(abs(probabilities[2 * pair])), np.float64(abs(probabilities[2 * pair + 1]))
        below[2 * pair + 1] = running + first
        running += abs(first + second)  # abs keeps the compiler from regrouping the sum
        below[2 * pair + 2] = running


@inlined
def _accumulate_groups(probabilities: Pointer, groups: int, below: Pointer) -> None:
    below[0] = 0.0
    for group in range(groups):
        added = 0.0
        for at in range(_GROUP * group, _GROUP * group + _GROUP):
            added += np.float64(abs(probabilities[at]))
        below[group + 1] = added
    running = 0.0
    for group in range(groups):
        running += below[group + 1]
        below[group + 1] = running


@inlined
def _is_odd(outcome: int, mask: int) -> bool:
    """One bit, the usual case, needs no counting."""
    return parity(np.int32(outcome & mask)) != 0 if mask & (mask - 1) else np.int32(outcome & mask) != 0


@kernel
def count_odd(counts: np.ndarray, outcomes: np.ndarray, masks: np.ndarray, odd: np.ndarray) -> None:
    """How many of each input's shots have odd parity under each mask."""
    size = outcomes.shape[1]
    for row in range(len(odd)):
        drawn = skip(data(outcomes), row % len(outcomes) * size)
        times = skip(data(counts), row % len(counts) * size)
        for column in range(len(masks)):
            mask, count = masks[column], 0.0
            for shot in range(size):
                count += times[shot] if _is_odd(drawn[shot], mask) else 0.0
            odd[row, column] = count


@kernel
def weighted_variance(
    counts: np.ndarray,
    outcomes: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    variance: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The unbiased variance over shots of `offsets` + Σ weight·(±1 by parity), for each input."""
    size, values = outcomes.shape[1], data(scratch)
    for row in range(len(variance)):
        drawn = skip(data(outcomes), row % len(outcomes) * size)
        times = skip(data(counts), row % len(counts) * size)
        offset = skip(data(offsets), row % len(offsets) * size)
        for shot in range(size):
            values[shot] = offset[shot]
        for column in range(len(masks)):
            mask, step = masks[column], -2.0 * weights[row, column]
            for shot in range(size):
                values[shot] += step if _is_odd(drawn[shot], mask) else 0.0
        shots = mean = spread = 0.0
        for shot in range(size):
            shots += times[shot]
            mean += times[shot] * values[shot]
        mean /= shots
        for shot in range(size):
            spread += times[shot] * (values[shot] - mean) * (values[shot] - mean)
        variance[row] = spread / (shots - 1.0)


@kernel
def add_slope_noise(
    batched: np.ndarray,
    variance: np.ndarray,
    normals: np.ndarray,
    terms: np.ndarray,
    coefficients: np.ndarray,
    shared: np.ndarray,
) -> None:
    """Add `normals`, (inputs, angles), scaled to each input's `variance`, to the angles' slopes.

    `terms` holds (angle, column) pairs, by which the slopes reach the gradients `shared` and, unless it is
    empty, `batched`.
    """
    for row in range(len(variance)):
        deviation = np.sqrt(variance[row])
        for term in range(len(terms)):
            noise, column = deviation * normals[row, terms[term, 0]] * coefficients[term], terms[term, 1]
            if column < len(shared):
                shared[column] += noise
            elif batched.size:
                batched[row, column - len(shared)] += noise
