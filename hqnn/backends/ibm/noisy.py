"""Noisy simulation of a calibration snapshot: the transpiled circuit, with the device's noise."""

from __future__ import annotations

from functools import cache, partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from hqnn.backends.extrapolation import extrapolated, total_cost
from hqnn.backends.ibm.calibration import load_snapshot
from hqnn.backends.ibm.placement import check_fit, place_gates, routing_advice
from hqnn.backends.interface import Backend, Cost, Program
from hqnn.backends.lowering import NoisyCircuit
from hqnn.backends.mixed import MixedProgram, estimate_mixed, warm_up
from hqnn.backends.overrotation import Overrotation
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit

if TYPE_CHECKING:
    from hqnn.backends.ibm.transpiling import Transpiled

_MOST_WIRES_UNCHECKED = 10
_ROUTING = 2.0  # about how much it adds to the gates


class NoisyBackend(Backend):
    def __init__(self, config: BackendConfig) -> None:
        load_snapshot(config.name)  # refuses an unknown name
        self.name, self.config = config.name, config

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        """A circuit is transpiled for this only where its routing may make it too wide."""
        config, calibration = self.config, load_snapshot(self.name)
        check_fit(circuit, calibration, config)
        if circuit.n_wires <= _MOST_WIRES_UNCHECKED and config.physical_qubits is None:
            return total_cost([estimate_mixed(circuit, shots, _ROUTING)] * len(config.folds))
        with routing_advice(circuit, calibration, config):
            return total_cost([NoisyProgram(circuit, config, times).cost(shots) for times in config.folds])

    def prepare(self, circuit: Circuit) -> Program:
        config, calibration = self.config, load_snapshot(self.name)
        check_fit(circuit, calibration, config)
        warm_up()
        with routing_advice(circuit, calibration, config):
            return extrapolated(config.folds, partial(NoisyProgram, circuit, config))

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
