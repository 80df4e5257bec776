import shutil
import signal
from pathlib import Path

import psutil
import pytest

from hqnn.backends.ibm.ledger import Job, Ledger, jobs_dir
from hqnn.results import read_study

TAGS = "model.options.tag=range(4)"


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_same_command_finishes_an_interrupted_sweep(lab, stop, status):
    lab.fault(2, "hang")
    parent = lab.start(*lab.own, TAGS, "hydra.sweeper.n_jobs=2")
    lab.hanging_worker()
    lab.wait_until(lambda: len(list(Path("outputs/default/trials").glob("*"))) == 3)
    family = psutil.Process(parent.pid).children(recursive=True)
    ledger = Ledger(jobs_dir(Path("outputs/default")))
    with ledger.lock("budget"):
        ledger.add(Job("content-time-0", {}, "ibm_fez", 1, 100, 15.0, {}, [], id="waiting", draw="0"))
    parent.send_signal(stop)
    printed = parent.communicate(timeout=60)[0]
    assert "Traceback" not in printed
    assert ("Job waiting is still on ibm_fez and stays billable" in printed) == (stop == signal.SIGINT)
    assert parent.returncode == status
    lab.wait_until_gone(family)

    lab.heal()
    lab.run(*lab.own, TAGS)
    lab.assert_stores_hold(4)
    # Only the epoch that was cut short is taken twice.
    assert sorted(lab.steps()) == [0] * 4 + [1] * 4 + [2] * 5 + [3] * 4
    lab.run(*lab.own, "model.options.tag=3,2,1,0", "hydra.sweeper.n_jobs=1", "study=calm")
    assert lab.scores() == lab.scores("calm")


def test_failures_are_recorded_and_retried(lab):
    for tag, kind in enumerate(["raise", "nan", "kill", "hang"]):
        lab.fault(tag, kind)
    command = (*lab.own, "model.options.tag=range(5)")
    lab.run(*command, "hydra.sweeper.trial_timeout=4", status=1)
    errors = {t.params["model.options.tag"]: t.error for t in read_study("outputs/default").trials}
    for tag, reason in enumerate(["on purpose", "nan", "memory", "time limit"]):
        assert reason in errors[tag].lower()
    assert errors[4] is None
    assert sorted(trial.state.name for trial in lab.optuna()) == ["COMPLETE"] + ["FAIL"] * 4

    lab.heal()
    lab.run(*command)
    lab.assert_stores_hold(5)
    assert lab.steps().count(4) == 4


def test_a_search_retries_its_failed_cell_and_draws_no_more(lab):
    command = (
        *lab.own,
        "model.options.tag=range(50)",
        "hydra/sweeper/sampler=tpe",
        "hydra.sweeper.n_trials=3",
    )
    for tag in range(50):
        lab.fault(tag, "kill")
    lab.run(*command, status=1)
    lab.heal()
    lab.run(*command)
    lab.assert_stores_hold(3)


def test_sweeps_started_together(lab):
    """Two studies in one empty folder, and one of them twice."""
    first = [lab.start(*lab.own, TAGS), lab.start(*lab.own, TAGS)]
    other = lab.start(*lab.linear, "seed=0,1", "study=other")
    for process in (*first, other):
        printed = process.communicate(timeout=180)[0]
        assert process.returncode == 0, printed
    lab.assert_stores_hold(4)
    lab.assert_stores_hold(2, "other")
    assert len(lab.steps()) == 4 * 4


def test_a_damaged_trial_alone_is_trained_again(lab, caplog):
    lab.run(*lab.own, TAGS)
    before = lab.scores()
    Path("outputs/default/trials", min(before), "predictions.npz").write_bytes(b"PK")
    lab.run(*lab.own, TAGS)
    assert "is not a whole trial folder" in caplog.text
    assert len(lab.steps()) == 5 * 4
    assert lab.scores() == before
    lab.assert_stores_hold(4)


def test_stores_are_rebuilt_after_a_move_and_a_loss(lab):
    lab.run(*lab.own, TAGS, "output_dir=elsewhere")
    shutil.move("elsewhere", "outputs")
    for name in ("mlflow.db", "optuna.log", "default/results.csv"):
        Path("outputs", name).unlink()
    lab.run(*lab.own, TAGS)
    lab.assert_stores_hold(4)

    journal = Path("outputs/optuna.log")
    for damaged in (journal.read_bytes()[:-40], b"not\na journal\n"):
        journal.write_bytes(damaged)
        lab.run(*lab.own, TAGS)
        lab.assert_stores_hold(4)
    assert len(lab.steps()) == 4 * 4


def test_a_disk_that_takes_no_more_stops_the_sweep_clearly(lab):
    lab.run(*lab.linear, "seed=0")
    Path("full.py").write_text(
        "import resource, signal, torch\n"
        "def net(shape, n_classes):\n"
        "    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "    return torch.nn.Linear(shape[0], n_classes)\n"
    )
    assert "Cannot write" in lab.run(*lab.own, "model.function=full.py:net", "seed=0,1", status=2)
    lab.assert_stores_hold(1)
