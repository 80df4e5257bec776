"""A network and its training as the kernel reads them: records of numbers and addresses.

A table of values has one column per feature, and a column is `vectors` vectors with one sample in each lane.
An address of 0 stands for nothing, such as the slopes of what needs no gradient.
"""

from typing import Any

import numpy as np

from hqnn.engine.jit import inlined
from hqnn.engine.lanes import CACHE_LINE, Pointer, pointer_at

DENSE, SCALE, AFFINE, TANH, RELU, CIRCUIT, HOSTED = range(7)
ADAM, ADAMW, RMSPROP, MOMENTUM, SGD = range(5)
CROSS_ENTROPY, SQUARED_ERROR, QUADRATIC = 1, 2, 3  # which is also how many axes their targets have
LANES = 8


def _fields(whole: str, real: str = "") -> np.dtype:
    return np.dtype([(n, np.int64) for n in whole.split()] + [(n, np.float64) for n in real.split()])


# `circuit` is the address of a `CIRCUIT_RECORD`. `factor` and `offset` are those of an affine stage.
STAGE = _fields(
    "kind source source_slopes n_sources target target_slopes n_targets weights weight_slopes bias "
    "bias_slopes circuit",
    "factor offset",
)

# The circuit runs `copies` times a sample. `reads` has two places for each batched column of each copy, and
# `writes` one for each output. Then come the flat plan, `replay`'s memory, and that of amplitudes and shots.
CIRCUIT_RECORD = _fields(
    "copies reads writes n_shared n_batched n_outputs merges n_distinct which firsts "
    "replay portion steps n_steps integers angle_terms angle_values sizes "
    "batched outputs n_columns upstream shared_gradient batched_gradient tables kept scratch numbers "
    "n_amplitudes amplitudes amplitude_gradient norms "
    "shots log_factorials "
    "draws_counts n_draws counts outcomes masks odd uniforms shot_weights variance shot_scratch "
    "n_noisy normals n_noise_terms noise_terms noise_coefficients"
)

# The kernel's work: passes over `n_rows` of a split. `epoch`, `first` (row) and
# `place` (in the step) say how far it has come.
PASSES = _fields(
    "features n_features targets loss row_weights n_rows orders order_stride batch vectors "
    "learns outputs losses snapshots rates "
    "optimizer n_trainable gradient means squares steps epoch first place",
    "weight_decay",
)


class Memory:
    """Arrays that records point to, which live as long as this."""

    def __init__(self) -> None:
        self._arrays: list[np.ndarray] = []

    def record(self, layout: np.dtype, **fields: Any) -> np.ndarray:
        """An array of one record. A field that is given an array holds its address."""
        self._arrays += [value for value in fields.values() if isinstance(value, np.ndarray)]
        numbers = {name: address(v) if isinstance(v, np.ndarray) else v or 0 for name, v in fields.items()}
        return np.array([tuple(numbers.get(name, 0) for name in layout.names or ())], layout)


def address(array: np.ndarray) -> int:
    assert array.flags.c_contiguous
    return array.__array_interface__["data"][0]


def zeros(count: int) -> np.ndarray:
    """Of float32, starting a cache line."""
    spare = np.zeros(count + CACHE_LINE // 4, np.float32)
    return spare[-address(spare) % CACHE_LINE // 4 :][:count]


@inlined
def floats(at: int) -> Pointer:
    return pointer_at(at, np.float32)


@inlined
def doubles(at: int) -> Pointer:
    return pointer_at(at, np.float64)


@inlined
def integers(at: int) -> Pointer:
    return pointer_at(at, np.int64)
