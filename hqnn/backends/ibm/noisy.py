"""Noisy simulation of a calibration snapshot: transpile once, then replay batches on a density matrix."""

from __future__ import annotations

from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from hqnn.backends.ibm.calibration import load_snapshot
from hqnn.backends.ibm.placement import check_fit, place_gates
from hqnn.backends.interface import Backend, Cost
from hqnn.backends.mixed import MixedProgram, NoisyCircuit, estimate_mixed, warm_up
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit
from hqnn.errors import UnsupportedCircuitError

if TYPE_CHECKING:
    from hqnn.backends.ibm.transpiling import Transpiled

MOST_QUBITS = 10  # each one more takes four times the time and memory
_ROUTING = 2.0  # about how much it adds to the gates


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
        return estimate_mixed(circuit, shots, _ROUTING)

    def prepare(self, circuit: Circuit) -> NoisyProgram:
        self._check(circuit)
        warm_up()
        return NoisyProgram(circuit, self.config)

    def identity(self) -> dict[str, Any]:
        return {"calibration": load_snapshot(self.name).fingerprint, "transpiler": _qiskit_version()}


class NoisyProgram(MixedProgram):
    def __init__(self, circuit: Circuit, config: BackendConfig) -> None:
        self._config = config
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

        transpiled = self._placed(gates)
        if len(transpiled.qubits) > MOST_QUBITS:
            raise UnsupportedCircuitError(
                f"backend.physical_qubits={list(transpiled.layout)}: routing between them brings in "
                f"{len(transpiled.qubits)} qubits, and noisy simulation takes at most {MOST_QUBITS}. "
                "Choose neighbouring qubits."
            )
        return with_noise(transpiled, self._config.noise)


@cache
def _qiskit_version() -> str:
    return version("qiskit")
