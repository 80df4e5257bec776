"""Small batches on large states: each input becomes one row per lane, and the lanes' results are added."""

from functools import cached_property

import numpy as np
import torch

from hqnn.engine.circuit import AngleMap, Circuit, Parameters
from hqnn.engine.kernels.executor import Arrays, Executor, Simulation
from hqnn.engine.lanes import VECTOR_BYTES
from hqnn.engine.planning import Plan
from hqnn.engine.planning.folding import Folded, fold


class Simulator:
    """A plan's simulations: with inputs on the lanes, or folded where a batch is so small that that pays."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._folded: dict[int, FoldedExecutor | None] = {}

    @cached_property
    def _executor(self) -> Executor:
        return Executor(self.plan)

    def __call__(self, arrays: Arrays) -> Simulation:
        lanes, batch = VECTOR_BYTES // arrays.shared.itemsize, len(arrays.batched)
        if batch < lanes:
            if lanes not in self._folded:
                folded = fold(self.plan, lanes)
                self._folded[lanes] = folded and FoldedExecutor(folded, self.plan.circuit)
            if (executor := self._folded[lanes]) and batch * executor.plan.cycles < self.plan.cycles:
                return FoldedSimulation(executor, arrays)
        return Simulation(self._executor, arrays)


class FoldedExecutor(Executor):
    def __init__(self, folded: Folded, circuit: Circuit) -> None:
        super().__init__(folded.plan)
        self.folded, self.n_outputs = folded, circuit.n_outputs
        self.angles = AngleMap.of(folded.angles, circuit.n_shared, circuit.n_batched)


class FoldedSimulation(Simulation):
    def __init__(self, executor: FoldedExecutor, arrays: Arrays) -> None:
        self._folded, self._angles, self._n_outputs = executor.folded, executor.angles, executor.n_outputs
        self._inputs, self._n_given = arrays.amplitudes.shape[0], arrays.amplitudes.shape[1] // 2
        angles = self._angles.evaluate(Parameters(*map(torch.from_numpy, arrays[:2]))).numpy()
        batched = _by_lane(angles[:, None] * self._folded.angle_signs.astype(angles.dtype))
        amplitudes = batched[:, :0]
        if self._n_given:
            pairs = arrays.amplitudes.reshape(self._inputs, -1, 2)
            amplitudes = pairs.take(self._folded.amplitudes, axis=1).reshape(len(batched), -1)
        super().__init__(executor, Arrays(arrays.shared[:0], batched, amplitudes))

    def forward(self, keep: bool) -> np.ndarray:
        outputs = super().forward(keep).reshape(self._inputs, *self._folded.weights.shape)
        return _added(outputs * self._folded.weights, self._folded.targets, self._n_outputs)

    def backward(self, upstream: np.ndarray, for_batched: bool, for_amplitudes: bool) -> Arrays:
        folded, columns = self._folded, upstream.shape[1]
        upstream = _by_lane(upstream.take(folded.targets[:, :columns], axis=1) * folded.weights[:, :columns])
        _, slopes, amplitudes = super().backward(upstream, True, for_amplitudes)
        slopes = (slopes.reshape(self._inputs, *folded.angle_signs.shape) * folded.angle_signs).sum(1)
        shared, batched, _ = self._angles.pull_back(torch.from_numpy(slopes.astype(upstream.dtype)))
        if for_amplitudes:
            places = 2 * folded.amplitudes[..., None] + np.arange(2)
            amplitudes = _added(amplitudes.reshape(self._inputs, -1), places, 2 * self._n_given)
        return Arrays(shared.numpy(), batched.numpy(), amplitudes)


def _by_lane(values: np.ndarray) -> np.ndarray:
    """From (inputs, lanes, columns) to one row for each lane."""
    return values.reshape(values.shape[0] * values.shape[1], values.shape[2])


def _added(values: np.ndarray, targets: np.ndarray, size: int) -> np.ndarray:
    """For each input, the sums of its values by target."""
    return np.array([np.bincount(targets.ravel(), own.ravel(), size) for own in values], values.dtype)
