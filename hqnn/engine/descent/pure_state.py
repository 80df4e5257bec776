"""A circuit stage on a pure state. Numba would compile `replay` into each caller but for its address."""

from functools import cache
from typing import Any

import numpy as np
from numba import carray

from hqnn.engine.descent.records import CIRCUIT_RECORD, LANES, doubles, floats, integers, zeros
from hqnn.engine.jit import Kernel
from hqnn.engine.kernels import flat_plan
from hqnn.engine.kernels.executor import CYCLES_PER_SECOND, Executor
from hqnn.engine.kernels.flat_plan import STEP
from hqnn.engine.kernels.replay import BACKWARD, replay
from hqnn.engine.lanes import CACHE_LINE, pointer_at
from hqnn.engine.planning import StatevectorPlan

_replay = replay.compiled(np.float32)


class PureState:
    def __init__(self, plan: StatevectorPlan) -> None:
        self.seconds_per_input = plan.cycles / CYCLES_PER_SECOND / LANES
        self._executor = Executor(plan)

    def fields(self, inputs: int, n_parameters: int) -> dict[str, Any]:
        executor, sizes = self._executor, self._executor.sizes
        return executor.flat_plan._asdict() | {
            "replay": _function().address,
            "n_steps": len(executor.flat_plan.steps),
            "portion": LANES * sizes[flat_plan.VECTORS_PER_PORTION],
            "tables": zeros(sizes[flat_plan.TABLES]) if sizes[flat_plan.TABLES] else None,
            "kept": np.empty(
                -(-inputs // LANES) * sizes[flat_plan.ALL_STATES] * LANES + CACHE_LINE, np.float32
            ),
            "scratch": np.empty(executor.scratch_bytes, np.uint8),
            "numbers": np.zeros(LANES + 2 * sizes[flat_plan.MOST_TERMS], np.int64),
        }


@cache
def _function() -> Any:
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
