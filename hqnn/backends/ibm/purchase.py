"""Submitting jobs and collecting them, so that no fault of the network or the service loses one."""

from __future__ import annotations

import sys
import time
import uuid
from contextlib import suppress
from dataclasses import replace

import numpy as np
from qiskit import QuantumCircuit

from hqnn.backends.ibm.budget import settle, trace, write_off
from hqnn.backends.ibm.ledger import Job, Ledger
from hqnn.backends.ibm.runtime import PAUSES, Device, JobFailedError, NotFoundError, RefusedError
from hqnn.backends.ibm.usage import is_rehearsal
from hqnn.errors import UserError

_ARRIVAL_SECONDS = 2.0  # for a job whose submission went unanswered to show in IBM's list


def submit(
    ledger: Ledger, device: Device, circuits: list[QuantumCircuit], angles: np.ndarray, jobs: list[Job]
) -> None:
    """Send reserved jobs, a circuit each. If one cannot be sent, the time of those after it is given back."""
    unsent = list(jobs)
    try:
        for circuit in circuits:
            ledger.save_angles(unsent[0], angles[unsent[0].rows])
            job = unsent.pop(0)
            ledger.update(job, id=_send(ledger, device, circuit, angles[job.rows], job))
            billing = f" It may use {job.limit} s, and Ctrl-C does not cancel it."
            _say(f"Submitted job {job.id} to {job.device}.{'' if is_rehearsal(job.device) else billing}")
            _cancel_copies(ledger, device, job)
    finally:
        for job in unsent:
            ledger.release(job)


def _send(ledger: Ledger, device: Device, circuit: QuantumCircuit, angles: np.ndarray, job: Job) -> str:
    try:
        return device.submit(circuit, angles, job)
    except RefusedError:
        ledger.release(job)
        raise
    except UserError:  # if it is not found now it stays booked, and the next purchase looks again
        time.sleep(_ARRIVAL_SECONDS)
        if ids := device.tagged(job.tag, PAUSES):
            return ids[0]
        raise


def _cancel_copies(ledger: Ledger, device: Device, job: Job) -> None:
    """The client repeats a submission after a gateway's error, though the first may have arrived."""
    ids = []
    with suppress(UserError):
        ids = device.tagged(job.tag)
    for copy in set(ids) - {job.id}:
        with ledger.lock("budget"):
            ledger.add(replace(job, name=f"failed-{uuid.uuid4().hex[:16]}", id=copy, state="failed"))
        _say(f"Job {copy} is a second copy of job {job.id}; cancelling it.")
        with suppress(UserError):
            device.cancel(copy)


def collect(ledger: Ledger, device: Device, job: Job) -> np.ndarray:
    """Wait for a job, and store its charge and its outcomes."""
    assert job.id is not None
    device.wait(job.id)
    settle(ledger, job, device)
    try:
        outcomes = device.outcomes(job)
    except JobFailedError as error:
        ledger.update(job, state="failed")
        if job.limit and job.reported >= job.limit:
            raise JobFailedError(
                f"{error}\nIt used all of its {job.limit} s. The next attempt gets over twice that, "
                "as far as backend.budget_seconds allows."
            ) from None
        raise
    ledger.save_outcomes(job, outcomes)
    device.forget(job.id)
    return outcomes


def resume(ledger: Ledger, device: Device, job: Job, account: str | None) -> np.ndarray | None:
    """The outcomes of an earlier run's job, or None if it has to be bought anew."""
    if job.id is None:
        trace(ledger, job, device, PAUSES)
        if job.id is None:
            return None
        _cancel_copies(ledger, device, job)
    _say(f"Collecting job {job.id} from {job.device}.")
    try:
        return collect(ledger, device, job)
    except NotFoundError:
        if job.limit is not None and job.account != account:
            raise UserError(
                f"Job {job.id} was submitted with backend.account={job.account or 'null'}, and this account "
                f"does not know it. Use that account, or delete {ledger.folder / job.name}.json."
            ) from None
        write_off(ledger, job)
        ledger.update(job, state="failed")
        _say(f"Job {job.id} has expired or was deleted. It is submitted anew if the budget allows.")
    except JobFailedError as error:
        _say(f"{error}\nIt is submitted anew if the budget allows.")
    return None


def _say(message: str) -> None:
    """Not a log record: workers and scripts set up no logging, and money is at stake."""
    print(message, file=sys.stderr, flush=True)
