"""Rough time and memory of a trial on one core, for dry runs, worker counts and the order of trials."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from hqnn.config import TrialConfig
from hqnn.data import Splits
from hqnn.training.stopping import Stopping

_TRIAL_SECONDS = 0.01
_STEP_SECONDS = 3e-4
_CIRCUIT_STEP_SECONDS = 1e-3
_SECONDS_PER_WEIGHT_AND_SAMPLE = 5e-10
_CONVOLUTION_REUSE = 30  # multiplications per weight and sample, against one in a dense layer
_SHOT_SECONDS = 2e-8
_OUTCOME_SECONDS = 2.5e-7
_FORWARD_SHARE = 1 / 3  # of a forward pass with its adjoint gradient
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


def estimate_seconds(
    config: TrialConfig, splits: Splits, n_weights: int, trained: Sequence[Load], evaluated: Sequence[Load]
) -> float:
    """`trained` are the circuits on the training backend, `evaluated` those on each `eval_backend`."""
    trainer = config.trainer
    train, val, test = (len(split.labels) for split in (splits.train, splits.val, splits.test))
    width = splits.train.features[0].size
    if not config.model.descends:
        return config.tuning * _FITS[config.model.name](train, width, max(1, len(splits.task.classes)))
    reuse = _CONVOLUTION_REUSE if config.model.name == "cnn" else 1
    batches = math.ceil(train / trainer.batch_size)
    epochs = Stopping(trainer, batches).expected_epochs * (config.tuning if config.is_tuned else 1)
    steps = batches * epochs
    seconds = _TRIAL_SECONDS + steps * _STEP_SECONDS
    seconds += epochs * train * n_weights * reuse * _SECONDS_PER_WEIGHT_AND_SAMPLE
    judged = val * math.ceil(epochs / trainer.eval_every) + train + test
    for load in trained:
        passes = 1 + 2 * load.shifted_gates if config.gradient == "parameter_shift" else 1 / _FORWARD_SHARE
        forwards = train * epochs * (1 if config.control == "frozen" else passes) + judged
        drawn = forwards if config.gradient == "parameter_shift" else train * epochs + judged
        seconds += steps * _CIRCUIT_STEP_SECONDS + forwards * _forward_seconds(load)
        seconds += drawn * load.inputs_per_sample * _sampling_seconds(config)
    return seconds + (val + test) * sum(_forward_seconds(load) for load in evaluated)


def _forward_seconds(load: Load) -> float:
    return load.inputs_per_sample * load.seconds_per_input * _FORWARD_SHARE


def _sampling_seconds(config: TrialConfig) -> float:
    """One input's shots are drawn one by one, or as a count per outcome, whichever is quicker."""
    if config.shots == "exact":
        return 0.0
    return min(config.shots * _SHOT_SECONDS, 2 ** min(config.qubits, 64) * _OUTCOME_SECONDS)


def estimate_bytes(splits: Splits, n_weights: int, loads: Sequence[Load]) -> int:
    data = sum(split.features.nbytes for split in (splits.train, splits.val, splits.test))
    # Each weight comes with its gradient, two optimiser moments and a copy for saving.
    return _PROCESS_BYTES + 2 * data + 5 * 4 * n_weights + max((load.bytes for load in loads), default=0)
