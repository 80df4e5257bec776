"""What a circuit stage needs in the kernel: its plan, and memory for one batch."""

from typing import Any, Protocol

import numpy as np

from hqnn.engine.circuit import Circuit
from hqnn.engine.descent.binomial import log_factorials
from hqnn.engine.descent.records import zeros
from hqnn.engine.sampling import draws_counts, noise_terms, parity_masks, seconds_per_draw


class State(Protocol):
    """Simulates a circuit of parities. For shots, its outputs go on with the distribution of their wires."""

    seconds_per_input: float  # forward and back

    def fields(self, inputs: int, n_parameters: int) -> dict[str, Any]:
        """Its own of a `CIRCUIT_RECORD`. Each `portion` of inputs has a row of `shared_gradient`."""


class CompiledCircuit:
    """`is_matched` adds the noise of the shots to the gradient."""

    def __init__(self, circuit: Circuit, state: State, shots: int | None, is_matched: bool) -> None:
        self.circuit, self.shots, self.is_matched, self._state = circuit, shots, is_matched, state
        self._outcomes = 2 ** len(circuit.measured) if shots else 0
        drawing = seconds_per_draw(self._outcomes, shots) if shots else 0.0
        self.seconds_per_input = state.seconds_per_input + drawing

    def fields(
        self, inputs: int, width: int, trainable: np.ndarray, for_batched: bool, may_merge: bool
    ) -> dict[str, Any]:
        """Of a `CIRCUIT_RECORD` for up to `inputs` of `width` values. `trainable` angles need a gradient."""
        circuit, columns = self.circuit, self.circuit.n_outputs + self._outcomes
        fields = self._state.fields(inputs, circuit.n_shared + width)
        portions = -(-inputs // fields["portion"])
        fields |= {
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
            "log_factorials": log_factorials(),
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
