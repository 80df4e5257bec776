"""The default backend. It gives each circuit to the exact method that is quickest for it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from hqnn.backends.interface import Backend, Cost, Program, Run, Shots
from hqnn.backends.loaded import MOST_LOADED_WIRES, LoadedProgram
from hqnn.backends.memory import NARROWING, most_statevector_qubits
from hqnn.backends.mixed import USUAL_SHOTS, MixedProgram
from hqnn.backends.statevector import StatevectorProgram
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.engine.kernels.distinct import Distinct
from hqnn.engine.planning.rewrite import light_cone, merged
from hqnn.errors import UnsupportedCircuitError

_MOST_WIRES_OF_NARROW = 12
_MOST_PREPARED_BY_GATES = 9  # the other methods prepare amplitudes by two gates for each
_QUICK_SECONDS = 2e-5  # for one input; planning another method would not pay
_MARGIN = 1.5  # by which another method must promise to beat the statevector


@dataclass
class NativeBackend(Backend):
    """With `tensors`, the tensor executor runs on the CPU too, as it always does on other devices."""

    tensors: bool = False
    name = "native"
    runs_channels = True

    def prepare(self, circuit: Circuit) -> LoadedProgram | MixedProgram | StatevectorProgram | _WideProgram:
        if circuit.channels:
            is_loaded = circuit.prepared and circuit.n_wires <= MOST_LOADED_WIRES
            return LoadedProgram(circuit) if is_loaded else MixedProgram(circuit)
        if circuit.n_wires <= _MOST_WIRES_OF_NARROW or len(circuit.prepared) > _MOST_PREPARED_BY_GATES:
            return StatevectorProgram(circuit, self.tensors)
        return _WideProgram(circuit, self.tensors)

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        return self.prepare(circuit).cost(shots)

    def require_pullback(self, circuit: Circuit) -> None:
        if isinstance(program := self.prepare(circuit), MixedProgram):
            program.methods.for_exact(is_for_gradient=True)
        else:
            program.cost(False)


def load_numba() -> None:
    """Numba fills its registries on the first call of any kernel. This makes that call."""
    Distinct(np.zeros((1, 1), np.float32))


def _may_fit(circuit: Circuit) -> bool:
    """Whether a few sample light cones are anywhere near small enough. Planning huge ones takes long."""
    most = 2 * most_statevector_qubits()
    if circuit.n_wires <= most or not circuit.measured:
        return True
    gates = merged(circuit.gates)
    outputs = [*circuit.parities, *((wire,) for marginal in circuit.marginals for wire in marginal)]
    cones = (light_cone(gates, [outputs[index]]) for index in (0, len(outputs) // 2, -1))
    return all(len({wire for index in cone for wire in gates[index].wires}) <= most for cone in cones)


class _WideProgram(Program):
    """An ideal circuit whose light cones may be wider than the qubits that it keeps alive at once.

    Its shots and its exact outputs, which give the gradient, each take the better of the two.
    """

    def __init__(self, circuit: Circuit, tensors: bool) -> None:
        self._circuit, self._tensors = circuit, tensors
        self._chosen: dict[tuple[int | None, bool], MixedProgram | StatevectorProgram] = {}
        self._latest: Program | None = None
        self._cones: StatevectorProgram | None = None
        with suppress(UnsupportedCircuitError):
            self._cones = StatevectorProgram(circuit, tensors) if _may_fit(circuit) else None
        if self._cones is None and not (self._swept.methods.exact or self._swept.methods.sampled):
            raise self._refusal("")

    @cached_property
    def _swept(self) -> MixedProgram:
        gates = merged(self._circuit.gates)
        kept = light_cone(gates, zip(self._circuit.measured, strict=True))
        return MixedProgram(
            replace(self._circuit, gates=tuple(gates[index] for index in kept)), checked=False
        )

    def cost(self, shots: bool) -> Cost:
        first = self._best(USUAL_SHOTS if shots else None)
        if shots and (self._cones or self._swept.methods.exact) and first is not self._best(None):
            return first.sampling_cost(USUAL_SHOTS).then(self._best(None).cost(False))
        return first.cost(shots)

    def facts(self) -> dict[str, Any]:
        return self._latest.facts() if self._latest else {}

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        in_torch = self._tensors or not parameters.batched.is_cpu
        self._latest = program = self._best(shots.total if shots else None, in_torch)
        exact = self._best(None, in_torch) if differentiable else program
        if exact is program:
            return program.run(parameters, shots, differentiable)

        def pullback(upstream: Tensor) -> Parameters:
            own = exact.run(parameters, None, True).pullback
            assert own is not None
            return own(upstream)

        return program.run(parameters, shots, False)._replace(pullback=pullback)

    def _best(self, shots: int | None, in_torch: bool = False) -> MixedProgram | StatevectorProgram:
        """Only the statevector can stay on a GPU, so there it runs wherever it fits."""
        if (shots, in_torch) not in self._chosen:
            self._chosen[shots, in_torch] = self._choose(shots, in_torch)
        return self._chosen[shots, in_torch]

    def _choose(self, shots: int | None, in_torch: bool) -> MixedProgram | StatevectorProgram:
        def seconds_on(program: MixedProgram | StatevectorProgram | None) -> float:
            with suppress(UnsupportedCircuitError):
                if program:
                    return (program.sampling_cost(shots) if shots else program.cost(False)).seconds_per_input
            return np.inf

        # Torch draws from the distribution of all measured wires, even where they are independent.
        is_too_wide = in_torch and shots and len(self._circuit.measured) > most_statevector_qubits()
        seconds = seconds_on(None if is_too_wide else self._cones)
        if (
            seconds >= (np.inf if in_torch else _QUICK_SECONDS)
            and seconds_on(self._swept) * _MARGIN < seconds
        ):
            return self._swept
        if self._cones and seconds < np.inf:
            return self._cones
        if shots:
            raise self._refusal("It runs with shots=exact. ")
        raise self._refusal("It runs shot by shot, where it can train with gradient=spsa. ")

    def _refusal(self, remedy: str) -> UnsupportedCircuitError:
        return UnsupportedCircuitError(
            f"The circuit keeps {self._swept.methods.width} entangled qubits alive at once, and this "
            f"machine's memory holds a state of {most_statevector_qubits()}. {remedy}{NARROWING}"
        )
