"""Noisy simulation of a calibration snapshot: transpile once, then replay batches on a density matrix."""

from __future__ import annotations

from functools import cache, lru_cache, reduce
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy.linalg import hadamard
from torch import Tensor

from hqnn.backends.ibm.calibration import load_snapshot
from hqnn.backends.ibm.placement import check_fit, place
from hqnn.backends.ibm.preparation import as_gates, needs_phases, nudged_zeros, preparation_angles
from hqnn.backends.ibm.readout import ShotReader
from hqnn.backends.interface import Backend, Cost, Program, Run, Shots, as_array
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Angle, AngleMap, Circuit, Parameters, Terms, squared_norms
from hqnn.engine.density import PASSES_PER_GRADIENT, SECONDS_PER_ENTRY, DensitySimulator, warm_up
from hqnn.engine.density.plan import TAPE_ENTRIES, DensityPlan, plan_density
from hqnn.engine.kernels.distinct import Distinct
from hqnn.engine.lanes import VECTOR_BYTES
from hqnn.engine.sampling import Draws, draw
from hqnn.errors import UnsupportedCircuitError

if TYPE_CHECKING:
    from hqnn.backends.ibm.transpiling import Transpiled

MOST_QUBITS = 10  # each one more takes four times the time and memory
_ENTRIES_PER_GATE = 6  # states for each two-qubit gate of the source: routing doubles it, to 3 steps each


class NoisyBackend(Backend):
    def __init__(self, config: BackendConfig) -> None:
        load_snapshot(config.name)  # refuses an unknown name
        self.name, self.config = config.name, config

    def _check(self, circuit: Circuit) -> None:
        """Refuse a circuit that is too large, without transpiling it."""
        check_fit(circuit, load_snapshot(self.name), self.config)
        if circuit.n_wires > MOST_QUBITS:
            raise UnsupportedCircuitError(
                f"The circuit needs {circuit.n_wires} qubits, and noisy simulation (backend={self.name}) "
                f"takes at most {MOST_QUBITS}."
            )

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        """Roughly, for the outputs and their gradient, without transpiling."""
        self._check(circuit)
        size = 4**circuit.n_wires
        couplings = sum(len(gate.wires) - 1 for gate in as_gates(circuit, False).gates)
        work = size * (1 + _ENTRIES_PER_GATE * couplings)
        seconds = work * (1 + PASSES_PER_GRADIENT) * SECONDS_PER_ENTRY
        return Cost(seconds, (2 * size + min(work, TAPE_ENTRIES)) * VECTOR_BYTES)

    def prepare(self, circuit: Circuit) -> NoisyProgram:
        self._check(circuit)
        warm_up()
        return NoisyProgram(circuit, self.config)

    def identity(self) -> dict[str, Any]:
        return {"calibration": load_snapshot(self.name).fingerprint, "transpiler": _qiskit_version()}


class NoisyProgram(Program):
    def __init__(self, circuit: Circuit, config: BackendConfig) -> None:
        self._circuit, self._config = circuit, config
        self._latest = _Placed(circuit, False, config)
        self._placed = {False: self._latest}

    @property
    def transpiled(self) -> Transpiled:
        return self._latest.transpiled

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        phases = needs_phases(parameters)
        self._latest = self._placed_with(phases)
        run = self._latest.run(parameters, shots, differentiable)
        if parameters.amplitudes is None or not (differentiable and parameters.amplitudes.requires_grad):
            return run

        def pullback(upstream: Tensor) -> Parameters:
            assert run.pullback is not None
            gradients = self._placed_with(phases).past_zeros(run.pullback(upstream), parameters, upstream)
            if self._circuit.has_complex_state and not phases:
                # These amplitudes happen to be real, and the gates that prepare them cannot turn a phase.
                placed = self._placed_with(True)
                turned = placed.past_zeros(placed.gradients(parameters, upstream), parameters, upstream)
                assert gradients.amplitudes is not None and turned.amplitudes is not None
                gradients.amplitudes.imag = turned.amplitudes.imag
            return gradients

        return run._replace(pullback=pullback)

    def _placed_with(self, phases: bool) -> _Placed:
        if phases not in self._placed:
            self._placed[phases] = _Placed(self._circuit, phases, self._config)
        return self._placed[phases]

    def facts(self) -> dict[str, Any]:
        return dict(self.transpiled.facts)


class _Placed:
    """A transpiled circuit, with maps from parameters to its rotations and from its parities to outputs."""

    def __init__(self, circuit: Circuit, phases: bool, config: BackendConfig) -> None:
        calibration = load_snapshot(config.name)
        self.transpiled = place(circuit, phases, calibration, config)
        if len(self.transpiled.qubits) > MOST_QUBITS:
            raise UnsupportedCircuitError(
                f"backend.physical_qubits={list(self.transpiled.layout)}: routing between them brings in "
                f"{len(self.transpiled.qubits)} qubits, and noisy simulation takes at most {MOST_QUBITS}. "
                "Choose neighbouring qubits."
            )
        self._phases, self._n_batched = phases, circuit.n_batched
        self._plan, rotations = _noisy_plan(self.transpiled, config.noise)
        self._rotations = _angle_map(circuit, as_gates(circuit, phases).n_batched, rotations)
        read = [calibration.qubits[qubit] for qubit in self.transpiled.read_from]
        self._reader = ShotReader(circuit, read if config.mitigate_readout else None, config.noise)
        size = 2 ** len(read)
        self._to_probabilities = hadamard(size) / size
        each_outcome = Draws(np.arange(size, dtype=np.int32)[:, None], np.ones((1, 1)))
        self._to_outputs = self._to_probabilities @ self._reader.means(each_outcome)

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        shared, like, amplitudes = parameters
        simulator = _simulator(self._plan, like.dtype == torch.float64)
        batched, prepared, norms = like, None, like.new_ones(1, 1)
        if amplitudes is not None:
            amplitudes = amplitudes.detach().requires_grad_(differentiable and amplitudes.requires_grad)
            with torch.enable_grad():
                prepared = preparation_angles(amplitudes, self._phases)
            batched = torch.cat([like, prepared.to(like)], dim=1)
            norms = squared_norms(amplitudes.detach()).to(like)  # the gates prepare a state of norm 1
        by_input = differentiable and (
            like.requires_grad or bool(amplitudes is not None and amplitudes.requires_grad)
        )
        distinct = Distinct(as_array(batched), merge=not by_input)
        angles = self._rotations.evaluate(Parameters(shared, like.new_tensor(distinct.rows))).numpy(
            force=True
        )
        parities = simulator.parities(angles)

        def of_unit_states() -> Tensor:
            return like.new_tensor(distinct.for_all(parities @ self._to_outputs))

        def pullback(upstream: Tensor) -> Parameters:
            weights = distinct.summed(as_array((upstream * norms).double()))
            slopes = simulator.slopes(angles, weights @ self._to_outputs.T)
            of_shared, of_batched, _ = self._rotations.pull_back(like.new_tensor(slopes))
            of_amplitudes = None
            if prepared is not None and amplitudes is not None and amplitudes.requires_grad:
                of_prepared = of_batched[:, self._n_batched :].to(prepared)
                (of_amplitudes,) = torch.autograd.grad(prepared, amplitudes, of_prepared, retain_graph=True)
                of_amplitudes += 2 * (upstream * of_unit_states()).sum(1, keepdim=True) * amplitudes.detach()
            return Parameters(of_shared, of_batched[:, : self._n_batched], of_amplitudes)

        if shots is None:
            return Run(of_unit_states() * norms, pullback)
        draws = draw([(parities @ self._to_probabilities).clip(0)], distinct.which, parities.shape[1], *shots)
        return Run(
            like.new_tensor(self._reader.means(draws)),
            pullback,
            lambda upstream: like.new_tensor(self._reader.variance(draws, upstream.numpy(force=True))),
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


@lru_cache(maxsize=256)
def _noisy_plan(transpiled: Transpiled, multiplier: float) -> tuple[DensityPlan, list[Terms]]:
    from hqnn.backends.ibm.noise import with_noise

    operations, angles = with_noise(transpiled, multiplier)
    plan = plan_density(operations, transpiled.read_from)
    return plan, [angles[index] for index in plan.angles]


@lru_cache(maxsize=256)
def _simulator(plan: DensityPlan, double: bool) -> DensitySimulator:
    return DensitySimulator(plan, np.dtype(np.float64 if double else np.float32))


def _angle_map(circuit: Circuit, n_free: int, rotations: list[Terms]) -> AngleMap:
    """From a circuit's parameters, with the preparation's angles after the batched ones, to RZ angles."""
    free = [gate.angle for gate in circuit.gates if not gate.angle.is_constant]
    n_batched = circuit.n_batched + n_free - len(free)
    free += [Angle(batched=((column, 1.0),)) for column in range(circuit.n_batched, n_batched)]
    angles = [
        reduce(Angle.plus, (free[index].times(factor) for index, factor in terms)) for terms in rotations
    ]
    return AngleMap.of(angles, circuit.n_shared, n_batched)


@cache
def _qiskit_version() -> str:
    return version("qiskit")
