"""What the snapshots and `backend=noisy` share: a mixed-state program for each fold of the circuit."""

from abc import abstractmethod
from collections.abc import Callable
from functools import reduce
from typing import TypeVar

from hqnn.backends.extrapolation import extrapolated
from hqnn.backends.interface import Backend, Cost, Program
from hqnn.backends.mixed import MixedProgram, warm_up
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit

T = TypeVar("T")


class SimulatedNoise(Backend):
    def __init__(self, config: BackendConfig) -> None:
        self.name, self.config = config.name, config

    @abstractmethod
    def folded(self, circuit: Circuit, times: int) -> MixedProgram:
        """The noisy circuit with each gate applied that many times."""

    def of_each_fold(self, circuit: Circuit, ask: Callable[[MixedProgram], T]) -> list[T]:
        return [ask(self.folded(circuit, times)) for times in self.config.folds]

    def prepare(self, circuit: Circuit) -> Program:
        warm_up()
        return extrapolated(self.config.folds, self.of_each_fold(circuit, lambda program: program))

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        return reduce(Cost.then, self.of_each_fold(circuit, lambda program: program.cost(shots)))

    def estimate_outputs(self, circuit: Circuit, shots: int | None) -> Cost:
        if shots is None:
            return super().estimate_outputs(circuit, shots)
        return reduce(Cost.then, self.of_each_fold(circuit, lambda program: program.sampling_cost(shots)))

    def require_pullback(self, circuit: Circuit) -> None:
        self.of_each_fold(circuit, lambda program: program.methods.for_exact(is_for_gradient=True))
