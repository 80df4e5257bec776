"""All contact with qiskit-ibm-runtime."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np
from qiskit import QuantumCircuit
from qiskit_ibm_runtime import QiskitRuntimeService, Sampler, fake_provider
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.exceptions import IBMInputValueError, IBMNotAuthorizedError, RuntimeJobNotFound
from qiskit_ibm_runtime.fake_provider.local_runtime_job import LocalRuntimeJob

from hqnn.backends.ibm.calibration import Calibration, load_snapshot
from hqnn.backends.ibm.ledger import Job
from hqnn.backends.ibm.transpiling import REGISTER
from hqnn.backends.ibm.usage import is_rehearsal
from hqnn.errors import UnsupportedCircuitError, UserError

PAUSES = (0.5, 1, 2, 4, 8, 15)  # seconds between tries, on top of the client's own retries
POLL_SECONDS = 1.0
_GONE = (404, 410)
_T = TypeVar("_T")


class RefusedError(UserError):
    """A submission certainly made no job."""


class JobFailedError(UserError):
    """A job will never give results."""


class NotFoundError(UserError):
    """A job or its results have expired or were deleted, or they belong to another account."""


class Device:
    """One device of the user's saved account, or with no service a snapshot in the runtime's local mode."""

    def __init__(self, name: str, service: Any | None) -> None:
        self.name, self._service = name, service
        self._handles: dict[str, Any] = {}
        ask = partial(self._ask, f"backend.name={name}: cannot use this device")
        self._backend = _local_backend(name) if service is None else ask(lambda: service.backend(name))
        documents = ask(
            lambda: (self._backend.configuration().to_dict(), self._backend.properties().to_dict())
        )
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

    def submit(self, circuit: QuantumCircuit, angles: np.ndarray, job: Job) -> str:
        """One job, in job mode, that runs `circuit` for each row of `angles`. Returns its id."""
        values = angles[:, [parameter.index for parameter in circuit.parameters]]
        # With no parameter left, the runtime runs the circuit once, whatever the number of rows.
        pub, shots = ((circuit, values), job.shots) if values.size else ((circuit,), job.shots * len(values))
        options = {"max_execution_time": job.limit, "environment": {"job_tags": ["hqnn", job.tag]}}
        try:
            handle = Sampler(mode=self._backend, options=options).run([pub], shots=shots)
        except Exception as error:
            kind = RefusedError if self._service is None or _is_refusal(error) else UserError
            raise kind(self._without_token(f"Could not submit a job to {self.name}: {error}")) from None
        self._handles[handle.job_id()] = handle
        return handle.job_id()

    def tagged(self, tag: str, pauses: Sequence[float] = ()) -> list[str]:
        """The ids of the jobs that arrived with this tag."""
        if self._service is None:
            return []
        search = partial(self._service.jobs, job_tags=[tag], limit=10)
        return [job.job_id() for job in self._ask(f"Could not look for the job tagged {tag}", search, pauses)]

    def cancel(self, job_id: str) -> None:
        self._ask(f"Could not cancel job {job_id}", lambda: self._handle(job_id).cancel())

    def has_ended(self, job_id: str, pauses: Sequence[float] = ()) -> bool:
        return self._ask(_stays(job_id), lambda: self._handle(job_id).in_final_state(), pauses)

    def wait(self, job_id: str) -> None:
        if isinstance(handle := self._handles.get(job_id), LocalRuntimeJob):
            handle.wait_for_final_state()
        while not self.has_ended(job_id, PAUSES):
            time.sleep(POLL_SECONDS)

    def charge(self, job: Job) -> tuple[float, bool]:
        """The seconds that IBM has charged for a job that has ended, and whether that is final."""

        def read() -> tuple[float, bool]:
            handle = self._handle(str(job.id))
            if isinstance(handle, LocalRuntimeJob):  # a rehearsal spends the budget as planned
                return job.estimate, True
            usage = handle.metrics()["usage"]  # `handle.usage()` gives 0 for both "nothing" and "not yet"
            seconds = usage.get("qpu_charge_time_seconds")
            is_known = seconds is not None or not handle.done()
            return float(seconds or 0), is_known and usage.get("status", "pending") != "pending"

        return self._ask(f"Could not read the charge of job {job.id}", read)

    def outcomes(self, job: Job) -> np.ndarray:
        """(executions, shots, bytes) of big-endian numbers, of a job that has ended."""
        job_id = str(job.id)

        def read() -> np.ndarray:
            handle = self._handle(job_id)
            if not handle.done():
                reason = "it was cancelled" if handle.status() == "CANCELLED" else handle.error_message()
                raise JobFailedError(
                    self._without_token(f"Job {job_id} on {self.name} failed: {reason or 'no reason given'}")
                )
            if (result := handle.result()) is None:
                raise ValueError(
                    "IBM's reply was empty. If it stays so, delete the job at IBM to have it bought anew"
                )
            return result[0].data[REGISTER].array

        outcomes = self._ask(_stays(job_id), read, PAUSES)
        if (found := outcomes[..., 0].size) != (due := job.executions * job.shots):
            raise JobFailedError(f"Job {job_id} on {self.name} returned {found:,} shots of {due:,}")
        return outcomes.reshape(job.executions, job.shots, -1)

    def forget(self, job_id: str) -> None:
        self._handles.pop(job_id, None)

    def _handle(self, job_id: str) -> Any:
        if job_id not in self._handles:
            if self._service is None:  # local jobs end with their process
                raise RuntimeJobNotFound
            self._handles[job_id] = self._service.job(job_id)
        return self._handles[job_id]

    def _ask(self, what: str, question: Callable[[], _T], pauses: Sequence[float] = ()) -> _T:
        """Ask again after each of `pauses`. A bad reply can raise anything from inside the client."""
        remaining = iter(pauses)
        while True:
            try:
                return question()
            except UserError:
                raise
            except Exception as error:
                if self._service is None or (pause := next(remaining, None)) is None:
                    is_gone = isinstance(error, RuntimeJobNotFound) or _status(error) in _GONE
                    kind = NotFoundError if is_gone else UserError
                    raise kind(self._without_token(f"{what}: {error}")) from None
            time.sleep(pause)

    def _without_token(self, message: str) -> str:
        """The service's messages end up in logs and in trial records."""
        token = self._service and (self._service.active_account() or {}).get("token")
        return message.replace(token, "<token>") if token else message


def _stays(job_id: str) -> str:
    return f"Could not collect job {job_id}, which is kept; run the same command again to retry"


def _is_refusal(error: Exception) -> bool:
    """After a timeout or a server's error, the job may exist all the same."""
    status = _status(error)
    return isinstance(error, IBMInputValueError | IBMNotAuthorizedError) or (
        status // 100 == 4 and status != 408
    )


def _status(error: Exception) -> int:
    """The HTTP status behind one of the client's errors, or -1."""
    causes = error, error.__context__
    return next((cause.status_code for cause in causes if isinstance(cause, RequestsApiError)), -1)


@cache
def connect(name: str, account: str | None) -> Device:
    return Device(name, None if is_rehearsal(name) else _sign_in(account))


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
