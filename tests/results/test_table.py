import csv

import hqnn
from hqnn.results import Launch, read_study, record_launch
from hqnn.results.table import write_results

PROMISED = (
    "trial_id state circuit qubits layers observable shots backend gradient seed train_accuracy "
    "val_accuracy test_accuracy train_seconds circuit_executions error"
)


def read_rows(study):
    write_results(read_study(study))
    with (study / "results.csv").open(newline="", encoding="utf-8") as file:
        return {row["trial_id"]: row for row in csv.DictReader(file)}


def test_every_trial_has_a_row_with_the_promised_and_the_swept_columns(study, add_trial):
    add_trial(study, "a", params={"trainer.lr": 0.1, "gradient": "auto"}, facts={"gradient": "adjoint"})
    add_trial(study, "b", "failed", params={"trainer.lr": 0.2}, error='two\nlines, "quoted"')
    rows = read_rows(study)
    assert set(PROMISED.split()) <= set(rows["a"])
    assert [rows["a"][key] for key in ("trainer.lr", "gradient", "val_accuracy")] == [
        "0.1",
        "adjoint",
        "0.75",
    ]
    assert (rows["b"]["val_accuracy"], rows["b"]["error"]) == ("", 'two\nlines, "quoted"')


def test_formulas_stay_text_and_negative_numbers_stay_numbers(study, add_trial):
    add_trial(study, "a", params={"data.label": "=1+1", "encoding.scale": -2.0})
    row = read_rows(study)["a"]
    assert (row["data.label"], row["encoding.scale"]) == ("'=1+1", "-2.0")
    assert hqnn.load_study(study).loc[0, "data.label"] == "=1+1"


def test_the_data_frame_has_the_columns_of_the_file_and_numeric_types(study, add_trial):
    add_trial(study, "a")
    add_trial(study, "b", "failed")
    frame = hqnn.load_study(str(study))
    assert list(frame.columns) == list(read_rows(study)["a"])
    assert frame["val_accuracy"].mean() == 0.75 and frame["qubits"].sum() == 8


def test_changed_data_outdates_even_the_cells_that_were_not_run_again(study, add_trial):
    for trial_id, qubits, seed, data in (("a", 4, 0, "old"), ("b", 9, 0, "old"), ("c", 4, 1, "other split")):
        add_trial(study, trial_id, params={"qubits": qubits, "data.seed": seed}, fingerprints={"data": data})
    add_trial(study, "d", params={"qubits": 4, "data.seed": 0}, fingerprints={"data": "new"})
    assert {key: row["outdated"] for key, row in read_rows(study).items()} == {
        "a": "data",
        "b": "data",
        "c": "",
        "d": "",
    }
    assert [trial.trial_id for trial in read_study(study).current()] == ["c", "d"]


def test_an_edited_circuit_outdates_its_trial_until_the_edit_is_undone(study, add_trial):
    for name in ("before", "after"):
        add_trial(study, name, params={"circuit": "mine"}, fingerprints={"data": "same", "circuit": name})
    assert read_study(study).outdated() == {"before": "circuit"}
    record_launch(study, Launch(["circuit=mine"], trial_ids=["before"]))
    assert read_study(study).outdated() == {"after": "circuit"}
