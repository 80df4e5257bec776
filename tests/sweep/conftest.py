import csv
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import optuna
import psutil
import pytest

from hqnn.cli import main
from hqnn.results import read_predictions
from hqnn.results.optuna.journal import open_journal

# A model that notes each training step, and misbehaves once a file says so.
MODEL = """
import os, signal, time
from pathlib import Path
import torch

class Net(torch.nn.Linear):
    def __init__(self, shape, n_classes, tag=0):
        super().__init__(shape[0], n_classes)
        self.tag, self.steps = tag, 0

    def forward(self, x):
        if self.training:
            self.steps += 1
            with open("steps", "a") as log:
                log.write(f"{self.tag} {os.getpid()}\\n")
            fault = Path(f"fault{self.tag}")
            kind = fault.read_text() if fault.exists() else None
            if kind == "raise":
                raise ZeroDivisionError("on purpose")
            if kind == "nan":
                return super().forward(x) * float("nan")
            if kind == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if kind == "hang":
                time.sleep(0.15)  # long enough for each epoch to be saved
                if self.steps == 3:
                    Path("hanging").write_text(str(os.getpid()))
                    time.sleep(600)
        return super().forward(x)
"""


class Lab:
    """An empty folder in which `hqnn` runs, and the stores that it leaves there."""

    tiny = ("data=moons", "data.samples=60", "trainer.epochs=4", "trainer.batch_size=100")
    own = (*tiny, "model=net", "--config-dir", "conf")
    linear = (*tiny, "model=linear")

    def __init__(self, capfd):
        self.capfd, self.started = capfd, []
        Path("net.py").write_text(MODEL)
        Path("conf/model").mkdir(parents=True)
        Path("conf/model/net.yaml").write_text("name: net\nfunction: net.py:Net\n")

    def run(self, *arguments, status=0):
        """In this process, whose fork server all tests share; the workers are real processes."""
        found = main(["-m", *arguments])
        printed = "".join(self.capfd.readouterr())
        assert found == status, printed
        assert "Traceback" not in printed
        return printed

    def start(self, *arguments):
        command = [sys.executable, "-m", "hqnn", "-m", *arguments]
        # Tests run in a shell's background would pass on that Ctrl-C is ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.started.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        return self.started[-1]

    def fault(self, tag, kind):
        Path(f"fault{tag}").write_text(kind)

    def heal(self):
        for path in [*Path().glob("fault*"), *Path().glob("hanging")]:
            path.unlink()

    def wait_until(self, condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def hanging_worker(self):
        self.wait_until(lambda: Path("hanging").exists() and Path("hanging").read_text())
        return psutil.Process(int(Path("hanging").read_text()))

    def wait_until_gone(self, processes):
        def is_gone(process):
            try:
                return process.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        self.wait_until(lambda: all(map(is_gone, processes)))

    def steps(self):
        """The tag of every training step taken so far; there is one step an epoch."""
        return [int(line.split()[0]) for line in Path("steps").read_text().splitlines()]

    def rows(self, study="default"):
        with Path("outputs", study, "results.csv").open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def scores(self, study="default"):
        folders = Path("outputs", study, "trials").iterdir()
        return {folder.name: read_predictions(folder).test.scores.tobytes() for folder in folders}

    def optuna_study(self, study="default"):
        return optuna.load_study(study_name=study, storage=open_journal(Path("outputs/optuna.log")))

    def optuna(self, study="default"):
        return self.optuna_study(study).trials

    def recommended(self):
        """The trials that MLflow tags so."""
        query = """SELECT ids.value FROM tags ids JOIN tags marks USING (run_uuid)
                   WHERE ids.key = 'trial_id' AND marks.key = 'recommended' AND marks.value = 'yes'"""
        with closing(sqlite3.connect("outputs/mlflow.db")) as database:
            return {trial_id for (trial_id,) in database.execute(query)}

    def assert_stores_hold(self, count, study="default"):
        """Each store has `count` trials, all finished well."""
        assert [row["state"] for row in self.rows(study)] == ["complete"] * count
        assert [trial.state.name for trial in self.optuna(study)] == ["COMPLETE"] * count
        query = """SELECT status FROM runs JOIN experiments e USING (experiment_id)
                   WHERE e.name = ? AND runs.lifecycle_stage = 'active'"""
        with closing(sqlite3.connect("outputs/mlflow.db")) as database:
            assert database.execute(query, [study]).fetchall() == [("FINISHED",)] * count


@pytest.fixture
def lab(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    lab = Lab(capfd)
    yield lab
    for process in lab.started:
        process.kill()
        process.wait()
