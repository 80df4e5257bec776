"""What is known about one finished trial: the content of its `trial.json`."""

import json
import platform
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any, Literal, get_args

from hqnn.config.backend import BackendConfig, backend_kind
from hqnn.config.data import ALL_FOLDS
from hqnn.config.models import ABLATIONS

FORMAT_VERSION = 2

State = Literal["complete", "failed", "pruned"]
Param = str | int | float | bool | None

_PACKAGES = ("hqnn", "numpy", "numba", "torch", "pennylane", "qiskit", "qiskit-ibm-runtime", "scikit-learn")


@cache
def installed_versions() -> dict[str, str]:
    """Versions of Python and of the packages that can change a result. Imports none of them."""
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}


def family_of(params: dict[str, Param]) -> str:
    """A trial's `family`, or else its model. An ablation has one of its own."""
    name, control = params.get("family") or params.get("model"), params.get("control")
    return f"{name} ({control})" if control in ABLATIONS else str(name)


@dataclass(frozen=True)
class TrialRecord:
    """One trial's settings and outcome, in values that JSON can hold.

    Attributes:
        trial_id: Hash of all that decides the result; also the folder's name.
        config: The whole resolved config, nested.
        params: The settings that matter to this model, under the dotted keys that users type.
        metrics: Final numbers: `{train,val,test}_<metric>`, `train_seconds`, `circuit_executions`, and
            any others. `test_accuracy/lima` is that metric under one of the `conditions`.
        epochs: One mapping of numbers per epoch, in order.
        facts: What ran (resolved `gradient`, transpiled depth, confusion matrix, ...).
        fingerprints: Content hashes of the data, the code, the circuit and the calibration.
        started, finished: Seconds since the Unix epoch.
    """

    trial_id: str
    state: State
    config: dict[str, Any]
    params: dict[str, Param]
    metrics: dict[str, float] = field(default_factory=dict)
    epochs: Sequence[dict[str, float]] = field(default_factory=list)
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
        """A kernel has an encoding and no ansatz. A classical control keeps the keys that set its widths."""
        named = self.params.get("circuit") or self.params.get("encoding")
        return named is not None and self.params.get("control") != "classical"

    @property
    def is_control(self) -> bool:
        return self.params.get("control", "none") != "none"

    @property
    def is_ablation(self) -> bool:
        return self.params.get("control") in ABLATIONS

    @property
    def control_name(self) -> str:
        """What it is called beside a quantum model: the ablation, or else the classical model."""
        return str(self.params["control"]) if self.is_ablation else self.family

    @property
    def family(self) -> str:
        return family_of(self.params)

    @property
    def is_refit(self) -> bool:
        return self.params.get("data.fold") == ALL_FOLDS

    @property
    def question(self) -> str:
        """Its `model.task`."""
        return str(self.params.get("model.task") or "multiclass")

    @property
    def is_specialist(self) -> bool:
        """Whether it answers one binary question, and so cannot classify alone."""
        return self.question in ("one_vs_all", "one_vs_one")

    @property
    def backend(self) -> BackendConfig | None:
        """Where it trained, if it has a circuit."""
        return self._backend(str(self.params["backend"])) if "backend" in self.params else None

    @property
    def conditions(self) -> dict[str, BackendConfig]:
        """Where else it was evaluated, by the name that its metrics and predictions have there.

        Format 1 names each by the backend alone, and keeps the options among the trial's own keys.
        """
        stated = self.facts.get("conditions", {})
        names = dict.fromkeys(key.partition("/")[2] for key in self.metrics if key.startswith("test_"))
        return {n: BackendConfig(**stated[n]) if n in stated else self._backend(n) for n in names if n}

    def _backend(self, name: str) -> BackendConfig:
        options = {key: self.params.get(f"backend.{key}") for key in backend_kind(name).deciding}
        lists = {key: json.loads(value) for key, value in options.items() if isinstance(value, str)}
        return BackendConfig(name, **{key: v for key, v in (options | lists).items() if v is not None})  # type: ignore[arg-type]

    @property
    def dead_weights(self) -> tuple[int, int]:
        """Of its circuits' weights, how many cannot affect an output, and how many there are; or zeros."""
        known = self.metrics | self.facts
        return int(known.get("dead_weights", 0)), int(known.get("circuit_weights", 0))

    @property
    def is_unconverged(self) -> bool:
        """Whether `trainer.max_epochs` ended it while validation was still improving."""
        return self.facts.get("converged") is False

    @property
    def settings_tried(self) -> int:
        """Format 1 tuned the SVM over twelve settings and a network over four, and did not say so."""
        unstated = 1 if "tuned" not in self.facts else 12 if self.params.get("model") == "svm" else 4
        return self.facts.get("tried", unstated)

    @property
    def stopping(self) -> str:
        """What ended its training, in words."""
        if epochs := self.params.get("trainer.epochs"):
            return f"after {epochs} epoch{'s' * (epochs != 1)}"
        if "trainer.plateau" in self.params:
            return "when the training loss levels off"
        stops_early = self.epochs or "rounds" in self.facts.get("tuned", ())
        return "when validation stops improving" if stops_early else "fitted in one step"

    def training_params(self) -> dict[str, Param]:
        """`params` as the model was trained, in today's keys.

        A backend's option or a `readout` that did not exist yet had its default. Format 1 had one task and no
        class weights, and listed the options of an `eval_backend` too.
        """
        read = backend_kind(str(self.params.get("backend", "native"))).deciding
        defaults = {f"backend.{key}": getattr(BackendConfig, key) for key in read}
        missing = {
            key: value for key, value in defaults.items() if value is not None and key not in self.params
        }
        params = self.params | missing if missing else self.params
        if "observable" in params:
            params.setdefault("readout", "auto")
        if "task" in params:
            return params
        params = {key: v for key, v in params.items() if key in defaults or not key.startswith("backend.")}
        return params | {"task": "classification", "trainer.class_weight": "none"}

    def shown_params(self) -> dict[str, Param]:
        """`params` as tables show them: with the gradient method that ran in place of `auto`."""
        return self.params | {"gradient": self.facts.get("gradient", self.params.get("gradient"))}
