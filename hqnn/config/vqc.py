"""The keys of `model=vqc`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from hqnn.config.fields import Count, Seed
from hqnn.config.models import ModelConfig
from hqnn.errors import UserError

Question = Literal["multiclass", "bits", "one_vs_all", "one_vs_one"]


@dataclass(frozen=True)
class VqcConfig(ModelConfig):
    builder = "hqnn.models.vqc:Vqc"
    compiles = True
    quantum = True

    name: str = "vqc"
    head: Literal["linear", "none"] = "linear"
    input_scales: bool = True
    repeats: Annotated[Count, Field(le=100)] = 1
    task: Question = "multiclass"
    part: Seed = 0

    def __post_init__(self) -> None:
        if self.part and self.task in ("multiclass", "bits"):
            raise UserError(
                f"model.part={self.part} has no effect with model.task={self.task}: "
                "it picks the class of one_vs_all or the pair of one_vs_one"
            )
