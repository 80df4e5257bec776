import re
from itertools import product
from pathlib import Path

import optuna

from hqnn.cli import main
from hqnn.config import TrialConfig
from hqnn.results import read_predictions, read_study, trial_dir
from hqnn.sweep.running.messages import PlannedTrial
from hqnn.sweep.scheduling import resources
from hqnn.sweep.settings import Launcher, SweepSettings


def test_widening_runs_only_the_new_cells(lab):
    lab.run(*lab.own, "model.options.tag=0,1", "trainer.optimizer=adam,sgd")
    wider = (*lab.own, "model.options.tag=0,1,2", "trainer.optimizer=adam,sgd,rmsprop")
    listing = lab.run(*wider, "--dry-run")
    assert "5 trials to run, 4 already done" in listing
    assert len(lab.steps()) == 4 * 4
    lab.run(*wider)
    assert "0 trials to run" in lab.run(*wider)
    assert len(lab.steps()) == 9 * 4
    lab.assert_stores_hold(9)


def test_changed_code_is_trained_again_and_told_apart(lab):
    lab.run(*lab.own)
    Path("net.py").write_text(Path("net.py").read_text().replace("forward(x)\n", "forward(2 * x)\n"))
    lab.run(*lab.own)
    assert sorted(bool(row["outdated"]) for row in lab.rows()) == [False, True]
    assert sum("outdated" in trial.user_attrs for trial in lab.optuna()) == 1


def test_long_trials_start_first(lab):
    lab.run(*lab.own, "trainer.epochs=1,9,3", "model.options.tag=${trainer.epochs}", "hydra.sweeper.n_jobs=1")
    assert lab.steps() == [9] * 9 + [3] * 3 + [1]


def test_union_of_grids_from_a_users_folder(lab):
    Path("conf/experiment").mkdir()
    Path("conf/experiment/mine.yaml").write_text(
        "# @package _global_\nhydra:\n  sweeper:\n    params: {seed: 'range(9)'}\n"
        "    grids: [{trainer.lr: '0.1,0.2'}, {trainer.lr: '0.2,0.3'}]\n"
    )
    lab.run(*lab.own, "+experiment=mine", "seed=5")
    assert sorted((row["seed"], row["trainer.lr"]) for row in lab.rows()) == [
        ("5", lr) for lr in ("0.1", "0.2", "0.3")
    ]


def test_controls_are_trained_once_per_split(lab):
    printed = lab.run(*lab.own, "model.options.tag=0,1", "data.seed=0,1", "controls=true")
    controls = sorted(row["model"] for row in lab.rows() if row["control"] == "tuned")
    assert controls == sorted(["linear", "mlp", "svm", "forest", "boosting"] * 2)
    tuned = [trial for trial in read_study("outputs/default").trials if trial.is_control]
    assert {trial.settings_tried for trial in tuned} == {2}  # as many as there are configurations
    assert "Controls" in printed


def test_best_trial_is_chosen_by_validation(lab):
    printed = lab.run(*lab.linear, "trainer.lr=0.0001,0.01,1")
    rows = {row["trial_id"]: float(row["val_accuracy"]) for row in lab.rows()}
    assert rows[re.search(r"Best trial .*/(\w+)", printed)[1]] == max(rows.values())


def test_time_budget_stops_early_and_the_same_command_goes_on(lab):
    command = (*lab.linear, "seed=range(3)", "hydra.sweeper.n_jobs=1")
    assert "time budget is spent" in lab.run(*command, "hydra.sweeper.timeout=1e-6")
    assert len(lab.rows()) == 1
    lab.run(*command)
    lab.assert_stores_hold(3)


def test_a_team_database_replaces_the_journal_and_keeps_others_trials(lab):
    storage = "hydra.sweeper.storage=sqlite:///team.db"
    lab.run(*lab.linear, "seed=0,1", storage)
    lab.run(*lab.linear, "seed=7", "output_dir=colleague", storage)
    trials = optuna.load_study(study_name="default", storage="sqlite:///team.db").trials
    assert sorted(trial.params["seed"] for trial in trials) == [0, 1]
    assert len(optuna.get_all_study_names("sqlite:///team.db")) == 2
    assert not Path("outputs/optuna.log").exists()


def test_default_workers_fit_cores_and_memory(monkeypatch):
    monkeypatch.setattr(resources, "cpu_count", lambda: 8)
    monkeypatch.setattr(resources, "available_bytes", lambda: 10 * 2**30)

    def allocate(count, gib):
        trials = [PlannedTrial(str(n), (TrialConfig(),), {}, {}, 1.0, gib * 2**30) for n in range(count)]
        allocation = resources.allocate(trials, SweepSettings(), Launcher("workers", {}))
        return allocation.workers, allocation.threads

    assert [allocate(1, 0), allocate(20, 0), allocate(20, 4)] == [(1, 8), (8, 1), (2, 4)]


def test_each_fold_is_a_trial_with_or_without_multirun(lab):
    assert main([*lab.linear, "data.folds=3"]) == 0
    assert sorted(row["data.fold"] for row in lab.rows()) == ["0", "1", "2"]
    found = [read_predictions(folder) for folder in Path("outputs/default/trials").iterdir()]
    assert len({frozenset(each.test.ids) for each in found}) == 1
    assert len({row for each in (*(f.val for f in found), found[0].test) for row in each.ids}) == 60

    assert "3 trials to run, 3 already done" in lab.run(*lab.linear, "data.folds=3", "seed=0,1")
    assert sorted((row["seed"], row["data.fold"]) for row in lab.rows()) == list(product("01", "012"))


def test_an_evaluations_options_train_once_and_are_stored_apart(lab):
    command = (*lab.tiny, "model=vqc", "qubits=2", "layers=1", "eval_backend=[lima]")
    assert "1 trial to run" in lab.run(*command, "backend.noise=1,30")
    (trial,) = read_study("outputs/default").trials
    assert {label: each.noise for label, each in trial.conditions.items()} == {"lima": 1, "lima_x30": 30}
    folder = trial_dir(Path("outputs/default"), trial.trial_id)
    ideal, mild, harsh = (read_predictions(folder, on).test.scores for on in (None, "lima", "lima_x30"))
    assert 0 < abs(mild - ideal).mean() < abs(harsh - ideal).mean()
    assert "0 trials to run" in lab.run(*command, "backend.noise=30")
