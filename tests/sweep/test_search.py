import random

import pytest

from hqnn.results import TrialRecord
from hqnn.sweep.ranking import pareto_front, rank
from hqnn.sweep.sampling import Proposer
from hqnn.sweep.space import Axis

SPACE = ("trainer.lr=tag(log,interval(1e-3,1))", "trainer.optimizer=adam,sgd", "trainer.epochs=range(1,4)")


@pytest.mark.parametrize("sampler", ["random", "tpe", "gp", "qmc", "cmaes", "nsgaii"])
def test_sampler_spends_its_budget_once(lab, sampler):
    command = (*lab.linear, *SPACE, f"hydra/sweeper/sampler={sampler}", "hydra.sweeper.n_trials=13")
    lab.run(*command)
    assert "0 trials to run" in lab.run(*command)
    lab.assert_stores_hold(13)
    assert all(1e-3 <= float(row["trainer.lr"]) <= 1 for row in lab.rows())


def test_a_small_space_is_trained_once_with_all_its_seeds(lab):
    command = (*lab.own, "model.options.tag=range(4)", "seed=0,1", "hydra/sweeper/sampler=tpe")
    lab.run(*command, "hydra.sweeper.n_trials=2")
    assert len(lab.rows()) == 4
    assert "±" in lab.run(*command, "hydra.sweeper.n_trials=50")
    assert sorted(lab.steps()) == [tag for tag in range(4) for _ in range(2 * 4)]


def test_a_search_with_only_a_time_budget(lab):
    printed = lab.run(*lab.linear, *SPACE, "hydra/sweeper/sampler=tpe", "hydra.sweeper.timeout=0.2")
    assert "searching for 0.2 s" in printed
    lab.assert_stores_hold(len(lab.rows()))


def test_the_sampler_climbs_toward_the_better_cells():
    proposer = Proposer(
        [Axis("x", interval=(0.0, 1.0))],
        {"_target_": "optuna.samplers.TPESampler", "seed": 0},
        ["val_accuracy"],
    )
    distances = []
    for _ in range(40):
        asked = proposer.propose()
        distances.append(abs(proposer.cell(asked.params)["x"] - 0.9))
        proposer.report(asked, [-distances[-1]])
    assert sorted(distances[20:])[10] < 0.15  # by chance it would be 0.4


@pytest.mark.parametrize("pruner", ["median", "hyperband"])
def test_pruned_trials_stay_pruned_until_the_pruner_goes(lab, pruner):
    command = (*lab.linear, "seed=range(16)", "trainer.epochs=9", "hydra.sweeper.n_jobs=1")
    lab.run(*command, f"hydra/sweeper/pruner={pruner}")
    assert {row["state"] for row in lab.rows()} == {"complete", "pruned"}
    assert all(len(t.intermediate_values) < 9 for t in lab.optuna() if t.state.name == "PRUNED")
    assert "0 trials to run" in lab.run(*command, f"hydra/sweeper/pruner={pruner}")
    lab.run(*command)
    lab.assert_stores_hold(16)


def test_two_objectives_print_the_front(lab):
    objective = "hydra.sweeper.objective=[val_accuracy,train_seconds]"
    assert "Pareto front" in lab.run(*lab.linear, *SPACE, "hydra/sweeper/sampler=nsgaii", objective)
    assert {len(trial.values) for trial in lab.optuna()} == {2}


def test_pareto_front_matches_its_definition():
    rng = random.Random(0)
    points = [(rng.randrange(8), rng.randrange(8)) for _ in range(25)]
    records = [
        TrialRecord(str(n), "complete", {}, {"n": n}, {"val_accuracy": a, "circuit_executions": c})
        for n, (a, c) in enumerate(points)
    ]
    front = pareto_front(rank(records, ()), ["val_accuracy", "circuit_executions"])
    unbeaten = {
        n
        for n, (a, c) in enumerate(points)
        if not any(b >= a and d <= c and (b, d) != (a, c) for b, d in points)
    }
    assert {setting.trials[0].params["n"] for setting in front} == unbeaten
