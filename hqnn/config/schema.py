"""The config of one trial."""

import re
from dataclasses import dataclass, field, fields
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from hqnn.config.backend import BackendConfig
from hqnn.config.circuit import CircuitConfig, EncodingConfig, Pauli, pooling_levels
from hqnn.config.data import ALL_FOLDS, DataConfig
from hqnn.config.fields import AnyCase, Count, Names, NonNegative, Positive, Section, Seed, allowing
from hqnn.config.kernels import MeasuringConfig
from hqnn.config.models import ABLATIONS, Control, ModelConfig, OwnModelConfig, QuanvConfig
from hqnn.config.readout import Readout, Word, read_words
from hqnn.errors import UserError
from hqnn.task import METRICS

MOST_QUBITS = 256
MOST_QUBIT_LAYERS = 4096
MOST_TUNING = 12
# What the stores keep beside the studies, with their journals, locks and backups.
_RESERVED_STUDY = re.compile(
    r"\..*|(mlflow\.db|optuna\.log)([.-].*)?|mlruns|mlartifacts", re.IGNORECASE | re.DOTALL
)

Shots = Annotated[
    Literal["exact"] | Annotated[Count, Field(le=10**9)],
    AnyCase,
    allowing("exact, or a whole number from 1 to 1,000,000,000"),
]
Gradient = Literal["auto", "adjoint", "matched", "parameter_shift", "spsa"]
ClassWeight = Annotated[
    Literal["auto", "balanced", "none"],
    AnyCase,
    BeforeValidator(lambda value: "none" if value is None else value),
]


@dataclass(frozen=True)
class TrainerConfig(Section):
    """conf/trainer/converge.yaml explains the keys."""

    epochs: Count | None = None
    max_epochs: Count = 1000
    patience: Count | None = None
    plateau: Annotated[Count, Field(ge=2, le=10_000)] | None = None
    batch_size: Count = 64
    lr: Positive = 0.03
    optimizer: Annotated[Literal["adam", "adamw", "sgd", "momentum", "rmsprop"], AnyCase] = "adam"
    weight_decay: NonNegative = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    class_weight: ClassWeight = "auto"
    eval_every: Count = 1

    @property
    def most_epochs(self) -> int:
        return self.epochs or self.max_epochs

    @property
    def window(self) -> int | None:
        """The steps of an epoch, if a plateau ends training."""
        return None if self.epochs else self.plateau

    @property
    def needs_validation(self) -> bool:
        """Whether validation says when to stop, and which weights to keep."""
        return self.epochs is None and self.plateau is None


@dataclass(frozen=True)
class CircuitSetup(Section):
    """The keys of a trial that its circuits are built from."""

    circuit: CircuitConfig
    encoding: EncodingConfig
    qubits: int
    layers: int
    observable: Pauli
    shots: Shots
    backend: BackendConfig
    gradient: Gradient
    control: Control
    readout: Readout = "auto"

    @property
    def words(self) -> tuple[Word, ...]:
        """What the circuit measures, one word for each output."""
        survivors = pooling_levels(self.circuit, self.qubits)[-1]
        return read_words(self.readout, self.qubits, survivors, self.observable)


@dataclass(frozen=True)
class TrialConfig(Section):
    task: Annotated[Literal["classification", "regression"], AnyCase] = "classification"
    metric: Annotated[str, AnyCase] = "auto"
    model: ModelConfig = field(default_factory=QuanvConfig)
    circuit: CircuitConfig = field(default_factory=CircuitConfig)
    qubits: Annotated[Count, Field(le=MOST_QUBITS)] = 4
    layers: Count = 3
    observable: Pauli = "z"
    readout: Readout = "auto"
    shots: Shots = "exact"
    encoding: EncodingConfig = field(default_factory=EncodingConfig)
    backend: BackendConfig = field(default_factory=BackendConfig)
    gradient: Gradient = "auto"
    data: DataConfig = field(default_factory=DataConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    seed: Seed = 0
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$"), allowing("cpu, cuda or cuda:N")] = "cpu"
    control: Control = "none"
    tuning: Annotated[Count, Field(le=MOST_TUNING)] = MOST_TUNING
    family: str | None = None

    # What follows does not change the trained model.
    eval_backend: Names = ()
    diagnostics: bool = False
    controls: bool = False
    study: str = "default"
    output_dir: str = "outputs"

    def __post_init__(self) -> None:
        self._check_task()
        if self.qubits * self.layers > MOST_QUBIT_LAYERS:
            raise UserError(
                f"layers={self.layers}: with qubits={self.qubits} it should be at most "
                f"{MOST_QUBIT_LAYERS // self.qubits}"
            )
        if self.control == "tuned" and self.model.quantum:
            raise UserError(f"control=tuned is for classical models, not model={self.model.name}")
        if self.control in ABLATIONS and not self.model.quantum:
            raise UserError(f"control={self.control} needs a circuit, and model={self.model.name} has none")
        if self.control in ABLATIONS and self.control not in self.model.ablations:
            raise UserError(
                f"control={self.control} does not apply to model={self.model.name}, which takes "
                f"{' or '.join(self.model.ablations)}"
            )
        if self.has_circuit and not self.model.descends and self.uses_hardware:
            raise UserError(
                f"model={self.model.name} does not run on IBM hardware. Use a snapshot of the device, such "
                "as backend=lima."
            )
        if self.data.fold == ALL_FOLDS and self.needs_validation:
            raise UserError(
                f"A refit (data.fold=all) leaves no validation rows, which model={self.model.name} needs to "
                "stop or to tune itself. A network needs trainer.epochs or trainer.plateau, and a kernel all "
                "of model.C and model.gamma. Name scikit-learn's own estimators with model.fitted=true."
            )
        if self.study in ("", ".", "..") or set(self.study) & set("/\\\0"):
            raise UserError(f"study={self.study!r}: should be a folder's name, with no slash")

    def _check_task(self) -> None:
        allowed = ["auto", *(name for name, metric in METRICS.items() if metric.task == self.task)]
        if self.metric not in allowed:
            other = f" It is for task={METRICS[self.metric].task}." if self.metric in METRICS else ""
            raise UserError(f"metric={self.metric}: should be one of {', '.join(allowed)}.{other}")
        for key, value, allowed in (
            ("trainer.class_weight", self.trainer.class_weight, ["auto", "none"]),
            ("model.task", getattr(self.model, "task", "multiclass"), ["multiclass"]),
        ):
            if self.task == "regression" and value not in allowed:
                raise UserError(f"{key}={value} is about classes, and task=regression has none")

    @property
    def has_circuit(self) -> bool:
        return self.model.quantum and self.control != "classical"

    @property
    def uses_hardware(self) -> bool:
        return any(each.is_hardware for each in (self.backend, *self.conditions.values()))

    @property
    def is_tuned(self) -> bool:
        """Whether fitting tries `tuning` settings and keeps the one that validates best."""
        return self.control == "tuned" or not self.model.descends

    @property
    def n_settings(self) -> int:
        """How many fitting tries."""
        if isinstance(self.model, MeasuringConfig):
            return min(self.tuning, len(self.model.settings))
        if isinstance(self.model, OwnModelConfig) and not self.model.descends:
            return 1
        return self.tuning if self.is_tuned else 1

    @property
    def words(self) -> tuple[Word, ...]:
        return self.circuit_setup.words

    @property
    def needs_validation(self) -> bool:
        """Whether validation rows have a part in fitting. Those of a kernel only scale its confidences."""
        if self.model.descends:
            return self.is_tuned or self.trainer.needs_validation
        return self.n_settings > 1 or not isinstance(self.model, MeasuringConfig | OwnModelConfig)

    @property
    def circuit_setup(self) -> CircuitSetup:
        return CircuitSetup(**{key.name: getattr(self, key.name) for key in fields(CircuitSetup)})

    @property
    def conditions(self) -> dict[str, BackendConfig]:
        """Each `eval_backend` with the options that it reads, by its label."""
        return {backend.label: backend for backend in map(self.backend.named, self.eval_backend)}


def refuse_reserved_study(name: str) -> None:
    """For commands that write a study. A stored trial opens whatever its study was called."""
    if _RESERVED_STUDY.fullmatch(name):
        raise UserError(
            f"study={name}: hqnn keeps that name for its own files in output_dir. Choose one that is not "
            "mlruns or mlartifacts, and does not start with a dot, mlflow.db or optuna.log."
        )
