"""Fast hyperparameter studies of hybrid quantum-classical neural networks."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that commands which need neither torch nor PennyLane start quickly.
_EXPORTS = {
    "HybridClassifier": "hqnn.estimator",
    "HybridRegressor": "hqnn.estimator",
    "QuantumLayer": "hqnn.models.layer",
    "predict": "hqnn.prediction",
    "load_model": "hqnn.training",
    "load_study": "hqnn.results.table",
    "write_report": "hqnn.report.page",
    "vote_study": "hqnn.voting",
    "run_sweep": "hqnn.sweep.command",
    "run_trial": "hqnn.sweep.command",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'hqnn' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
