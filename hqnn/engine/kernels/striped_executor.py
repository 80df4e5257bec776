"""Runs a striped plan: each input is handed to the kernels as one input per lane, and the results added."""

import numpy as np
import torch

from hqnn.engine.circuit import AngleMap, Circuit, Parameters
from hqnn.engine.kernels.executor import Arrays, Executor, Simulation
from hqnn.engine.planning.striping import StripedPlan


class StripedExecutor(Executor):
    def __init__(self, striped: StripedPlan, circuit: Circuit) -> None:
        super().__init__(striped.plan)
        self.striped, self.n_outputs = striped, circuit.n_outputs
        self.angles = AngleMap.of(striped.angles, circuit.n_shared, circuit.n_batched)


class StripedSimulation(Simulation):
    def __init__(self, executor: StripedExecutor, arrays: Arrays) -> None:
        self._striped, self._angles, self._n_outputs = executor.striped, executor.angles, executor.n_outputs
        self._inputs, self._n_given = arrays.amplitudes.shape[0], arrays.amplitudes.shape[1] // 2
        angles = self._angles.evaluate(Parameters(*map(torch.from_numpy, arrays[:2]))).numpy()
        batched = _by_lane(angles[:, None] * self._striped.angle_signs.astype(angles.dtype))
        amplitudes = batched[:, :0]
        if self._n_given:
            pairs = arrays.amplitudes.reshape(self._inputs, -1, 2)
            amplitudes = pairs.take(self._striped.amplitudes, axis=1).reshape(len(batched), -1)
        super().__init__(executor, Arrays(arrays.shared[:0], batched, amplitudes))

    def forward(self, keep: bool) -> np.ndarray:
        outputs = super().forward(keep).reshape(self._inputs, *self._striped.weights.shape)
        return _added(outputs * self._striped.weights, self._striped.targets, self._n_outputs)

    def backward(self, upstream: np.ndarray, for_batched: bool, for_amplitudes: bool) -> Arrays:
        striped, columns = self._striped, upstream.shape[1]
        upstream = _by_lane(
            upstream.take(striped.targets[:, :columns], axis=1) * striped.weights[:, :columns]
        )
        _, slopes, amplitudes = super().backward(upstream, True, for_amplitudes)
        slopes = (slopes.reshape(self._inputs, *striped.angle_signs.shape) * striped.angle_signs).sum(1)
        shared, batched, _ = self._angles.pull_back(torch.from_numpy(slopes.astype(upstream.dtype)))
        if for_amplitudes:
            places = 2 * striped.amplitudes[..., None] + np.arange(2)
            amplitudes = _added(amplitudes.reshape(self._inputs, -1), places, 2 * self._n_given)
        return Arrays(shared.numpy(), batched.numpy(), amplitudes)


def _by_lane(values: np.ndarray) -> np.ndarray:
    """From (inputs, lanes, columns) to one row for each lane."""
    return values.reshape(values.shape[0] * values.shape[1], values.shape[2])


def _added(values: np.ndarray, targets: np.ndarray, size: int) -> np.ndarray:
    """For each input, the sums of its values by target."""
    return np.array([np.bincount(targets.ravel(), own.ravel(), size) for own in values], values.dtype)
