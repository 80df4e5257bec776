"""What is sent to a device and read back, through the real client."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hqnn.backends.ibm import runtime, usage
from hqnn.backends.ibm.calibration import load_snapshot
from hqnn.backends.ibm.ledger import Ledger
from hqnn.backends.ibm.placement import place
from hqnn.backends.registry import get_backend
from hqnn.config.backend import BackendConfig
from hqnn.engine.circuit import Angle, Circuit, Gate, Parameters
from hqnn.errors import UnsupportedCircuitError, UserError

from .stand_in import booked, flips, run


@pytest.mark.parametrize("layout", [None, (4, 0, 2), (1, 3, 0, 4)])
def test_flipping_one_wire_changes_its_output_alone(service, tmp_path, layout):
    circuit, parameters = flips(len(layout or range(4)))
    values = run(tmp_path, circuit, parameters, physical_qubits=layout)
    assert torch.equal(values.sign(), 1 - 2 * torch.eye(circuit.n_wires))
    (job,) = Ledger(tmp_path).jobs()
    assert job.facts["two_qubit_gates"] > circuit.n_wires


def test_more_than_ten_angles_and_eight_bits_keep_their_order(tmp_path):
    gates = tuple(Gate("RY", (w,), Angle(batched=((w, 1.0),))) for w in range(12))
    circuit = Circuit(12, gates, 0, 12, tuple((w,) for w in range(12)))
    flipped = torch.tensor([[0.0, 0, 1, 0, 1, 1, 0, 0, 0, 1, 0, 1]])
    values = run(
        tmp_path, circuit, Parameters(torch.zeros(0), torch.pi * flipped), "fake_guadalupe", shots=16
    )
    assert torch.equal(values.sign(), 1 - 2 * flipped)


def test_a_hundred_wires_are_read_stored_and_mitigated(service, tmp_path, line):
    circuit, parameters = line(range(100), layers=1)
    circuit = replace(circuit, parities=(*circuit.parities, (0, 99), (50, 51)), marginals=((70, 3),))
    exact = get_backend("noisy").prepare(circuit).run(parameters, None, False).values
    values = run(tmp_path, circuit, parameters, "ibm_fez", shots=400)
    torch.testing.assert_close(values, exact, atol=4.5 / 400**0.5, rtol=0)
    torch.testing.assert_close(run(tmp_path, circuit, parameters, "ibm_fez", shots=400), values)
    mitigated = run(tmp_path, circuit, parameters, "ibm_fez", shots=400, mitigate_readout=True)
    (job,) = Ledger(tmp_path).jobs()
    up, down = torch.tensor(job.read_from, dtype=torch.float64)[:, 2:4].T
    torch.testing.assert_close(mitigated[:, :100], (values[:, :100] + up - down) / (1 - up - down))
    assert job.facts["two_qubit_gates"] == 99 and len(service.jobs) == 1


def test_a_parity_of_many_wires_is_mitigated(service, tmp_path):
    gates = tuple(Gate("RY", (w,), Angle(batched=((0, 1.0),))) for w in range(41))
    circuit = Circuit(41, gates, 0, 1, (tuple(range(41)),))
    parameters = Parameters(torch.zeros(0), torch.tensor([[torch.pi]]))
    found = run(tmp_path, circuit, parameters, "ibm_fez", shots=8, mitigate_readout=True)
    up, down = np.array(Ledger(tmp_path).jobs()[0].read_from)[:, 2:4].T
    assert float(found) == pytest.approx(np.prod((up - down - 1) / (1 - up - down)), rel=1e-5)


def test_extrapolation_buys_all_its_folds_or_none(service, tmp_path):
    circuit, parameters = flips(3)
    with pytest.raises(UserError, match="3 jobs, 9 circuit executions"):
        run(tmp_path, circuit, parameters, zne=True, budget_seconds=5)
    assert not service.jobs
    for _ in range(2):
        values = run(tmp_path, circuit, parameters, zne=True)
        torch.testing.assert_close(values, 1 - 2 * torch.eye(3))
    assert [job.fold for job in Ledger(tmp_path).jobs()] == [1, 3, 5]
    run(tmp_path, circuit, parameters)
    once, thrice, five_times, plain = (job.circuit.count_ops()["cx"] for job in service.jobs.values())
    assert (once, thrice, five_times) == (plain, 3 * plain, 5 * plain)


def test_extrapolation_goes_through_each_folds_own_shots(service, tmp_path, monkeypatch):
    monkeypatch.setattr(usage, "SHOTS_PER_JOB", 2 * 64)
    circuit = Circuit(1, (Gate("RY", (0,), Angle(batched=((0, 1.0),))),), 0, 1, ((0,),))
    values = run(tmp_path, circuit, Parameters(torch.zeros(0), torch.tensor([[1.0], [2], [1.5]])), zne=(1, 5))
    ledger = Ledger(tmp_path)
    assert [(job.fold, job.executions) for job in ledger.jobs()] == [(1, 2), (1, 1), (5, 2), (5, 1)]
    means = np.concatenate([1 - 2 * ledger.outcomes(job).mean((1, 2)) for job in ledger.jobs()])
    np.testing.assert_allclose(values[:, 0], np.polyfit([1, 5], means.reshape(2, 3), 1)[1], atol=1e-6)


def test_a_device_reads_like_its_snapshot(service):
    live, snapshot = runtime.connect("ibm_quito", None).calibration, load_snapshot("quito")
    assert (live.qubits, live.gates, live.static_zz) == (snapshot.qubits, snapshot.gates, snapshot.static_zz)
    assert (live.dt, live.repetition_delay) == pytest.approx((snapshot.dt, snapshot.repetition_delay))


def test_mitigation_moves_a_rehearsal_towards_the_ideal_without_a_new_job(tmp_path):
    raw, mitigated = (
        run(tmp_path, *flips(3), "fake_quito", shots=500, mitigate_readout=on) for on in (False, True)
    )
    assert mitigated.abs().mean() > raw.abs().mean() + 0.03
    assert booked(tmp_path) == pytest.approx(2 + 3 * 500 * 0.35e-3)


def test_a_batch_takes_as_few_jobs_as_the_limit_allows(service, tmp_path, monkeypatch):
    monkeypatch.setattr(usage, "SHOTS_PER_JOB", 3 * 64 + 10)
    assert torch.equal(run(tmp_path, *flips(4)).sign(), 1 - 2 * torch.eye(4))
    assert [job.executions for job in Ledger(tmp_path).jobs()] == [3, 1]
    assert len(service.jobs) == 2


def test_a_batch_is_split_at_the_limit_on_instructions(service, tmp_path, monkeypatch):
    gates = tuple(Gate("RY", (0,), Angle(batched=((k, 1.0),))) for k in range(10))
    circuit = Circuit(1, gates, 0, 10, ((0,),))
    sent = place(circuit, False, load_snapshot("quito"), BackendConfig("ibm_quito")).circuit.count_ops()
    each = 50 + sent["rz"] + 2 * sent["sx"] + 10
    rows = torch.zeros(5, 10)
    rows[[1, 4], 3] = torch.pi
    monkeypatch.setattr(usage, "INSTRUCTIONS_PER_QUBIT", 3 * each - 1)
    assert run(tmp_path, circuit, Parameters(torch.zeros(0), rows)).flatten().tolist() == [1, -1, 1, 1, -1]
    assert [job.executions for job in Ledger(tmp_path).jobs()] == [2, 2, 1]
    monkeypatch.setattr(usage, "INSTRUCTIONS_PER_QUBIT", each - 1)
    with pytest.raises(UnsupportedCircuitError, match=f"{each} control instructions"):
        run(tmp_path, circuit, Parameters(torch.zeros(0), rows), seed=1)
    assert len(service.jobs) == 3


def test_a_job_fits_the_time_that_ibm_allows():
    slow = usage.CircuitLoad(repetition_delay=4e-3, duration=1e-3)
    assert slow.seconds(10, 1000) == pytest.approx(52)
    assert 3600 < slow.seconds(slow.executions_per_job(1000), 1000) < 3 * 3600
    with pytest.raises(UserError, match="IBM stops a job"):
        slow.executions_per_job(5_000_000)


@pytest.mark.parametrize(("name", "rows"), [("ibm_quito", 1), ("ibm_quito", 4), ("fake_quito", 4)])
def test_a_circuit_with_no_parameter_left_gives_each_row_its_own_shots(service, tmp_path, name, rows):
    gates = (Gate("RY", (0,), Angle(1.0)), Gate("RZ", (0,), Angle(batched=((0, 1.0),))))
    circuit = Circuit(1, gates, 0, 1, ((0,),))
    assert not place(circuit, False, load_snapshot("quito"), BackendConfig(name)).circuit.parameters
    values = run(tmp_path, circuit, Parameters(torch.zeros(0), torch.ones(rows, 1)), name, shots=4000)
    assert values.numpy() == pytest.approx(np.full((rows, 1), np.cos(1)), abs=0.15)
    assert (len(values.unique()) > 1) == (rows > 1)


def test_circuits_that_do_not_fit_are_not_sent(service, tmp_path, monkeypatch):
    with pytest.raises(UnsupportedCircuitError, match="needs 6 qubits"):
        run(tmp_path, *flips(6), name="ibm_unlisted")
    with pytest.raises(UnsupportedCircuitError, match="probabilities of 40 wires"):
        run(tmp_path, replace(flips(40)[0], marginals=(tuple(range(40)),)), flips(40)[1], name="ibm_fez")
    with pytest.raises(UserError, match="NaN"):
        run(tmp_path, flips(3)[0], Parameters(torch.zeros(0), torch.full((1, 3), torch.nan)))
    monkeypatch.setattr(runtime.connect("ibm_quito", None), "calibration", load_snapshot("yorktown"))
    with pytest.raises(UnsupportedCircuitError, match="cannot run cx"):
        run(tmp_path, *flips(3), physical_qubits=(0, 1, 2))
    assert not service.jobs and not Ledger(tmp_path).jobs()
