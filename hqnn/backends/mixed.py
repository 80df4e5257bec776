"""The program for every noisy circuit: outputs, gradients and shots from a sweep of a mixed state."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.backends.interface import Cost, Program, Run, Shots, as_array
from hqnn.backends.lowering import NoisyCircuit, lowered
from hqnn.backends.preparation import as_gates, needs_phases, nudged_zeros, preparation_angles
from hqnn.backends.readings import ShotReader
from hqnn.engine.circuit import Angle, AngleMap, Circuit, Parameters, Wires, squared_norms
from hqnn.engine.density.network import Network
from hqnn.engine.density.operations import Channel
from hqnn.engine.density.plan import plan_density, readings_of
from hqnn.engine.density.simulator import (
    PASSES_PER_GRADIENT,
    SECONDS_PER_ENTRY,
    AngleTerms,
    DensitySimulation,
    DensitySimulator,
    memory_bytes,
)
from hqnn.engine.kernels.distinct import Distinct
from hqnn.engine.sampling import draw
from hqnn.errors import UnsupportedCircuitError

__all__ = ["MixedProgram", "NoisyCircuit", "estimate_mixed", "lowered", "warm_up"]

MOST_MIXED_QUBITS = 12


def estimate_mixed(circuit: Circuit, shots: bool, routing: float = 1.0) -> Cost:
    """`routing` is the factor by which a device will add to the circuit's gates."""
    seconds, size = MixedProgram(circuit).cost(shots)
    return Cost(seconds * routing, size)


class MixedProgram(Program):
    """`lower` adds the noise to `as_gates(circuit)`. With `mitigate`, its readout error is undone."""

    def __init__(
        self, circuit: Circuit, lower: Callable[[Circuit], NoisyCircuit] = lowered, mitigate: bool = False
    ) -> None:
        self._circuit, self._lower, self._mitigate = circuit, lower, mitigate
        self._by_phases: dict[bool, _Lowered] = {}
        self._latest = self._with(False)

    @property
    def gates(self) -> Circuit:
        """What `lower` was given for the latest batch. Complex amplitudes take more gates than real ones."""
        return self._latest.gates

    def cost(self, shots: bool) -> Cost:
        plan = self._latest.exact.plan
        return Cost(plan.work * (1 + PASSES_PER_GRADIENT) * SECONDS_PER_ENTRY, memory_bytes(plan, True))

    def facts(self) -> dict[str, Any]:
        return {"simulation": "mixed_state", "simulation_width": self._latest.exact.plan.width}

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        phases = needs_phases(parameters)
        self._latest = own = self._with(phases)
        run = own.run(parameters, shots, differentiable)
        if parameters.amplitudes is None or not (differentiable and parameters.amplitudes.requires_grad):
            return run

        def pullback(upstream: Tensor) -> Parameters:
            assert run.pullback is not None
            gradients = own.past_zeros(run.pullback(upstream), parameters, upstream)
            if self._circuit.has_complex_state and not phases:
                # These amplitudes happen to be real, and the gates that prepare them cannot turn a phase.
                other = self._with(True)
                turned = other.past_zeros(other.gradients(parameters, upstream), parameters, upstream)
                assert gradients.amplitudes is not None and turned.amplitudes is not None
                gradients.amplitudes.imag = turned.amplitudes.imag
            return gradients

        return run._replace(pullback=pullback)

    def _with(self, phases: bool) -> _Lowered:
        if phases not in self._by_phases:
            self._by_phases[phases] = _Lowered(self._circuit, phases, self._lower, self._mitigate)
        return self._by_phases[phases]


class _Lowered:
    """The circuit with its amplitudes as gates, which need `phases` or do not."""

    def __init__(
        self, circuit: Circuit, phases: bool, lower: Callable[[Circuit], NoisyCircuit], mitigate: bool
    ) -> None:
        self._circuit, self._phases = circuit, phases
        self.gates = as_gates(circuit, phases)
        self._noisy = noisy = lower(self.gates)
        self._reader = ShotReader(circuit, noisy.readout if mitigate and noisy.readout else None)
        qubit = dict(zip(circuit.measured, noisy.read_from, strict=True))
        parities, marginals = (
            tuple(tuple(map(qubit.__getitem__, wires)) for wires in part)
            for part in (circuit.parities, circuit.marginals)
        )
        # On average, undoing the readout error is the same as never making it.
        self.exact = _simulator(noisy, not mitigate, parities, marginals)
        _check(self.exact)

    @cached_property
    def _angles(self) -> AngleTerms:
        return AngleTerms(_angle_map(self._circuit, self.gates.n_batched, self._noisy))

    @cached_property
    def _joint(self) -> DensitySimulator:
        return _check(_simulator(self._noisy, True, (), (self._noisy.read_from,)))

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        if parameters.amplitudes is None:
            return self._run(parameters.shared, parameters.batched, shots, differentiable)
        shared, like, amplitudes = parameters
        assert amplitudes is not None
        state = amplitudes.detach().requires_grad_(differentiable and amplitudes.requires_grad)
        with torch.enable_grad():
            prepared = preparation_angles(state, self._phases)
        batched = torch.cat([like, prepared.to(like)], dim=1).detach()
        batched.requires_grad_(like.requires_grad or state.requires_grad)
        run = self._run(shared, batched, shots, differentiable)
        norms = squared_norms(state.detach()).to(like)  # the gates prepare a state of norm 1

        def pullback(upstream: Tensor) -> Parameters:
            assert run.pullback is not None
            of_shared, of_batched, _ = run.pullback(upstream * norms)
            of_state = None
            if state.requires_grad:
                of_prepared = of_batched[:, like.shape[1] :].to(prepared)
                (of_state,) = torch.autograd.grad(prepared, state, of_prepared, retain_graph=True)
                exact = run if shots is None else self._run(shared, batched, None, False)
                of_state += 2 * (upstream * exact.values).sum(1, keepdim=True) * state.detach()
            return Parameters(of_shared, of_batched[:, : like.shape[1]], of_state)

        return Run(run.values * norms if shots is None else run.values, pullback, run.variance)

    def _run(self, shared: Tensor, batched: Tensor, shots: Shots | None, differentiable: bool) -> Run:
        distinct = Distinct(as_array(batched), merge=not (differentiable and batched.requires_grad))
        arguments = self._angles, as_array(shared), distinct.rows

        def as_tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(batched)

        def gradients(simulation: DensitySimulation, upstream: Tensor) -> Parameters:
            return Parameters(*map(as_tensor, simulation.backward(distinct.summed(as_array(upstream)))))

        if shots is None:
            simulation = DensitySimulation(self.exact, *arguments)
            values = as_tensor(distinct.for_all(simulation.forward(keep=differentiable)))
            return Run(values, lambda upstream: gradients(simulation, upstream))
        table = DensitySimulation(self._joint, *arguments).forward(keep=False)
        drawn = draw([table.clip(0)], distinct.which, table.shape[1], *shots)
        return Run(
            as_tensor(self._reader.means(drawn)),
            lambda upstream: gradients(DensitySimulation(self.exact, *arguments), upstream),
            lambda upstream: as_tensor(self._reader.variance(drawn, upstream.numpy(force=True))),
        )

    def gradients(self, parameters: Parameters, upstream: Tensor) -> Parameters:
        pullback = self.run(parameters, None, True).pullback
        assert pullback is not None
        return pullback(upstream)

    def past_zeros(self, gradients: Parameters, parameters: Parameters, upstream: Tensor) -> Parameters:
        """`gradients`, with the slope of each amplitude that is zero taken just beside zero."""
        shared, batched, amplitudes = parameters
        assert amplitudes is not None and gradients.amplitudes is not None
        slopes = gradients.amplitudes.clone()
        for nudged, moved, direction in nudged_zeros(amplitudes.detach(), self._phases):
            rows = moved.any(1)
            beside = Parameters(shared, batched.detach()[rows], nudged[rows].requires_grad_())
            found = self.gradients(beside, upstream[rows]).amplitudes
            assert found is not None
            if direction == 1:
                slopes[moved] = found[moved[rows]].real.to(slopes)
            else:
                slopes[moved] += 1j * found[moved[rows]].imag
        return gradients._replace(amplitudes=slopes)


def _check(simulator: DensitySimulator) -> DensitySimulator:
    if simulator.plan.bits > 2 * MOST_MIXED_QUBITS:
        raise UnsupportedCircuitError(
            f"The circuit keeps {-(-simulator.plan.bits // 2)} qubits alive at once, and a mixed state holds "
            f"at most {MOST_MIXED_QUBITS}."
        )
    return simulator


@lru_cache(maxsize=256)
def _network(noisy: NoisyCircuit, misread: bool) -> Network:
    errors = zip(noisy.read_from, noisy.readout if misread else (), strict=False)
    return Network([*noisy.operations, *(Channel(qubit, error.channel) for qubit, error in errors)])


@lru_cache(maxsize=256)
def _simulator(
    noisy: NoisyCircuit, misread: bool, parities: tuple[Wires, ...], marginals: tuple[Wires, ...]
) -> DensitySimulator:
    return DensitySimulator(plan_density(_network(noisy, misread), readings_of(parities, marginals)))


def _angle_map(circuit: Circuit, n_free: int, noisy: NoisyCircuit) -> AngleMap:
    """From a circuit's parameters, with the preparation's angles after the batched ones, to RZ angles."""
    free = [gate.angle for gate in circuit.gates if not gate.angle.is_constant]
    n_batched = circuit.n_batched + n_free - len(free)
    free += [Angle(batched=((column, 1.0),)) for column in range(circuit.n_batched, n_batched)]
    angles = [
        reduce(Angle.plus, (free[index].times(factor) for index, factor in terms)) for terms in noisy.angles
    ]
    return AngleMap.of(angles, circuit.n_shared, n_batched)


@cache
def warm_up() -> None:
    """Load or compile the float32 kernels now, so that no timed step pays for it."""
    MixedProgram(Circuit(1, (), 0, 0, parities=((0,),))).run(
        Parameters(torch.zeros(0), torch.zeros(1, 0)), None, False
    )
