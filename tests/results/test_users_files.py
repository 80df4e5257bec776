"""Users' files survive all that hqnn writes, and no interruption loses a trial."""

import itertools
import json
import os
import shutil
import signal
import sys
from dataclasses import replace

import pytest

from hqnn.report.folder import write_report_folder
from hqnn.results import (
    Launch,
    TrialRecord,
    amend_trial,
    clear_staging,
    read_launches,
    read_study,
    read_trial,
    read_trials,
    record_launch,
    trial_dir,
    write_trial,
    written_files,
)
from hqnn.results.files import remove_file
from hqnn.results.ownership import own_path, write_own
from hqnn.results.table import write_results

ID = "0123456789abcdef"
OLD = TrialRecord(ID, "complete", {}, {}, {"version": 1})
NEW = replace(OLD, metrics={"version": 2})
MINE = ("notes.txt", "plots/roc.svg", "predictions.mine.npz", ".next/page.js")


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def intact(folder, *names):
    return all((folder / name).read_text() == "mine" for name in names)


def interrupted(action, step, how):
    """Run `action` in a child, stopped before its file operation number `step`. False if it ends first."""
    if (child := os.fork()) == 0:
        steps = itertools.count()

        def stop(event, _):
            if (event == "open" or event.startswith(("os.", "shutil."))) and next(steps) == step:
                if how is None:
                    os.kill(os.getpid(), signal.SIGKILL)
                raise how

        try:
            sys.addaudithook(stop)
            action()
        finally:
            os._exit(next(steps) > step)
    return os.waitpid(child, 0)[1] != 0


every_interruption = pytest.mark.parametrize("how", [None, KeyboardInterrupt, OSError])
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@every_interruption
@pytest.mark.parametrize("write", [write_trial, amend_trial])
def test_an_interrupted_change_leaves_one_whole_version(tmp_path, write, how):
    seen = set()
    for step in itertools.count():
        study = tmp_path / str(step)
        folder = write_trial(study, OLD, files={"a": "1", "b": "1"})
        put(folder, *MINE)
        files = {"a": "2", "b": "2", "c": "2"}
        stopped = interrupted(lambda: write(study, NEW, files=files), step, how)  # noqa: B023
        clear_staging(study)
        version = read_trial(folder).metrics["version"]
        assert {(folder / name).read_text() for name in written_files(folder)} == {str(version)}
        assert intact(folder, *MINE)
        seen.add((stopped, version))
        if not stopped:
            break
    assert seen == {(True, 1), (True, 2), (False, 2)}


@every_interruption
def test_an_interrupted_write_leaves_a_file_that_is_still_ours(tmp_path, how):
    for step in itertools.count():
        path = write_own(tmp_path / "table.csv", "old")
        stopped = interrupted(lambda: write_own(path, "new"), step, how)  # noqa: B023
        assert own_path(path).read_text() in ("old", "new")
        assert write_own(path, "newer") == path
        if not stopped:
            break


@pytest.mark.parametrize("before", ["failed", "pruned", "damaged"])
def test_training_again_keeps_the_users_files(study, before, caplog):
    state = "complete" if before == "damaged" else before
    folder = write_trial(
        study, replace(OLD, state=state), files={"traceback.txt": "old", "circuit.txt": "ours"}
    )
    put(folder, *MINE, "weights", "circuit.txt")
    assert read_trial(folder).state == state
    if before == "damaged":
        put(folder, "trial.json")
    write_trial(study, NEW, files={"weights": "2", "circuit.txt": "ours"})
    assert read_trials(study) == ([NEW], [])
    assert intact(folder, *MINE, "weights.kept", "circuit.txt")
    assert "weights.kept" in caplog.text and "circuit.hqnn.txt" in caplog.text
    assert set(json.loads((folder / "trial.json").read_text())["files"]) == {"weights", "circuit.hqnn.txt"}
    assert (
        intact(folder, "trial.json.kept") if before == "damaged" else not (folder / "traceback.txt").exists()
    )


def test_an_added_evaluation_keeps_a_note_in_the_record(study):
    path = write_trial(study, OLD, files={"a": "1"}) / "trial.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"note": "mine"}))
    amend_trial(study, NEW, files={"b": "2"})
    assert read_trial(path.parent) == NEW and json.loads(path.read_text())["note"] == "mine"
    assert written_files(path.parent) == ["a", "b"]


def test_a_trial_that_the_first_release_was_swapping_when_killed_returns(study):
    staged = study / ".staging" / ("0" * 32)
    shutil.copytree(write_trial(study, NEW), staged / "new")
    put(write_trial(study, OLD).rename(staged / "old"), *MINE)
    clear_staging(study)
    assert read_trials(study) == ([OLD], []) and intact(trial_dir(study, ID), *MINE)


def test_a_study_in_a_project_folder_writes_beside_its_files(study, add_trial, caplog):
    put(study, "results.csv", "results.hqnn.csv")
    (study / "study.json").write_text(manifest := '{"format_version": 7}')
    add_trial(study, "a")
    for arguments in (["a"], ["b"]):
        record_launch(study, Launch(arguments))
        assert write_results(read_study(study)) == study / "results.hqnn2.csv"
    assert [launch.arguments for launch in read_launches(study)] == [["a"], ["b"]]
    assert intact(study, "results.csv", "results.hqnn.csv") and (study / "study.json").read_text() == manifest
    assert len(caplog.records) == 2 and "damaged" not in caplog.text
    (study / "results.csv").unlink()
    assert write_results(read_study(study)) == study / "results.csv"
    assert not (study / "results.hqnn2.csv").exists()


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (lambda text: text, "results.csv"),
        (lambda text: text.replace(b"\r\n", b",remark\r\n"), "results.hqnn.csv"),
        (lambda text: text + b"mean: 0.75\r\n", "results.hqnn.csv"),
    ],
)
def test_a_table_without_a_receipt_is_ours_unless_it_shows_an_edit(study, add_trial, edit, name):
    add_trial(study, "a")
    path = write_results(read_study(study))
    (study / ".written.json").unlink()
    path.write_bytes(content := edit(path.read_bytes()))
    add_trial(study, "b")
    assert write_results(read_study(study)).name == name
    assert content in [each.read_bytes() for each in study.rglob("results.csv")]


def test_a_report_drops_only_its_own_unedited_files(tmp_path):
    names = ["tables/best.tex", "tables/gone.tex", "tables/gone_but_edited.tex", "figures/a.png"]
    write_report_folder(tmp_path, dict.fromkeys(names, "old"), "")
    mine = ("tables/best.tex", "tables/gone_but_edited.tex", "figures/final.svg", "figures/drafts/1.png")
    put(tmp_path, *mine)
    page = write_report_folder(tmp_path, {names[0]: "new", names[3]: "new"}, '<a href="tables/best.tex">')
    assert intact(tmp_path, *mine) and not (tmp_path / "tables/gone.tex").exists()
    assert page.read_text() == '<a href="tables/best.hqnn.tex">'
    assert (tmp_path / "tables/best.hqnn.tex").read_text() == (tmp_path / names[3]).read_text() == "new"


def test_removing_a_file_spares_copies_of_it(tmp_path):
    put(tmp_path, "a.bin", f".a.bin.{'0' * 32}", "a.bin.bak", "copy of a.bin")
    remove_file(tmp_path / "a.bin")
    assert {path.name for path in tmp_path.iterdir()} == {"a.bin.bak", "copy of a.bin"}
