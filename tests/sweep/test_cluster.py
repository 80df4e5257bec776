import os
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

SLURM_SCRIPT = Path(__file__).parents[2] / "scripts" / "slurm"
SEARCH = ("model.options.tag=range(6)", "hydra/sweeper/sampler=tpe")


def sweep_losing_a_job(lab, launcher, cancel):
    """Six trials in one job at a time, the first job being cancelled in the middle of a trial."""

    def interfere():
        lab.wait_until(lambda: ended.is_set() or Path("hanging").exists())
        if ended.is_set():
            return
        worker = lab.hanging_worker()
        lab.heal()
        cancel(worker)

    lab.fault(3, "hang")
    ended = threading.Event()
    threading.Thread(target=interfere, daemon=True).start()
    try:
        printed = lab.run(*lab.own, *SEARCH, f"hydra/launcher={launcher}", "hydra.sweeper.n_jobs=1")
    finally:
        ended.set()
    assert "goes on in another job" in printed
    lab.assert_stores_hold(6)
    assert len(lab.steps()) == 6 * 4 + 1
    assert len(list(Path("outputs/default/.submitit").glob("[0-9]*"))) == 2
    lab.wait_until_gone(
        [
            psutil.Process(pid)
            for pid in {int(p) for p in Path("steps").read_text().split()[1::2]}
            if psutil.pid_exists(pid)
        ]
    )
    lab.run(*lab.own, *SEARCH, "study=here")
    assert lab.scores() == lab.scores("here")


def test_submitit_local(lab):
    # The worker's parent is the fork server, whose parent is the job.
    sweep_losing_a_job(lab, "submitit_local", lambda worker: worker.parent().parent().terminate())


@pytest.mark.skipif(
    not os.environ.get("HQNN_TEST_SLURM"), reason="HQNN_TEST_SLURM=1 installs and starts Slurm"
)
def test_slurm(lab, tmp_path, monkeypatch):
    folder = tmp_path / "slurm"
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    subprocess.run([SLURM_SCRIPT, "start", folder], check=True)
    try:
        sweep_losing_a_job(
            lab,
            "submitit_slurm",
            lambda worker: subprocess.run(["scancel", worker.environ()["SLURM_JOB_ID"]]),
        )
    finally:
        subprocess.run([SLURM_SCRIPT, "stop", folder], check=True)
