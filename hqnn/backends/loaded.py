"""Noise channels after amplitudes that are prepared without noise, and so need no gates."""

from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor

from hqnn.backends.distribution import DistributionProgram
from hqnn.backends.interface import Cost, as_array
from hqnn.backends.lowering import lowered
from hqnn.engine.circuit import Circuit, Parameters, Wires
from hqnn.engine.density.batch import PASSES_PER_GRADIENT, AngleTerms, Batch
from hqnn.engine.density.network import Network
from hqnn.engine.density.plan import Loaded, plan_density, readings_of
from hqnn.engine.density.simulator import DensitySimulator

MOST_LOADED_WIRES = 10  # of the whole circuit
_PAULIS_AT_ONCE = 2**23
_SECONDS_PER_PAULI, _BYTES_PER_PAULI = 1e-8, 64


class LoadedProgram(DistributionProgram):
    """The mixed state starts from the amplitudes' Pauli expectations, which follow the batched columns."""

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit, _PAULIS_AT_ONCE // 4 ** len(circuit.prepared))
        free = replace(circuit.with_free_angles(), prepared=())
        self._network = Network(lowered(free).operations, absorbing=True)
        self._angles = AngleTerms(circuit.angles)
        self._exact = self._simulator(circuit.parities, circuit.marginals)

    def cost(self, shots: bool) -> Cost:
        seconds = self._exact.seconds * (1 + shots + PASSES_PER_GRADIENT)
        seconds += 4 ** len(self.circuit.prepared) * _SECONDS_PER_PAULI
        return Cost(seconds, self._exact.memory_bytes(True) + _PAULIS_AT_ONCE * _BYTES_PER_PAULI)

    def facts(self) -> dict[str, Any]:
        return {"simulation": "mixed_state", "simulation_width": self._exact.plan.width}

    def outputs(self, parameters: Parameters) -> Tensor:
        return self._through(self._exact, parameters)

    def probabilities(self, parameters: Parameters) -> Tensor:
        return self._through(self._joint, parameters).clamp(min=0)

    @cached_property
    def _joint(self) -> DensitySimulator:
        return self._simulator((), (self.circuit.measured,))

    def _simulator(self, parities: tuple[Wires, ...], marginals: tuple[Wires, ...]) -> DensitySimulator:
        loaded = Loaded(self.circuit.prepared, self.circuit.n_shared + self.circuit.n_batched)
        return DensitySimulator(plan_density(self._network, readings_of(parities, marginals), loaded))

    def _through(self, simulator: DensitySimulator, parameters: Parameters) -> Tensor:
        shared, batched, amplitudes = parameters
        assert amplitudes is not None
        columns = torch.cat([batched, pauli_expectations(amplitudes).to(batched)], dim=1)
        return _Replay.apply(simulator, self._angles, shared, columns)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, simulator: DensitySimulator, angles: AngleTerms, shared: Tensor, batched: Tensor
    ) -> Tensor:
        ctx.batch = Batch(simulator, angles, as_array(shared), as_array(batched))
        return batched.new_tensor(ctx.batch.forward(keep=any(ctx.needs_input_grad)))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return (
            None,
            None,
            *(torch.from_numpy(part).to(upstream) for part in ctx.batch.backward(as_array(upstream))),
        )


def pauli_expectations(amplitudes: Tensor) -> Tensor:
    """(batch, 4**wires), by the wires with an X or Y and then by those with a Z or Y; differentiable.

    ⟨XˣZᶻ⟩ is the Walsh-Hadamard transform over b of conj(ψ[b ^ x])·ψ[b]. It is real or imaginary as the
    number of Ys is even or odd, so the transform of the two parts' sum serves for both.
    """
    partners, signs, upper, lower = _tables(amplitudes.shape[1])
    real, imag = amplitudes.real, amplitudes.imag
    sums = real[:, partners] * (real + imag)[:, None] + imag[:, partners] * (imag - real)[:, None]
    halves = sums.unflatten(2, (len(upper), len(lower))) @ real.new_tensor(lower)
    return (real.new_tensor(upper) @ halves).flatten(1) * real.new_tensor(signs)


@cache
def _tables(size: int) -> tuple[np.ndarray, ...]:
    index, upper = np.arange(size), 1 << (size.bit_length() - 1) // 2
    signs = np.array([1, -1, -1, 1], np.int8)[np.bitwise_count(index[:, None] & index) % 4]
    return index[:, None] ^ index, signs.ravel(), hadamard(upper), hadamard(size // upper)
