import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from hqnn.errors import UserError
from hqnn.results import (
    Launch,
    TrialRecord,
    read_launches,
    read_predictions,
    read_study,
    read_trial,
    read_trials,
    record_launch,
    trial_dir,
    write_trial,
)

BROKEN = "0123456789abcdef"


def test_a_trial_reads_back_as_written(study, add_trial):
    record = add_trial(study, "a", facts={"confusion": [[1, 0], [1, 1]]})
    folder = trial_dir(study, "a")
    assert read_trial(folder) == record
    assert json.loads((folder / "trial.json").read_text())["format_version"] == 2
    with np.load(folder / "predictions.npz", allow_pickle=False) as arrays:
        parts = {f"{split}_{part}" for split in ("val", "test") for part in ("ids", "labels", "scores")}
        assert set(arrays) == {"classes", *parts}
    assert read_predictions(folder).test.correct.tolist() == [True, True, False]


def test_predictions_are_kept_per_evaluation_backend(study, add_trial):
    record = add_trial(study, "a")
    own = read_predictions(trial_dir(study, "a"))
    folder = write_trial(study, record, own, eval_predictions={"quito": own, "lima": own})
    assert {path.name for path in folder.glob("predictions.*.npz")} == {
        "predictions.lima.npz",
        "predictions.quito.npz",
    }
    assert read_predictions(folder, "lima").classes.tolist() == ["cat", "dog"]


def test_a_retry_replaces_a_failure_but_a_failure_never_replaces_a_result(study, add_trial):
    add_trial(study, "a", "failed", error="out of memory")
    complete = add_trial(study, "a")
    add_trial(study, "a", "failed", error="killed")
    assert read_trials(study) == ([complete], [])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_gives_one_message_and_spoils_nothing(study, add_trial):
    earlier = add_trial(study, "a", "failed")
    retry = TrialRecord("a", "complete", {}, {})
    with pytest.raises(UserError, match=r"Cannot write .*trials/a: No space left on device"):
        write_trial(study, retry, files={"weights": lambda _: Path("/dev/full").write_text("weights")})
    assert read_trials(study) == ([earlier], [])
    assert not list((study / ".staging").iterdir())


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("trial.json", None, "trial.json is missing"),
        ("trial.json", b"", "trial.json cannot be read"),
        ("trial.json", b"\xff\xfe\x00", "trial.json cannot be read"),
        ("trial.json", b"[1]", "trial.json cannot be read"),
        ("trial.json", b'{"format_version": 1, "files": {}}', "trial.json cannot be read"),
        ("predictions.npz", None, "predictions.npz is missing"),
        ("predictions.npz", b"PK", "predictions.npz has 2 bytes"),
    ],
)
def test_a_damaged_folder_is_named_left_out_and_replaceable(study, add_trial, name, content, reason):
    sound = add_trial(study, "sound")
    add_trial(study, BROKEN)
    path = trial_dir(study, BROKEN) / name
    path.unlink() if content is None else path.write_bytes(content)
    records, (message,) = read_trials(study)
    assert records == [sound]
    assert str(path.parent) in message and reason in message
    add_trial(study, BROKEN)
    assert len(read_trials(study)[0]) == 2


def test_overwritten_bytes_count_as_damage_though_the_size_is_right(study, add_trial):
    add_trial(study, "a")
    path = trial_dir(study, "a") / "predictions.npz"
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(UserError, match=r"Cannot read .*predictions\.npz"):
        read_predictions(path.parent)


def test_stray_files_are_ignored_and_a_copied_folder_is_not_counted_twice(study, add_trial):
    record = add_trial(study, "a")
    (study / "trials" / "Thumbs.db").touch()
    (study / "trials" / ".ipynb_checkpoints").mkdir()
    shutil.copytree(trial_dir(study, "a"), trial_dir(study, "a copy"))
    (study / "trials" / "my plots" / "trial.json").mkdir(parents=True)
    assert read_trials(study) == ([record], [])
    shutil.rmtree(trial_dir(study, "a"))
    records, (message,) = read_trials(study)
    assert records == [] and "renamed copy" in message


def test_a_newer_format_is_refused_and_not_taken_for_damage(study, add_trial):
    add_trial(study, "a")
    (trial_dir(study, "a") / "trial.json").write_text('{"format_version": 3}')
    with pytest.raises(UserError, match="Upgrade hqnn"):
        read_trials(study)


def test_the_manifest_keeps_each_command_once_and_survives_damage(study, caplog):
    for arguments in (["a"], ["b"], ["a"]):
        record_launch(study, Launch(arguments))
    assert [launch.arguments for launch in read_launches(study)] == [["b"], ["a"]]
    (study / "study.json").write_text((study / "study.json").read_text()[:-5])
    assert read_launches(study) == [] and "damaged" in caplog.text


def test_a_wrong_folder_names_the_studies_nearby(study, add_trial):
    add_trial(study, "a")
    for wrong in (study.parent, study.with_name("frist")):
        with pytest.raises(UserError, match=f"not a study folder.*nearby: {study}"):
            read_study(wrong)
