"""Rough time and memory of a trial on one core, for dry runs, worker counts and the order of trials."""

import math
from typing import TYPE_CHECKING, Any

from hqnn.config import TrialConfig
from hqnn.data import Splits
from hqnn.training.fitting import TUNING_DECAYS, TUNING_EPOCHS, TUNING_RATES

if TYPE_CHECKING:
    from hqnn.training.survey import CircuitSurvey

_TRIAL_SECONDS = 0.01
_STEP_SECONDS = 3e-4
_CIRCUIT_STEP_SECONDS = 5e-4
_SECONDS_PER_WEIGHT_AND_SAMPLE = 5e-10
_FORWARD_SHARE = 1 / 3  # of a forward pass with its adjoint gradient
_PROCESS_BYTES = 500 * 2**20  # Python with torch, PennyLane and the kernels


def estimate_seconds(
    config: TrialConfig, splits: Splits, n_weights: int, survey: "CircuitSurvey | None"
) -> float:
    trainer = config.trainer
    train, val, test = (len(split.labels) for split in (splits.train, splits.val, splits.test))
    if config.model.name == "svm":
        return 0.1 + 2e-10 * train * (train + val + test) * splits.train.features[0].size
    if config.control == "tuned":
        epochs = len(TUNING_RATES) * len(TUNING_DECAYS) * TUNING_EPOCHS // 2
        return epochs * (
            min(train / 10, 50) * _STEP_SECONDS + train * n_weights * _SECONDS_PER_WEIGHT_AND_SAMPLE
        )

    trained = train * trainer.epochs
    steps = math.ceil(train / trainer.batch_size) * trainer.epochs
    seconds = _TRIAL_SECONDS + steps * _STEP_SECONDS + trained * n_weights * _SECONDS_PER_WEIGHT_AND_SAMPLE
    if survey is None:
        return seconds
    evaluated = val * math.ceil(trainer.epochs / trainer.eval_every) + train + test
    for circuit, inputs in survey.circuits:
        shifted = 2 * sum(bool(gate.angle.shared) for gate in circuit.gates)
        per_step = {"parameter_shift": 1 + shifted}.get(survey.gradient, 1 / _FORWARD_SHARE)
        forwards = trained * (1 if config.control == "frozen" else per_step) + evaluated
        work = forwards * _cost(config, config.backend.name, circuit).seconds_per_input
        work += sum(
            (val + test) * _cost(config, name, circuit).seconds_per_input for name in config.eval_backend
        )
        seconds += steps * _CIRCUIT_STEP_SECONDS + inputs * work * _FORWARD_SHARE
    return seconds


def estimate_bytes(
    config: TrialConfig, splits: Splits, n_weights: int, survey: "CircuitSurvey | None"
) -> int:
    data = sum(split.features.nbytes for split in (splits.train, splits.val, splits.test))
    names = (config.backend.name, *config.eval_backend)
    states = (
        [_cost(config, name, circuit).bytes for circuit, _ in survey.circuits for name in names]
        if survey
        else []
    )
    # Each weight comes with its gradient, two optimiser moments and a copy for saving.
    return int(_PROCESS_BYTES + 2 * data + 5 * 4 * n_weights + max(states, default=0))


def _cost(config: TrialConfig, backend: str, circuit: Any) -> Any:
    from hqnn.backends.configured import make_backend

    return make_backend(config.backend.named(backend)).estimate(circuit, config.shots != "exact")
