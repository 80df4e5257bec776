"""No fault of the network or the service loses a paid job, and none blocks a study for good."""

import traceback

import pytest
import qiskit_ibm_runtime
import requests
import torch

from hqnn.backends.ibm import runtime, usage
from hqnn.backends.ibm.ledger import Ledger
from hqnn.config import load_config
from hqnn.errors import UserError

from .stand_in import TOKEN, booked, flips, run

FLIPPED = 1 - 2 * torch.eye(3)
LOST = requests.ConnectionError(f"connection reset, with {TOKEN}")
FAULTS = [
    (route, effect)
    for route in ("GET /jobs/job0", "GET /jobs/job0/results")
    for effect in (LOST, 500, 404, "", "<html>")
]


def rerun(folder, **options):
    runtime.connect.cache_clear()  # as in a new process
    return run(folder, *flips(3), **options)


def interrupt(service, folder, route="GET /jobs/job0"):
    service.fail(route, KeyboardInterrupt(), times=1, arrives=True)
    with pytest.raises(KeyboardInterrupt):
        rerun(folder)


@pytest.mark.parametrize(("route", "effect"), FAULTS)
def test_a_passing_fault_goes_unnoticed(service, tmp_path, route, effect):
    service.fail(route, effect, times=3)
    assert torch.equal(rerun(tmp_path), FLIPPED)
    assert len(service.jobs) == 1


def test_failed_polls_do_not_add_up_over_a_long_queue(service, tmp_path):
    for _ in range(10):
        service.fail("GET /jobs/job0", LOST, times=2)
        service.fail("GET /jobs/job0", {"state": {"status": "Queued"}}, times=1)
    assert torch.equal(rerun(tmp_path), FLIPPED)


@pytest.mark.parametrize(("route", "effect"), FAULTS)
def test_a_lasting_fault_keeps_the_job_and_hides_the_token(service, tmp_path, capsys, route, effect):
    service.fail(route, effect)
    with pytest.raises(UserError, match="job0, which is kept") as failure:
        rerun(tmp_path)
    service.faults.clear()
    assert torch.equal(rerun(tmp_path), FLIPPED)
    assert (len(service.jobs), booked(tmp_path)) == (1, 2)
    assert TOKEN not in "".join([*traceback.format_exception(failure.value), *capsys.readouterr()])
    assert not any(TOKEN in path.read_text() for path in tmp_path.glob("*.json"))


def test_tokens_stay_out_of_other_messages(service, tmp_path, monkeypatch):
    def message(function, *arguments):
        with pytest.raises(UserError) as failure:
            function(*arguments)
        return "".join(traceback.format_exception(failure.value))

    def refuse(**_):
        raise ValueError(f"bad token {TOKEN}")

    service.state = {"status": "Failed", "reason": f"refused {TOKEN}"}
    assert "refused <token>" in message(rerun, tmp_path)
    for route in ("POST /jobs", ".*/properties"):
        service.fail(route, 400)
        assert "no luck with <token>" in message(rerun, tmp_path)
    monkeypatch.setattr(runtime, "QiskitRuntimeService", refuse)
    assert TOKEN not in message(rerun, tmp_path)
    for key in ("account", "token"):
        assert TOKEN not in message(load_config, {"backend": {key: TOKEN}})


@pytest.mark.parametrize("effect", [LOST, 504, ""])
def test_a_submission_whose_reply_is_lost_is_found(service, tmp_path, effect):
    service.fail("POST /jobs", effect, arrives=True)
    assert torch.equal(rerun(tmp_path), FLIPPED)
    assert (len(service.jobs), booked(tmp_path)) == (1, 2)


def test_a_submission_that_cannot_be_traced_stays_booked(service, tmp_path):
    service.fail("(POST|GET) /jobs", LOST, arrives=True)
    with pytest.raises(UserError, match="Could not look for the job"):
        rerun(tmp_path)
    assert booked(tmp_path) == service.jobs["job0"].limit
    service.faults.clear()
    assert torch.equal(rerun(tmp_path), FLIPPED)
    assert len(service.jobs) == 1


def test_a_submission_that_arrives_twice_runs_once(service, tmp_path, monkeypatch):
    accept = service.accept
    monkeypatch.setattr(service, "accept", lambda payload: accept(payload) and accept(payload))
    assert torch.equal(rerun(tmp_path), FLIPPED)
    assert service.jobs["job0"].state == {"status": "Cancelled"}
    monkeypatch.setattr(service, "accept", accept)
    rerun(tmp_path, seed=1)
    assert booked(tmp_path) == service.charged == 4


@pytest.mark.parametrize("gone", ["job", "results"])
def test_an_expired_job_is_bought_anew_and_stays_on_the_books(service, tmp_path, capsys, gone):
    interrupt(service, tmp_path)
    service.fail("GET /jobs/job0.*" if gone == "job" else "GET /jobs/job0/results", 404)
    assert torch.equal(rerun(tmp_path), FLIPPED)
    assert "expired" in capsys.readouterr().err
    assert booked(tmp_path) == 2 + (service.jobs["job0"].limit if gone == "job" else 2)


def test_a_job_of_another_account_is_not_taken_for_expired(service, tmp_path, monkeypatch):
    interrupt(service, tmp_path)
    service.fail("GET /jobs/job0", 404)
    monkeypatch.setattr(
        runtime, "QiskitRuntimeService", lambda name: qiskit_ibm_runtime.QiskitRuntimeService()
    )
    with pytest.raises(UserError, match=r"job0 was submitted with backend\.account=null"):
        rerun(tmp_path, account="other")
    service.faults.clear()
    rerun(tmp_path)
    assert len(service.jobs) == 1


def test_damaged_shots_are_fetched_again(service, tmp_path):
    rerun(tmp_path)
    (job,) = Ledger(tmp_path).jobs()
    (tmp_path / f"{job.name}.npz").write_bytes(b"PK")
    assert torch.equal(rerun(tmp_path), FLIPPED)
    assert (len(service.jobs), booked(tmp_path)) == (1, 2)


def test_a_batch_that_was_sent_in_part_buys_only_the_rest(service, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(usage, "SHOTS_PER_JOB", 64)
        interrupt(service, tmp_path, "POST /jobs")
    assert torch.equal(rerun(tmp_path), FLIPPED)
    assert [job.executions for job in Ledger(tmp_path).jobs() if job.id] == [1, 2]
    assert booked(tmp_path) == service.charged == 4


@pytest.mark.parametrize("route", ["GET /jobs/job0", "POST /jobs"])
def test_ctrl_c_says_what_stays_billable_and_how_to_cancel_it(service, tmp_path, capsys, route):
    interrupt(service, tmp_path, route)
    notice = capsys.readouterr().err.splitlines()[-1]
    assert "stays billable, for up to 15 s" in notice
    assert notice + "\n" == Ledger(tmp_path).billable_notice()
    exec(notice.partition("in Python: ")[2], {"qiskit_ibm_runtime": qiskit_ibm_runtime})
    assert service.jobs["job0"].state == {"status": "Cancelled"}
    assert torch.equal(rerun(tmp_path), FLIPPED)
    assert "Submitted job job1 to ibm_quito" in capsys.readouterr().err
    assert (booked(tmp_path), Ledger(tmp_path).billable_notice()) == (2, "")
