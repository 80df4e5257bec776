"""All that can be known of a trial before it trains: whether it can run, its identity and its cost."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from cachetools import LRUCache

from hqnn.backends.configured import make_backend
from hqnn.config import TrialConfig, canonical_config, flat_params
from hqnn.config.kernels import KernelConfig
from hqnn.config.models import OwnModelConfig
from hqnn.config.portable import portable_keys
from hqnn.config.user_code import references
from hqnn.config.user_files import ChangedError
from hqnn.data import Splits, load_splits
from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.machine import total_bytes
from hqnn.results import Param, TrialRecord
from hqnn.task import METRICS, constant_scores
from hqnn.training.building import on_backend, untrained_model
from hqnn.training.costs import Load, estimate_bytes, estimate_seconds
from hqnn.training.fingerprint import OwnCode, changed_files, identify_code
from hqnn.training.fitting import resolved
from hqnn.training.runtime import Stream, check_device, own_code, seeded
from hqnn.training.version import hqnn_fingerprint

TRAINING, DIAGNOSTICS = "training", "diagnostics"


@dataclass(frozen=True)
class PreparedTrial:
    """`config` is canonical and resolved. `eval_calibrations` identifies its conditions as they are today."""

    trial_id: str
    config: TrialConfig
    params: dict[str, Param]
    estimated_seconds: float
    estimated_bytes: int
    fingerprints: dict[str, str]
    eval_calibrations: dict[str, str]
    code: OwnCode

    def splits(self) -> Splits:
        """The data that the id names."""
        splits = load_splits(self.config.data, self.config.task)
        if not splits.fingerprints.items() <= self.fingerprints.items():
            raise ChangedError(
                f"{self.config.data.path} was changed while a trial was using it. Run the command again."
            )
        return splits


def prepare_trial(config: TrialConfig) -> PreparedTrial:
    """Check `config` against its data, model and backends. Runs no circuit; raises `UserError`."""
    config = canonical_config(config)
    check_device(config.device)
    splits = load_splits(config.data, config.task)
    config = resolved(config, splits.usual_metric, splits.needs_balance)
    _check_metric(config, splits)
    if isinstance(config.model, KernelConfig):
        config.model.check_rows(len(splits.train.labels))
    params, fingerprints = portable_keys(flat_params(config)), dict(splits.fingerprints)
    code, gradient, circuit, trained, evaluated, shapes = _examined(config, splits)
    fingerprints |= code.fingerprints | {"hqnn": hqnn_fingerprint(config)}
    if config.has_circuit:
        params |= {"gradient": gradient} if config.model.descends else {}
        fingerprints["circuit"] = circuit
        if calibration := make_backend(config.backend).identity():
            fingerprints["calibration"] = digest(calibration)

    n_weights = sum(map(math.prod, shapes))
    needed = estimate_bytes(config, splits, n_weights, trained + evaluated)
    if needed > (memory := total_bytes()):
        raise UserError(
            f"qubits={config.qubits} on backend={config.backend.name} needs about {needed / 2**30:,.1f} GiB, "
            f"and this machine has {memory / 2**30:.1f}. Use fewer qubits or less data."
        )
    # Files count by their content, which the fingerprints hold, and not by where they lie.
    named = ("data", "circuit.function", "encoding.function", "model.function")
    deciding = {key: value for key, value in params.items() if not _is_under(key, named)}
    trial_id = digest([deciding, shapes, fingerprints])
    seconds = estimate_seconds(config, splits, n_weights, trained, evaluated)
    calibrations = {label: digest(make_backend(each).identity()) for label, each in config.conditions.items()}
    return PreparedTrial(trial_id, config, params, seconds, needed, fingerprints, calibrations, code)


class _Examined(NamedTuple):
    """An untrained model: its circuits' method, fingerprint and loads, and the shapes of its weights."""

    code: OwnCode
    gradient: str
    circuit: str
    trained: list[Load]
    evaluated: list[Load]
    shapes: list[torch.Size]


_built_in: LRUCache[str, _Examined] = LRUCache(1024)


def _examined(config: TrialConfig, splits: Splits) -> _Examined:
    """Seeds, rates and rows change nothing here, unless the user's code has a part."""
    if references(config) or config.uses_hardware:
        return _examine(config, splits)
    sample = splits.train.features.shape[1:], len(splits.task.classes), config.data.size is None
    if (key := repr((config.model, config.circuit_setup, config.eval_backend, sample))) not in _built_in:
        _built_in[key] = _examine(config, splits)
    return _built_in[key]


def _examine(config: TrialConfig, splits: Splits) -> _Examined:
    with own_code(config) as files:
        model = untrained_model(config, splits)
        code = identify_code(config, model, files)
    if not config.has_circuit:
        if isinstance(config.model, OwnModelConfig):
            with seeded(config.seed, Stream.PROBE):
                _try_forward(model, splits)
        return _Examined(code, "", "", [], [], [each.shape for each in model.parameters()])
    from hqnn.training.model_circuits import ModelCircuits

    circuits = ModelCircuits(model, code.fingerprints.get("code"))
    trained = circuits.loads(config)
    evaluated = [
        load for each in config.conditions.values() for load in circuits.loads(on_backend(config, each))
    ]
    shapes = [parameter.shape for parameter in model.parameters()]
    return _Examined(code, circuits.gradient, circuits.fingerprint, trained, evaluated, shapes)


def missing_evaluations(prepared: PreparedTrial, record: TrialRecord) -> list[str]:
    """What a complete trial still lacks: labels of its `conditions`, and `DIAGNOSTICS`.

    Only `TRAINING` if a file has changed that the user's code first read as it trained, unknown to the id.
    """
    if changed_files(record.facts.get("files_read", {})):
        return [TRAINING]
    done = record.facts.get("eval_calibrations", {})
    missing = [name for name, now in prepared.eval_calibrations.items() if done.get(name) != now]
    if prepared.config.diagnostics and "dead_weights" not in record.metrics:
        missing.append(DIAGNOSTICS)
    return missing


def _check_metric(config: TrialConfig, splits: Splits) -> None:
    metric = METRICS[config.metric]
    for name, split in (("validation", splits.val), ("test", splits.test)):
        if np.ptp(split.labels):
            continue
        constant = constant_scores(metric, split.labels, len(splits.task.classes))
        if math.isnan(metric.measure(split.labels, np.repeat(constant[None], len(split.labels), 0)).value):
            raise UserError(
                f"metric={metric.name} needs different labels, and all {len(split.labels):,} of the {name} "
                "split are the same. Enlarge the split, or choose another metric."
            )


def _is_under(key: str, sections: tuple[str, ...]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)


@torch.no_grad()
def _try_forward(model: torch.nn.Module, splits: Splits) -> None:
    model.eval()(torch.tensor(splits.train.features[:2]))
