"""All that can be known of a trial before it trains: whether it can run, its identity and its cost."""

import math
from dataclasses import dataclass, replace

import torch

from hqnn.backends.configured import make_backend
from hqnn.config import TrialConfig, canonical_config, flat_params
from hqnn.config.models import OwnModelConfig
from hqnn.config.user_files import ChangedError
from hqnn.data import Splits, load_splits
from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.machine import total_bytes
from hqnn.models.classifier import Classifier
from hqnn.results import Param, TrialRecord
from hqnn.training.costs import Load, estimate_bytes, estimate_seconds
from hqnn.training.fingerprint import OwnCode, changed_files, identify_code
from hqnn.training.runtime import Stream, check_device, own_code, seeded
from hqnn.training.stored import new_model, on_backend
from hqnn.training.version import hqnn_fingerprint


@dataclass(frozen=True)
class PreparedTrial:
    """`config` is the canonical one. `eval_calibrations` identifies each `eval_backend` as it is today."""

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
        splits = load_splits(self.config.data)
        if splits.fingerprint != self.fingerprints["data"]:
            raise ChangedError(
                f"{self.config.data.path} was changed while a trial was using it. Run the command again."
            )
        return splits


def prepare_trial(config: TrialConfig) -> PreparedTrial:
    """Check `config` against its data, model and backends. Runs no circuit; raises `UserError`."""
    config = canonical_config(config)
    check_device(config.device)
    splits = load_splits(config.data)
    params = flat_params(config)
    fingerprints = {"data": splits.fingerprint, "holdout": splits.holdout_fingerprint}
    with own_code(config) as files:
        model = untrained_model(config, splits)
        code = identify_code(model, files)
    fingerprints |= code.fingerprints | {"hqnn": hqnn_fingerprint(config)}

    trained: list[Load] = []
    evaluated: list[Load] = []
    if config.has_circuit:
        from hqnn.training.survey import CircuitSurvey

        survey = CircuitSurvey(model, fingerprints.get("code"))
        trained = survey.loads(config)
        evaluated = [load for name in config.eval_backend for load in survey.loads(on_backend(config, name))]
        params["gradient"] = survey.gradient
        fingerprints["circuit"] = survey.fingerprint
        if calibration := make_backend(config.backend).identity():
            fingerprints["calibration"] = digest(calibration)
    elif isinstance(config.model, OwnModelConfig):
        with seeded(config.seed, Stream.PROBE):
            _try_forward(model, splits)

    shapes = [parameter.shape for parameter in model.parameters()]
    n_weights = sum(map(math.prod, shapes))
    needed = estimate_bytes(splits, n_weights, trained + evaluated)
    if needed > (memory := total_bytes()):
        raise UserError(
            f"qubits={config.qubits} on backend={config.backend.name} needs about {needed / 2**30:,.0f} GiB, "
            f"and this machine has {memory / 2**30:.0f}. Use fewer qubits or less data."
        )
    # Files count by their content, which the fingerprints hold, and not by where they lie.
    named = ("data", "circuit.function", "encoding.function", "model.function")
    deciding = {key: value for key, value in params.items() if not _is_under(key, named)}
    trial_id = digest([deciding, shapes, fingerprints])
    seconds = estimate_seconds(config, splits, n_weights, trained, evaluated)
    calibrations = {
        name: digest(make_backend(config.backend.named(name)).identity()) for name in config.eval_backend
    }
    return PreparedTrial(trial_id, config, params, seconds, needed, fingerprints, calibrations, code)


def untrained_model(config: TrialConfig, splits: Splits | None = None) -> Classifier:
    """The model as training would start with it, on the CPU."""
    splits = splits or load_splits(config.data)
    return new_model(replace(config, device="cpu"), splits.train.features.shape[1:], splits.classes)


def missing_evaluations(prepared: PreparedTrial, record: TrialRecord) -> list[str]:
    """What a complete trial still lacks: names from `eval_backend`, and "diagnostics".

    Only "training" if a file has changed that the user's code first read as it trained, unknown to the id.
    """
    if changed_files(record.facts.get("files_read", {})):
        return ["training"]
    done = record.facts.get("eval_calibrations", {})
    missing = [name for name, now in prepared.eval_calibrations.items() if done.get(name) != now]
    if prepared.config.diagnostics and "dead_weights" not in record.metrics:
        missing.append("diagnostics")
    return missing


def _is_under(key: str, sections: tuple[str, ...]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)


@torch.no_grad()
def _try_forward(model: torch.nn.Module, splits: Splits) -> None:
    model.eval()(torch.tensor(splits.train.features[:2]))
