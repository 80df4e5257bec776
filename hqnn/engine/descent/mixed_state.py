"""A circuit stage on a mixed state: the density kernel by its address, as `pure_state` has the other."""

from functools import cache
from typing import Any

import numpy as np
from numba import carray

from hqnn.engine.density import kernels
from hqnn.engine.density.batch import PASSES_PER_GRADIENT, AngleTerms
from hqnn.engine.density.simulator import DensitySimulator
from hqnn.engine.descent.records import CIRCUIT_RECORD, LANES, address, doubles, floats, integers, zeros
from hqnn.engine.jit import Kernel, inlined
from hqnn.engine.kernels.replay import BACKWARD, from_lanes, replay, to_lanes
from hqnn.engine.lanes import Pointer, advance, clear, load, pointer_at, skip, splat, store, total

_replay = kernels.replay.compiled(np.float32)
_FLOAT = np.dtype(np.float32)


class MixedState:
    """For a `simulator` that saves no states, as that of a small circuit does not."""

    def __init__(self, simulator: DensitySimulator, angles: AngleTerms) -> None:
        self.seconds_per_input = simulator.seconds * (1 + PASSES_PER_GRADIENT)
        self._simulator, self._arrays = simulator, (*simulator.arrays(_FLOAT), *angles.by_dtype[_FLOAT])

    def fields(self, inputs: int, n_parameters: int) -> dict[str, Any]:
        places = [(address(array), len(array), array.size // max(len(array), 1)) for array in self._arrays]
        return {
            "replay": _function().address,
            "steps": np.array(places, np.int64),
            "portion": inputs,
            "kept": zeros((2 * n_parameters + self._simulator.n_outputs) * LANES),
            "scratch": np.empty(self._simulator.scratch_vectors(True) * LANES, _FLOAT),
        }


@cache
def _function() -> Any:
    return Kernel(_replay_stage, calls=[kernels.replay, replay]).addressable("void(int64, int64, int64)")


@inlined
def _integers(places: Pointer, index: int) -> np.ndarray:
    return carray(integers(places[3 * index]), places[3 * index + 1])


@inlined
def _table(places: Pointer, index: int) -> np.ndarray:
    return carray(integers(places[3 * index]), (places[3 * index + 1], places[3 * index + 2]))


@inlined
def _floats(places: Pointer, index: int) -> np.ndarray:
    return carray(floats(places[3 * index]), places[3 * index + 1])


def _replay_stage(record: int, weights: int, mode: int) -> None:
    """One vector of inputs at a time. `steps` holds the address and sizes of each array of the plan."""
    circuit = carray(pointer_at(record, CIRCUIT_RECORD), 1)[0]
    at, n_shared, width = integers(circuit.steps), circuit.n_shared, circuit.n_batched
    links = carray(floats(at[3]), (at[4], 3, 4))
    plan = (
        _table(at, 0), links, _integers(at, 2), _table(at, 3), _floats(at, 4), _table(at, 5),
        _integers(at, 6), _integers(at, 7),
    )  # fmt: skip
    angles = _floats(at, 8), _integers(at, 9), _integers(at, 10), _floats(at, 11)
    columns, count, is_backward = floats(circuit.kept), n_shared + width, mode == BACKWARD
    gradient, values = advance(columns, count), advance(columns, 2 * count)
    for column in range(n_shared):
        store(columns, column, splat(columns, floats(weights)[column]))
    clear(gradient, n_shared)
    for first in range(0, circuit.n_distinct, LANES):
        inputs = min(LANES, circuit.n_distinct - first)
        to_lanes(advance(columns, n_shared), width, skip(floats(circuit.batched), first * width), inputs)
        clear(values, circuit.n_columns)
        clear(advance(gradient, n_shared), width)
        if is_backward:
            to_lanes(
                values, circuit.n_outputs, skip(floats(circuit.upstream), first * circuit.n_outputs), inputs
            )
        _replay(
            carray(columns, (1, count, LANES)), plan, angles, carray(floats(circuit.scratch), 0),
            carray(columns, (0, 0)), carray(values, (1, circuit.n_columns, LANES)),
            carray(gradient, (np.int64(is_backward), count, LANES)),
        )  # fmt: skip
        if not is_backward:
            from_lanes(
                values, circuit.n_columns, skip(floats(circuit.outputs), first * circuit.n_columns), inputs
            )
        elif circuit.batched_gradient:
            from_lanes(
                advance(gradient, n_shared),
                width,
                skip(floats(circuit.batched_gradient), first * width),
                inputs,
            )
    for column in range(n_shared if is_backward else 0):
        doubles(circuit.shared_gradient)[column] = total(load(gradient, column))
