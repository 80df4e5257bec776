"""Which paid shots are used again, and which never are."""

import shutil
from pathlib import Path

import numpy as np
import pennylane as qml
import pytest
import torch

import hqnn
from hqnn.backends.ibm import runtime
from hqnn.backends.ibm.ledger import Ledger
from hqnn.backends.registry import get_backend
from hqnn.errors import UserError

from .stand_in import SYSTEM_ERROR, Order, booked

ROWS = torch.tensor([[0.25, 1.0], [2.0, 0.5]])


def layer(folder, **options):
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(2))
        qml.RY(w[0], 0)
        qml.CNOT([0, 1])
        return [qml.expval(qml.Z(wire)) for wire in range(2)]

    qnode = qml.set_shots(qml.QNode(circuit, qml.device("default.qubit", wires=2)), 64)
    built = hqnn.QuantumLayer(
        qnode, {"w": (1,)}, backend=get_backend("ibm_quito", jobs_dir=folder, **options)
    )
    built.w.data.fill_(0.5)
    return built


@torch.no_grad()
def outputs(model, seed, rows=ROWS):
    torch.manual_seed(seed)
    return model(rows)


def test_the_same_seed_replays_and_another_draws_anew(service, tmp_path):
    first = outputs(layer(tmp_path), 0)
    assert torch.equal(outputs(layer(tmp_path), 0), first)
    assert not torch.equal(outputs(layer(tmp_path), 1), first)
    assert len(service.jobs) == 2


def test_angles_count_as_equal_to_within_rounding_alone(service, tmp_path):
    first = outputs(layer(tmp_path), 0)
    assert torch.equal(outputs(layer(tmp_path), 0, ROWS * (1 + 2**-21)), first)
    assert len(service.jobs) == 1
    outputs(layer(tmp_path), 0, ROWS + torch.tensor([[0, 0], [0, 1e-4]]))
    outputs(layer(tmp_path), 0, ROWS.flip(0))
    assert len(service.jobs) == 3


def test_a_trial_finds_its_jobs_under_other_draws_but_shares_none(service, tmp_path):
    def passes(trial_seed, *draws):
        model = layer(tmp_path, payer={"model": "vqc", "seed": trial_seed})
        return [outputs(model, draw).tolist() for draw in draws]

    first = passes("0", 10, 11)
    assert first[0] != first[1]
    assert passes("0", 20, 21) == first
    assert len(service.jobs) == 2
    assert passes("1", 30)[0] not in first
    assert len(service.jobs) == 3


def test_a_job_left_behind_goes_to_one_unseeded_run_and_to_no_other_trial(service, tmp_path):
    for job, payer in (("job0", {"seed": "0"}), ("job1", None)):
        service.fail(f"GET /jobs/{job}", KeyboardInterrupt(), times=1)
        with pytest.raises(KeyboardInterrupt):
            outputs(layer(tmp_path, payer=payer), int(job[-1]))
    outputs(layer(tmp_path, payer={"seed": "2"}), 2)
    assert len(service.jobs) == 3
    taken = outputs(layer(tmp_path), 3)
    assert len(service.jobs) == 3
    assert not torch.equal(outputs(layer(tmp_path), 1), taken)


@pytest.fixture
def released(tmp_path):
    """As commit c25f135 wrote it, under seed 0: `ROWS` collected, `ROWS + 1` failed and `ROWS + 2` open."""
    return Path(shutil.copytree(Path(__file__).with_name("released_ledger"), tmp_path / "jobs"))


def test_a_released_ledger_replays_and_its_spending_counts(service, released):
    shots = np.load(next(released.glob("*.npz")))["outcomes"]
    expected = np.stack([1 - 2 * (shots >> bit & 1).mean(1) for bit in (1, 0)], axis=1)
    assert booked(released) == pytest.approx(3 + 2 * 2.0448)
    assert outputs(layer(released, payer={"seed": "0"}), 0).numpy() == pytest.approx(expected)
    assert outputs(layer(released), 0, ROWS * (1 + 2**-21)).numpy() == pytest.approx(expected)
    with pytest.raises(UserError, match="7 s as spent"):
        outputs(layer(released, budget_seconds=9), 1)
    assert not service.jobs


def test_a_released_ledger_has_its_open_job_collected_and_its_charges_corrected(service, released, tmp_path):
    outputs(layer(tmp_path / "other"), 0, ROWS + 2)  # gives the service such a job
    sent = service.jobs["job0"].payload
    service.jobs = {
        "job0": Order(sent, {"status": "Completed"}, 9),
        "job1": Order(sent, SYSTEM_ERROR, 0),
        "job2": Order(sent, {"status": "Completed"}, 3),
    }
    runtime.connect.cache_clear()
    assert outputs(layer(released), 0, ROWS + 2).shape == (2, 2)
    assert len(service.jobs) == 3
    outputs(layer(released), 0, ROWS + 1)
    assert booked(released) == service.charged == 14
    assert all(job.settled for job in Ledger(released).jobs())
