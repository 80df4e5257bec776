"""What a circuit stage needs in the kernel: its plan, and memory for one batch."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hqnn.engine.circuit import Circuit
from hqnn.engine.descent.records import LANES, zeros
from hqnn.engine.descent.replaying import replay_function
from hqnn.engine.kernels import flat_plan
from hqnn.engine.kernels.executor import CYCLES_PER_SECOND, Executor
from hqnn.engine.lanes import CACHE_LINE
from hqnn.engine.planning import plan_statevector
from hqnn.engine.sampling import FEWEST_DRAWS, draws_counts, noise_terms, parity_masks, seconds_per_draw

_MOST_BITS = 13  # a larger state may gain from threads, or from being striped
_MOST_SAMPLED_WIRES = 10  # more are sampled in independent parts


class CompiledCircuit:
    """A circuit of parities, exact or with shots. `is_matched` adds the shots' noise to its gradient."""

    def __init__(self, circuit: Circuit, shots: int | None, is_matched: bool) -> None:
        self.circuit, self.shots, self.is_matched = circuit, shots, is_matched
        self._outcomes = 2 ** len(circuit.measured) if shots else 0

    @cached_property
    def _executor(self) -> Executor:
        sampled = replace(self.circuit, marginals=(self.circuit.measured,))
        return Executor(plan_statevector(sampled if self.shots else self.circuit))

    @cached_property
    def seconds_per_input(self) -> float | None:
        """Forward and back; None if the kernel cannot take it."""
        circuit = self.circuit
        if circuit.marginals or circuit.channels:
            return None
        if self.shots and (self.shots < FEWEST_DRAWS or circuit.n_wires > _MOST_SAMPLED_WIRES):
            return None
        if plan_statevector(circuit).bits > _MOST_BITS:
            return None
        drawing = seconds_per_draw(self._outcomes, self.shots) if self.shots else 0.0
        return self._executor.plan.cycles / CYCLES_PER_SECOND / LANES + drawing

    def fields(
        self, inputs: int, width: int, trainable: np.ndarray, for_batched: bool, may_merge: bool
    ) -> dict[str, Any]:
        """Of a `CIRCUIT_RECORD` for up to `inputs` of `width` values. `trainable` angles need a gradient."""
        circuit, executor, vectors = self.circuit, self._executor, -(-inputs // LANES)
        sizes, columns = executor.sizes, circuit.n_outputs + self._outcomes
        portions = -(-vectors // sizes[flat_plan.VECTORS_PER_PORTION])
        fields = executor.flat_plan._asdict() | {
            "replay": replay_function().address,
            "n_steps": len(executor.flat_plan.steps),
            "n_shared": circuit.n_shared,
            "n_batched": width,
            "n_outputs": circuit.n_outputs,
            "n_columns": columns,
            "merges": may_merge and not for_batched,
            "which": np.arange(inputs),
            "firsts": np.empty(inputs, np.int64),
            "batched": zeros(inputs * width),
            "outputs": zeros(inputs * columns),
            "upstream": zeros(inputs * circuit.n_outputs),
            "shared_gradient": np.empty(portions * circuit.n_shared),
            "batched_gradient": zeros(inputs * width) if for_batched else None,
            "tables": zeros(sizes[flat_plan.TABLES]),
            "kept": np.empty(vectors * sizes[flat_plan.ALL_STATES] * LANES + CACHE_LINE, np.float32),
            "scratch": np.empty(executor.scratch_bytes, np.uint8),
            "numbers": np.zeros(LANES + 2 * sizes[flat_plan.MOST_TERMS], np.int64),
        }
        if circuit.prepared:
            size = 2 ** len(circuit.prepared)
            fields |= {
                "n_amplitudes": size,
                "amplitudes": zeros(2 * inputs * size),
                "norms": np.empty(inputs),
            }
            fields["amplitude_gradient"] = zeros(2 * inputs * size) if for_batched else None
        return fields | (self._shot_fields(self.shots, inputs, trainable) if self.shots else {})

    def _shot_fields(self, shots: int, inputs: int, trainable: np.ndarray) -> dict[str, Any]:
        size, outputs = self._outcomes, self.circuit.n_outputs
        as_counts = draws_counts(size, shots)
        draws = size if as_counts else shots
        terms, coefficients = noise_terms(self.circuit.angles, trainable)
        return {
            "shots": shots,
            "draws_counts": as_counts,
            "n_draws": draws,
            "counts": np.empty(inputs * size) if as_counts else np.ones(shots),
            "outcomes": np.arange(size, dtype=np.int32) if as_counts else np.empty(inputs * shots, np.int32),
            "masks": parity_masks(self.circuit),
            "odd": np.empty(inputs * outputs),
            "uniforms": np.empty(draws),
            "shot_weights": np.empty(inputs * outputs),
            "variance": np.empty(inputs),
            "shot_scratch": np.zeros(outputs + size + 2 * draws),
            "n_noisy": len(trainable) * self.is_matched,
            "normals": np.empty(inputs * len(trainable)),
            "n_noise_terms": len(terms),
            "noise_terms": terms,
            "noise_coefficients": coefficients,
        }
