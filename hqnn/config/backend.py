"""Where circuits run: an ideal simulator, a calibration snapshot of an IBM device, or the device itself."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hqnn.errors import UserError

IDEAL_BACKENDS = ("native", "lightning", "lightning_gpu", "default_qubit")
# `fake_` names take the hardware path through the runtime's local mode, which contacts nobody.
HARDWARE_PREFIXES = ("ibm_", "fake_")
DEFAULT_BUDGET_SECONDS = 60.0
_SHORTEST_TOKEN = 40


class BackendKind(NamedTuple):
    """What a family of backends declares. It also reads `access`, which cannot change a result."""

    is_noisy: bool = False
    is_hardware: bool = False
    deciding: tuple[str, ...] = ()
    access: tuple[str, ...] = ()


_DEVICE_KEYS = ("physical_qubits", "optimization_level", "seed", "mitigate_readout")
_IDEAL = BackendKind()
_SNAPSHOT = BackendKind(is_noisy=True, deciding=("noise", *_DEVICE_KEYS))
_HARDWARE = BackendKind(True, True, _DEVICE_KEYS, access=("account", "budget_seconds"))


def backend_kind(name: str) -> BackendKind:
    if name in IDEAL_BACKENDS:
        return _IDEAL
    return _HARDWARE if name.startswith(HARDWARE_PREFIXES) else _SNAPSHOT


@dataclass(frozen=True)
class BackendConfig:
    """One set of keys for all backends, so that a sweep can mix them. Each reads those that apply to it."""

    name: str = "native"
    noise: float = 1.0
    mitigate_readout: bool = False
    physical_qubits: tuple[int, ...] | None = None
    optimization_level: int = 2
    seed: int = 0
    hardware: bool = False  # set by backend=ibm, so that a mistyped name cannot select a simulator
    account: str | None = None
    budget_seconds: float = DEFAULT_BUDGET_SECONDS

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.lower())
        if (self.hardware or self.name == "ibm") and not self.is_hardware:
            raise UserError(
                f"backend=ibm needs backend.name=<device>, got {self.name!r}: a device of your account, "
                "such as ibm_fez, or a local rehearsal, such as fake_lima. eval_backend takes such names."
            )
        for key in ("noise", "budget_seconds", "seed"):
            if not 0 <= getattr(self, key) < math.inf:
                raise UserError(f"backend.{key}={getattr(self, key)}: must be a finite number, 0 or more")
        if self.optimization_level not in range(4):
            raise UserError(f"backend.optimization_level={self.optimization_level}: must be 0, 1, 2 or 3")
        if self.account and len(self.account) >= _SHORTEST_TOKEN:
            raise UserError("backend.account looks like a token: it takes the name of a saved account")
        if self.physical_qubits is not None:
            qubits = tuple(self.physical_qubits)
            object.__setattr__(self, "physical_qubits", qubits)
            if not qubits or len(set(qubits)) < len(qubits) or min(qubits) < 0:
                raise UserError(
                    f"backend.physical_qubits={list(qubits)}: must list distinct qubits, numbered from 0"
                )

    @property
    def is_hardware(self) -> bool:
        return backend_kind(self.name).is_hardware

    @property
    def is_noisy(self) -> bool:
        return backend_kind(self.name).is_noisy

    def options(self) -> dict[str, Any]:
        """The keys that this backend reads, as `get_backend` takes them."""
        return self.deciding_options() | {key: getattr(self, key) for key in backend_kind(self.name).access}

    def deciding_options(self) -> dict[str, Any]:
        """The options that decide a trial's result. Raising a budget must not start a trial afresh."""
        return {key: getattr(self, key) for key in backend_kind(self.name).deciding}

    @property
    def label(self) -> str:
        """The name with each deciding option that is not its default: `lima`, `lima_x4_mitigate_readout`."""
        parts = [self.name]
        for key, value in self.deciding_options().items():
            if value != getattr(BackendConfig, key):
                shown = "-".join(map(str, value)) if isinstance(value, tuple) else f"{value:.15g}"
                parts.append(key if value is True else f"{'x' if key == 'noise' else key}{shown}")
        return "_".join(parts)

    def named(self, name: str) -> "BackendConfig":
        """The same options on another backend."""
        return replace(self, name=name, hardware=False)
