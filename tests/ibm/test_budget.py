"""What IBM charges never passes the budget, and only what it charges is booked."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hqnn.backends.ibm import runtime, usage
from hqnn.errors import UserError

from .stand_in import SYSTEM_ERROR, booked, flips, run


def attempt(folder, seed, **options):
    """The refusal, if there is one. Each seed runs other angles, so that none waits for another's lock."""
    circuit, parameters = flips(3)
    try:
        run(folder, circuit, parameters._replace(batched=parameters.batched + seed), seed=seed, **options)
    except UserError as error:
        return str(error)
    return None


@pytest.mark.parametrize("metrics", ["stated", "pending", 500, "", "{}"])
@pytest.mark.parametrize("charge", [2, 9, 500])
def test_no_charge_passes_the_budget(service, tmp_path, metrics, charge):
    service.charge, service.is_pending = charge, metrics == "pending"
    if metrics not in ("stated", "pending"):
        service.fail(".*/metrics", metrics)
    outcomes = [attempt(tmp_path, seed, budget_seconds=20) for seed in range(4)]
    assert (outcomes[0] is None) == (charge < 20)
    assert service.charged <= booked(tmp_path) <= 20
    assert all(isinstance(job.limit, int) and job.limit >= 2 for job in service.jobs.values())


def test_a_pending_charge_holds_its_limit_until_it_is_stated(service, tmp_path):
    service.is_pending = True
    assert attempt(tmp_path, 0, budget_seconds=10) is None
    assert booked(tmp_path) == service.jobs["job0"].limit == 10
    assert "not yet stated the charge of 1 job (job0)" in attempt(tmp_path, 1, budget_seconds=10)
    service.is_pending = False
    service.fail("GET /jobs/job0/metrics", {"usage": {"status": "pending"}}, times=3)
    assert attempt(tmp_path, 1, budget_seconds=10) is None
    assert (service.jobs["job1"].limit, booked(tmp_path)) == (8, 4)


def test_a_job_stopped_at_its_limit_gets_more_next_time(service, tmp_path):
    service.charge = 25
    assert "used all of its 15 s" in attempt(tmp_path, 0)
    assert "this needs 1 job" in attempt(tmp_path, 0, budget_seconds=25)  # 10 s could only be wasted
    assert attempt(tmp_path, 0) is None
    assert booked(tmp_path) == service.charged == 40


@pytest.mark.parametrize(("charge", "finished"), [(2, 4), (9, 2)])
def test_workers_share_the_budget_and_wait_for_each_other(service, tmp_path, charge, finished):
    service.charge, exposure, start = charge, [], threading.Barrier(4)
    runtime.connect("ibm_quito", None)

    def note_what_could_be_charged(route):
        if route.endswith("/metrics"):
            exposure.append(booked(tmp_path))

    def worker(seed):
        start.wait()
        return attempt(tmp_path, seed, budget_seconds=20)

    service.on_request = note_what_could_be_charged
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(worker, range(4)))
    assert outcomes.count(None) == len(service.jobs) == finished
    assert booked(tmp_path) == service.charged <= max(exposure) <= 20


def test_a_batch_that_would_pass_the_budget_submits_nothing(service, tmp_path, monkeypatch):
    run(tmp_path, *flips(3), budget_seconds=5)
    monkeypatch.setattr(usage, "SHOTS_PER_JOB", 2 * 64)
    with pytest.raises(UserError, match=r"nothing was submitted.*2 jobs.*2 s as spent"):
        run(tmp_path, *flips(4), budget_seconds=5)  # the first of its jobs alone would fit
    assert len(service.jobs) == 1
    run(tmp_path, *flips(4), budget_seconds=9)
    assert service.jobs["job1"].limit + service.jobs["job2"].limit <= 7


@pytest.mark.parametrize(
    ("state", "charge"),
    [(SYSTEM_ERROR, 0), ({"status": "Cancelled"}, 0), ({"status": "Failed", "reason": "Bad input"}, 1)],
)
def test_a_job_without_results_is_booked_at_its_charge(service, tmp_path, state, charge):
    service.state, service.charge = state, charge
    assert "Job job0 on ibm_quito failed" in attempt(tmp_path, 0, budget_seconds=4)
    assert booked(tmp_path) == charge
    service.state = {"status": "Completed"}
    assert attempt(tmp_path, 0, budget_seconds=4) is None
    assert booked(tmp_path) == 2 * charge


@pytest.mark.parametrize("status", [400, 401, 403, 404, 429])
def test_a_refused_submission_costs_nothing(service, tmp_path, monkeypatch, status):
    monkeypatch.setattr(usage, "SHOTS_PER_JOB", 2 * 64)
    service.fail("POST /jobs", status)
    assert "Could not submit" in attempt(tmp_path, 0)
    assert booked(tmp_path) == 0


def test_a_submission_that_never_arrived_is_given_back(service, tmp_path):
    service.fail("POST /jobs", 500, times=1)
    assert "Could not submit" in attempt(tmp_path, 0, budget_seconds=3)
    assert attempt(tmp_path, 1, budget_seconds=3) is None
    assert booked(tmp_path) == service.charged == 2
