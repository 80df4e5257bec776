"""IBM hardware. Every job passes through the ledger, which holds the budget and outlives interruptions."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from hqnn.backends.ibm.batch import Batch
from hqnn.backends.ibm.calibration import Qubit, load_snapshot, snapshot_folders
from hqnn.backends.ibm.ledger import Ledger
from hqnn.backends.ibm.placement import check_fit
from hqnn.backends.ibm.preparation import needs_phases, preparation_angles
from hqnn.backends.ibm.readout import Reader
from hqnn.backends.interface import Backend, Cost, Program, Run, Shots
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.engine.sampling import Draws
from hqnn.errors import UnsupportedCircuitError, UserError

_MOST_MEASURED_WIRES = 30  # outcomes are int32
_MOST_MITIGATED_WIRES = 10  # in one output, whose 2**wires frequencies are tallied


class HardwareBackend(Backend):
    is_simulator = False

    def __init__(self, config: BackendConfig, ledger: Ledger) -> None:
        if config.name.startswith("fake_"):
            load_snapshot(config.name.removeprefix("fake_"))  # refuses an unknown name
        self.name, self.config, self.ledger = config.name, config, ledger

    def _check(self, circuit: Circuit) -> None:
        """Refuse what can be refused without asking IBM. Which qubits work today, only IBM knows."""
        snapshot = self.name.partition("_")[2]
        if self.name.startswith("fake_"):
            check_fit(circuit, load_snapshot(snapshot), self.config)
        elif snapshot in snapshot_folders() and circuit.n_wires > (size := load_snapshot(snapshot).n_qubits):
            raise UnsupportedCircuitError(
                f"The circuit needs {circuit.n_wires} qubits, and {self.name} has {size}."
            )
        if len(circuit.measured) > _MOST_MEASURED_WIRES:
            raise UnsupportedCircuitError(
                f"The circuit measures {len(circuit.measured)} wires; at most {_MOST_MEASURED_WIRES} can be."
            )
        widest = max(map(len, circuit.parities + circuit.marginals))
        if self.config.mitigate_readout and widest > _MOST_MITIGATED_WIRES:
            raise UnsupportedCircuitError(
                f"backend.mitigate_readout=true corrects outputs of at most {_MOST_MITIGATED_WIRES} wires, "
                f"and one has {widest}."
            )

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        """Of this machine's time and memory, that is: the device's is the budget's matter."""
        self._check(circuit)
        return Cost(0.0, 0)

    def prepare(self, circuit: Circuit) -> HardwareProgram:
        """IBM is first contacted when the program runs."""
        self._check(circuit)
        return HardwareProgram(circuit, self.config, self.ledger)


class HardwareProgram(Program):
    def __init__(self, circuit: Circuit, config: BackendConfig, ledger: Ledger) -> None:
        self._circuit, self._config, self._ledger = circuit, config, ledger
        self._facts: dict[str, Any] = {}

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        if shots is None:
            raise UserError(f"backend={self._config.name} cannot run shots=exact; give a number of shots.")
        phases, angles = needs_phases(parameters), self._circuit.angles.evaluate(parameters)
        if parameters.amplitudes is not None:
            angles = torch.cat([angles, preparation_angles(parameters.amplitudes, phases).to(angles)], dim=1)
        if not angles.isfinite().all():
            raise UserError("A gate angle is NaN or infinite, so nothing was submitted.")
        batch = Batch(
            self._circuit, phases, angles.double().numpy(force=True), shots, self._config, self._ledger
        )
        values = [np.empty((0, self._circuit.n_outputs))]
        for job in batch.collected():
            read = [Qubit(*qubit) for qubit in job.read_from] if self._config.mitigate_readout else None
            draws = Draws(self._ledger.outcomes(job), np.ones((1, job.shots)))
            values.append(Reader(self._circuit, read).means(draws))
            self._facts = job.facts
        return Run(parameters.batched.new_tensor(np.concatenate(values)))

    def facts(self) -> dict[str, Any]:
        return dict(self._facts)
