"""The classical stages, forward and back. `vectors` is always even."""

import math
from typing import Any

import numpy as np

from hqnn.engine.descent.records import AFFINE, DENSE, LANES, SCALE, TANH, floats
from hqnn.engine.jit import inlined, routine
from hqnn.engine.lanes import Pointer, Vector, advance, fma, load, skip, splat, store, total


@routine
def forward(stage: Any, vectors: int, rows: int) -> None:
    source, target, weights = floats(stage.source), floats(stage.target), floats(stage.weights)
    if stage.kind == DENSE:
        strides = stage.n_sources, np.int64(1)
        _combine(target, stage.n_targets, source, stage.n_sources, weights, strides, stage.bias, vectors)
        return
    for column in range(stage.n_targets):
        given, made = advance(source, column * vectors), advance(target, column * vectors)
        if stage.kind in (SCALE, AFFINE):
            factor = splat(made, weights[column] if stage.kind == SCALE else stage.factor)
            for at in range(vectors):
                store(made, at, fma(factor, load(given, at), splat(made, stage.offset)))
        elif stage.kind == TANH:
            for row in range(rows):
                made[row] = math.tanh(given[row])
        else:
            for row in range(vectors * LANES):
                made[row] = np.float32(0) if given[row] < 0 else given[row]


@routine
def backward(stage: Any, vectors: int) -> None:
    """Set the slopes of the source and of the weights, as far as they are wanted."""
    source, weights, upstream = floats(stage.source), floats(stage.weights), floats(stage.target_slopes)
    slopes = floats(stage.source_slopes)
    if stage.kind == DENSE:
        if stage.weight_slopes or stage.bias_slopes:
            _dense_slopes(stage, vectors)
        if stage.source_slopes:
            strides = np.int64(1), stage.n_sources
            _combine(
                slopes, stage.n_sources, upstream, stage.n_targets, weights, strides, np.int64(0), vectors
            )
        return
    for column in range(stage.n_targets):
        first = column * vectors
        if stage.weight_slopes:
            added = splat(source, 0.0)
            for at in range(first, first + vectors):
                added = fma(load(upstream, at), load(source, at), added)
            floats(stage.weight_slopes)[column] = total(added)
        if not stage.source_slopes:
            continue
        made = floats(stage.target)
        if stage.kind in (SCALE, AFFINE):
            factor = splat(slopes, weights[column] if stage.kind == SCALE else stage.factor)
            for at in range(first, first + vectors):
                store(slopes, at, factor * load(upstream, at))
        elif stage.kind == TANH:
            for at in range(first, first + vectors):
                store(slopes, at, load(upstream, at) * fma(-load(made, at), load(made, at), splat(made, 1.0)))
        else:
            for at in range(first * LANES, (first + vectors) * LANES):
                slopes[at] = upstream[at] if made[at] > 0 else np.float32(0)


@inlined
def _four(first: int, count: int) -> tuple[int, int, int, int]:
    """The last one repeats where fewer are left, which only writes one result again."""
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@inlined
def _added(sums: tuple[Vector, Vector], factor: Vector, pair: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
    return fma(factor, pair[0], sums[0]), fma(factor, pair[1], sums[1])


@routine
def _combine(
    target: Pointer,
    n_targets: int,
    source: Pointer,
    n_sources: int,
    weights: Pointer,
    strides: tuple[int, int],
    bias: int,
    vectors: int,
) -> None:
    """target[t] = bias[t] + Σ weights[(t, s)·strides]·source[s], four t by two vectors at a time."""
    zero = splat(target, 0.0)
    for at in range(0, vectors, 2):
        for first in range(0, n_targets, 4):
            columns = _four(first, n_targets)
            a = b = c = d = (zero, zero)
            for column in range(n_sources):
                pair = load(source, column * vectors + at), load(source, column * vectors + at + 1)
                own = skip(weights, column * strides[1])
                a = _added(a, splat(zero, own[columns[0] * strides[0]]), pair)
                b = _added(b, splat(zero, own[columns[1] * strides[0]]), pair)
                c = _added(c, splat(zero, own[columns[2] * strides[0]]), pair)
                d = _added(d, splat(zero, own[columns[3] * strides[0]]), pair)
            for column, (left, right) in zip(columns, (a, b, c, d)):  # noqa: B905
                offset = splat(zero, floats(bias)[column]) if bias else zero
                store(target, column * vectors + at, left + offset)
                store(target, column * vectors + at + 1, right + offset)


@routine
def _dense_slopes(stage: Any, vectors: int) -> None:
    """Four targets by two sources at a time."""
    source, upstream, slopes = floats(stage.source), floats(stage.target_slopes), floats(stage.weight_slopes)
    zero = splat(source, 0.0)
    for first in range(0, stage.n_targets if stage.weight_slopes else 0, 4):
        columns = _four(first, stage.n_targets)
        for one in range(0, stage.n_sources, 2):
            other = min(one + 1, stage.n_sources - 1)
            a = b = c = d = (zero, zero)
            for at in range(vectors):
                pair = load(source, one * vectors + at), load(source, other * vectors + at)
                a = _added(a, load(upstream, columns[0] * vectors + at), pair)
                b = _added(b, load(upstream, columns[1] * vectors + at), pair)
                c = _added(c, load(upstream, columns[2] * vectors + at), pair)
                d = _added(d, load(upstream, columns[3] * vectors + at), pair)
            _put(skip(slopes, columns[0] * stage.n_sources), one, other, a)
            _put(skip(slopes, columns[1] * stage.n_sources), one, other, b)
            _put(skip(slopes, columns[2] * stage.n_sources), one, other, c)
            _put(skip(slopes, columns[3] * stage.n_sources), one, other, d)
    for column in range(stage.n_targets if stage.bias_slopes else 0):
        added = zero
        for at in range(column * vectors, (column + 1) * vectors):
            added = added + load(upstream, at)
        floats(stage.bias_slopes)[column] = total(added)


@inlined
def _put(slopes: Pointer, one: int, other: int, sums: tuple[Vector, Vector]) -> None:
    slopes[one], slopes[other] = total(sums[0]), total(sums[1])
