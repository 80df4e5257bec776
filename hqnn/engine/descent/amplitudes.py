"""A circuit stage's values as the amplitudes of its first state: `Encoding.prepare`, forward and back."""

import math
from typing import Any

from hqnn.engine.descent.records import doubles, floats
from hqnn.engine.jit import routine
from hqnn.engine.lanes import skip

BLANK = 1e-12  # values that are all smaller have no direction, and are given |0…0⟩


@routine
def normalise(circuit: Any) -> None:
    """The imaginary parts and the padding stay zero."""
    for row in range(circuit.n_distinct):
        values = skip(floats(circuit.batched), row * circuit.n_batched)
        state = skip(floats(circuit.amplitudes), 2 * row * circuit.n_amplitudes)
        largest = squares = 0.0
        for column in range(circuit.n_batched):
            largest = max(largest, abs(values[column]))
        values[0] += largest < BLANK
        for column in range(circuit.n_batched):
            squares += float(values[column]) ** 2
        doubles(circuit.norms)[row] = norm = math.sqrt(squares)
        for column in range(circuit.n_batched):
            state[2 * column] = values[column] / norm


@routine
def normalise_back(circuit: Any) -> None:
    """From the halved gradient that `replay` left, which is cleared again, to the values' gradient."""
    for row in range(circuit.n_distinct):
        first, along = 2 * row * circuit.n_amplitudes, 0.0
        state, slopes = (
            skip(floats(circuit.amplitudes), first),
            skip(floats(circuit.amplitude_gradient), first),
        )
        for column in range(circuit.n_batched):
            along += state[2 * column] * slopes[2 * column]
        for column in range(circuit.n_batched):
            across = slopes[2 * column] - along * state[2 * column]
            floats(circuit.batched_gradient)[row * circuit.n_batched + column] = (
                2 * across / doubles(circuit.norms)[row]
            )
        for at in range(2 * circuit.n_amplitudes):
            slopes[at] = 0
