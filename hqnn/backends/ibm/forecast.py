"""The device time that trials will take, counted without contacting IBM."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from hqnn.backends.ibm.hardware import HardwareProgram
from hqnn.backends.ibm.ledger import Ledger, Payer
from hqnn.backends.ibm.placement import check_fit, place
from hqnn.backends.ibm.reuse import Buyer
from hqnn.backends.ibm.usage import CircuitLoad, Size, Usage, check_budget, device_time, snapshot_of
from hqnn.backends.interface import Backend, Cost, Program, Run, Shots
from hqnn.backends.preparation import needs_phases
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Circuit, Parameters
from hqnn.errors import UnsupportedCircuitError


class Meter(Backend):
    """Counts the jobs that a model would submit, each `repeats` times, and answers with zeros."""

    is_simulator = False

    def __init__(self, config: BackendConfig) -> None:
        self.name, self.config, self.repeats = config.name, config, 1
        self.jobs: Counter[Size] = Counter()
        self._seconds: dict[Size, float] = defaultdict(float)

    def estimate(self, circuit: Circuit, shots: bool) -> Cost:
        return Cost(0.0, 0)

    def prepare(self, circuit: Circuit) -> Program:
        return _Metered(self, circuit)

    def answer(self, circuit: Circuit, parameters: Parameters, shots: Shots) -> Run:
        rows = len(parameters.batched)
        for times in self.config.folds:
            load = self._load(circuit, needs_phases(parameters), times)
            most = load.executions_per_job(shots.total)
            for start in range(0, rows, most):
                size = Size(
                    self.name, min(most, rows - start), shots.total, times if self.config.zne else None
                )
                self.jobs[size] += self.repeats
                self._seconds[size] += self.repeats * load.seconds(size.executions, size.shots)
        return Run(parameters.batched.new_zeros(rows, circuit.n_outputs))

    def average(self, size: Size) -> Usage:
        """Of one job."""
        return Usage(1, size.executions, size.executions * size.shots, self._seconds[size] / self.jobs[size])

    def _load(self, circuit: Circuit, phases: bool, times: int) -> CircuitLoad:
        from hqnn.backends.ibm.transpiling import folded

        if (snapshot := snapshot_of(self.name)) is None:
            return CircuitLoad()
        with suppress(UnsupportedCircuitError):  # a qubit that is dead in the snapshot may work today
            check_fit(circuit, snapshot, self.config)
            return folded(place(circuit, phases, snapshot, self.config), times).load
        return CircuitLoad(snapshot.repetition_delay)


class _Metered(Program):
    def __init__(self, meter: Meter, circuit: Circuit) -> None:
        self._meter, self._circuit = meter, circuit

    def run(self, parameters: Parameters, shots: Shots | None, differentiable: bool) -> Run:
        assert shots is not None
        return self._meter.answer(self._circuit, parameters, shots)


class _Probe(Meter):
    """Stops a run at its first batch, and notes whether the ledger has it."""

    def __init__(self, config: BackendConfig, buyer: Buyer) -> None:
        super().__init__(config)
        self.buyer, self.found = buyer, False

    def answer(self, circuit: Circuit, parameters: Parameters, shots: Shots) -> Run:
        batch = HardwareProgram(circuit, self.config, self.buyer).batch(parameters, shots)
        self.found = batch.is_in_ledger()
        raise _ProbedError


class _ProbedError(Exception):
    pass


class Forecast(NamedTuple):
    """One trial on one device, counted whole even if it was interrupted."""

    payer: Payer
    meter: Meter
    train: Callable[[Backend], object] | None  # starts its training on a backend, if it trains on the device

    def may_have_begun(self, ledger: Ledger) -> bool:
        """An evaluation's first batch is not known until its model is trained."""
        if self.train is None:
            return True
        probe = _Probe(self.meter.config, Buyer(ledger, self.payer))
        with suppress(_ProbedError):
            self.train(probe)
        return probe.found


def approve(forecasts: Sequence[Forecast], ledger: Ledger, dry_run: bool) -> None:
    """Print what will be used. Unless this is a dry run, refuse if that passes the budget."""
    config = min((forecast.meter.config for forecast in forecasts), key=lambda each: each.budget_seconds)
    budget, (needed, spent) = config.budget_seconds, _balance(forecasts, ledger)
    if not dry_run and needed.jobs and spent + needed.seconds > budget:
        from hqnn.backends.ibm.budget import settle_all

        settle_all(ledger, config.account)  # IBM may have charged less than is booked
        needed, spent = _balance(forecasts, ledger)
        check_budget(needed, budget, spent, ledger.folder)
    devices = ", ".join(sorted({forecast.meter.name for forecast in forecasts}))
    verdict = "within" if spent + needed.seconds <= budget else "over"
    before = f"With {device_time(spent)} already spent, that" if spent else "That"
    print(f"On {devices}: {needed}. {before} is {verdict} backend.budget_seconds={budget:g}.")


def _balance(forecasts: Sequence[Forecast], ledger: Ledger) -> tuple[Usage, float]:
    """What is still to be bought, and the seconds spent."""
    jobs = ledger.jobs()
    usable = [job for job in jobs if job.state != "failed"]
    unknown: dict[str, Counter[Size]] = defaultdict(Counter)
    for job in usable:
        if job.is_from_unknown_trial:
            unknown[str(job.payer)][job.size] += 1
    needed = Usage()
    for forecast in forecasts:
        due = forecast.meter.jobs - Counter(job.size for job in usable if job.is_for(forecast.payer))
        # Older records do not say whose they are: a trial may claim those of one trial, if they fit.
        fitting = [payer for payer, sizes in unknown.items() if sizes <= due]
        if fitting and forecast.may_have_begun(ledger):
            due -= unknown.pop(max(fitting, key=lambda payer: unknown[payer].total()))
        needed = sum((forecast.meter.average(size) * number for size, number in due.items()), needed)
    return needed, sum(job.likely_seconds for job in jobs)
