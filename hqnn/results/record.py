"""What is known about one finished trial: the content of its `trial.json`."""

import platform
import time
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any, Literal, get_args

FORMAT_VERSION = 1

State = Literal["complete", "failed", "pruned"]
Param = str | int | float | bool | None

_PACKAGES = ("hqnn", "numpy", "numba", "torch", "pennylane", "qiskit", "qiskit-ibm-runtime", "scikit-learn")


@cache
def installed_versions() -> dict[str, str]:
    """Versions of Python and of the packages that can change a result. Imports none of them."""
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}


@dataclass(frozen=True)
class TrialRecord:
    """One trial's settings and outcome, in values that JSON can hold.

    Attributes:
        trial_id: Hash of all that decides the result; also the folder's name.
        config: The whole resolved config, nested.
        params: The settings that matter to this model, under the dotted keys that users type.
        metrics: Final numbers: `train_accuracy`, `val_accuracy`, `test_accuracy`, `train_seconds`,
            `circuit_executions`, and any others. `test_accuracy/lima` is that metric on an `eval_backend`.
        epochs: One mapping of numbers per epoch, in order.
        facts: What ran (resolved `gradient`, transpiled depth, confusion matrix, ...).
        fingerprints: Content hashes under `data`, `circuit` and `calibration`.
        started, finished: Seconds since the Unix epoch.
    """

    trial_id: str
    state: State
    config: dict[str, Any]
    params: dict[str, Param]
    metrics: dict[str, float] = field(default_factory=dict)
    epochs: list[dict[str, float]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    versions: dict[str, str] = field(default_factory=installed_versions)
    started: float = field(default_factory=time.time)
    finished: float = field(default_factory=time.time)

    def __post_init__(self) -> None:
        if self.state not in get_args(State):
            raise ValueError(f"state is {self.state!r}; allowed: {', '.join(get_args(State))}")

    @property
    def has_circuit(self) -> bool:
        return self.params.get("circuit") is not None

    @property
    def is_control(self) -> bool:
        return self.params.get("control", "none") != "none"

    @property
    def control_name(self) -> str:
        """What it is called beside a quantum model: the ablation, or else the classical model."""
        control = self.params.get("control", "none")
        return str(self.params.get("model") if control in ("none", "tuned") else control)

    @property
    def task(self) -> str:
        return str(self.params.get("model.task") or "multiclass")

    @property
    def is_specialist(self) -> bool:
        """Whether it answers one binary question, and so cannot classify alone."""
        return self.task in ("one_vs_all", "one_vs_one")

    def shown_params(self) -> dict[str, Param]:
        """`params` as tables show them: with the gradient method that ran in place of `auto`."""
        return self.params | {"gradient": self.facts.get("gradient", self.params.get("gradient"))}
