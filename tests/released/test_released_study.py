"""A study that the first release wrote opens whole, and gives that release's answers. See make_study.py."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import torch

import hqnn
from hqnn.cli import main
from hqnn.data import Preprocessor

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "study_answers.json").read_text())
STUDY = Path("outputs/flowers")
DATA = ("study=flowers", "data=csv", "data.path=flowers.csv", "data.label=species")


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with tarfile.open(HERE / "study.tar.xz") as archive:
        archive.extractall(filter="data")
    for path in STUDY.glob("trials/*/trial.json"):
        path.write_text(in_this_folder(path.read_text()))


def in_this_folder(value):
    return value.replace("/PROJECT", str(Path.cwd())) if isinstance(value, str) else value


def assert_has_the_released_rows():
    table = hqnn.load_study(STUDY).set_index("trial_id", drop=False)
    for row in ANSWERS["rows"]:
        assert table.loc[row["trial_id"], list(row)].to_dict() == {
            key: in_this_folder(row[key]) for key in row
        }
    return table


def assert_predicts_as_released(name, model):
    expected = pd.DataFrame(ANSWERS["predictions"][name])
    found = hqnn.predict(model, "new.csv")[expected.columns]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)


def written_beside():
    return {path.relative_to(STUDY).as_posix() for path in STUDY.rglob("*.hqnn.*") if path.name[0] != "."}


def test_the_table_has_every_trial_whatever_becomes_of_the_users_notes(caplog):
    edited, deleted = STUDY.glob("trials/*/notes.txt")
    edited.write_text("On second thoughts, it does not.")
    deleted.unlink()
    assert len(assert_has_the_released_rows()) == len(ANSWERS["rows"])
    assert not caplog.records


def test_every_trial_and_the_ensemble_predict_as_they_did():
    for name in ANSWERS["predictions"]:
        assert_predicts_as_released(name, STUDY if name == "ensemble" else STUDY / "trials" / name)


def test_a_loaded_model_with_an_own_circuit_scores_as_it_did():
    trial_id = next(row["trial_id"] for row in ANSWERS["rows"] if row.get("circuit") == "ladder")
    folder = STUDY / "trials" / trial_id
    model = hqnn.load_model(folder)
    features = Preprocessor.load(folder / "preprocessing.npz").transform(pd.read_csv("new.csv").to_numpy())
    confidence = model.scores(model(torch.from_numpy(features))).max(1).values
    assert confidence.tolist() == pytest.approx(ANSWERS["predictions"][trial_id]["confidence"], abs=1e-5)


def test_a_vote_of_all_members_scores_as_it_did():
    def whole_pool(rows):
        largest = max(row["size"] for row in rows)
        return {row["rule"]: row["test_accuracy"] for row in rows if row["size"] == largest}

    expected = whole_pool(ANSWERS["vote"])
    found = whole_pool(hqnn.vote_study(STUDY, where={"model": ["vqc"]}).accuracies)
    assert {rule: found[rule] for rule in expected} == pytest.approx(expected)


def test_a_copy_of_the_study_goes_on_without_a_warning(caplog):
    shutil.copytree(STUDY.rename("original"), STUDY, copy_function=shutil.copyfile)
    trials = {path: path.read_bytes() for path in STUDY.glob("trials/*/*")}
    added = hqnn.run_sweep(*DATA, "model=mlp", "trainer.epochs=1", "seed=0,1")
    assert list(added.state) == ["complete", "complete"]
    assert len(assert_has_the_released_rows()) == len(ANSWERS["rows"]) + 2
    assert len(pd.read_csv(STUDY / "results.csv")) == len(ANSWERS["rows"]) + 2
    assert_predicts_as_released("ensemble", STUDY)
    assert main(["vote", str(STUDY), "--where", "model=vqc"]) == 0
    assert all(path.read_bytes() == content for path, content in trials.items())
    assert not written_beside() and not caplog.records


def test_a_new_report_replaces_the_old_but_for_what_was_edited():
    edited = [STUDY / "report/tables/trials.tex", min(STUDY.glob("report/figures/*.png"))]
    for path in edited:
        path.write_text("mine")
    page = STUDY / "report/index.html"
    before = page.read_bytes()
    assert hqnn.write_report(STUDY) == page and page.read_bytes() != before
    assert [path.read_text() for path in edited] == ["mine", "mine"]
    assert {Path(name).name.replace(".hqnn", "") for name in written_beside()} <= {p.name for p in edited}
