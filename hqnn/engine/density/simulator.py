"""A `DensityPlan` with its kernel."""

from functools import cached_property

from hqnn.engine.density import kernels
from hqnn.engine.density.batch import LaneSimulator
from hqnn.engine.density.flat_plan import FlatPlan, flatten, tape_length
from hqnn.engine.density.plan import DensityPlan, Step, count_outputs
from hqnn.engine.density.tiling import Tiled, in_tiles
from hqnn.engine.lanes import VECTOR_BYTES

_SECONDS_PER_ENTRY = 4.5e-11  # of `DensityPlan.work`, for one input in one pass
_CACHE_BITS = (12, 18, 20)  # a state beyond each of these takes that long once more


class DensitySimulator(LaneSimulator):
    replay = staticmethod(kernels.replay)

    def __init__(self, plan: DensityPlan) -> None:
        slowdown = 1 + sum(plan.bits > bits for bits in _CACHE_BITS)
        super().__init__(count_outputs(plan.readings), plan.work * _SECONDS_PER_ENTRY * slowdown)
        self.plan = plan

    @cached_property
    def _steps(self) -> list[Step | Tiled]:
        return in_tiles(self.plan.steps)

    @cached_property
    def flat_plan(self) -> FlatPlan:
        return flatten(self.plan, self._steps)

    @property
    def saved_vectors(self) -> int:
        return len(self.flat_plan.segments) - 2 << self.plan.bits

    def scratch_vectors(self, backward: bool) -> int:
        size, tape, tile, tile_tape = self.flat_plan.sizes.tolist()
        return 2 + kernels.SPARE + tile + tile_tape + size + (size + tape if backward else 0)

    def memory_bytes(self, differentiable: bool) -> int:
        """The saved states take about a quarter of the tape's length."""
        size = 1 << self.plan.bits
        return VECTOR_BYTES * (
            2 * size + 4 * tape_length(self._steps, self.plan.bits) // 3 if differentiable else size
        )
