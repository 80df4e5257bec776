"""The real Sampler in the runtime's local mode. Only signing in and job look-ups are stood in for."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from qiskit_ibm_runtime import Sampler
from qiskit_ibm_runtime.exceptions import IBMRuntimeError
from qiskit_ibm_runtime.fake_provider import FakeQuitoV2
from qiskit_ibm_runtime.fake_provider.local_runtime_job import LocalRuntimeJob

from hqnn.backends.ibm import runtime, usage
from hqnn.backends.ibm.calibration import load_snapshot
from hqnn.backends.ibm.ledger import Ledger
from hqnn.backends.interface import Shots
from hqnn.backends.registry import get_backend
from hqnn.config import load_config
from hqnn.engine.circuit import Angle, Circuit, Gate, Parameters
from hqnn.errors import UnsupportedCircuitError, UserError
from hqnn.training import prepare_trial, run_trial
from hqnn.training.hardware import approve_device_time

TOKEN = "not-a-real-token-0123456789abcdefghijklmnopq"


@pytest.fixture(scope="module")
def quito():
    return FakeQuitoV2()


@pytest.fixture
def service(monkeypatch, quito):
    """Stands in for the signed-in service, and keeps every job that the Sampler submits."""
    submitted, tagged, submit = {}, {}, Sampler.run

    def recording(sampler, pubs, **options):
        job = submit(sampler, pubs, **options)
        submitted[job.job_id()] = tagged[sampler.options.environment.job_tags[-1]] = job
        return job

    stand_in = SimpleNamespace(
        submitted=submitted,
        backend=lambda name: quito,
        job=submitted.__getitem__,
        jobs=lambda job_tags, limit: [tagged[tag] for tag in job_tags if tag in tagged],
        active_account=lambda: {"token": TOKEN},
    )
    monkeypatch.setattr(runtime, "QiskitRuntimeService", lambda name: stand_in)
    monkeypatch.setattr(Sampler, "run", recording)
    runtime.connect.cache_clear()
    yield stand_in
    runtime.connect.cache_clear()


def flips(n_wires):
    """Row k flips wire k. The ring of CNOTs does nothing to |0…0⟩, but it has to be routed."""
    wires = range(n_wires)
    gates = [Gate("CNOT", (w, (w + 1) % n_wires)) for w in wires]
    gates += [Gate("RX", (w,), Angle(batched=((w, 1.0),))) for w in wires]
    circuit = Circuit(n_wires, tuple(gates), 0, n_wires, tuple((w,) for w in wires))
    return circuit, Parameters(torch.zeros(0), torch.pi * torch.eye(n_wires))


def run(folder, circuit, parameters, name="ibm_quito", shots=64, seed=0, **options):
    program = get_backend(name, jobs_dir=folder, **options).prepare(circuit)
    return program.run(parameters, Shots(shots, np.random.default_rng(seed)), False).values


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


def test_a_device_reads_like_its_snapshot(service):
    live, snapshot = runtime.connect("ibm_quito", None).calibration, load_snapshot("quito")
    assert (live.qubits, live.gates) == (snapshot.qubits, snapshot.gates)
    assert (live.dt, live.repetition_delay) == pytest.approx((snapshot.dt, snapshot.repetition_delay))


def test_mitigation_moves_outputs_towards_the_ideal_without_a_new_job(service, tmp_path):
    raw, mitigated = (run(tmp_path, *flips(3), shots=500, mitigate_readout=on) for on in (False, True))
    assert mitigated.abs().mean() > raw.abs().mean() + 0.03
    assert len(service.submitted) == 1


def test_a_batch_takes_as_few_jobs_as_the_limit_allows(service, tmp_path, monkeypatch):
    monkeypatch.setattr(usage, "SHOTS_PER_JOB", 3 * 64 + 10)
    assert torch.equal(run(tmp_path, *flips(4)).sign(), 1 - 2 * torch.eye(4))
    assert [job.executions for job in Ledger(tmp_path).jobs()] == [3, 1]
    assert len(service.submitted) == 2


def test_what_would_pass_the_budget_submits_nothing(service, tmp_path, monkeypatch):
    run(tmp_path, *flips(3), budget_seconds=5)
    monkeypatch.setattr(usage, "SHOTS_PER_JOB", 2 * 64)
    with pytest.raises(UserError, match=r"nothing was submitted.*2 jobs.*2 s as spent"):
        run(tmp_path, *flips(4), budget_seconds=5)  # the first of its jobs alone would fit
    assert len(service.submitted) == len(Ledger(tmp_path).jobs()) == 1


def test_the_same_seed_replays_and_another_draws_anew(service, tmp_path):
    first = run(tmp_path, *flips(3))
    assert torch.equal(run(tmp_path, *flips(3)), first)
    assert len(service.submitted) == 1
    run(tmp_path, *flips(3), seed=1)
    assert len(service.submitted) == 2


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(("when", "seed"), [("waiting", 0), ("waiting", 1), ("before the id is saved", 0)])
def test_an_interrupted_run_collects_its_job(service, tmp_path, monkeypatch, when, seed):
    submit = runtime.Device.submit
    with monkeypatch.context() as patch:
        if when == "waiting":
            patch.setattr(LocalRuntimeJob, "wait_for_final_state", interrupt)
        else:
            patch.setattr(runtime.Device, "submit", lambda *arguments: interrupt(submit(*arguments)))
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, *flips(3))
    runtime.connect.cache_clear()  # as in a new process
    assert torch.equal(run(tmp_path, *flips(3), seed=seed, budget_seconds=3).sign(), 1 - 2 * torch.eye(3))
    assert [job.id for job in Ledger(tmp_path).jobs()] == list(service.submitted)
    assert len(service.submitted) == 1


def test_a_failed_job_is_named_and_can_be_tried_again(service, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(LocalRuntimeJob, "status", lambda job: "ERROR")
        patch.setattr(LocalRuntimeJob, "error_message", lambda job: f"refused {TOKEN}")
        with pytest.raises(UserError) as failure:
            run(tmp_path, *flips(3))
    assert str(failure.value) == f"Job {next(iter(service.submitted))} on ibm_quito failed: refused <token>"
    run(tmp_path, *flips(3))
    assert sorted(job.state for job in Ledger(tmp_path).jobs()) == ["collected", "failed"]


def test_tokens_stay_out_of_messages(service, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise IBMRuntimeError(f"bad token {TOKEN}")

    def message(function, *arguments):
        with pytest.raises(UserError) as failure:
            function(*arguments)
        return str(failure.value)

    service.backend = refuse
    assert "bad token <token>" in message(run, tmp_path, *flips(3))
    monkeypatch.setattr(runtime, "QiskitRuntimeService", refuse)
    assert TOKEN not in message(run, tmp_path, *flips(3))
    for key in ("account", "token"):
        assert TOKEN not in message(load_config, {"backend": {key: TOKEN}})


def test_circuits_that_do_not_fit_are_not_sent(service, tmp_path, monkeypatch):
    with pytest.raises(UnsupportedCircuitError, match="needs 6 qubits"):
        run(tmp_path, *flips(6), name="ibm_unlisted")
    with pytest.raises(UserError, match="NaN"):
        run(tmp_path, flips(3)[0], Parameters(torch.zeros(0), torch.full((1, 3), torch.nan)))
    monkeypatch.setattr(runtime.connect("ibm_quito", None), "calibration", load_snapshot("yorktown"))
    with pytest.raises(UnsupportedCircuitError, match="cannot run cx"):
        run(tmp_path, *flips(3), physical_qubits=(0, 1, 2))
    assert not service.submitted and not Ledger(tmp_path).jobs()


def tiny(budget=60, backend="ibm_quito", **keys):
    return load_config(
        {
            "model": "dressed",
            "circuit": "basic",
            "qubits": 2,
            "layers": 1,
            "shots": 16,
            "backend": {"name": backend, "budget_seconds": budget},
            "data": {"classes": [0, 1], "train": 3, "val": 2, "test": 2},
            "trainer": {"epochs": 1, "batch_size": 2},
        }
        | keys
    )


@pytest.mark.parametrize(
    "keys", [{"gradient": "auto"}, {"gradient": "spsa"}, {"backend": "lima", "eval_backend": ["ibm_quito"]}]
)
def test_the_dry_run_foretells_what_a_trial_submits(service, tmp_path, capsys, keys):
    config = tiny(**keys)
    assert not approve_device_time([prepare_trial(config)], tmp_path, dry_run=True)
    assert not service.submitted and not list(tmp_path.iterdir())
    assert run_trial(config, tmp_path).state == "complete"
    jobs = Ledger(tmp_path / "ibm_jobs").jobs()
    assert f"{len(jobs)} jobs, {sum(job.executions for job in jobs)} circuit" in capsys.readouterr().out
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_the_budget_covers_the_sweep_and_a_resumed_trial_pays_once(service, tmp_path, monkeypatch):
    first, second = (prepare_trial(tiny(budget=15, seed=seed)) for seed in (0, 1))  # 7 jobs of 2 s each
    with pytest.raises(UserError, match=r"budget_seconds=15 is too little.*14 jobs"):
        approve_device_time([first, second], tmp_path)
    wait = LocalRuntimeJob.wait_for_final_state
    with monkeypatch.context() as patch:
        patch.setattr(
            LocalRuntimeJob,
            "wait_for_final_state",
            lambda job: (wait if len(service.submitted) < 4 else interrupt)(job),
        )
        with pytest.raises(KeyboardInterrupt):
            run_trial(first.config, tmp_path)
    runtime.connect.cache_clear()
    assert approve_device_time([first], tmp_path)
    run_trial(first.config, tmp_path)
    assert len(service.submitted) == 7
    with pytest.raises(UserError, match="14 s as spent"):
        approve_device_time([second], tmp_path)
