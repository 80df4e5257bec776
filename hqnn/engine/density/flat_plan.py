"""Writes a `DensityPlan` as the arrays that the kernels replay."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hqnn.engine.density.network import Joint, Stretch
from hqnn.engine.density.plan import END, JOIN, READ, DensityPlan, Reading, Step
from hqnn.engine.density.stretches import MATRIX, PER_ROTATION
from hqnn.engine.planning.bits import span

EXCHANGE, MIX = END + 1, END + 2  # the two forms of a joint
# Columns of `steps`. FIRST and COUNT index the rotations of a stretch, and else `pairs`.
KIND, MASK, Z, X, FIRST, COUNT, LINK, TAPE = range(8)
COLUMNS = TAPE + 1

_FROM_ZERO = np.outer([1.0, 1, 0, 0], [1.0, 0, 0, 0])
_ROUNDING = 1e-15
_SHORTEST_TAPE = 2**14  # vectors; it stays in the second-level cache


class FlatPlan(NamedTuple):
    steps: np.ndarray  # (steps, COLUMNS)
    links: np.ndarray  # (links, 3, 4): the constant maps around the rotations, less their first row
    angles: np.ndarray  # (rotations,): the angle that each takes
    pairs: np.ndarray  # (pairs, 2): index offsets; in a READ, an entry and its output
    scales: np.ndarray  # (pairs,)
    marginals: np.ndarray  # (marginals, 2): the first output of each, and their number
    segments: np.ndarray  # step numbers from 0 to len(steps), between which the tape suffices
    sizes: np.ndarray  # of a state and of the tape, in vectors


def tape_length(plan: DensityPlan) -> int:
    """A longer circuit is replayed in segments, each from a saved state. This balances the two memories."""
    return max(_SHORTEST_TAPE, 2 * math.isqrt(sum(map(_taped, plan.steps)) << plan.bits))


def _taped(step: Step) -> int:
    if not isinstance(step.what, Stretch) or not step.what.angles:
        return 0
    return (
        MATRIX
        + PER_ROTATION * len(step.what.angles)
        + ((1 if step.kind == JOIN else 4) << step.mask.bit_count())
    )


def marginal_places(readings: Sequence[Reading]) -> np.ndarray:
    places = [(each.column, 2 ** len(each.qubits)) for each in readings if each.is_marginal]
    return np.array(places, np.int64).reshape(-1, 2)


def flatten(plan: DensityPlan) -> FlatPlan:
    tape = tape_length(plan)
    steps: list[tuple[int, ...]] = []
    links: list[np.ndarray] = []
    angles: list[int] = []
    pairs, scales = [np.empty((0, 2), np.int64)], [np.empty(0)]
    segments = [0]
    n_pairs = taped = most_taped = 0
    for step in plan.steps:
        kind, mask, bits, what = step
        if isinstance(what, Stretch):
            if taped and taped + _taped(step) > tape:
                segments.append(len(steps))
                taped = 0
            steps.append((kind, mask, *bits, len(angles), len(what.angles), len(links), taped))
            taped += _taped(step)
            most_taped = max(most_taped, taped)
            links += [what.links[0] @ _FROM_ZERO if kind == JOIN else what.links[0], *what.links[1:]]
            angles += what.angles
        elif isinstance(what, Joint) or kind == READ:
            tables = [_read(what, bits)] if isinstance(what, int) else _joint_tables(what.matrix, bits)
            kind = kind if kind == READ else EXCHANGE if len(tables) == 1 else MIX
            steps.append((kind, mask, 0, 0, n_pairs, len(tables[0][1]), len(tables[-1][1]), 0))
            for table, factors in tables:
                pairs.append(table)
                scales.append(factors)
                n_pairs += len(factors)
        else:
            steps.append((kind, mask, *(bits or (0, 0)), 0, 0, 0, 0))
    return FlatPlan(
        steps=np.array(steps, np.int64),
        links=np.array(links).reshape(-1, 4, 4)[:, 1:].copy(),
        angles=np.array(angles, np.int64),
        pairs=np.ascontiguousarray(np.concatenate(pairs)),
        scales=np.concatenate(scales),
        marginals=marginal_places(plan.readings),
        segments=np.array([*segments, len(steps)], np.int64),
        sizes=np.array([1 << plan.bits, most_taped + MATRIX], np.int64),
    )


Table = tuple[np.ndarray, np.ndarray]


def _read(column: int, bits: tuple[int, ...]) -> Table:
    entries = bits[0] + span(bits[:0:-1])
    return np.column_stack([entries, column + np.arange(len(entries))]), np.ones(len(entries))


def _joint_tables(matrix: np.ndarray, bits: tuple[int, ...]) -> list[Table]:
    """A self-inverse Clifford gate with depolarising noise only exchanges and scales entries: one table.

    Any other channel has one table for itself and one for its transpose.
    """
    offsets = span((*bits[2:], *bits[:2]))
    is_used = np.abs(matrix) > _ROUNDING
    is_changed = np.abs(matrix - np.eye(16)) > _ROUNDING
    if (is_used.sum(1) == 1).all() and np.abs(matrix - matrix.T).max() <= _ROUNDING:
        rows, columns = np.nonzero(np.triu(is_used & is_changed))
        return [(np.column_stack([offsets[rows], offsets[columns]]), matrix[rows, columns])]
    tables = []
    for factors, used, changed in ((matrix, is_used, is_changed), (matrix.T, is_used.T, is_changed.T)):
        # Each term gives its source, and the last of a row also its target.
        rows, columns = np.nonzero((used | np.diag(~used.any(1))) & changed.any(1, keepdims=True))
        targets = np.where(np.diff(rows, append=16), offsets[rows], -1)
        tables.append((np.column_stack([offsets[columns], targets]), factors[rows, columns]))
    return tables
