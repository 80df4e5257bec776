"""Old and new data or code never meet in one mean."""

import shutil
import tarfile
from pathlib import Path

import pytest

from hqnn.results import read_study

RELEASED = Path(__file__).parents[1] / "released" / "study.tar.xz"
TABLE = ("data=csv", "data.path=table.csv", "data.label=y", "trainer.epochs=2", "hydra.sweeper.n_jobs=1")
EDITS = {"data": ("table.csv", "\n7,", "\n7.5,"), "code": ("model.py", "forward(x)\n", "forward(2 * x)\n")}

# With `saving` set, it stands in for someone who saves a file while the second trial trains.
MODEL = """
import os, torch

class Net(torch.nn.Linear):
    def __init__(self, shape, n_classes):
        super().__init__(shape[0], n_classes)

    def forward(self, x):
        if self.training and os.path.isdir("saving") and os.path.isdir("outputs/default/trials"):
            for name in os.listdir("saving") if os.listdir("outputs/default/trials") else ():
                os.replace(f"saving/{name}", name)
        return super().forward(x)
"""


@pytest.fixture
def command(lab):
    Path("table.csv").write_text("x,y\n" + "".join(f"{n},{n % 2}\n" for n in range(50)))
    Path("model.py").write_text(MODEL)
    return *TABLE, "model.function=model.py:Net"


def edit(what, folder="."):
    name, old, new = EDITS[what]
    Path(folder).mkdir(exist_ok=True)
    Path(folder, name).write_text(Path(name).read_text().replace(old, new))


def current():
    return read_study("outputs/default").current()


def versions():
    return {(trial.fingerprints["source"], trial.fingerprints["own_code"]) for trial in current()}


@pytest.mark.parametrize("what", EDITS)
def test_a_partial_rerun_outdates_all_that_used_the_old_file(lab, command, what):
    lab.run(*command, "data.seed=0,1", "trainer.lr=0.1,0.2")
    old = {trial.trial_id for trial in current()}
    shutil.copy(EDITS[what][0], "backup")
    edit(what)
    lab.run(*command, "data.seed=0", "trainer.lr=0.1")
    assert read_study("outputs/default").outdated() == dict.fromkeys(old, what)
    assert lab.recommended() == {trial.trial_id for trial in current()}

    shutil.copy("backup", EDITS[what][0])
    assert "0 trials to run" in lab.run(*command, "data.seed=0", "trainer.lr=0.1")
    assert {trial.trial_id for trial in current()} == old


@pytest.mark.parametrize("what", EDITS)
def test_a_file_saved_in_the_middle_of_a_sweep_stops_it(lab, command, what):
    edit(what, "saving")
    assert "Run the command again" in lab.run(*command, "seed=range(4)", status=2)
    before = versions()
    assert len(before) == 1 and len(current()) < 4
    lab.run(*command, "seed=range(4)")
    assert len(current()) == 4 and len(versions()) == 1 and versions() != before


def test_splits_that_see_other_categories_do_not_outdate_each_other(lab):
    """A rare category gives the circuit one more input where it falls among the training rows."""
    rows = (f"{n},{'rare' if n == 0 else 'abc'[n % 3]},{n % 2}\n" for n in range(30))
    Path("table.csv").write_text("x,kind,y\n" + "".join(rows))
    lab.run(*TABLE, "model=vqc", "qubits=2", "layers=1", "encoding=reupload", "data.seed=range(6)")
    assert len({row["circuit_fingerprint"] for row in lab.rows()}) == 2
    assert len(current()) == 6


def test_a_released_trial_gives_way_to_its_rerun_under_the_papers_trainer(lab):
    with tarfile.open(RELEASED) as archive:
        archive.extractall(filter="data")
    before = read_study("outputs/flowers")
    data = ("study=flowers", "data=csv", "data.path=flowers.csv", "data.label=species")
    lab.run(*data, "model=vqc", "layers=2", "trainer=paper", "trainer.epochs=3", "trainer.lr=0.1")
    same = {
        trial.trial_id
        for trial in before.trials
        if trial.has_circuit and not trial.is_control and "circuit.function" not in trial.params
    }
    assert len(same) == 2  # both seeds, or the old one would join the new one's mean
    assert read_study("outputs/flowers").outdated() == before.outdated() | dict.fromkeys(same, "hqnn")
