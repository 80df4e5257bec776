"""Writes a `DensityPlan` as the arrays that the kernels replay."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hqnn.engine.density.network import ROUNDING, Joint, Stretch
from hqnn.engine.density.plan import END, JOIN, READ, DensityPlan, Reading, Step
from hqnn.engine.density.stretches import MATRIX, PER_ROTATION
from hqnn.engine.density.tiling import TILE_BITS, Tiled, has_rotations
from hqnn.engine.planning.bits import span

EXCHANGE, MIX, TILES = range(END + 1, END + 4)  # the two forms of a joint, and a `Tiled`
# Columns of `steps`. FIRST and COUNT index the rotations of a stretch, the steps of TILES, the columns of a
# LOAD, and else `pairs`. A MIX has those of its transpose in Z and X. TILES have their inner bits in Z, and
# in X the end of the steps that need a tape.
KIND, MASK, Z, X, FIRST, COUNT, LINK, TAPE = range(8)
COLUMNS = TAPE + 1

_FROM_ZERO = np.outer([1.0, 1, 0, 0], [1.0, 0, 0, 0])
_SHORTEST_TAPE = 2**14  # vectors; it stays in the second-level cache


class FlatPlan(NamedTuple):
    steps: np.ndarray  # (steps, COLUMNS); those within tiles come first
    links: np.ndarray  # (links, 3, 4): the constant maps around the rotations, less their first row
    angles: np.ndarray  # (rotations,): the angle that each takes
    pairs: np.ndarray  # (pairs, 2): index offsets; in a READ, an entry and its output
    scales: np.ndarray  # (pairs,)
    marginals: np.ndarray  # (marginals, 2): the first output of each, and their number
    segments: np.ndarray  # step numbers, between which the tape suffices
    sizes: np.ndarray  # of a state and its tape, and of a tile and its tape, in vectors


def tape_length(steps: Sequence[Step | Tiled], bits: int) -> int:
    """A longer circuit is replayed in segments, each from a saved state. This balances the two memories."""
    return max(_SHORTEST_TAPE, 2 * math.isqrt(sum(map(_taped, steps)) << bits))


def _taped(step: Step | Tiled) -> int:
    if isinstance(step, Tiled):
        return any(map(has_rotations, step.steps)) << (step.inner | step.outer).bit_count()
    if not isinstance(step.what, Stretch) or not step.what.angles:
        return 0
    found = (1 if step.kind == JOIN else 4) << step.mask.bit_count()
    return MATRIX + PER_ROTATION * len(step.what.angles) + found


def marginal_places(readings: Sequence[Reading]) -> np.ndarray:
    places = [(each.column, 2 ** len(each.qubits)) for each in readings if each.is_marginal]
    return np.array(places, np.int64).reshape(-1, 2)


def flatten(plan: DensityPlan, steps: Sequence[Step | Tiled]) -> FlatPlan:
    """`steps` are the plan's, `in_tiles`."""
    tables, tape = _Tables(), tape_length(steps, plan.bits)
    inner: list[tuple[int, ...]] = []
    outer: list[tuple[int, ...]] = []
    starts = [0]
    taped = most_taped = most_in_tile = 0
    for step in steps:
        if taped and taped + _taped(step) > tape:
            starts.append(len(outer))
            taped = 0
        if isinstance(step, Tiled):
            first, last_taped, in_tile = len(inner), 0, 0
            for own in step.steps:
                inner.append((*tables.row(own), in_tile))
                in_tile += _taped(own)
                last_taped = len(inner) if has_rotations(own) else last_taped
            outer.append((TILES, step.outer, step.inner, last_taped, first, len(step.steps), 0, taped))
            most_in_tile = max(most_in_tile, in_tile)
        else:
            outer.append((*tables.row(step), taped))
        taped += _taped(step)
        most_taped = max(most_taped, taped)
    return FlatPlan(
        steps=np.array(inner + outer, np.int64),
        links=np.array(tables.links).reshape(-1, 4, 4)[:, 1:].copy(),
        angles=np.array(tables.angles, np.int64),
        pairs=np.ascontiguousarray(np.concatenate(tables.pairs)),
        scales=np.concatenate(tables.scales),
        marginals=marginal_places(plan.readings),
        segments=len(inner) + np.array([*starts, len(outer)], np.int64),
        sizes=np.array([1 << plan.bits, most_taped, bool(inner) << TILE_BITS, most_in_tile], np.int64),
    )


class _Table(NamedTuple):
    pairs: np.ndarray
    scales: np.ndarray
    rows: int


class _Tables:
    def __init__(self) -> None:
        self.links: list[np.ndarray] = []
        self.angles: list[int] = []
        self.pairs, self.scales = [np.empty((0, 2), np.int64)], [np.empty(0)]
        self._n_pairs = 0

    def row(self, step: Step) -> tuple[int, ...]:
        """All columns but the last."""
        kind, mask, bits, what = step
        if isinstance(what, Stretch):
            row = kind, mask, *bits, len(self.angles), len(what.angles), len(self.links)
            self.links += [what.links[0] @ _FROM_ZERO if kind == JOIN else what.links[0], *what.links[1:]]
            self.angles += what.angles
            return row
        if isinstance(what, Joint):
            own, *transposed = map(self._add, _joint_tables(what.matrix.astype(np.float64).tobytes(), bits))
            return (MIX, mask, *transposed[0], *own, 0) if transposed else (EXCHANGE, mask, 0, 0, *own, 0)
        if kind == READ:
            entries = bits[0] + span(bits[:0:-1])
            pairs = np.column_stack([entries, what + np.arange(len(entries))])
            return READ, 0, 0, 0, *self._add(_Table(pairs, np.ones(len(pairs)), len(pairs))), 0
        return kind, mask, *(bits or (0, 0)), what, 0, 0

    def _add(self, table: _Table) -> tuple[int, int]:
        self.pairs.append(table.pairs)
        self.scales.append(table.scales)
        self._n_pairs += len(table.pairs)
        return self._n_pairs - len(table.pairs), table.rows


@lru_cache(maxsize=1024)
def _joint_tables(transfer: bytes, bits: tuple[int, ...]) -> list[_Table]:
    """A self-inverse Clifford gate with depolarising noise only exchanges and scales entries: one table.

    Any other channel has one table for itself and one for its transpose.
    """
    matrix, offsets = np.frombuffer(transfer).reshape(16, 16), span((*bits[2:], *bits[:2]))
    is_used, is_changed = np.abs(matrix) > ROUNDING, np.abs(matrix - np.eye(16)) > ROUNDING
    if (is_used.sum(1) == 1).all() and np.abs(matrix - matrix.T).max() <= ROUNDING:
        rows, columns = np.nonzero(np.triu(is_used & is_changed))
        return [_Table(np.column_stack([offsets[rows], offsets[columns]]), matrix[rows, columns], len(rows))]
    tables = []
    for factors, used, changed in ((matrix, is_used, is_changed), (matrix.T, is_used.T, is_changed.T)):
        targets = np.flatnonzero(changed.any(1))
        terms = (used | np.diag(~used.any(1)))[targets]  # a row of zeros needs one too
        rows, columns = terms.nonzero()
        ends = np.concatenate([len(targets) + terms.sum(1).cumsum(), 0 * rows])
        pairs = np.column_stack([offsets[np.concatenate([targets, columns])], ends])
        tables.append(
            _Table(pairs, np.concatenate([0 * targets, factors[targets[rows], columns]]), len(targets))
        )
    return tables
