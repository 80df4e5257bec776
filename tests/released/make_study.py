"""Makes study.tar.xz and study_answers.json. They stand for users' studies, so only c25f135 may make them:

git worktree add ../released c25f135
PYTHONPATH=../released python tests/released/make_study.py
"""

import io
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

from sklearn.datasets import load_iris

import hqnn
from hqnn.cli import main
from hqnn.report import export

HERE = Path(__file__).resolve().parent
STUDY = Path("outputs/flowers")
CIRCUIT = """import pennylane as qml


def ladder(weights, wires):
    for layer in weights:
        for angle, wire in zip(layer, wires):
            qml.RY(angle, wires=wire)
        for pair in zip(wires, wires[1:]):
            qml.CNOT(pair)
"""
DATA = "-m study=flowers data=csv data.path=flowers.csv data.label=species hydra.sweeper.n_jobs=1"
QUANTUM = f"{DATA} model=vqc layers=2 trainer.epochs=3 trainer.lr=0.1"
SEARCH = (
    f"{DATA} model=linear trainer.epochs=3 trainer.lr=tag(log,interval(1e-4,1)) hydra.sweeper.n_trials=5 "
    "hydra/sweeper/sampler=random hydra/sweeper/pruner=median hydra.sweeper.pruner.n_startup_trials=1"
)


def run(command, status=0):
    assert main(command.split()) == status, command


def make_study():
    iris = load_iris(as_frame=True)
    iris.data.assign(species=iris.target_names[iris.target]).to_csv("flowers.csv", index=False)
    iris.data[::15].to_csv("new.csv", index=False)
    Path("ladder.py").write_text(CIRCUIT)

    run(f"{QUANTUM} circuit.function=ladder.py:ladder seed=0,1")
    # That release lists such a file among its own once an evaluation is added.
    for folder in (STUDY / "trials").iterdir():
        (folder / "notes.txt").write_text("Looks good.\n")
    run(f"{QUANTUM} circuit.function=ladder.py:ladder seed=0,1 diagnostics=true")
    run(f"{QUANTUM} seed=0,1 controls=true eval_backend=[lima] diagnostics=true")
    run(f"{DATA} model=linear trainer.epochs=1000000 hydra.sweeper.trial_timeout=1", status=1)
    run(SEARCH)
    run(f"vote {STUDY} --where model=vqc")
    export.PNG_DPI = 12  # keeps the archive small
    run(f"report {STUDY}")


def answers():
    table = hqnn.load_study(STUDY)
    assert set(table.state) == {"complete", "failed", "pruned"}
    complete = table[table.state == "complete"].trial_id
    models = {trial_id: STUDY / "trials" / trial_id for trial_id in complete} | {"ensemble": STUDY}
    return {
        "rows": [row.dropna().to_dict() for _, row in table.iterrows()],
        "predictions": {name: hqnn.predict(path, "new.csv").to_dict("list") for name, path in models.items()},
        "vote": hqnn.vote_study(STUDY, where={"model": ["vqc"]}).accuracies,
    }


def portable(content):
    """Trials name an own circuit by its absolute path. The tests put their own folder in its place."""
    content = content.replace(os.fsencode(Path.cwd()), b"/PROJECT")
    assert not any(os.fsencode(path) in content for path in (Path(hqnn.__file__).parents[1], sys.prefix))
    return content


def pack(paths):
    with tarfile.open(HERE / "study.tar.xz", "w:xz") as archive:
        for path in filter(Path.is_file, paths):
            content = portable(path.read_bytes())
            member = tarfile.TarInfo(path.as_posix())
            member.size, member.mtime = len(content), path.stat().st_mtime
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make_study()
        (HERE / "study_answers.json").write_bytes(portable(json.dumps(answers()).encode()) + b"\n")
        pack([*map(Path, ("flowers.csv", "new.csv", "ladder.py")), *sorted(STUDY.rglob("*"))])
