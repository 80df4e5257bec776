"""The way into the kernels: chooses, for each batch, between one input per lane and a striped state."""

from functools import cached_property

from hqnn.engine.kernels.executor import Arrays, Executor, Simulation
from hqnn.engine.kernels.striped_executor import StripedExecutor, StripedSimulation
from hqnn.engine.lanes import VECTOR_BYTES
from hqnn.engine.planning import StatevectorPlan
from hqnn.engine.planning.striping import plan_striped


class Simulator:
    """Call it with a batch to get that batch's `Simulation`."""

    def __init__(self, plan: StatevectorPlan) -> None:
        self.plan = plan
        self._striped: dict[int, StripedExecutor | None] = {}

    @cached_property
    def _executor(self) -> Executor:
        return Executor(self.plan)

    def __call__(self, arrays: Arrays) -> Simulation:
        lanes, batch = VECTOR_BYTES // arrays.shared.itemsize, len(arrays.batched)
        if batch < lanes:
            if lanes not in self._striped:
                striped = plan_striped(self.plan, lanes)
                self._striped[lanes] = striped and StripedExecutor(striped, self.plan.circuit)
            if (executor := self._striped[lanes]) and batch * executor.plan.cycles < self.plan.cycles:
                return StripedSimulation(executor, arrays)
        return Simulation(self._executor, arrays)
