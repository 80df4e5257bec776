"""The terminal, Optuna and MLflow name the configuration that the study's design recommends."""

import re
from pathlib import Path

import optuna
import pytest

from hqnn.analysis.design import read_design
from hqnn.results import read_predictions
from hqnn.results.optuna.journal import open_journal

# It answers with column 0 of the table, or with the column that `reads` names.
READER = """
import torch

class Reader(torch.nn.Module):
    def __init__(self, shape, n_classes, reads=0, tag=0):
        super().__init__()
        self.unused, self.reads = torch.nn.Parameter(torch.zeros(1)), reads

    def forward(self, x):
        answer = x[:, self.reads] + 0 * self.unused
        return torch.stack([1 - answer, answer], 1)
"""
TABLE = ("data=csv", "data.path=table.csv", "data.label=y", "data.scaling=none", "trainer.epochs=1")


def write_table(wrong_in_a=(), wrong_in_b=()):
    rows = (f"{n % 2 ^ (n in wrong_in_a)},{n % 2 ^ (n in wrong_in_b)},{n % 2}\n" for n in range(100))
    Path("table.csv").write_text("a,b,y\n" + "".join(rows))


def test_validation_picks_the_winner_where_the_test_split_disagrees(lab):
    Path("reader.py").write_text(READER)
    write_table()
    command = (*TABLE, "model.function=reader.py:Reader")
    lab.run(*command, "output_dir=scout")
    rows = read_predictions(next(Path("scout/default/trials").iterdir()))
    write_table(wrong_in_a=rows.val.ids[:4], wrong_in_b=rows.test.ids[:8])

    printed = lab.run(*command, "model.options.reads=0,1", "seed=0,1")
    winners = [row for row in lab.rows() if row["model.options.reads"] == "1"]
    assert {(row["val_accuracy"], row["test_accuracy"]) for row in winners} == {("1.0", "0.6")}
    assert "recommends model.options.reads=1" in printed
    assert lab.optuna_study().best_params["model.options.reads"] == 1
    assert lab.recommended() == {row["trial_id"] for row in winners}


@pytest.mark.parametrize("tags", ["0,1,2", "2,1,0"])
def test_a_tie_has_one_winner_whatever_ran_first(lab, tags):
    Path("reader.py").write_text(READER)
    write_table()
    printed = lab.run(
        *TABLE, "model.function=reader.py:Reader", f"model.options.tag={tags}", "hydra.sweeper.n_jobs=1"
    )
    assert {row["val_accuracy"] for row in lab.rows()} == {"1.0"}
    (problem,) = read_design("outputs/default").problems
    winner = problem.ranking[0].complete[0].record.trial_id
    assert re.search(r"Best trial .*/(\w+)", printed)[1] == winner
    assert lab.optuna_study().best_trial.user_attrs["trial_id"] == winner
    assert lab.recommended() == {winner}


def test_each_problem_has_a_winner_and_an_optuna_study(lab):
    rates = "trainer.lr=0.0001,0.5"
    lab.run(*lab.linear, rates)
    lab.run(*lab.linear, rates, "task=regression", "data=sine")
    moons, sine = ([row for row in lab.rows() if row["data"] == data] for data in ("moons", "sine"))
    expected = {
        "MAXIMIZE": max(moons, key=lambda row: float(row["val_accuracy"]))["trial_id"],
        "MINIMIZE": min(sine, key=lambda row: float(row["val_rmse"]))["trial_id"],
    }
    studies = optuna.get_all_study_summaries(open_journal(Path("outputs/optuna.log")))
    assert [study.n_trials for study in studies] == [2, 2]
    assert {study.direction.name: study.best_trial.user_attrs["trial_id"] for study in studies} == expected
    assert lab.recommended() == set(expected.values())


def test_the_answer_names_the_data_by_the_keys_that_it_reads(lab):
    printed = " ".join(lab.run("data=iris", "model=linear", "trainer.epochs=2").split())
    assert "On data=iris: Test accuracy" in printed
    assert read_design("outputs/default").problems[0].keys.keys() <= {"data", "task", "metric"}


def test_the_terminal_names_a_trial_that_its_cap_cut_short(lab):
    printed = " ".join(lab.run("data=moons", "model=linear", "trainer.max_epochs=2,1000").split())
    assert "1 trial stopped at a cap while still improving" in printed
