"""One circuit at many angles: answered from the jobs already paid for, and from new ones for the rest."""

from __future__ import annotations

import hashlib
import sys
import time
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from hqnn.backends.ibm.ledger import Job
from hqnn.backends.ibm.placement import check_fit, place
from hqnn.backends.ibm.readout import response
from hqnn.backends.ibm.reuse import Buyer, Order
from hqnn.backends.interface import Shots
from hqnn.backends.preparation import as_gates
from hqnn.backends.readings import ShotReader
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit


class Batch:
    """Jobs are known by what they run and by a number from the seeded shot generator.

    So a trial that is resumed asks for the very jobs that it had, while the same angles at another step
    get new shots. Under zero-noise extrapolation all rows are run once for each fold, one fold after another.
    """

    def __init__(
        self,
        circuit: Circuit,
        phases: bool,
        angles: np.ndarray,
        shots: Shots,
        config: BackendConfig,
        buyer: Buyer,
    ) -> None:
        self._circuit, self._phases, self._config, self._shots = circuit, phases, config, shots.total
        self._buyer, self._ledger = buyer, buyer.ledger
        layout = config.name, config.physical_qubits, config.optimization_level, config.seed
        # Ledgers hold hashes of this text: if it changes, their jobs are bought again.
        folding = (config.folds,) if config.zne else ()
        description = repr((as_gates(circuit, phases), layout, shots.total, angles.shape, *folding)).encode()
        self._inputs, angles = len(angles), np.tile(angles, (len(config.folds), 1))
        content, structure = (
            hashlib.sha256(text).hexdigest()[:20] for text in (description + angles.tobytes(), description)
        )
        draw = f"{shots.rng.integers(2**48):012x}"
        self._order = Order(content, structure, draw, angles, circuit.n_shared > 0)
        self._missing = np.ones(len(angles), bool)
        self._answers: list[tuple[Job, np.ndarray]] = []

    def collected(self) -> list[tuple[Job, np.ndarray]]:
        """The jobs in the order of their rows, each with its outcomes, as the ledger holds them."""
        try:
            with self._ledger.lock(self._order.content):
                self._reuse()
                if self._missing.any():
                    self._buy()
        except KeyboardInterrupt:
            print(self._ledger.billable_notice(), end="", file=sys.stderr)
            raise
        return sorted(self._answers, key=lambda answer: answer[0].first_row)

    def is_in_ledger(self) -> bool:
        buyer, order = self._buyer, self._order
        return any(buyer.may_use(job, order) and buyer.runs(job, order) for job in self._candidates())

    def _reuse(self) -> None:
        buyer, order = self._buyer, self._order
        for job in self._candidates():
            if buyer.may_use(job, order) and self._missing[job.rows].all() and buyer.runs(job, order):
                with self._ledger.unattended(job, order.content) as unattended:
                    self._ledger.refresh(job)
                    if unattended and buyer.may_use(job, order):
                        buyer.claim(job, order)
                        self._answer(job, self._paid_outcomes(job))

    def _candidates(self) -> Iterator[Job]:
        """Our own draw first. The whole ledger is read only where the very same angles do not suffice."""
        order = self._order
        yield from (job for job in self._ledger.jobs(f"{order.content}-*") if job.draw == order.draw)
        if self._missing.any():
            yield from sorted(self._ledger.jobs(), key=lambda job: job.draw != order.draw)

    def _paid_outcomes(self, job: Job) -> np.ndarray | None:
        if job.state == "collected" and (outcomes := self._ledger.outcomes(job)) is not None:
            return outcomes
        from hqnn.backends.ibm.purchase import resume
        from hqnn.backends.ibm.runtime import connect

        account = self._config.account
        return resume(self._ledger, connect(job.device, account), job, account)

    def _answer(self, job: Job, outcomes: np.ndarray | None) -> None:
        if outcomes is not None:
            self._buyer.used.add(job.name)
            self._answers.append((job, outcomes))
            self._missing[job.rows] = False

    def _buy(self) -> None:
        from hqnn.backends.ibm.budget import reserve
        from hqnn.backends.ibm.purchase import collect, submit
        from hqnn.backends.ibm.runtime import connect
        from hqnn.backends.ibm.transpiling import folded

        config, order = self._config, self._order
        device = connect(config.name, config.account)
        calibration = device.calibration
        check_fit(self._circuit, calibration, config)
        transpiled = place(self._circuit, self._phases, calibration, config)
        device.check(transpiled.on_device())
        read = [calibration.qubits[qubit] for qubit in transpiled.read_from]
        ShotReader(
            self._circuit, [*map(response, read)] if config.mitigate_readout else None
        )  # refuses before, not after, paying
        planned = f"{time.time_ns():x}"
        circuits = {times: folded(transpiled, times) for times in config.folds}
        parts = [
            (times, rows)
            for index, (times, each) in enumerate(circuits.items())
            for rows in self._missing_rows(index * self._inputs, each.load.executions_per_job(self._shots))
        ]
        jobs = [
            Job(
                name=f"{order.content}-{planned}-{part}",
                payer=self._buyer.payer,
                device=device.name,
                executions=len(rows),
                shots=self._shots,
                seconds=0.0,
                facts=transpiled.facts,
                read_from=[*map(list, read)],
                account=config.account,
                structure=order.structure,
                draw=order.draw,
                first_row=rows[0],
                estimate=circuits[times].load.seconds(len(rows), self._shots),
                fold=times if config.zne else None,
            )
            for part, (times, rows) in enumerate(parts)
        ]
        reserve(self._ledger, jobs, config.budget_seconds)
        submit(self._ledger, device, [circuits[times].on_device() for times, _ in parts], order.angles, jobs)
        for job in jobs:
            self._answer(job, collect(self._ledger, device, job))

    def _missing_rows(self, first: int, most: int) -> Iterator[list[int]]:
        """Of the fold that starts at `first`, in runs of at most `most` neighbours."""
        for is_missing, run in groupby(range(first, first + self._inputs), self._missing.__getitem__):
            if is_missing:
                rows = list(run)
                yield from (rows[start : start + most] for start in range(0, len(rows), most))
