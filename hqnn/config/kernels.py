"""The keys of the quantum models that scikit-learn fits: two kernels, and kitchen sinks."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from pydantic import Field

from hqnn.config.fields import Count, Positive
from hqnn.config.models import ModelConfig
from hqnn.errors import UserError

MOST_KERNEL_ROWS = 10_000
KERNEL_MEASURES = ("kernel_alignment", "kernel_mean", "kernel_spread", "kernel_shot_noise")  # of each trial
_COSTS = (1.0, 10.0, 100.0, 0.1)
_GAMMAS = (1.0, 0.25, 4.0)


@dataclass(frozen=True)
class MeasuringConfig(ModelConfig):
    """A fixed circuit is measured, and a convex fit follows."""

    quantum = True
    descends = False

    C: Positive | None = None

    @property
    def settings(self) -> tuple[dict[str, Any], ...]:
        """Those to try, the most promising first. They all share what was measured."""
        return tuple({"cost": cost} for cost in (_COSTS if self.C is None else (self.C,)))


@dataclass(frozen=True)
class KernelConfig(MeasuringConfig):
    ablations = ("unentangled",)
    unread: ClassVar[tuple[str, ...]] = ("circuit", "layers", "observable", "gradient")

    bandwidth: Positive = 1.0
    repeats: Annotated[Count, Field(le=100)] = 1

    def check_rows(self, rows: int) -> None:
        if rows > MOST_KERNEL_ROWS:
            raise UserError(
                f"model={self.name} takes at most {MOST_KERNEL_ROWS:,} training rows, as its matrix grows "
                f"with their square, and there are {rows:,}. Lower data.train, or use model=kitchen_sinks."
            )


@dataclass(frozen=True)
class FidelityKernelConfig(KernelConfig):
    builder = "hqnn.models.kernels:FidelityKernel"
    unread = (*KernelConfig.unread, "readout")

    name: str = "fidelity_kernel"


@dataclass(frozen=True)
class ProjectedKernelConfig(KernelConfig):
    builder = "hqnn.models.kernels:ProjectedKernel"

    name: str = "projected_kernel"
    gamma: Positive | None = None

    @property
    def settings(self) -> tuple[dict[str, Any], ...]:
        costs, gammas = super().settings, _GAMMAS if self.gamma is None else (self.gamma,)
        return tuple(
            cost | {"gamma": gamma} for some in (costs[:2], costs[2:]) for gamma in gammas for cost in some
        )


@dataclass(frozen=True)
class KitchenSinksConfig(MeasuringConfig):
    builder = "hqnn.models.sinks:KitchenSinks"
    ablations = ("unentangled", "classical")
    unread = ("gradient",)

    name: str = "kitchen_sinks"
    episodes: Annotated[Count, Field(le=100_000)] = 100
    bandwidth: Positive | None = None
