import csv
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import hqnn
from hqnn.cli import main
from hqnn.config import load_config
from hqnn.errors import UserError
from hqnn.results import read_predictions, trial_dir
from hqnn.results.folders import RECORD_FILE
from hqnn.training import complete_trial

TRAINER = {"epochs": 2, "batch_size": 10, "lr": 0.05}


def train(study, data, model="linear", **settings):
    config = load_config({"model": model, "data": data, "trainer": TRAINER, **settings})
    return trial_dir(study, complete_trial(config, study).trial_id)


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main(["predict", *map(str, arguments)]) == 0
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rng = np.random.default_rng(0)
    kind = np.arange(90) % 3
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(90) < 0.1, np.nan, kind + rng.normal(0, 0.7, 90)),
            "colour": rng.choice(["red", "blue"], 90),
            "mass": 1000 * kind + rng.normal(0, 900, 90),
            "kind": np.array(["=ant", "bee", "wasp"])[kind],
        }
    )
    path = tmp_path_factory.mktemp("table") / "insects.csv"
    frame.to_csv(path, index=False)
    return frame, {"name": "csv", "path": str(path), "label": "kind", "pca": 3}


@pytest.fixture(scope="module")
def table_trial(table, tmp_path_factory):
    return train(tmp_path_factory.mktemp("study"), table[1])


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """A trial on arrays, whose training file is gone."""
    folder = tmp_path_factory.mktemp("images")
    pixels = np.random.default_rng(0).integers(0, 256, (40, 8, 8), np.uint8)
    np.savez(folder / "train.npz", x=pixels, y=np.arange(40) % 2 + 7)
    trial = train(folder / "study", {"name": "npz", "path": str(folder / "train.npz"), "size": 4})
    (folder / "train.npz").unlink()
    return pixels, trial


def test_a_table_saved_otherwise_gets_the_trials_own_scores(table, table_trial, tmp_path, capsys):
    stored = read_predictions(table_trial).test
    table[0].iloc[stored.ids, 2::-1].to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    rows = printed(capsys, table_trial, tmp_path / "new.csv")
    scores = [[float(row[f"confidence_{name}"]) for name in ("=ant", "bee", "wasp")] for row in rows]
    np.testing.assert_allclose(scores, stored.scores, atol=1e-6)
    assert [row["label"] for row in rows] == np.array(["'=ant", "bee", "wasp"])[
        stored.scores.argmax(1)
    ].tolist()
    assert [float(row["confidence"]) for row in rows] == np.max(scores, 1).tolist()
    assert [int(row["row"]) for row in rows] == list(range(1, 19))


def test_a_data_frame_keeps_its_index_and_its_empty_rows(table, table_trial):
    stored = read_predictions(table_trial).val
    result = hqnn.predict(table_trial, table[0].reindex([*stored.ids, 999]))
    assert result.index.tolist() == [*stored.ids, 999]
    np.testing.assert_allclose(result.confidence[:-1], stored.scores.max(1), atol=1e-6)


def test_a_table_without_a_header_and_a_class_called_na_last_to_the_prediction(table, tmp_path, capsys):
    frame = table[0].replace({"=ant": "NA", "bee": "EU", "wasp": "AS"})
    frame.to_csv(path := tmp_path / "bare.csv", header=False, index=False)
    trial = train(tmp_path, {"name": "csv", "path": str(path), "header": False, "label": "column_4"})
    rows, stored = printed(capsys, trial, path), read_predictions(trial).test
    assert len(rows) == 90 and "NA" in {row["label"] for row in rows}
    found = [float(rows[index]["confidence_NA"]) for index in stored.ids]
    np.testing.assert_allclose(found, stored.scores[:, 2], atol=1e-6)


def test_image_files_and_arrays_agree_with_the_trial(images, tmp_path):
    pixels, trial = images
    stored = read_predictions(trial).test
    chosen = pixels[stored.ids]
    (tmp_path / "new").mkdir()
    for index, image in enumerate(chosen):
        enlarged = Image.fromarray(image.repeat(2, 0).repeat(2, 1)).convert("RGB")
        enlarged.save(tmp_path / "new" / f"{index}.png")
    np.save(tmp_path / "new.npy", chosen)
    for inputs in (chosen, tmp_path / "new.npy", tmp_path / "new", sorted((tmp_path / "new").iterdir())):
        result = hqnn.predict(trial, inputs)
        np.testing.assert_allclose(result[["confidence_7", "confidence_8"]], stored.scores, atol=1e-5)
        assert result.label.tolist() == (7 + stored.scores.argmax(1)).tolist()
    assert result.file[3] == str(tmp_path / "new" / "3.png")


def test_a_moved_ensemble_votes_with_each_members_own_preprocessing(table, tmp_path, capsys):
    frame, data = table
    members = [
        read_predictions(train(tmp_path / "a", data | {"bag": bag}, seed=bag)).test for bag in range(3)
    ]
    with pytest.raises(UserError, match="hqnn vote"):
        hqnn.predict(tmp_path / "a", frame)
    assert main(["vote", str(tmp_path / "a"), "--save", "plurality"]) == 0
    moved = shutil.move(tmp_path / "a", tmp_path / "b")

    result = hqnn.predict(moved, frame.iloc[members[0].ids])
    votes = sum(np.eye(3)[member.scores.argmax(1)] for member in members)
    decided = votes.max(1) >= 2
    assert (votes.max(1) == 2).any()
    assert (
        result.label[decided].tolist() == np.array(["=ant", "bee", "wasp"])[votes.argmax(1)[decided]].tolist()
    )
    np.testing.assert_allclose(result.confidence, votes.max(1) / 3, atol=1e-6)


def test_a_circuit_with_shots_repeats_its_trial(table, tmp_path):
    trial = train(tmp_path, table[1], "vqc", qubits=2, layers=1, shots=50)
    stored = read_predictions(trial).test
    result = hqnn.predict(trial, table[0].iloc[stored.ids])
    np.testing.assert_array_equal(result.confidence, stored.scores.max(1))


def test_a_hardware_trial_predicts_only_on_a_named_backend(table, tmp_path):
    trial = train(tmp_path, table[1], "vqc", qubits=2, layers=1, shots=50)
    simulated = hqnn.predict(trial, table[0])
    record = json.loads((trial / RECORD_FILE).read_text())
    record["config"]["backend"]["name"] = "fake_lima"
    (trial / RECORD_FILE).write_text(json.dumps(record))
    with pytest.raises(UserError, match="fake_lima spends device time"):
        hqnn.predict(trial, table[0])
    pd.testing.assert_frame_equal(hqnn.predict(trial, table[0], backend="native"), simulated)


def test_only_earlier_predictions_are_overwritten(table, table_trial, tmp_path, capsys):
    command = ["predict", str(table_trial), table[1]["path"], "-o"]
    for _ in range(2):
        assert main([*command, str(tmp_path / "out.csv")]) == 0
    assert len(pd.read_csv(tmp_path / "out.csv")) == 90
    assert main([*command, table[1]["path"]]) == 2
    assert "holds no earlier predictions" in capsys.readouterr().err
    assert pd.read_csv(table[1]["path"]).columns[0] == "size"


def test_unsuitable_inputs_are_named(table, table_trial, images, tmp_path):
    pixels, image_trial = images
    for model, inputs, message in [
        (table_trial, table[0].drop(columns="mass"), "no columns named 'mass'"),
        (table_trial, np.zeros((2, 3)), "takes a table"),
        (table_trial, tmp_path / "none.csv", "no file or folder"),
        (image_trial, table[1]["path"], "takes images"),
        (image_trial, table[0], "^The DataFrame: the model takes images"),
        (image_trial, pixels[0], r"has shape \(8, 8\)"),
        (image_trial, pixels / 255, "from 0 to 1, but the model was trained on 0 to 255"),
        (image_trial, tmp_path, "holds no images"),
        (tmp_path, pixels, "neither a trial's folder"),
    ]:
        with pytest.raises(UserError, match=message):
            hqnn.predict(model, inputs)


@pytest.mark.parametrize(
    ("settings", "value"),
    [
        ({}, 1e300),
        ({"model": "vqc"}, 1e39),
        ({"model": "vqc", "encoding": "iqp"}, 1e30),
        ({"model": {"function": "picky.py:Net"}}, 77.0),
        ({"model": {"function": "picky.py:Net"}}, -77.0),
    ],
    ids=str,
)
def test_a_row_that_cannot_be_scored_is_named(tmp_path, monkeypatch, settings, value):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "picky.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self, shape, n): super().__init__(shape[0], n)\n"
        "    def forward(self, x):\n"
        "        assert x.max() < 9\n"
        "        return super().forward((x + 9).log())\n"
    )
    trial = train(tmp_path, {"name": "iris"}, **settings)
    rows = np.full((6, 4), 3.0)
    np.save("good.npy", rows)
    rows[4] = value
    np.save("bad.npy", rows)
    with pytest.raises(UserError, match=r"^bad\.npy, row 5 cannot be scored"):
        hqnn.predict(trial, ["good.npy", "bad.npy"])
    with pytest.raises(UserError, match=r"^The array, row 5 cannot be scored"):
        hqnn.predict(trial, rows)
