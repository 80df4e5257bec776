"""The `model` section: each model has its own keys, and names the class that builds it."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from hqnn.config.fields import Count, Section, allowing

Window = Annotated[Count | tuple[Count, Count], allowing("a positive integer or [height,width]")]
Control = Literal["none", "frozen", "unentangled", "classical", "tuned"]
ABLATIONS: tuple[Control, ...] = ("frozen", "unentangled", "classical")

MODELS = {
    "quanv": "hqnn.config.models:QuanvConfig",
    "vqc": "hqnn.config.vqc:VqcConfig",
    "dressed": "hqnn.config.models:DressedConfig",
    "fidelity_kernel": "hqnn.config.kernels:FidelityKernelConfig",
    "projected_kernel": "hqnn.config.kernels:ProjectedKernelConfig",
    "kitchen_sinks": "hqnn.config.kernels:KitchenSinksConfig",
    "linear": "hqnn.config.models:LinearConfig",
    "mlp": "hqnn.config.models:MlpConfig",
    "cnn": "hqnn.config.models:CnnConfig",
    "svm": "hqnn.config.models:SvmConfig",
    "forest": "hqnn.config.models:ForestConfig",
    "boosting": "hqnn.config.models:BoostingConfig",
}


@dataclass(frozen=True)
class ModelConfig(Section):
    builder: ClassVar[str]  # a `hqnn.models.base.Model`, as "module:Class"
    quantum: ClassVar[bool] = False  # whether it reads circuit, qubits, shots, backend and the like
    compiles: ClassVar[bool] = False  # whether it is a `hqnn.models.stages.Chain`
    descends: ClassVar[bool] = True  # whether the trainer's loop fits it; if not, it is always tuned
    ablations: ClassVar[tuple[Control, ...]] = ABLATIONS  # the controls that apply, if it is quantum
    unread: ClassVar[tuple[str, ...]] = ()  # the keys of circuits that it has no use for

    name: str


@dataclass(frozen=True)
class QuanvConfig(ModelConfig):
    builder = "hqnn.models.quanv:QuanvNet"
    compiles = True
    quantum = True

    name: str = "quanv"
    kernel: Window | None = None  # the square with one pixel per qubit
    stride: Window | None = None  # the kernel
    stages: Annotated[Count, Field(le=8)] = 1
    filters: Annotated[Count, Field(le=256)] = 1
    channels: Literal["separate", "joint"] = "separate"


@dataclass(frozen=True)
class DressedConfig(ModelConfig):
    builder = "hqnn.models.dressed:DressedCircuit"
    compiles = True
    quantum = True

    name: str = "dressed"


@dataclass(frozen=True)
class LinearConfig(ModelConfig):
    builder = "hqnn.models.classical:Linear"
    compiles = True

    name: str = "linear"


@dataclass(frozen=True)
class MlpConfig(ModelConfig):
    builder = "hqnn.models.classical:Mlp"
    compiles = True

    name: str = "mlp"
    hidden: Annotated[Count, Field(le=4096)] = 64
    depth: Annotated[Count, Field(le=16)] = 1


@dataclass(frozen=True)
class CnnConfig(ModelConfig):
    builder = "hqnn.models.classical:Cnn"

    name: str = "cnn"
    filters: Annotated[Count, Field(le=256)] = 8


@dataclass(frozen=True)
class SvmConfig(ModelConfig):
    builder = "hqnn.models.svm:Svm"
    descends = False

    name: str = "svm"


@dataclass(frozen=True)
class ForestConfig(ModelConfig):
    builder = "hqnn.models.trees:Forest"
    descends = False

    name: str = "forest"


@dataclass(frozen=True)
class BoostingConfig(ModelConfig):
    builder = "hqnn.models.trees:Boosting"
    descends = False

    name: str = "boosting"


@dataclass(frozen=True)
class OwnModelConfig(ModelConfig):
    """A user's torch module: function(shape, n_outputs, **options)."""

    builder = "hqnn.models.own:build_own"

    name: str = "own"
    function: str = ""
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class OwnHybridConfig(OwnModelConfig):
    """The same, also given `circuit`, which makes blocks of the configured circuit."""

    quantum = True

    hybrid: bool = True


@dataclass(frozen=True)
class OwnEstimatorConfig(OwnModelConfig):
    """A user's scikit-learn estimator: function(**options)."""

    builder = "hqnn.models.own_estimator:OwnEstimator"
    descends = False

    fitted: bool = True
