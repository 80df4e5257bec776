"""From a trial's config to its untrained model."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hqnn.config import TrialConfig, flat_params
from hqnn.config.backend import BackendConfig
from hqnn.data import Splits, load_splits
from hqnn.models.base import Blueprint, Model, Shape, build_model
from hqnn.task import Task
from hqnn.training.runtime import Stream, check_device, own_code, quantum_layers, seeded


def new_model(config: TrialConfig, shape: Shape, task: Task, study_dir: Path | None = None) -> Model:
    """An untrained model, its weights drawn from `config.seed`. Hardware jobs are recorded in `study_dir`."""
    check_device(config.device)
    blueprint = Blueprint(
        config.model, tuple(shape), task, config.circuit_setup, config.data.size is not None
    )
    with own_code(config), seeded(config.seed, Stream.WEIGHTS):
        model = build_model(blueprint)
    model.seed = config.seed
    if config.has_circuit and config.backend.is_hardware:
        from hqnn.backends.configured import make_backend

        backend = make_backend(config.backend, study_dir, payer(config))  # one, or layers could share shots
        for layer in quantum_layers(model):
            layer.set_backend(backend)
    return model if config.device == "cpu" else model.to(config.device)


def untrained_model(config: TrialConfig, splits: Splits | None = None) -> Model:
    """The model as training would start with it, on the CPU."""
    splits = splits or load_splits(config.data, config.task)
    return new_model(replace(config, device="cpu"), splits.train.features.shape[1:], splits.task)


def on_backend(config: TrialConfig, backend: BackendConfig) -> TrialConfig:
    """`config` for evaluating its model on another backend."""
    return replace(config, backend=backend, gradient="auto")


def payer(config: TrialConfig) -> dict[str, str]:
    """The settings by which the ledger knows the jobs of one trial on one device."""
    settings = dict.fromkeys(_unset(asdict(config))) | flat_params(config)
    return {key: str(value) for key, value in settings.items()}


def _unset(values: dict[str, Any]) -> Iterator[str]:
    """`flat_params` leaves these keys out, yet a trial without `data.bag` is not one of its bags."""
    for key, value in values.items():
        if value is None:
            yield key
        elif isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _unset(value))
