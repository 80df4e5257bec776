"""Rough time and memory of a trial on one core, for dry runs, worker counts and the order of trials.

Times are those of the machine in docs/performance.md. `machine_slowness` carries them over to another.
"""

import math
import timeit
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from hqnn.backends.interface import FORWARD_SHARE
from hqnn.config import TrialConfig
from hqnn.config.kernels import FidelityKernelConfig, KernelConfig, KitchenSinksConfig, MeasuringConfig
from hqnn.data import Splits
from hqnn.training.runtime import repeatable_threads
from hqnn.training.stopping import Stopping

# Past this, a circuit's step hides the Python around it, and can use several threads through its layer.
MOST_COMPILED_SECONDS = 2e-3
MOST_COMPILED_PRODUCTS = 2**24  # weights times samples in a step; past this, torch's products are quicker
_SECONDS_PER_PRODUCT = 1e-10


class _Overheads(NamedTuple):
    """Seconds that do not grow with the model."""

    step: float
    epoch: float
    sample: float


_COMPILED, _IN_PYTHON = _Overheads(1e-6, 8e-5, 6e-8), _Overheads(1.5e-4, 7e-4, 2e-7)
_CIRCUIT_STEP_SECONDS = 2e-4  # through its layer
_TRIAL_SECONDS = 0.016  # with its evaluation, its folder and both stores
_CONVOLUTION_REUSE = 100  # multiplications per weight and sample, against one in a dense layer
_YARDSTICK_SECONDS = 8.5e-4
_SECONDS_PER_OVERLAP = (5e-9, 1e-7)  # without and with shots
_SECONDS_PER_READING = 1e-7  # of a linear model's fit
_SECONDS_PER_CUBE = 1.2e-11  # of the rows, to solve for a ridge's duals; an eigenbasis takes ten times that
_PROCESS_BYTES = 500 * 2**20  # Python with torch, PennyLane and the kernels
# Seconds for one setting, by rows, features and outputs.
_FITS = {
    "svm": lambda rows, width, _: 0.01 + 2e-11 * rows**2 * (width + 200),
    "forest": lambda rows, width, _: 0.06 + 1e-5 * rows * width**0.5,
    "boosting": lambda rows, width, outputs: outputs * (0.03 + 5e-6 * min(rows, 10_000) * min(width, 32)),
}


class Load(NamedTuple):
    """One circuit on one backend."""

    inputs_per_sample: int
    seconds_per_input: float  # forward and back
    bytes: int
    shifted_gates: int
    amplitudes: int = 0  # that a fidelity kernel holds for each row; without them, an input is a pair of rows


def estimate_seconds(
    config: TrialConfig, splits: Splits, n_weights: int, trained: Sequence[Load], evaluated: Sequence[Load]
) -> float:
    """`trained` are the circuits on the training backend, `evaluated` those on each `eval_backend`."""
    trainer = config.trainer
    train, val, test = (len(split.labels) for split in (splits.train, splits.val, splits.test))
    width = splits.train.features[0].size
    if isinstance(config.model, MeasuringConfig):
        return _TRIAL_SECONDS + _measuring_seconds(config, splits, trained, evaluated)
    if not config.model.descends:
        fit = _FITS.get(config.model.name, _FITS["forest"])  # of a user's estimator nothing is known
        return config.n_settings * fit(train, width, max(1, len(splits.task.classes)))
    batch, batches = min(trainer.batch_size, train), math.ceil(train / trainer.batch_size)
    if trainer.window:
        batches, train = trainer.window, trainer.window * batch
    epochs = Stopping(trainer, batches).expected_epochs * (config.tuning if config.is_tuned else 1)
    steps, judged = batches * epochs, val * math.ceil(epochs / trainer.eval_every) + train + test
    products = n_weights * (_CONVOLUTION_REUSE if config.model.name == "cnn" else 1)
    seconds = _TRIAL_SECONDS + (epochs * train + judged * FORWARD_SHARE) * products * _SECONDS_PER_PRODUCT
    is_compiled = (
        config.model.compiles and config.device == "cpu" and n_weights * batch <= MOST_COMPILED_PRODUCTS
    )
    # Equal patches are simulated once, and most equal ones are blank.
    sample = splits.train.features[:16]
    distinct = min(1.0, 2 * float(np.mean(sample != sample.min()))) if config.model.name == "quanv" else 1.0
    for load in trained:
        passes = 1 + 2 * load.shifted_gates if config.gradient == "parameter_shift" else 1 / FORWARD_SHARE
        passes = 1 if config.control == "frozen" else passes
        each, drawing = load.inputs_per_sample * load.seconds_per_input, _sampling_seconds(config, load)
        seconds += (train * epochs * passes + judged) * each * FORWARD_SHARE * distinct
        seconds += (
            train * epochs * (passes if config.gradient == "parameter_shift" else 1) + judged
        ) * drawing
        if not (is_compiled and _may_compile(config) and batch * (each + drawing) <= MOST_COMPILED_SECONDS):
            is_compiled = False
            seconds += steps * _CIRCUIT_STEP_SECONDS * (1 if config.shots == "exact" else 2)
    overheads = _COMPILED if is_compiled else _IN_PYTHON
    seconds += (
        steps * overheads.step + epochs * overheads.epoch + (epochs * train + judged) * overheads.sample
    )
    return seconds + (val + test) * sum(load.inputs_per_sample * load.seconds_per_input for load in evaluated)


def _measuring_seconds(
    config: TrialConfig, splits: Splits, trained: Sequence[Load], evaluated: Sequence[Load]
) -> float:
    """For kernels and kitchen sinks, whose loads are forward only. It counts on nothing being shared."""
    from hqnn.backends.overlaps import SECONDS_PER_PRODUCT

    train, others = len(splits.train.labels), len(splits.val.labels) + len(splits.test.labels)
    is_fidelity, has_shots = isinstance(config.model, FidelityKernelConfig), config.shots != "exact"

    def measuring(load: Load, trains: bool) -> float:
        rows, pairs = others + train * trains, train * (others + train * trains / 2)
        if load.amplitudes:
            each = load.amplitudes * SECONDS_PER_PRODUCT + _SECONDS_PER_OVERLAP[has_shots]
            return (train + others) * load.seconds_per_input + pairs * each
        each = load.inputs_per_sample * load.seconds_per_input + _sampling_seconds(config, load)
        return (pairs if is_fidelity else rows) * each

    seconds = sum(measuring(load, True) for load in trained) + sum(
        measuring(load, False) for load in evaluated
    )
    outputs = max(1, len(splits.task.classes) - 1)
    if isinstance(config.model, KitchenSinksConfig):
        fit = 0.01 + _SECONDS_PER_READING * _readings(config, train) * outputs
    else:
        fit = _FITS["svm"](train, 1000, outputs) + _SECONDS_PER_CUBE * train**3 * (not splits.task.classes)
    if is_fidelity and (has_shots or config.backend.is_noisy):
        seconds += 10 * _SECONDS_PER_CUBE * train**3
    return seconds + config.n_settings * fit


def _readings(config: TrialConfig, rows: int) -> int:
    assert isinstance(config.model, KitchenSinksConfig)
    return rows * config.model.episodes * len(config.words)


def _may_compile(config: TrialConfig) -> bool:
    from hqnn.backends.compiled import may_compile

    return may_compile(
        config.backend, config.qubits, None if config.shots == "exact" else config.shots, config.gradient
    )


def _sampling_seconds(config: TrialConfig, load: Load) -> float:
    if config.shots == "exact":
        return 0.0
    from hqnn.engine.sampling import seconds_per_draw

    return load.inputs_per_sample * seconds_per_draw(2**config.qubits, config.shots)


def machine_slowness() -> float:
    """How many times longer work takes here than the estimates say, from some Python and some arithmetic."""
    matrix = torch.ones(192, 192)
    with repeatable_threads(1):
        works = (lambda: sorted(map(str, range(3000))), lambda: matrix @ matrix)
        seconds = [np.median(timeit.repeat(work, number=5, repeat=21)) for work in works]
    return math.sqrt(math.prod(seconds)) / _YARDSTICK_SECONDS


def estimate_bytes(config: TrialConfig, splits: Splits, n_weights: int, loads: Sequence[Load]) -> int:
    data = sum(split.features.nbytes for split in (splits.train, splits.val, splits.test))
    train, val = len(splits.train.labels), len(splits.val.labels)
    if isinstance(
        config.model, KernelConfig
    ):  # counted twice below: four matrices of doubles, and the states
        data += 8 * (train + val) * (2 * train + max(load.amplitudes for load in loads))
    elif isinstance(config.model, KitchenSinksConfig):
        data += 8 * _readings(config, train + val)
    # Each weight comes with its gradient, two optimiser moments and a copy for saving.
    return _PROCESS_BYTES + 2 * data + 5 * 4 * n_weights + max((load.bytes for load in loads), default=0)
