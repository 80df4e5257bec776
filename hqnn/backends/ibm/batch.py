"""Submitting a batch to hardware and collecting it, so that no interruption makes anyone pay twice."""

from __future__ import annotations

import hashlib
import logging
from typing import TYPE_CHECKING

import numpy as np

from hqnn.backends.ibm.ledger import Job, Ledger
from hqnn.backends.ibm.placement import check_fit, place
from hqnn.backends.ibm.preparation import as_gates
from hqnn.backends.ibm.readout import Reader
from hqnn.backends.ibm.usage import batch_usage, executions_per_job
from hqnn.backends.interface import Shots
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit

if TYPE_CHECKING:
    from hqnn.backends.ibm.runtime import Device

_log = logging.getLogger("hqnn")


class Batch:
    """One circuit at many angles, as the fewest jobs that hold it.

    Jobs are named by what they run and by a number from the seeded shot generator. So a trial that is
    resumed asks for the very jobs that it had, while the same angles at another step get new shots.
    """

    def __init__(
        self,
        circuit: Circuit,
        phases: bool,
        angles: np.ndarray,
        shots: Shots,
        config: BackendConfig,
        ledger: Ledger,
    ) -> None:
        self._circuit, self._phases, self._config, self._ledger = circuit, phases, config, ledger
        self._shots, self._draw = shots.total, f"{shots.rng.integers(2**48):012x}"
        step = executions_per_job(shots.total)
        self._parts = [angles[start : start + step] for start in range(0, len(angles), step)]
        layout = config.name, config.physical_qubits, config.optimization_level, config.seed
        description = repr((as_gates(circuit, phases), layout, shots.total, angles.shape))
        self._content = hashlib.sha256(description.encode() + angles.tobytes()).hexdigest()[:20]

    def collected(self) -> list[Job]:
        with self._ledger.lock(self._content):
            known = {job.name: job for job in self._ledger.jobs(f"{self._content}-*")}
            names = self._names(known)
            if any(name not in known or known[name].state == "open" for name in names):
                self._run(names, known)
        return [known[name] for name in names]

    def _names(self, known: dict[str, Job]) -> list[str]:
        """An open job seen under the lock has lost its process. An unseeded rerun takes it over."""
        draws = {name.split("-")[1] for name in known}
        orphans = [name.split("-")[1] for name, job in known.items() if job.state == "open"]
        draw = orphans[0] if orphans and self._draw not in draws else self._draw
        return [f"{self._content}-{draw}-{part}" for part in range(len(self._parts))]

    def _run(self, names: list[str], jobs: dict[str, Job]) -> None:
        from hqnn.backends.ibm.runtime import JobFailedError, connect

        device = connect(self._config.name, self._config.account)
        for job in (jobs[name] for name in names if name in jobs and jobs[name].state == "open"):
            job.id = device.recover(job.id, job.tag)
        unsent = {
            name: part
            for name, part in zip(names, self._parts, strict=True)
            if name not in jobs or not jobs[name].id
        }
        if unsent:
            self._submit(device, unsent, jobs)
        for job in (jobs[name] for name in names if jobs[name].state == "open"):
            assert job.id is not None
            _log.info("Waiting for job %s on %s", job.id, job.device)
            try:
                outcomes, charged = device.collect(job.id)
            except JobFailedError:
                self._ledger.save_failure(job)
                raise
            job.seconds = charged or job.seconds
            self._ledger.save_outcomes(job, outcomes)

    def _submit(self, device: Device, parts: dict[str, np.ndarray], jobs: dict[str, Job]) -> None:
        calibration = device.calibration
        check_fit(self._circuit, calibration, self._config)
        transpiled = place(self._circuit, self._phases, calibration, self._config)
        circuit = transpiled.on_device()
        device.check(circuit)
        read = [calibration.qubits[qubit] for qubit in transpiled.read_from]
        Reader(
            self._circuit, read if self._config.mitigate_readout else None
        )  # refuses before, not after, paying
        for name, angles in parts.items():
            seconds = batch_usage(len(angles), self._shots, calibration.repetition_delay).seconds
            jobs[name] = Job(
                name,
                self._ledger.payer,
                device.name,
                len(angles),
                self._shots,
                seconds,
                transpiled.facts,
                [*map(list, read)],
            )
        self._ledger.reserve([jobs[name] for name in parts], self._config.budget_seconds)
        for name, angles in parts.items():
            jobs[name].id = device.submit(circuit, angles, self._shots, jobs[name].tag)
            self._ledger.save(jobs[name])
