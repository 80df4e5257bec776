"""Where circuits run: an ideal simulator, one with given error rates, or an IBM device or its snapshot."""

import math
import re
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Annotated, Any, NamedTuple

from hqnn.config.fields import Number, Seed, allowing
from hqnn.digest import digest
from hqnn.errors import UserError

IDEAL_BACKENDS = ("native", "lightning", "lightning_gpu", "default_qubit")
RATES_BACKEND = "noisy"
RATES = ("depolarizing", "damping", "dephasing", "readout")
NOISE_SIZES = (*RATES, "noise", "crosstalk", "overrotation")
# `fake_` names take the hardware path through the runtime's local mode, which contacts nobody.
HARDWARE_PREFIXES = ("ibm_", "fake_")
DEFAULT_BUDGET_SECONDS = 60.0
_SHORTEST_TOKEN = 40
_MOST_LISTED = 30  # qubits in a label, which names a file
_USUAL_FOLDS = (1, 3, 5)
_MOST_FOLDS = 15
_ZNE_VALUES = f"true, false, or two or more different odd numbers up to {_MOST_FOLDS}, as in [1,3]"


class BackendKind(NamedTuple):
    """What a family of backends declares. It also reads `access`, which cannot change a result."""

    is_noisy: bool = False
    is_hardware: bool = False
    deciding: tuple[str, ...] = ()
    access: tuple[str, ...] = ()


_DEVICE_KEYS = ("physical_qubits", "optimization_level", "seed")
_MITIGATION = ("mitigate_readout", "zne")
_DRIFT = ("overrotation", "day")
_IDEAL = BackendKind()
_OWN_RATES = BackendKind(is_noisy=True, deciding=(*RATES, *_MITIGATION, *_DRIFT))
_SNAPSHOT = BackendKind(is_noisy=True, deciding=("noise", *_DEVICE_KEYS, *_MITIGATION, "crosstalk", *_DRIFT))
_HARDWARE = BackendKind(True, True, (*_DEVICE_KEYS, *_MITIGATION), access=("account", "budget_seconds"))
_IN_LABELS = {key: "x" if key == "noise" else key for key in (*_SNAPSHOT.deciding, *RATES)}
_LAST_OPTION = re.compile(rf"(.+?)_({'|'.join(_IN_LABELS.values())})(\d[\d.e+-]*)?")


def backend_kind(name: str) -> BackendKind:
    if name in IDEAL_BACKENDS:
        return _IDEAL
    if name == RATES_BACKEND:
        return _OWN_RATES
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
    depolarizing: Number = 0.0
    damping: Number = 0.0
    dephasing: Number = 0.0
    readout: Number = 0.0
    zne: Annotated[bool | tuple[int, ...], allowing(_ZNE_VALUES)] = False
    crosstalk: Annotated[bool | float, allowing("true, false or a multiplier")] = False
    overrotation: Number = 0.0
    day: Seed = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.lower())
        if (self.hardware or self.name == "ibm") and not self.is_hardware:
            raise UserError(
                f"backend=ibm needs backend.name=<device>, got {self.name!r}: a device of your account, "
                "such as ibm_fez, or a local rehearsal, such as fake_lima. eval_backend takes such names."
            )
        for key in ("noise", "budget_seconds", "seed", "crosstalk"):
            if not 0 <= getattr(self, key) < math.inf:
                raise UserError(f"backend.{key}={getattr(self, key)}: must be a finite number, 0 or more")
        for key in (*RATES, "overrotation"):
            if not 0 <= getattr(self, key) <= 1:
                raise UserError(f"backend.{key}={getattr(self, key)}: must be from 0 to 1, as in 0.01 for 1%")
        if not isinstance(self.day, Integral) or self.day < 0:
            raise UserError(f"backend.day={self.day}: must be a whole number, 0 or more")
        if self.crosstalk in (0, 1):
            object.__setattr__(self, "crosstalk", bool(self.crosstalk))
        object.__setattr__(self, "zne", _checked_zne(self.zne))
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

    @property
    def folds(self) -> tuple[int, ...]:
        """How many times each gate is applied, in each of the circuits that one input takes."""
        return self.zne if isinstance(self.zne, tuple) else _USUAL_FOLDS if self.zne else (1,)

    def options(self) -> dict[str, Any]:
        """The keys that this backend reads, as `get_backend` takes them."""
        return self.deciding_options() | {key: getattr(self, key) for key in backend_kind(self.name).access}

    def deciding_options(self) -> dict[str, Any]:
        """The options that decide a trial's result. Raising a budget must not start a trial afresh."""
        options = {key: getattr(self, key) for key in backend_kind(self.name).deciding}
        if "day" in options and not self.overrotation:  # nothing else changes from day to day
            options["day"] = 0
        return options

    @property
    def label(self) -> str:
        """The name with each deciding option that is not its default: `lima`, `lima_x4_mitigate_readout`."""
        parts = [self.name]
        for key, value in self.deciding_options().items():
            if value != getattr(BackendConfig, key):
                parts.append(key if value is True else f"{_IN_LABELS[key]}{_in_label(value)}")
        return "_".join(parts)

    def named(self, label: str) -> "BackendConfig":
        """The same options on another backend, but for those that its label states, as `lima_day2` does."""
        name, stated = label.lower(), dict[str, Any]()
        while last := _LAST_OPTION.fullmatch(name):
            name, word, text = last.groups()
            key = "noise" if word == "x" else word
            try:
                stated.setdefault(key, _from_label(key, text))
            except ValueError:
                raise UserError(f"{label}: {word}{text or ''} gives no value for backend.{key}") from None
        if unread := sorted(stated.keys() - backend_kind(name).deciding):
            raise UserError(f"{label}: backend={name} does not read backend.{unread[0]}")
        return replace(self, name=name, hardware=False, **stated)


def _checked_zne(zne: Any) -> bool | tuple[int, ...]:
    """In one spelling, since it names trials."""
    if isinstance(zne, bool):
        return zne
    folds = tuple(sorted(zne)) if isinstance(zne, list | tuple) else (zne,)
    if len({*folds}) < max(2, len(folds)) or not {*folds} <= {*range(1, _MOST_FOLDS + 1, 2)}:
        raise UserError(f"backend.zne={list(folds)}: should be {_ZNE_VALUES}")
    return folds == _USUAL_FOLDS or tuple(map(int, folds))


def _in_label(value: float | tuple[int, ...]) -> str:
    if not isinstance(value, tuple):
        return f"{value:.15g}"
    return "-".join(map(str, value)) if len(value) <= _MOST_LISTED else f"_{digest(value)}"


def _from_label(key: str, text: str | None) -> Any:
    default = getattr(BackendConfig, key)
    if text is None and default is False:
        return True
    if key in ("physical_qubits", "zne"):
        return tuple(map(int, (text or "").split("-")))
    if key == "mitigate_readout":
        raise ValueError
    return (int if type(default) is int else float)(text or "")
