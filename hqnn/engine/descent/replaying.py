"""`replay` for a circuit stage, called by its address: Numba would compile it into each caller again."""

from functools import cache
from typing import Any

import numpy as np
from numba import carray

from hqnn.engine.descent.records import CIRCUIT_RECORD, LANES, doubles, floats, integers
from hqnn.engine.jit import Kernel
from hqnn.engine.kernels.flat_plan import STEP
from hqnn.engine.kernels.replay import BACKWARD, replay
from hqnn.engine.lanes import pointer_at

_replay = replay.compiled(np.float32)


@cache
def replay_function() -> Any:
    return Kernel(_replay_stage, calls=[replay]).addressable("void(int64, int64, int64)")


def _replay_stage(record: int, weights: int, mode: int) -> None:
    """Of those arrays that are given no length here, `replay` takes only the address."""
    circuit = carray(pointer_at(record, CIRCUIT_RECORD), 1)[0]
    inputs, none = circuit.n_distinct, circuit.n_distinct - circuit.n_distinct  # a literal 0 has its own type
    batched, amplitudes = (inputs, circuit.n_batched), (inputs, 2 * circuit.n_amplitudes)
    outputs, columns = (
        (circuit.upstream, circuit.n_outputs) if mode == BACKWARD else (circuit.outputs, circuit.n_columns)
    )
    _replay(
        carray(floats(weights), circuit.n_shared),
        carray(floats(circuit.batched), batched),
        carray(floats(circuit.amplitudes), amplitudes),
        carray(pointer_at(circuit.steps, STEP), circuit.n_steps),
        carray(integers(circuit.integers), none),
        carray(integers(circuit.angle_terms), none),
        carray(doubles(circuit.angle_values), none),
        carray(integers(circuit.sizes), none),
        carray(floats(circuit.tables), none),
        carray(floats(circuit.kept), none),
        -(-inputs // LANES),
        carray(floats(outputs), (inputs, columns)),
        carray(doubles(circuit.shared_gradient), (none, none)),
        carray(floats(circuit.batched_gradient), batched if circuit.batched_gradient else (none, none)),
        carray(
            floats(circuit.amplitude_gradient), amplitudes if circuit.amplitude_gradient else (none, none)
        ),
        carray(floats(circuit.scratch), none),
        carray(integers(circuit.numbers), none),
        mode,
        none,
        inputs,
    )
