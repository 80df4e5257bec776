"""Noisy simulation of a calibration snapshot: the transpiled circuit, with the device's noise."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from hqnn.backends.ibm.calibration import load_snapshot
from hqnn.backends.ibm.placement import check_fit, place_gates, width_advice
from hqnn.backends.interface import Backend, Cost
from hqnn.backends.lowering import NoisyCircuit
from hqnn.backends.mixed import MixedProgram, estimate_mixed
from hqnn.backends.overrotation import Overrotation
from hqnn.backends.simulated_noise import SimulatedNoise, T
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit

if TYPE_CHECKING:
    from hqnn.backends.ibm.transpiling import Transpiled

_MOST_WIRES_UNCHECKED = 10
_ROUTING = 2.0  # about how much it adds to the gates


class NoisyBackend(SimulatedNoise):
    """Estimates transpile only a circuit that its routing could make too wide."""

    def __init__(self, config: BackendConfig) -> None:
        load_snapshot(config.name)  # refuses an unknown name
        super().__init__(config)

    def folded(self, circuit: Circuit, times: int) -> NoisyProgram:
        return NoisyProgram(circuit, self.config, times)

    def of_each_fold(self, circuit: Circuit, ask: Callable[[MixedProgram], T]) -> list[T]:
        calibration = load_snapshot(self.name)
        check_fit(circuit, calibration, self.config)
        with width_advice(circuit, calibration, self.config):
            return super().of_each_fold(circuit, ask)

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        if self._may_be_wide(circuit):
            return super().estimate(circuit, shots)
        check_fit(circuit, load_snapshot(self.name), self.config)
        return estimate_mixed(circuit, shots, _ROUTING * sum(self.config.folds))

    def estimate_outputs(self, circuit: Circuit, shots: int | None) -> Cost:
        if self._may_be_wide(circuit):
            return super().estimate_outputs(circuit, shots)
        return Backend.estimate_outputs(self, circuit, shots)

    def require_pullback(self, circuit: Circuit) -> None:
        if self._may_be_wide(circuit):
            super().require_pullback(circuit)

    def _may_be_wide(self, circuit: Circuit) -> bool:
        return circuit.n_wires > _MOST_WIRES_UNCHECKED or self.config.physical_qubits is not None

    def identity(self) -> dict[str, Any]:
        calibration = load_snapshot(self.name)
        crosstalk = {"static_zz": sorted(calibration.static_zz.items())} if self.config.crosstalk else {}
        return {"calibration": calibration.fingerprint, "transpiler": _qiskit_version()} | crosstalk


class NoisyProgram(MixedProgram):
    """With each gate applied `times` times. `transpiled` and the facts are of the circuit before that."""

    def __init__(self, circuit: Circuit, config: BackendConfig, times: int) -> None:
        self._config, self._times = config, times
        super().__init__(circuit, self._with_noise, config.mitigate_readout)

    @property
    def transpiled(self) -> Transpiled:
        return self._placed(self.gates)

    def facts(self) -> dict[str, Any]:
        return self.transpiled.facts | super().facts()

    def _placed(self, gates: Circuit) -> Transpiled:
        return place_gates(gates, load_snapshot(self._config.name), self._config)

    def _with_noise(self, gates: Circuit) -> NoisyCircuit:
        from hqnn.backends.ibm.noise import with_noise
        from hqnn.backends.ibm.transpiling import folded

        config, transpiled = self._config, folded(self._placed(gates), self._times)
        return with_noise(transpiled, config.noise, config.crosstalk, Overrotation.of(config))


@cache
def _qiskit_version() -> str:
    return version("qiskit")
