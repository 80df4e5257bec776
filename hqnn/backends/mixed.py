"""The program for every noisy or wide circuit: outputs, gradients and shots, by the method that suits it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property, partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.backends.interface import Cost, Program, Run, Shots, as_array
from hqnn.backends.lowering import NoisyCircuit, lowered
from hqnn.backends.memory import NARROWING, usable_bytes
from hqnn.backends.methods import Exact, Inputs, Methods, Sampled, methods_for
from hqnn.backends.preparation import as_gates, needs_phases, nudged_zeros, preparation_angles
from hqnn.backends.readings import ShotReader
from hqnn.engine.circuit import Angle, AngleMap, Circuit, Parameters, squared_norms
from hqnn.engine.density.batch import PASSES_PER_GRADIENT, AngleTerms, Batch, LaneSimulator
from hqnn.engine.kernels.distinct import Distinct
from hqnn.errors import UnsupportedCircuitError

__all__ = ["MixedProgram", "NoisyCircuit", "estimate_mixed", "lowered", "warm_up"]

USUAL_SHOTS = 1024  # for estimates


def estimate_mixed(circuit: Circuit, shots: bool, routing: float = 1.0) -> Cost:
    """`routing` is the factor by which a device will add to the circuit's gates."""
    seconds, size = MixedProgram(circuit).cost(shots)
    return Cost(seconds * routing, size)


class MixedProgram(Program):
    """`lower` adds the noise to `as_gates(circuit)`. With `mitigate`, its readout error is undone.

    A circuit that no method can run is refused at once, or unless `checked` only when it is run.
    """

    def __init__(
        self,
        circuit: Circuit,
        lower: Callable[[Circuit], NoisyCircuit] = lowered,
        mitigate: bool = False,
        checked: bool = True,
    ) -> None:
        self._circuit, self._lower, self._mitigate = circuit, lower, mitigate
        self._by_phases: dict[bool, _Lowered] = {}
        self._latest = self._with(False)
        self._ran: Exact | Sampled | None = None
        if checked:
            self.methods.require_any()

    @property
    def gates(self) -> Circuit:
        """What `lower` was given for the latest batch. Complex amplitudes take more gates than real ones."""
        return self._latest.gates

    @property
    def methods(self) -> Methods:
        return self._latest.methods

    @property
    def angles(self) -> AngleTerms:
        """From the parameters to the angles that its `methods` take."""
        return self._latest.angles

    def cost(self, shots: bool) -> Cost:
        """Of training, or where that is impossible of the shots alone. Refuses what cannot run."""
        if shots:
            sampling = self.sampling_cost(USUAL_SHOTS)
            return sampling.then(self.cost(False)) if self.methods.exact else sampling
        simulator = self.methods.for_exact().simulator
        size = simulator.memory_bytes(simulator.memory_bytes(True) <= usable_bytes())
        return Cost(simulator.seconds * (1 + PASSES_PER_GRADIENT), size)

    def sampling_cost(self, shots: int) -> Cost:
        sampled = self.methods.for_shots(shots)
        return Cost(sampled.seconds(shots), sampled.bytes)

    def facts(self) -> dict[str, Any]:
        """The method that gave the latest outputs."""
        method = self._ran or self.methods.exact or self.methods.for_shots(USUAL_SHOTS)
        return {"simulation": method.name, "simulation_width": method.width}

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        phases = needs_phases(parameters)
        self._latest = own = self._with(phases)
        self._ran = own.methods.for_exact() if shots is None else own.methods.for_shots(shots.total)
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
        self.methods = methods_for(noisy, mitigate, parities, marginals)

    @cached_property
    def angles(self) -> AngleTerms:
        return AngleTerms(_angle_map(self._circuit, self.gates.n_batched, self._noisy))

    @cached_property
    def _for_gradient(self) -> LaneSimulator:
        _, width, simulator = self.methods.for_exact(is_for_gradient=True)
        if (needed := simulator.memory_bytes(True)) > usable_bytes():
            raise UnsupportedCircuitError(
                f"The circuit keeps {width} qubits alive at once. Its gradient needs "
                f"{needed / 2**30:.1f} GiB, and this machine can spare {usable_bytes() / 2**30:.1f}. "
                + NARROWING
            )
        return simulator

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
                exact = run.values if shots is None else self._exact_values(shared, batched)
                of_state += 2 * (upstream * exact).sum(1, keepdim=True) * state.detach()
            return Parameters(of_shared, of_batched[:, : like.shape[1]], of_state)

        return Run(run.values * norms if shots is None else run.values, pullback, run.variance)

    def _run(self, shared: Tensor, batched: Tensor, shots: Shots | None, differentiable: bool) -> Run:
        distinct = Distinct(as_array(batched), merge=not (differentiable and batched.requires_grad))
        inputs = Inputs(self.angles, as_array(shared), distinct.rows, distinct.which)

        def as_tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(batched)

        def gradients(batch: Batch, upstream: Tensor) -> Parameters:
            return Parameters(*map(as_tensor, batch.backward(distinct.summed(as_array(upstream)))))

        if shots is None:
            exact = self._for_gradient if differentiable else self.methods.for_exact().simulator
            batch = Batch(exact, *inputs[:3])
            values = as_tensor(distinct.for_all(batch.forward(keep=differentiable)))
            return Run(values, partial(gradients, batch))
        simulator = self._for_gradient if differentiable else None  # refuses before the shots are spent
        drawn = self.methods.for_shots(shots.total).draw(inputs, shots)
        return Run(
            as_tensor(self._reader.means(drawn)),
            (lambda upstream: gradients(Batch(simulator, *inputs[:3]), upstream)) if simulator else None,
            lambda upstream: as_tensor(self._reader.variance(drawn, upstream.numpy(force=True))),
        )

    def _exact_values(self, shared: Tensor, batched: Tensor) -> Tensor:
        batch = Batch(self._for_gradient, self.angles, as_array(shared), as_array(batched))
        return batched.new_tensor(batch.forward(keep=False))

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
