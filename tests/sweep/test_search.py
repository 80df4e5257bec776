import random
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median

import pytest

from hqnn.analysis import Design
from hqnn.analysis.objectives import pareto_front
from hqnn.results import Study, TrialRecord
from hqnn.sweep.composing.space import Axis
from hqnn.sweep.scheduling.sampling import Proposer

SPACE = ("trainer.lr=tag(log,interval(1e-3,1))", "trainer.optimizer=adam,sgd", "trainer.epochs=range(1,4)")
REGRESSION = ("task=regression", "data=sine", "data.samples=60", "trainer.batch_size=100")
PRUNER = ("hydra/sweeper/pruner=median", "hydra.sweeper.pruner.n_startup_trials=1")

# It learns nothing, so its error grows with `answer`, and with a seed's share of `luck`.
CONSTANT = """
import torch

class Constant(torch.nn.Module):
    def __init__(self, shape, outputs, answer, luck=0):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))
        self.register_buffer("answer", answer + luck * torch.rand(1))

    def forward(self, x):
        return (self.answer + 0 * self.unused).expand(len(x), 1)
"""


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
    assert " runs" in lab.run(*command, "hydra.sweeper.n_trials=50")
    assert sorted(lab.steps()) == [tag for tag in range(4) for _ in range(2 * 4)]


def test_a_search_with_only_a_time_budget(lab):
    printed = lab.run(*lab.linear, *SPACE, "hydra/sweeper/sampler=tpe", "hydra.sweeper.timeout=0.2")
    assert "searching for 0.2 s" in printed
    lab.assert_stores_hold(len(lab.rows()))


def test_the_sampler_climbs_toward_the_better_cells():
    proposer = Proposer(
        [Axis("x", interval=(0.0, 1.0))],
        {"_target_": "optuna.samplers.TPESampler", "seed": 0},
        ["maximize"],
    )
    distances = []
    for _ in range(40):
        asked = proposer.propose()
        distances.append(abs(proposer.cell(asked.params)["x"] - 0.9))
        proposer.report(asked, [-distances[-1]])
    assert sorted(distances[20:])[10] < 0.15  # by chance it would be 0.4


@pytest.mark.parametrize("pruner", ["median", "hyperband"])
def test_pruned_trials_stay_pruned_until_the_pruner_goes(lab, pruner):
    rates = ",".join(f"{0.5**n:g}" for n in range(16))
    command = (*lab.linear, f"trainer.lr={rates}", "trainer.epochs=9", "hydra.sweeper.n_jobs=1")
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
        TrialRecord(
            str(n),
            "complete",
            {},
            {"n": n, "metric": "accuracy"},
            {"val_accuracy": a, "circuit_executions": c},
        )
        for n, (a, c) in enumerate(points)
    ]
    (problem,) = Design(Study(Path(), records, [], [])).problems
    front = pareto_front(problem.ranking, {"val_accuracy": "maximize", "circuit_executions": "minimize"})
    unbeaten = {
        n
        for n, (a, c) in enumerate(points)
        if not any(b >= a and d <= c and (b, d) != (a, c) for b, d in points)
    }
    assert {each.complete[0].params["n"] for each in front} == unbeaten


def test_an_objective_that_names_a_metric_decides_by_it(lab):
    """On these classes, metric=auto would mean balanced accuracy."""
    Path("rare.csv").write_text("x,y\n" + "".join(f"{n},{n < 15}\n" for n in range(100)))
    data = ("model=linear", "data=csv", "data.path=rare.csv", "data.label=y", "trainer.epochs=2")
    search = (*data, "trainer.lr=0.001,0.1,1", "hydra/sweeper/sampler=tpe")
    lab.run(*search, "hydra.sweeper.objective=val_accuracy")
    assert {row["metric"] for row in lab.rows()} == {"accuracy"}
    assert lab.optuna_study().best_value == pytest.approx(max(float(r["val_accuracy"]) for r in lab.rows()))
    assert "metric=f1" in lab.run(*search, "hydra.sweeper.objective=val_accuracy", "metric=f1", status=2)


@pytest.mark.parametrize(
    ("sweep", "key"),
    [
        ("data.seed=0,1", "data.seed"),
        ("seed=0,1 data.seed=${seed}", "data.seed"),
        ("data=moons,circles", "data"),
    ],
)
def test_each_split_and_data_set_has_a_search_of_its_own(lab, sweep, key):
    def rates():
        found = defaultdict(set)
        for row in lab.rows():
            found[row[key]].add(row["trainer.lr"])
        return list(found.values())

    command = (*lab.linear, SPACE[0], *sweep.split(), "hydra/sweeper/sampler=tpe")
    command += ("hydra.sweeper.sampler.n_startup_trials=2", "hydra.sweeper.n_jobs=1")
    lab.run(*command, "hydra.sweeper.n_trials=3")
    begun = rates()
    assert [len(own) for own in begun] == [3, 3]
    assert len(list(Path("outputs/default/searches").iterdir())) == 2

    Path("outputs").rename("moved")
    assert "0 trials to run, 6 already done" in lab.run(
        *command, "hydra.sweeper.n_trials=3", "output_dir=moved"
    )
    Path("moved").rename("outputs")
    assert "4 trials to run, 6 already done" in lab.run(*command, "hydra.sweeper.n_trials=5")
    assert all(early < later and len(later) == 5 for early, later in zip(begun, rates(), strict=True))


def test_a_split_draws_what_it_would_draw_alone(lab):
    command = (*lab.linear, SPACE[0], "hydra/sweeper/sampler=tpe", "hydra.sweeper.n_trials=6")
    command += ("hydra.sweeper.sampler.n_startup_trials=2", "hydra.sweeper.n_jobs=1")
    lab.run(*command, "data.seed=0,1")
    lab.run(*command, "data.seed=1", "study=alone")
    beside = [row["trial_id"] for row in lab.rows() if row["data.seed"] == "1"]
    assert beside == [row["trial_id"] for row in lab.rows("alone")]


def test_a_sampler_minimises_an_error(lab):
    Path("constant.py").write_text(CONSTANT)
    model = ("model.function=constant.py:Constant", "model.options.answer=interval(0.0,100.0)")
    search = (
        "hydra/sweeper/sampler=tpe",
        "hydra.sweeper.sampler.n_startup_trials=5",
        "hydra.sweeper.n_jobs=1",
    )
    lab.run(*REGRESSION, *model, *search, "trainer.epochs=1", "hydra.sweeper.n_trials=25")
    rows = lab.rows()
    assert median(float(row["model.options.answer"]) for row in rows[15:]) < 25  # by chance it would be 50
    assert lab.optuna_study().best_value == pytest.approx(min(float(row["val_rmse"]) for row in rows))


def test_a_pruner_minimises_an_error(lab):
    Path("constant.py").write_text(CONSTANT)
    model = ("model.function=constant.py:Constant", "model.options.answer=20,10,30,5")
    lab.run(*REGRESSION, *model, *PRUNER, "trainer.epochs=4", "hydra.sweeper.n_jobs=1")
    assert [row["model.options.answer"] for row in lab.rows() if row["state"] == "pruned"] == ["30"]


def test_a_pruner_keeps_seeds_together_and_splits_apart(lab):
    """Each seed shifts the error, and each data set has errors of another size."""
    Path("constant.py").write_text(CONSTANT)
    model = ("model.function=constant.py:Constant", "model.options.answer=20,10,30", "model.options.luck=25")
    sweep = ("data.noise=0.1,50", "seed=range(4)", "trainer.epochs=4", "hydra.sweeper.n_jobs=1")
    lab.run(*REGRESSION, *sweep, *model, *PRUNER)
    states = defaultdict(list)
    for row in lab.rows():
        states[float(row["data.noise"]), row["model.options.answer"]].append(row["state"])
    assert states == {
        (noise, answer): ["pruned" if answer == "30" else "complete"] * 4
        for noise in (0.1, 50)
        for answer in ("20", "10", "30")
    }


def test_a_pruned_seed_is_completed_when_another_got_through(lab):
    """As when two workers finish one seed and prune the other at the same moment."""
    Path("constant.py").write_text(CONSTANT)
    command = (
        *REGRESSION,
        "model.function=constant.py:Constant",
        "trainer.epochs=4",
        "hydra.sweeper.n_jobs=1",
    )
    pruned = (*command, "model.options.answer=10,30", "seed=0,1", *PRUNER)
    lab.run(*pruned)
    assert [row["state"] for row in lab.rows()] == ["complete"] * 2 + ["pruned"] * 2
    lab.run(*command, "model.options.answer=30", "seed=1")
    lab.run(*pruned)
    lab.assert_stores_hold(4)


def test_folds_are_repeats_of_one_search(lab):
    printed = lab.run(
        *lab.linear, SPACE[0], "data.folds=3", "hydra/sweeper/sampler=tpe", "hydra.sweeper.n_trials=2"
    )
    assert "6 trials to run" in printed
    rates = {row["trainer.lr"] for row in lab.rows()}
    assert sorted((row["trainer.lr"], row["data.fold"]) for row in lab.rows()) == sorted(
        product(rates, "012")
    )
    assert len(rates) == 2


def test_an_evaluations_options_are_not_searched_but_all_evaluated(lab):
    circuit = (*lab.tiny, "model=vqc", "qubits=2", "layers=1", "eval_backend=[lima]", "backend.noise=1,30")
    search = (SPACE[0], "hydra/sweeper/sampler=tpe", "hydra.sweeper.n_trials=2", "hydra.sweeper.n_jobs=1")
    assert "2 trials to run" in lab.run(*circuit, *search)
    assert all(row["test_accuracy/lima"] and row["test_accuracy/lima_x30"] for row in lab.rows())
