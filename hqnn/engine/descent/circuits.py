"""The stage that is a circuit: from a table of values to `replay` and back."""

from typing import Any

import numpy as np
from numba import carray

from hqnn.engine.descent.amplitudes import normalise, normalise_back
from hqnn.engine.descent.records import CIRCUIT_RECORD, LANES, doubles, floats, integers
from hqnn.engine.descent.shots import add_shot_noise, estimate_outputs
from hqnn.engine.jit import inlined, routine
from hqnn.engine.kernels.distinct import find_distinct
from hqnn.engine.kernels.replay import BACKWARD, FILL_TABLES, FORWARD
from hqnn.engine.lanes import Pointer, call_at, clear, pointer_at, skip

_find_distinct = find_distinct.compiled(np.uint32)


@inlined
def _record(stage: Any) -> Any:
    return carray(pointer_at(stage.circuit, CIRCUIT_RECORD), 1)[0]


@inlined
def _place(factor: int, n_shared: int, weights: Pointer, table: Pointer, stride: int) -> tuple[Pointer, int]:
    """Where a factor is for the first sample, and how far it moves with each further one."""
    if factor < n_shared:
        return skip(weights, factor), 0
    return skip(table, (factor - n_shared) * stride), 1


@routine
def forward(stage: Any, vectors: int, rows: int, is_fresh: bool, rng: np.random.Generator) -> None:
    """`is_fresh` says that the weights may have changed since the last call."""
    circuit, stride = _record(stage), vectors * LANES
    inputs, width, which = circuit.copies * rows, circuit.n_batched, integers(circuit.which)
    batched, source, weights = floats(circuit.batched), floats(stage.source), floats(stage.weights)
    clear(floats(stage.source_slopes), stage.n_sources * vectors if stage.source_slopes else 0)
    for copy in range(circuit.copies):
        for column in range(width):
            factors, made = (
                skip(integers(circuit.reads), 2 * (copy * width + column)),
                copy * rows * width + column,
            )
            first, moves = _place(factors[0], circuit.n_shared, weights, source, stride)
            for row in range(rows):
                batched[made + row * width] = first[row * moves]
            second, moves = _place(factors[1], circuit.n_shared, weights, source, stride)
            for row in range(rows if factors[1] >= 0 else 0):
                batched[made + row * width] *= second[row * moves]

    circuit.n_distinct = inputs
    if circuit.merges:
        firsts = integers(circuit.firsts)
        words = carray(pointer_at(circuit.batched, np.uint32), (inputs, width))
        circuit.n_distinct = _find_distinct(words, carray(firsts, inputs), carray(which, inputs))
        for row in range(circuit.n_distinct):
            for column in range(width):
                batched[row * width + column] = batched[firsts[row] * width + column]
    if circuit.n_amplitudes:
        normalise(circuit)
    if is_fresh and circuit.tables:
        _run(stage, FILL_TABLES)
    _run(stage, FORWARD)

    if circuit.shots:
        estimate_outputs(circuit, inputs, rng)
    outputs, estimates = floats(circuit.outputs), doubles(circuit.odd)
    for copy in range(circuit.copies):
        for column in range(circuit.n_outputs):
            target = skip(
                floats(stage.target), integers(circuit.writes)[copy * circuit.n_outputs + column] * stride
            )
            for row in range(rows):
                at = copy * rows + row
                if circuit.shots:
                    target[row] = estimates[at * circuit.n_outputs + column]
                else:
                    target[row] = outputs[which[at] * circuit.n_columns + column]


@routine
def backward(stage: Any, vectors: int, rows: int, rng: np.random.Generator) -> None:
    """Add to the slopes of the source, which several circuits may share, and set those of the weights."""
    circuit, stride = _record(stage), vectors * LANES
    inputs, width, count = circuit.copies * rows, circuit.n_batched, circuit.n_outputs
    upstream, which, weights = floats(circuit.upstream), integers(circuit.which), floats(stage.weights)
    carray(upstream, circuit.n_distinct * count)[:] = 0
    for copy in range(circuit.copies):
        for column in range(count):
            slopes = skip(
                floats(stage.target_slopes), integers(circuit.writes)[copy * count + column] * stride
            )
            for row in range(rows):
                upstream[which[copy * rows + row] * count + column] += slopes[row]
                if circuit.n_noisy:
                    doubles(circuit.shot_weights)[(copy * rows + row) * count + column] = slopes[row]

    shared, batched = doubles(circuit.shared_gradient), floats(circuit.batched_gradient)
    portions = -(-circuit.n_distinct // circuit.portion)
    carray(shared, portions * circuit.n_shared)[:] = 0
    carray(batched, inputs * width if circuit.batched_gradient else 0)[:] = 0
    _run(stage, BACKWARD)
    for portion in range(1, portions):
        for column in range(circuit.n_shared):
            shared[column] += shared[portion * circuit.n_shared + column]
    if circuit.amplitude_gradient:
        normalise_back(circuit)
    if circuit.n_noisy:
        add_shot_noise(circuit, inputs, rng)

    for copy in range(circuit.copies if circuit.batched_gradient else 0):
        for column in range(width):
            factors = skip(integers(circuit.reads), 2 * (copy * width + column))
            given = skip(batched, copy * rows * width + column)
            for side in range(2 if factors[1] >= 0 else 1):
                own, other = factors[side], factors[1 - side]
                values, moves = _place(other, circuit.n_shared, weights, floats(stage.source), stride)
                slopes = skip(floats(stage.source_slopes), (own - circuit.n_shared) * stride)
                for row in range(rows):
                    slope = given[row * width] * values[row * moves] if other >= 0 else given[row * width]
                    if own < circuit.n_shared:
                        shared[own] += slope
                    elif stage.source_slopes:
                        slopes[row] += slope
    for column in range(circuit.n_shared if stage.weight_slopes else 0):
        floats(stage.weight_slopes)[column] = shared[column]


@inlined
def _run(stage: Any, mode: int) -> None:
    call_at(_record(stage).replay, stage.circuit, stage.weights, np.int64(mode))
