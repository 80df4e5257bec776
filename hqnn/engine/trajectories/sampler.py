"""Runs a `TrajectoryPlan` on the processor's cores. NumPy arrays in and out."""

from functools import cached_property

import numpy as np

from hqnn.engine.density.batch import SCRATCH_BYTES, AngleTerms
from hqnn.engine.lanes import VECTOR_BYTES
from hqnn.engine.threads import share_out
from hqnn.engine.trajectories import kernels
from hqnn.engine.trajectories.plan import FlatPlan, TrajectoryPlan

_SECONDS_PER_AMPLITUDE = 3e-10  # of `TrajectoryPlan.work`, for one shot
_SECONDS_PER_JOINT = 1e-6  # to find its Kraus operators for one input
_SECONDS_PER_CALL = 0.5  # between calls, Ctrl-C is heard


class TrajectorySampler:
    def __init__(self, plan: TrajectoryPlan) -> None:
        self.plan, self.n_measured = plan, len(plan.sweep.measured)
        self.seconds_per_input = len(plan.sweep.visits) * _SECONDS_PER_JOINT
        self.seconds_per_shot = plan.work * _SECONDS_PER_AMPLITUDE
        self.bytes = VECTOR_BYTES * (kernels.SPARE_VECTORS + (2 << plan.width))

    @cached_property
    def _flat_plan(self) -> FlatPlan:
        return self.plan.flatten()

    def sample(self, angles: AngleTerms, columns: np.ndarray, seeds: np.ndarray, vectors: int) -> np.ndarray:
        """Eight shots to a byte, (batch, measured, vectors), from finite `columns`, (batch, parameters)."""
        flat, seconds = self._flat_plan, self.seconds_per_shot * kernels.LANES
        bits = np.empty((len(columns), self.n_measured, vectors), np.uint8)
        terms = angles.by_dtype[np.dtype(np.float64)]
        at_once = max(int(_SECONDS_PER_CALL / seconds), 1)

        def work(start: int, stop: int) -> None:
            scratch, own = np.empty(self.bytes // 4, np.float32), (*flat[:-1], flat.kraus.copy())
            space = kernels.workspace(len(flat.blocks), len(flat.channels), self.n_measured)
            for first in range(start, stop, at_once):
                kernels.run_shots(
                    scratch, own, space, terms, columns, seeds, bits, first, min(first + at_once, stop)
                )

        items = len(columns) * vectors
        share_out(work, items, items * seconds, SCRATCH_BYTES // self.bytes)
        return bits
