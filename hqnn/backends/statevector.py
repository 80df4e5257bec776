"""An ideal circuit as pure states, one for each light cone: on the Numba kernels, or off the CPU in torch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.backends.distribution import sampled_run
from hqnn.backends.interface import Cost, Program, Run, Shots, as_array
from hqnn.backends.memory import require_memory
from hqnn.backends.tensors import TensorProgram
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.engine.kernels.distinct import Distinct
from hqnn.engine.kernels.executor import (
    CYCLES_PER_SECOND,
    FORWARD_SHARE,
    KEPT_BYTES,
    Arrays,
    Simulation,
)
from hqnn.engine.kernels.simulator import Simulator
from hqnn.engine.lanes import CACHE_LINE
from hqnn.engine.planning import StatevectorPlan, independent_columns, plan_statevector
from hqnn.engine.planning.steps import Parities
from hqnn.engine.sampling import draw

_DISTRIBUTION_BYTES = 2**26  # sampled at a time
_MOST_WIRES_UNSPLIT = 10  # below this, splitting into independent parts costs more calls than it saves
_LANES = 8


def _state_bytes(planned: StatevectorPlan) -> int:
    """Every state, the adjoint of the largest, and the outputs or phases beside them."""
    states = sum(1 << step.bits for step in planned.steps if isinstance(step, Parities))
    return CACHE_LINE * (states + (2 << planned.bits))


def _fitting(circuit: Circuit) -> StatevectorPlan:
    planned = plan_statevector(circuit)
    require_memory(_state_bytes(planned), planned.bits)
    return planned


def _cost(plans: list[StatevectorPlan], share: float) -> Cost:
    seconds = share * sum(plan.cycles for plan in plans) / CYCLES_PER_SECOND / _LANES
    largest = max(map(_state_bytes, plans))
    return Cost(seconds, largest + min(64 * largest, KEPT_BYTES + _DISTRIBUTION_BYTES))


class _Part:
    """Outputs whose shots are independent of all others. Its plan ends with their wires' distribution."""

    def __init__(self, circuit: Circuit, columns: slice | list[int]) -> None:
        self.circuit, self.columns = circuit, columns
        require_memory(CACHE_LINE << len(circuit.measured), len(circuit.measured))
        self.plan = _fitting(replace(circuit, marginals=(*circuit.marginals, circuit.measured)))
        self.simulate = Simulator(self.plan)


class StatevectorProgram(Program):
    def __init__(self, circuit: Circuit, tensors: bool) -> None:
        self.circuit, self._tensors = circuit, tensors
        self.exact_plan = _fitting(circuit)
        self._simulate = Simulator(self.exact_plan)
        self._on_device: dict[torch.device, Program] = {}
        self._has_drawn = False

    def cost(self, shots: bool) -> Cost:
        if not shots:
            return _cost([self.exact_plan], 1)
        exact = _cost([self.exact_plan], 1 - FORWARD_SHARE * self.reuses_states)
        return self.sampling_cost(0).then(exact)

    def sampling_cost(self, shots: int) -> Cost:
        """Of the distributions, which is the same for any number of shots."""
        return _cost([part.plan for part in self.parts], FORWARD_SHARE)

    def facts(self) -> dict[str, Any]:
        plans = [part.plan for part in self.parts] if self._has_drawn else [self.exact_plan]
        return {"simulation": "statevector", "simulation_width": max(plan.bits for plan in plans)}

    @cached_property
    def parts(self) -> list[_Part]:
        circuit = self.circuit
        groups = independent_columns(circuit) if circuit.n_wires > _MOST_WIRES_UNSPLIT else []
        if len(groups) < 2:
            return [_Part(circuit, slice(None))]
        return [
            _Part(
                replace(
                    circuit,
                    parities=tuple(wires for wires, _, is_marginal in group if not is_marginal),
                    marginals=tuple(wires for wires, _, is_marginal in group if is_marginal),
                ),
                [
                    c
                    for wires, first, is_marginal in group
                    for c in range(first, first + (2 ** len(wires)) ** is_marginal)
                ],
            )
            for group in groups
        ]

    @cached_property
    def reuses_states(self) -> bool:
        """Whether going back from the sampled states beats simulating the light cones afresh."""
        return (
            len(self.parts) == 1 and (1 - FORWARD_SHARE) * self.parts[0].plan.cycles < self.exact_plan.cycles
        )

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        if self._tensors or not parameters.batched.is_cpu:
            device = parameters.batched.device
            if device not in self._on_device:
                self._on_device[device] = TensorProgram(self.circuit, device)
            return self._on_device[device].run(parameters, shots, differentiable)
        batch, self._has_drawn = _Batch(parameters, differentiable), shots is not None
        if shots is None:
            simulation = self._simulate(batch.arrays)
            values = torch.from_numpy(batch.distinct.for_all(simulation.forward(keep=differentiable)))
            return Run(values, lambda upstream: batch.gradients(simulation, upstream))

        kept: list[Simulation] = []
        # Training tries for one chunk, whose states it can keep; the allocator reuses smaller ones.
        chunk_bytes = _DISTRIBUTION_BYTES if differentiable else _DISTRIBUTION_BYTES // 4

        def distributions(part: _Part) -> Iterator[np.ndarray]:
            chunks = batch.chunks(chunk_bytes >> len(part.circuit.measured))
            for arrays in chunks:
                simulation = part.simulate(arrays)
                if differentiable and len(chunks) == 1 and self.reuses_states:
                    kept.append(simulation)
                yield simulation.forward(keep=bool(kept))

        runs = []
        for part in self.parts:
            draws = draw(distributions(part), batch.distinct.which, 2 ** len(part.circuit.measured), *shots)
            runs.append(sampled_run(draws, part.circuit, parameters.batched))
        values = parameters.batched.new_empty(len(parameters.batched), self.circuit.n_outputs)
        for part, run in zip(self.parts, runs, strict=True):
            values[:, part.columns] = run.values

        def variance(upstream: Tensor) -> Tensor:
            pairs = zip(self.parts, runs, strict=True)
            return torch.stack(
                [run.variance(upstream[:, part.columns]) for part, run in pairs if run.variance]
            ).sum(0)

        def pullback(upstream: Tensor) -> Parameters:
            return batch.gradients(kept[0] if kept else self._simulate(batch.arrays), upstream)

        return Run(values, pullback, variance)


class _Batch:
    """Parameters as arrays, with equal inputs taken once unless each needs a gradient of its own."""

    def __init__(self, parameters: Parameters, differentiable: bool) -> None:
        shared, batched = as_array(parameters.shared), as_array(parameters.batched)
        self._for_batched = differentiable and parameters.batched.requires_grad
        self._for_amplitudes = False
        self.distinct = Distinct(batched, merge=parameters.amplitudes is None and not self._for_batched)
        amplitudes = self.distinct.rows[:, :0]
        if parameters.amplitudes is not None:
            amplitudes = as_array(parameters.amplitudes).view(shared.dtype)
            self._for_amplitudes = differentiable and parameters.amplitudes.requires_grad
        self.arrays = Arrays(shared, self.distinct.rows, amplitudes)

    def chunks(self, size: int) -> list[Arrays]:
        """`size` is in bytes for one number per input."""
        shared, batched, amplitudes = self.arrays
        rows = max(size // shared.itemsize, 2 * _LANES)
        return [
            Arrays(shared, batched[at : at + rows], amplitudes[at : at + rows])
            for at in range(0, len(batched), rows)
        ]

    def gradients(self, simulation: Simulation, upstream: Tensor) -> Parameters:
        weights = self.distinct.summed(as_array(upstream))
        shared, batched, amplitudes = map(
            torch.from_numpy, simulation.backward(weights, self._for_batched, self._for_amplitudes)
        )
        return Parameters(
            shared, batched, amplitudes.view(amplitudes.dtype.to_complex()) if self._for_amplitudes else None
        )
