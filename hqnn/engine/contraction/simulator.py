"""Runs a `ContractionPlan` on the processor's cores. NumPy arrays in and out."""

from functools import cached_property

import numpy as np

from hqnn.engine.contraction import kernels
from hqnn.engine.contraction.flat_plan import FlatPlan, flatten
from hqnn.engine.contraction.plan import ContractionPlan
from hqnn.engine.density.batch import SCRATCH_BYTES, AngleTerms, LaneSimulator
from hqnn.engine.density.plan import count_outputs
from hqnn.engine.lanes import VECTOR_BYTES
from hqnn.engine.threads import share_out

_SECONDS_PER_ENTRY = 4e-11  # of `ContractionPlan.work`, for one input in one pass
_FLOAT32 = np.dtype(np.float32)
_LANES = VECTOR_BYTES // _FLOAT32.itemsize
_DRAWS_AT_ONCE = 2**15  # vectors of uniform numbers


class ContractionSimulator(LaneSimulator):
    replay = staticmethod(kernels.replay)

    def __init__(self, plan: ContractionPlan) -> None:
        super().__init__(count_outputs(plan.readings), plan.work * _SECONDS_PER_ENTRY)
        self.plan, self.n_measured = plan, plan.n_drawn

    @cached_property
    def flat_plan(self) -> FlatPlan:
        return flatten(self.plan)

    @property
    def saved_vectors(self) -> int:
        return self.plan.environments

    def scratch_vectors(self, backward: bool) -> int:
        notes, own, environments = self.flat_plan.sizes.tolist()
        return 2 + notes + (own + environments) * (1 + backward)

    def memory_bytes(self, differentiable: bool) -> int:
        return VECTOR_BYTES * (self.plan.own_vectors + self.plan.environments) * (3 if differentiable else 1)

    def sample(self, angles: AngleTerms, columns: np.ndarray, seeds: np.ndarray, vectors: int) -> np.ndarray:
        """For a plan that draws: eight shots to a byte, (batch, measured, vectors)."""
        wires = self.n_measured
        bits, size = np.empty((len(columns), wires, vectors), np.uint8), self.scratch_vectors(False)
        at_once = max(_DRAWS_AT_ONCE // wires, 1)

        def work(start: int, stop: int) -> None:
            arguments = self.arrays(_FLOAT32), angles.by_dtype[_FLOAT32], np.empty(size * _LANES, _FLOAT32)
            for row in range(start, stop):
                own, rng = columns[row].astype(_FLOAT32).repeat(_LANES), np.random.default_rng(seeds[row])
                for first in range(0, vectors, at_once):
                    drawn = rng.random((min(at_once, vectors - first), wires, _LANES), _FLOAT32)
                    kernels.draw_bits(own, *arguments, self.plan.passes_per_input, drawn)
                    bits[row, :, first : first + at_once] = np.packbits(drawn > 0, 2, bitorder="little")[
                        ..., 0
                    ].T

        seconds = len(columns) * vectors * _LANES * self.seconds
        share_out(work, len(columns), seconds, SCRATCH_BYTES // (size * VECTOR_BYTES))
        return bits
