import csv
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

from hqnn.analysis import read_design
from hqnn.analysis.families import rank_families
from hqnn.errors import UserError
from hqnn.report.families import families_blocks
from hqnn.report.view import View
from hqnn.sweep.composing.composition import compose_config

BOWLES = ("experiment=bowles", "hydra.sweeper.n_jobs=1")


def families(study="bowles"):
    (problem,) = read_design(Path("outputs", study)).problems
    return {each.name: each for each in rank_families(problem)}, problem


def test_two_families_give_what_bowles_et_al_published(lab):
    command = (*BOWLES, "data=linearly_separable", "family=svc,separable_kernel")
    assert "Families by validation accuracy" in lab.run(*command)
    found, problem = families()
    assert {name: (each.settings, each.test.value, len(each.tested)) for name, each in found.items()} == {
        "svc": ("model.options.C=10 model.options.gamma=0.1", 1.0, 5),
        "separable_kernel": ("model.C=1.0 model.repeats=1", 1.0, 5),
    }
    assert problem.ranking[0].key == found["separable_kernel"].tested[0].configuration
    refits = [row for row in lab.rows("bowles") if row["data.fold"] == "all"]
    assert sorted(row["seed"] for row in refits) == sorted("01234" * 2)
    assert {row["val_accuracy"] for row in refits} == {""}
    assert [row["family"] for row in next(families_blocks(View(problem))).rows] == list(found)
    assert "0 trials to run, 170 already done" in lab.run(*command)


def test_each_split_refits_its_own_winner_and_a_capped_cell_never_wins(lab):
    data = ("data=moons", "data.samples=60", "data.noise=0.3", "data.folds=2", "data.seed=0,1")
    keys = ("model=linear", "trainer.plateau=5", "trainer.lr=0.3", "trainer.max_epochs=2,500")
    lab.run(*data, *keys, "+hydra.sweeper.refit.seed=7", "hydra.sweeper.n_jobs=1")
    refits = [row for row in lab.rows() if row["data.fold"] == "all"]
    assert sorted((row["data.seed"], row["seed"], row["trainer.max_epochs"]) for row in refits) == [
        ("0", "7", "500"),
        ("1", "7", "500"),
    ]


def test_what_cannot_be_refitted_is_refused_before_training(lab):
    refit = ("data=moons", "model=linear", "+hydra.sweeper.refit.seed=0")
    assert "needs data.folds" in lab.run(*refit, status=2)
    assert "leaves no validation rows" in lab.run(*refit, "data.folds=2", status=2)
    assert "should be one of circuit_centric" in lab.run(*BOWLES, "family=svm", status=2)
    assert "needs two classes" in lab.run(*BOWLES, "data=iris", "family=tree_tensor", status=2)
    assert not Path("outputs").exists()


def test_a_users_table_goes_through_the_experiment(lab):
    iris = load_iris()
    with Path("flowers.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*"abcd", "kind"], *zip(*iris.data[:100].T, iris.target, strict=False)])
    table = ("data=csv", "data.path=flowers.csv", "data.label=kind", "data.folds=2")
    lab.run(*BOWLES, *table, "family=dressed_circuit", "layers=1", "trainer.lr=0.1", "trainer.plateau=20")
    assert families()[0]["dressed_circuit"].test.value == 1


def test_derive_sets_keys_from_the_datas_shape(lab):
    Path("keys.py").write_text(
        "def fit(keys, shape):\n    return {'qubits': shape[0] + keys['layers']}\nno = max"
    )
    assert compose_config(["derive=keys.py:fit", "data=wine", "data.pca=5", "layers=2"]).qubits == 7
    with pytest.raises(UserError, match=r"derive=keys\.py:no raised TypeError"):
        compose_config(["derive=keys.py:no", "data=wine"])
