"""Backends by name."""

from typing import Any

from hqnn.backends.interface import Backend
from hqnn.config.backend import RATES_BACKEND, BackendConfig

PENNYLANE_DEVICES = {
    "lightning": "lightning.qubit",
    "lightning_gpu": "lightning.gpu",
    "default_qubit": "default.qubit",
}


def get_backend(backend: str | Backend, **options: Any) -> Backend:
    """The backend of that name. Each family is imported only when asked for."""
    if isinstance(backend, Backend):
        return backend
    if backend == "native":
        from hqnn.backends.native import NativeBackend

        return NativeBackend(**options)
    if backend in PENNYLANE_DEVICES:
        from hqnn.backends.pennylane import PennyLaneBackend

        return PennyLaneBackend(backend, PENNYLANE_DEVICES[backend], **options)
    if backend == RATES_BACKEND:
        from hqnn.backends.rates import RatesBackend

        return RatesBackend(BackendConfig(backend, **options))
    from hqnn.backends.ibm import ibm_backend

    return ibm_backend(backend, **options)
