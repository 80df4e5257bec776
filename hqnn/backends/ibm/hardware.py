"""IBM hardware. Every job passes through the ledger, which holds the budget and outlives interruptions."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from hqnn.backends.extrapolation import richardson_weights
from hqnn.backends.ibm.batch import Batch
from hqnn.backends.ibm.calibration import Qubit, load_snapshot
from hqnn.backends.ibm.ledger import Ledger, Payer
from hqnn.backends.ibm.placement import check_fit
from hqnn.backends.ibm.readout import response
from hqnn.backends.ibm.reuse import Buyer
from hqnn.backends.ibm.usage import is_rehearsal, snapshot_of
from hqnn.backends.interface import Backend, Cost, Program, Run, Shots
from hqnn.backends.preparation import needs_phases, preparation_angles
from hqnn.backends.readings import Bitstrings, ShotReader
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.errors import UnsupportedCircuitError, UserError

_MOST_WIRES_IN_A_DISTRIBUTION = 30


class HardwareBackend(Backend):
    is_simulator = False

    def __init__(self, config: BackendConfig, ledger: Ledger, payer: Payer) -> None:
        if is_rehearsal(config.name):
            load_snapshot(config.name.removeprefix("fake_"))  # refuses an unknown name
        self.name, self.config, self._buyer = config.name, config, Buyer(ledger, payer)

    def _check(self, circuit: Circuit) -> None:
        """Refuse what can be refused without asking IBM. Which qubits work today, only IBM knows."""
        snapshot = snapshot_of(self.name)
        if snapshot and is_rehearsal(self.name):
            check_fit(circuit, snapshot, self.config)
        elif snapshot and circuit.n_wires > (size := snapshot.n_qubits):
            raise UnsupportedCircuitError(
                f"The circuit needs {circuit.n_wires} qubits, and {self.name} has {size}."
            )
        if (widest := max(map(len, circuit.marginals), default=0)) > _MOST_WIRES_IN_A_DISTRIBUTION:
            raise UnsupportedCircuitError(
                f"The probabilities of {widest} wires are 2^{widest} outputs, and one distribution may span "
                f"{_MOST_WIRES_IN_A_DISTRIBUTION} wires. Measure expectations, or fewer wires at a time."
            )

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        """Of this machine's time and memory, that is: the device's is the budget's matter."""
        self._check(circuit)
        return Cost(0.0, 0)

    def prepare(self, circuit: Circuit) -> HardwareProgram:
        """IBM is first contacted when the program runs."""
        self._check(circuit)
        return HardwareProgram(circuit, self.config, self._buyer)


class HardwareProgram(Program):
    def __init__(self, circuit: Circuit, config: BackendConfig, buyer: Buyer) -> None:
        self._circuit, self._config, self._buyer = circuit, config, buyer
        self._facts: dict[str, Any] = {}
        self.executions_per_input = len(config.folds)

    def batch(self, parameters: Parameters, shots: Shots | None) -> Batch:
        if shots is None:
            raise UserError(f"backend={self._config.name} cannot run shots=exact; give a number of shots.")
        phases, angles = needs_phases(parameters), self._circuit.angles.evaluate(parameters)
        if parameters.amplitudes is not None:
            angles = torch.cat([angles, preparation_angles(parameters.amplitudes, phases).to(angles)], dim=1)
        if not angles.isfinite().all():
            raise UserError("A gate angle is NaN or infinite, so nothing was submitted.")
        return Batch(
            self._circuit, phases, angles.double().numpy(force=True), shots, self._config, self._buyer
        )

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        values = [np.empty((0, self._circuit.n_outputs))]
        for job, outcomes in self.batch(parameters, shots).collected():
            read = [response(Qubit(*qubit)) for qubit in job.read_from]
            reader = ShotReader(self._circuit, read if self._config.mitigate_readout else None)
            values.append(reader.means(_by_wire(outcomes, len(read))))
            self._facts = job.facts
        folds = self._config.folds
        by_fold = np.stack(np.split(np.concatenate(values), len(folds)))
        return Run(parameters.batched.new_tensor(np.tensordot(richardson_weights(folds), by_fold, 1)))

    def facts(self) -> dict[str, Any]:
        return dict(self._facts)


def _by_wire(outcomes: np.ndarray, n_measured: int) -> Bitstrings:
    """One execution at a time, since unpacked bits take eight times the room."""
    bits = (np.unpackbits(shots, axis=1)[:, -n_measured:].T for shots in outcomes)
    return Bitstrings(np.stack([np.packbits(each, 1, bitorder="little") for each in bits]), outcomes.shape[1])
