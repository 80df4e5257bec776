"""The config of one trial."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from hqnn.config.backend import BackendConfig
from hqnn.config.circuit import CircuitConfig, EncodingConfig, Pauli
from hqnn.config.data import DataConfig
from hqnn.config.fields import AnyCase, Count, Names, NonNegative, Positive, Section, Seed, allowing
from hqnn.config.models import ModelConfig, QuanvConfig
from hqnn.errors import UserError

MOST_QUBIT_LAYERS = 4096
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
Control = Literal["none", "frozen", "unentangled", "classical", "tuned"]


@dataclass(frozen=True)
class TrainerConfig(Section):
    epochs: Count = 5
    batch_size: Count = 5
    lr: Positive = 0.01
    optimizer: Annotated[Literal["adam", "adamw", "sgd", "momentum", "rmsprop"], AnyCase] = "adam"
    weight_decay: NonNegative = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    eval_every: Count = 1


@dataclass(frozen=True)
class TrialConfig(Section):
    model: ModelConfig = field(default_factory=QuanvConfig)
    circuit: CircuitConfig = field(default_factory=CircuitConfig)
    qubits: Annotated[Count, Field(le=64)] = 4
    layers: Count = 3
    observable: Pauli = "z"
    shots: Shots = "exact"
    encoding: EncodingConfig = field(default_factory=EncodingConfig)
    backend: BackendConfig = field(default_factory=BackendConfig)
    gradient: Gradient = "auto"
    data: DataConfig = field(default_factory=DataConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    seed: Seed = 0
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$"), allowing("cpu, cuda or cuda:N")] = "cpu"
    control: Control = "none"

    # What follows does not change the trained model.
    eval_backend: Names = ()
    diagnostics: bool = False
    controls: bool = False
    study: str = "default"
    output_dir: str = "outputs"

    def __post_init__(self) -> None:
        if self.qubits * self.layers > MOST_QUBIT_LAYERS:
            raise UserError(
                f"layers={self.layers}: with qubits={self.qubits} it should be at most "
                f"{MOST_QUBIT_LAYERS // self.qubits}"
            )
        if self.control == "tuned" and self.model.quantum:
            raise UserError(f"control=tuned is for classical models, not model={self.model.name}")
        if self.control not in ("none", "tuned") and not self.model.quantum:
            raise UserError(f"control={self.control} needs a circuit, and model={self.model.name} has none")
        if self.study in ("", ".", "..") or set(self.study) & set("/\\\0"):
            raise UserError(f"study={self.study!r}: should be a folder's name, with no slash")

    @property
    def has_circuit(self) -> bool:
        return self.model.quantum and self.control != "classical"


def refuse_reserved_study(name: str) -> None:
    """For commands that write a study. A stored trial opens whatever its study was called."""
    if _RESERVED_STUDY.fullmatch(name):
        raise UserError(
            f"study={name}: hqnn keeps that name for its own files in output_dir. Choose one that is not "
            "mlruns or mlartifacts, and does not start with a dot, mlflow.db or optuna.log."
        )
