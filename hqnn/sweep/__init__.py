"""Trials and sweeps: from Hydra overrides to trial folders. Imports neither torch nor PennyLane."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that the workers' imports can start before Hydra's.
_EXPORTS = {"compose_config": "hqnn.sweep.composition"}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'hqnn.sweep' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
