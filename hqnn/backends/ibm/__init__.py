"""IBM devices: noisy simulation of calibration snapshots, and the hardware itself."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hqnn.config.backend import BackendConfig

if TYPE_CHECKING:  # `hqnn devices` has no need of torch
    from hqnn.backends.interface import Backend


def ibm_backend(
    name: str, jobs_dir: str | Path = "outputs/ibm_jobs", payer: dict[str, str] | None = None, **options: Any
) -> "Backend":
    """The snapshot or device of that name. The options are the fields of `BackendConfig`."""
    config = BackendConfig(name, **options)
    if config.is_hardware:
        from hqnn.backends.ibm.hardware import HardwareBackend
        from hqnn.backends.ibm.ledger import Ledger

        return HardwareBackend(config, Ledger(Path(jobs_dir).absolute()), payer or {})
    from hqnn.backends.ibm.noisy import NoisyBackend

    return NoisyBackend(config)
