"""Alice trains in her project. Bob gets a copy of her study, and runs none of its code unasked."""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import hqnn
from hqnn.cli import main
from hqnn.errors import UserError
from hqnn.results import read_study, trust
from hqnn.results.carried import carry

LADDER = """
from pathlib import Path
import pennylane as qml
from kit.knobs import GAIN
Path("ran").touch()
SHIFT = float(Path(__file__).with_name("shift.txt").read_text())

def ladder(weights, wires, turns=1):
    for wire in wires:
        qml.RY(GAIN * turns * weights[0, wire] + SHIFT, wire)
"""
PLANTED = "from pathlib import Path\nPath('ran').touch()\ndef ladder(weights, wires): pass\n"
ROWS = np.array([[5.1, 3.5, 1.4, 0.2], [6.5, 3.0, 5.2, 2.0]])
QUICK = ["model=vqc", "data=iris", "layers=1", "trainer.epochs=1"]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture(scope="module")
def alice(tmp_path_factory):
    """Her code lies outside her project, and she types absolute paths. Then all but the study is deleted."""
    home = tmp_path_factory.mktemp("alice")
    for name, text in {
        "lib/ladder.py": LADDER,
        "lib/kit/__init__.py": "",
        "lib/kit/knobs.py": "GAIN = 2",
        "lib/shift.txt": "0.3",
        "project/conf/circuit/ladder.yaml": f"defaults: [_base]\nfunction: {home}/lib/ladder.py:ladder\n",
        "project/conf/circuit/_base.yaml": "name: ladder\n",
        "project/conf/unused.yaml": "password: hunter2\n",
    }.items():
        write(home / name, text)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home / "project")
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.setattr(sys, "path", [*sys.path])
        record = hqnn.run_trial(
            *QUICK, "study=s", "circuit=ladder", f"output_dir={home}/out", config_dir=home / "project/conf"
        )
        scores = hqnn.predict(home / "out/s/trials" / record.trial_id, ROWS)
    shutil.rmtree(home / "lib")
    shutil.rmtree(home / "project")
    return home, record, scores


@pytest.fixture(autouse=True)
def bob(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    np.save("rows.npy", ROWS)


@pytest.fixture
def trial(alice):
    shutil.copytree(alice[0] / "out/s", "copy")
    return Path("copy/trials", alice[1].trial_id)


@pytest.fixture
def as_alice(alice, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(alice[0] / "state"))


def edit(trial, change):
    record = json.loads((trial / "trial.json").read_text())
    change(record)
    write(trial / "trial.json", json.dumps(record))


def assert_refused(trial):
    with pytest.raises(trust.UntrustedCodeError, match="--trust-code"):
        hqnn.load_model(trial)
    assert not Path("ran").exists()


def test_a_study_holds_no_path_and_no_secret(alice, trial):
    for file in filter(Path.is_file, Path("copy").rglob("*")):
        assert not [word for word in (bytes(alice[0]), b"hunter2") if word in file.read_bytes()], file


def test_nothing_runs_unasked(trial, capsys):
    assert_refused(trial)
    for command in (["predict", trial, "rows.npy"], ["rerun", "copy"]):
        assert main(list(map(str, command))) == 2
        assert "--trust-code" in capsys.readouterr().err
    assert len(hqnn.load_study("copy")) == 1
    assert {path.name for path in Path().iterdir()} == {"copy", "rows.npy"}


def test_a_trusted_copy_predicts_and_reruns(alice, trial):
    assert hqnn.predict(trial, ROWS, trust_code=True).equals(alice[2])
    Path("ran").unlink()
    assert_refused(trial)
    assert main(["rerun", "copy", "--trust-code"]) == 0
    (again,) = read_study("outputs/s").trials
    assert (again.trial_id, again.params, again.epochs) == (
        alice[1].trial_id,
        alice[1].params,
        alice[1].epochs,
    )


def test_a_rerun_replaces_no_file(trial, as_alice, capsys):
    write("conf/circuit/_base.yaml", "mine")
    assert main(["rerun", "copy"]) == 2
    assert "empty folder" in capsys.readouterr().err
    assert Path("conf/circuit/_base.yaml").read_text() == "mine"


def test_her_study_works_wherever_she_moves_it_and_nothing_beside_her_code_runs(alice, trial, as_alice):
    write(next(Path("copy").rglob("knobs.py")).with_suffix("") / "__init__.py", "raise SystemExit")
    assert hqnn.predict(trial, ROWS).equals(alice[2])


def test_a_study_that_comes_back_changed_is_no_longer_hers(trial, as_alice, capsys):
    original = (trial / "trial.json").read_text()
    file = json.loads(original)["config"]["circuit"]["function"].partition(":")[0]
    for change in (
        lambda record: record["config"]["circuit"].update(function="subprocess:run"),
        lambda record: record["config"]["circuit"].update(options={"turns": 2}),
        lambda record: record["config"]["encoding"].update(function=f"{file}:ladder"),
        lambda record: record["facts"]["code"].update(files=carry(Path("copy"), {file: PLANTED.encode()})),
        lambda record: record["facts"]["code"]["roots"].append("."),
        lambda record: record["facts"].pop("code"),
    ):
        edit(trial, change)
        assert_refused(trial)
        write(trial / "trial.json", original)

    next(Path("copy").rglob("knobs.py")).write_text(PLANTED)
    with pytest.raises(UserError, match=r"knobs\.py was edited"):
        hqnn.load_model(trial)
    manifest = Path("copy/study.json")
    manifest.write_text(manifest.read_text().replace("layers=1", "layers=2"))
    assert main(["rerun", "copy"]) == 2
    assert "--trust-code" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["../up.py", "/up.py"])
def test_a_carried_file_stays_inside(trial, name):
    edit(trial, lambda record: record["facts"]["code"].update(files={name: "0"}))
    with pytest.raises(UserError, match="no path inside"):
        hqnn.load_model(trial, trust_code=True)


def test_a_circuit_in_openqasm_is_no_code(tmp_path, monkeypatch):
    write("a.qasm", 'OPENQASM 3; include "stdgates.inc"; input float a; qubit[4] q; ry(a) q[0];')
    record = hqnn.run_trial(*QUICK, "circuit.function=a.qasm")
    Path("a.qasm").unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another"))
    assert len(hqnn.predict(f"outputs/default/trials/{record.trial_id}", ROWS)) == 2


def test_a_hidden_file_stays_behind_and_its_owner_still_predicts():
    write("mine.py", LADDER.replace("from kit.knobs import GAIN", "GAIN = 1").replace("shift.txt", ".shift"))
    write(".shift", "0.3")
    record = hqnn.run_trial(*QUICK, "circuit.function=mine.py:ladder")
    assert [path.name for path in Path("outputs/default/code").glob("*/*")] == ["mine.py"]
    assert len(hqnn.predict(f"outputs/default/trials/{record.trial_id}", ROWS)) == 2


def released_trial(function):
    with tarfile.open(Path(__file__).parents[1] / "released/study.tar.xz") as archive:
        archive.extractall(filter="data")
    trial = Path("outputs/flowers/trials/ceebe4b6022e2a07").absolute()
    edit(trial, lambda record: record["config"]["circuit"].update(function=function.format(here=Path.cwd())))
    return trial


@pytest.mark.parametrize(
    "function",
    [
        "{here}/outputs/flowers/planted.py:ladder",
        "{here}/outputs/planted.py:ladder",
        "{here}/outputs/../planted.py:ladder",
        "/proc/self/cwd/planted.py:ladder",
        "planted.py:ladder",
        "subprocess:run",
        "sklearn.base:clone",
        "__main__:ladder",
    ],
)
def test_claiming_to_be_of_the_first_release_gains_nothing(function):
    trial = released_trial(function)
    for folder in (".", "outputs", "outputs/flowers"):
        write(f"{folder}/planted.py", PLANTED)
    assert_refused(trial)


def test_a_trial_of_the_first_release_is_ones_own_in_its_project_or_as_it_was_written(monkeypatch):
    trial = released_trial("{here}/ladder.py:ladder")
    assert hqnn.load_model(shutil.copytree(trial, "backup/trials/copy")).classes
    with monkeypatch.context() as patch:
        patch.setattr(os, "getuid", lambda: -1)
        assert_refused(trial)

    monkeypatch.chdir("backup")
    finished = json.loads((trial / "trial.json").read_text())["finished"] - 60
    edit(trial, lambda record: record.update(finished=finished))
    os.utime(trial / "trial.json", (finished, finished))
    assert_refused(trial)
    assert hqnn.load_model(trial, trust_code=True).classes
    edit(trial, lambda record: record.update(finished=(trial / "trial.json").stat().st_ctime))
    monkeypatch.setattr(trust, "_SECONDS_TO_WRITE", 30)
    assert hqnn.load_model(trial).classes


def test_a_new_trial_outdates_that_of_the_first_release_with_the_same_file():
    trial = released_trial("{here}/ladder.py:ladder")
    hqnn.run_trial(
        *(
            "study=flowers",
            "data=csv",
            "data.path=flowers.csv",
            "data.label=species",
            "model=vqc",
            "layers=2",
        ),
        *("trainer=paper", "trainer.epochs=3", "trainer.lr=0.1", "circuit.function=ladder.py:ladder"),
    )
    assert read_study("outputs/flowers").outdated()[trial.name] == "hqnn"
