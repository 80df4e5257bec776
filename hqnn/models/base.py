"""What a model is built from, and what training asks of it."""

import math
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torch import Tensor, nn

from hqnn.config.models import ModelConfig
from hqnn.config.schema import CircuitSetup
from hqnn.data import Split
from hqnn.errors import UserError
from hqnn.models.objectives import Objective, usual_objective
from hqnn.task import Task
from hqnn.task.kinds import Classes

Shape = tuple[int, ...]
Keys = TypeVar("Keys", bound=ModelConfig)

_POOLED_SIZE = 4
# Large batches let the engine find more equal inputs; these bound the classical layers' memory.
_BATCH_VALUES = 2**20
_BATCH_SAMPLES = 2048


@dataclass(frozen=True)
class Blueprint(Generic[Keys]):
    """A model's own keys, one sample's shape and the task. `is_resized`: the user chose the images' size."""

    keys: Keys
    shape: Shape
    task: Task
    circuit: CircuitSetup
    is_resized: bool = False

    @property
    def has_circuit(self) -> bool:
        return self.keys.quantum and self.circuit.control != "classical"

    def require_images(self) -> None:
        if len(self.shape) != 3:
            raise UserError(
                f"model={self.keys.name} needs images, and the data gives {self.shape[0]} features. "
                "For tables and PCA features use model=vqc, dressed, linear, mlp, svm, forest or boosting."
            )


def pooling(blueprint: Blueprint) -> tuple[nn.Module, Shape]:
    """What makes an image small enough for one circuit, unless the user has sized it, and the shape after."""
    shape = blueprint.shape
    if len(shape) != 3 or blueprint.is_resized:
        return nn.Identity(), shape
    height, width = min(shape[1], _POOLED_SIZE), min(shape[2], _POOLED_SIZE)
    return nn.AdaptiveAvgPool2d((height, width)), (shape[0], height, width)


class Model(nn.Module):
    """Maps features, (batch, *shape), to the `objective.n_outputs` that its objective reads.

    Attributes:
        seed: With the weights and the features, it fixes the shots of an evaluation.
        width: The most values that one sample becomes. It sizes evaluation batches.
    """

    anchor: Tensor

    def __init__(self, blueprint: Blueprint, objective: Objective | None = None) -> None:
        super().__init__()
        self.blueprint, self.shape, self.task = blueprint, blueprint.shape, blueprint.task
        self.objective = objective or usual_objective(self.task)
        self.seed = 0
        self.width = math.prod(self.shape)
        self.register_buffer("anchor", torch.empty(0), persistent=False)

    @property
    def classes(self) -> Classes:
        return self.task.classes

    @property
    def device(self) -> str:
        return str(self.anchor.device)

    @property
    def evaluation_batch(self) -> int:
        return max(1, min(_BATCH_SAMPLES, _BATCH_VALUES // self.width))

    def measures(self) -> dict[str, float]:
        """What a trial records of the trained model beside its scores."""
        return {}

    def scores(self, outputs: Tensor) -> Tensor:
        """Confidences, (batch, classes), each row summing to 1; or a regression's values, (batch,)."""
        return self.objective.scores(outputs)


class FittedModel(Model):
    """Fitted by scikit-learn, then stored and applied as buffers, whose sizes fitting decides.

    Attributes:
        settings: Those to try, the most promising first.
        tuning_rows: While they are tried, the model sees no more rows than these.
        has_converged: Of the last fit, if it stops by validation.
    """

    settings: tuple[dict[str, Any], ...]
    tuning_rows: ClassVar[int]
    has_converged: bool | None = None

    def fit(self, train: Split, val: Split, **setting: Any) -> dict[str, Any]:
        """Returns the setting as it was applied."""
        raise NotImplementedError

    def forget(self) -> None:
        """Free what only further settings and the scores of the fitted rows would need."""

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        self.adopt(**{name: value for name, value in state_dict.items() if hasattr(self, name)})
        return super().load_state_dict(state_dict, *args, **kwargs)

    def adopt(self, **buffers: Any) -> None:
        for name, values in buffers.items():
            setattr(self, name, torch.as_tensor(values).to(getattr(self, name), copy=True).contiguous())


def build_model(blueprint: Blueprint) -> Model:
    """With weights drawn from torch's global generator."""
    return resolve_name(blueprint.keys.builder)(blueprint)
