"""Shots: bitstrings drawn from the joint distribution of the measured wires, and their statistics."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hqnn.engine.circuit import AngleMap, Circuit, Wires
from hqnn.engine.sampling import kernels

FEWEST_DRAWS = 16  # a variance cannot be estimated from one shot, so spare ones are drawn for it
_SHOTS_PER_BINOMIAL = 6  # a binomial draw costs about as much as this many single shots
_SECONDS_PER_SHOT = 1.2e-8
_DRAWS_AT_ONCE = 2**17


class Draws(NamedTuple):
    """Input i saw `outcomes[i, j]` (int32) `counts[i, j]` (float64) times.

    Either array may have a single row that stands for all inputs. Outcomes number the states of
    `circuit.measured`. The last `spare` columns serve only the variance.
    """

    outcomes: np.ndarray
    counts: np.ndarray
    spare: int = 0

    def means(self, circuit: Circuit) -> np.ndarray:
        """The circuit's outputs as estimated from these shots, (batch, outputs)."""
        used = self.outcomes.shape[1] - self.spare
        outcomes, counts = (np.ascontiguousarray(part[:, :used]) for part in (self.outcomes, self.counts))
        batch, shots = max(len(outcomes), len(counts)), counts.sum(axis=1, keepdims=True)
        odd = np.empty((batch, len(circuit.parities)))
        kernels.count_odd(counts, outcomes, parity_masks(circuit), odd)
        parts = [1 - 2 * odd / shots]
        for wires in circuit.marginals:
            size = 2 ** len(wires)
            bins = marginal_index(circuit, wires, outcomes) + size * np.arange(batch)[:, None]
            tally = np.bincount(bins.ravel(), np.broadcast_to(counts, bins.shape).ravel(), batch * size)
            parts.append(tally.reshape(batch, size) / shots)
        return np.concatenate(parts, axis=1)

    def variance(self, circuit: Circuit, weights: np.ndarray) -> np.ndarray:
        """Per input, the single-shot variance of the outputs weighted by `weights`, (batch, outputs)."""
        weights = np.ascontiguousarray(weights, dtype=np.float64)
        offsets, first = np.zeros((1, self.outcomes.shape[1])), len(circuit.parities)
        for wires in circuit.marginals:
            columns = first + marginal_index(circuit, wires, self.outcomes)
            offsets = offsets + np.take_along_axis(weights, columns, axis=1)
            first += 2 ** len(wires)
        variance = np.empty(len(weights))
        masks, offsets = parity_masks(circuit), np.ascontiguousarray(offsets)
        kernels.weighted_variance(
            self.counts, self.outcomes, masks, weights, offsets, variance, np.empty(offsets.shape[1])
        )
        return variance


def draws_counts(size: int, shots: int) -> bool:
    """Whether a count for each of `size` outcomes is quicker to draw than the shots one by one."""
    return shots > max(_SHOTS_PER_BINOMIAL * size, FEWEST_DRAWS)


def seconds_per_draw(size: int, shots: int) -> float:
    """About what the shots of one input take."""
    return _SECONDS_PER_SHOT * min(shots, _SHOTS_PER_BINOMIAL * size)


def noise_terms(angles: AngleMap, trainable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The terms of the `trainable` angles and their coefficients, as `add_slope_noise` takes them."""
    kept = np.isin(angles.angle, trainable)
    pairs = np.searchsorted(trainable, angles.angle[kept]), angles.column[kept]
    return np.stack(pairs, axis=1), angles.coefficient[kept]


def draw(
    chunks: Iterable[np.ndarray], which: np.ndarray, size: int, shots: int, rng: np.random.Generator
) -> Draws:
    """Draw `shots` for each input i from distribution `which[i]`.

    `chunks` yields the distributions in order, as the last `size` columns of C-contiguous arrays. The result
    does not depend on how they are chunked. A distribution that is not finite gives NaN counts.
    """
    as_counts = draws_counts(size, shots)
    columns = size if as_counts else max(shots, FEWEST_DRAWS)
    outcomes = (
        np.arange(size, dtype=np.int32)[None] if as_counts else np.empty((len(which), columns), np.int32)
    )
    counts = np.empty((len(which), size)) if as_counts else np.ones((1, columns))
    order = np.argsort(which, kind="stable")
    ordered, broken, first = which[order], np.zeros(len(which), bool), 0
    scratch = np.empty(size + 1)
    for table in chunks:
        start, stop = np.searchsorted(ordered, (first, first + len(table)))
        step = max(_DRAWS_AT_ONCE // columns, 1)
        for at in range(start, stop, step):
            rows, local = order[at : min(at + step, stop)], ordered[at : min(at + step, stop)] - first
            if as_counts:
                weights = table[local, -size:].clip(0).astype(np.float64)
                broken[rows] = ~np.isfinite(weights.sum(axis=1))
                weights[broken[rows]] = 1
                counts[rows] = rng.multinomial(shots, weights / weights.sum(axis=1, keepdims=True))
            else:
                found = np.empty((len(rows), columns), np.int32)
                kernels.invert_distributions(table, size, local, rng.random(found.shape), found, scratch)
                outcomes[rows], broken[rows] = found, found[:, 0] < 0
        first += len(table)
    if broken.any():
        counts = np.where(broken[:, None], np.nan, counts)
    return Draws(outcomes, counts, 0 if as_counts else columns - shots)


def parity_masks(circuit: Circuit) -> np.ndarray:
    """For each of the circuit's parities, the bits of an outcome that it adds up."""
    masks = [sum(1 << _bit(circuit, wire) for wire in wires) for wires in circuit.parities]
    return np.array(masks, dtype=np.int32)


def marginal_index(circuit: Circuit, wires: Wires, outcomes: np.ndarray) -> np.ndarray:
    """The state of `wires` in each of `outcomes`."""
    index = np.zeros(outcomes.shape, np.int64)
    for wire in wires:
        index = 2 * index + (outcomes >> _bit(circuit, wire) & 1)
    return index


def _bit(circuit: Circuit, wire: int) -> int:
    return len(circuit.measured) - 1 - circuit.measured.index(wire)
