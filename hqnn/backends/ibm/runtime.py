"""All contact with qiskit-ibm-runtime."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit_ibm_runtime import QiskitRuntimeService, Sampler, fake_provider
from qiskit_ibm_runtime.accounts import AccountNotFoundError

from hqnn.backends.ibm.calibration import Calibration, load_snapshot
from hqnn.backends.ibm.transpiling import REGISTER
from hqnn.errors import UnsupportedCircuitError, UserError


class JobFailedError(UserError):
    """The service reports that a job ended without results."""


class Device:
    """One device of the user's saved account, or with no service a snapshot in the runtime's local mode."""

    def __init__(self, name: str, service: Any | None) -> None:
        self.name, self._service = name, service
        self._submitted: dict[str, Any] = {}
        with self._reporting(f"backend.name={name}: cannot use this device"):
            self._backend = _local_backend(name) if service is None else service.backend(name)
            documents = self._backend.configuration().to_dict(), self._backend.properties().to_dict()
        self.calibration = Calibration.of(name, *documents)

    def check(self, circuit: QuantumCircuit) -> None:
        """Local mode does not check this, and the service only once the job has waited its turn."""
        for step in circuit:
            qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
            if not self._backend.target.instruction_supported(step.name, qubits):
                raise UnsupportedCircuitError(
                    f"{self.name} cannot run {step.name} on qubits {list(qubits)}; nothing was submitted. "
                    "Choose other backend.physical_qubits."
                )

    def submit(self, circuit: QuantumCircuit, angles: np.ndarray, shots: int, tag: str) -> str:
        """One job, in job mode, that runs `circuit` for each row of `angles`."""
        values = angles[:, [parameter.index for parameter in circuit.parameters]]
        with self._reporting(f"Could not submit a job to {self.name}"):
            sampler = Sampler(mode=self._backend, options={"environment": {"job_tags": ["hqnn", tag]}})
            job = sampler.run([(circuit, values)], shots=shots)
        self._submitted[job.job_id()] = job
        return job.job_id()

    def recover(self, job_id: str | None, tag: str) -> str | None:
        """The id of the job, if an interrupted run submitted it. Local jobs end with their process."""
        if self._service is None:
            return job_id if job_id in self._submitted else None
        if job_id is not None:
            return job_id
        with self._reporting(f"Could not look for the job tagged {tag}"):
            return next((job.job_id() for job in self._service.jobs(job_tags=[tag], limit=1)), None)

    def collect(self, job_id: str) -> tuple[np.ndarray, float]:
        """Wait for a job's outcomes, (executions, shots), and the seconds charged, 0 if not known."""
        with self._reporting(f"Could not collect job {job_id}; run the same command again to retry"):
            job = self._submitted.get(job_id) or self._service.job(job_id)  # type: ignore[union-attr]
            job.wait_for_final_state()
            if job.status() != "DONE":
                reason = "it was cancelled" if job.status() == "CANCELLED" else job.error_message()
                raise JobFailedError(
                    self._without_token(f"Job {job_id} on {self.name} failed: {reason or 'no reason given'}")
                )
            packed = job.result()[0].data[REGISTER].array  # big-endian bytes
            seconds = job.usage() or 0.0
        self._submitted.pop(job_id, None)
        return packed @ 256 ** np.arange(packed.shape[-1])[::-1], seconds

    @contextmanager
    def _reporting(self, what: str) -> Iterator[None]:
        try:
            yield
        except (QiskitError, OSError) as error:
            raise UserError(self._without_token(f"{what}: {error}")) from None

    def _without_token(self, message: str) -> str:
        """The service's messages end up in logs and in trial records."""
        token = self._service and (self._service.active_account() or {}).get("token")
        return message.replace(token, "<token>") if token else message


@cache
def connect(name: str, account: str | None) -> Device:
    return Device(name, None if name.startswith("fake_") else _sign_in(account))


def _sign_in(account: str | None) -> Any:
    try:
        return QiskitRuntimeService(name=account)
    except AccountNotFoundError:
        raise UserError(
            f"No saved IBM Quantum account{f' named {account!r}' if account else ''}. Save one with "
            "qiskit_ibm_runtime.QiskitRuntimeService.save_account(token=..., instance=...)."
        ) from None
    except Exception as error:  # its text may quote the credentials
        raise UserError(
            f"Could not sign in to IBM Quantum ({type(error).__name__}). To see why, run "
            f"qiskit_ibm_runtime.QiskitRuntimeService(name={account!r}) in Python."
        ) from None


def _local_backend(name: str) -> Any:
    snapshot = load_snapshot(name.removeprefix("fake_")).name.capitalize()
    if find_spec("qiskit_aer") is None:
        raise UserError(f"backend.name={name} rehearses on Qiskit Aer: pip install qiskit-aer")
    return (getattr(fake_provider, f"Fake{snapshot}V2", None) or getattr(fake_provider, f"Fake{snapshot}"))()
