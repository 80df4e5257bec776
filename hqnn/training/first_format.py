"""Checks for trials whose weights were stored without probes. Their fingerprint must stay as it was."""

import ast
import inspect
import os
import sysconfig
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hqnn.config import TrialConfig, load_config
from hqnn.config.backend import BackendConfig
from hqnn.config.user_code import load_function, references
from hqnn.data import load_splits
from hqnn.digest import digest
from hqnn.errors import UserError
from hqnn.models.base import Model
from hqnn.results import TrialRecord, read_predictions
from hqnn.training.evaluation import predict_scores
from hqnn.training.fingerprint import example_gates
from hqnn.training.probes import agree, spends_device_time
from hqnn.training.runtime import DivergedError, own_code

_LIBRARY_FOLDERS = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parents[1]}{os.sep}",
)
_ROWS = 16
# Stored scores may lie this many times as far from new ones as two draws of shots lie apart.
_NOISE_MARGIN = 4


def code_fingerprint(config: TrialConfig, model: Model) -> str | None:
    """Of a model's file and the modules among its globals, and of a circuit's gates."""
    reference = references(config).get("model.function")
    content = ([_sources(reference)] if reference else []) + example_gates(model)
    return digest(content) if content else None


def contradicts_predictions(
    restore: Callable[[TrialConfig], Model], located: TrialConfig, folder: Path, record: TrialRecord
) -> bool:
    """Whether the model misses its stored validation scores. False where that cannot be known."""
    trained = load_config(record.config)  # its functions are only what the folder claims
    config = replace(located, backend=trained.backend, gradient=trained.gradient, device="cpu")
    is_own = bool(references(config))
    if config.has_circuit and not config.backend.is_noisy:
        config = replace(config, backend=BackendConfig(), gradient="auto")
    elif config.has_circuit and (config.backend.is_hardware or not is_own):
        return False
    try:
        splits = load_splits(config.data)
    except UserError:
        return False
    if splits.fingerprints["data"] != record.fingerprints.get("data"):
        return False
    # A user's model may look at the whole batch.
    rows = slice(None if is_own else _ROWS)
    features, stored = splits.val.features[rows], read_predictions(folder).val.scores[rows]
    with own_code(config):
        if spends_device_time(model := restore(config)):
            return False
        try:
            first = predict_scores(model, features)
            if agree(first, stored):
                return False
            model.seed ^= 1  # other shots
            noise = np.abs(predict_scores(model, features) - first).mean()
        except DivergedError:
            return True
    return bool(np.abs(first - stored).mean() > _NOISE_MARGIN * noise)


def _sources(reference: str) -> list[str]:
    pending = [inspect.getmodule(load_function("model.function", reference))]
    sources: dict[str, str] = {}
    while pending:
        module = pending.pop()
        file = getattr(module, "__file__", None) or ""
        is_library = file.startswith(_LIBRARY_FOLDERS) and bool(sources)
        if file.endswith(".py") and file not in sources and not is_library:
            sources[file] = ast.unparse(ast.parse(Path(file).read_bytes()))
            pending += map(inspect.getmodule, vars(module).values())
    return sorted(sources.values())
