import subprocess
import sys
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

import hqnn
from hqnn.cli import main
from hqnn.config import load_config
from hqnn.results import read_study
from hqnn.sweep.composing.composition import CONF_DIR, compose_config


def test_help_has_examples_and_loads_nothing_heavy():
    code = (
        "import sys, hqnn.cli; hqnn.cli.main(['--help']);"
        "assert not {'torch', 'pennylane', 'mlflow', 'optuna'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "hqnn -m experiment=quickstart" in printed
    assert "predict" in printed


def test_values_are_taken_as_typed():
    config = compose_config(["qubits=6", "shots=500", "observable=X", "backend=torino", "study=été (2)"])
    assert (config.qubits, config.shots, config.observable) == (6, 500, "x")
    assert (config.backend.name, config.study) == ("torino", "été (2)")


def test_composition_agrees_with_hydra():
    shared = ["experiment=quickstart", "circuit=random", "layers=5", "seed=3", "circuit.seed=${seed}"]
    shared += ["trainer={lr:0.5}", "data.classes=[1,9]", "observable=y", "backend=lima"]
    with initialize_config_dir(str(CONF_DIR), version_base=None):
        expected = OmegaConf.to_container(compose("config", [*shared, "qubits='9'"]), resolve=True)
        assert compose_config([*shared, "qubits=9"]) == load_config(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("layer=3", "Did you mean layers?"),
        ("circuit=stong,basic", "Did you mean strong?"),
        ("layers=2,0", "in the cell layers=0"),
        ("shots=-1", "shots=-1"),
        ("layers=range(3,3)", "has no values"),
        ("layers=[2", "Cannot read"),
        ("trainer.lr=interval(0.1,1)", "sampler=tpe"),
        ("seed=range(1000000000)", "the limit is 100,000"),
        ("study=a,b", "cannot be swept"),
        ("backend=native,ibm backend.name=ibm_fez", "as in backend=native,ibm_fez"),
        ("hydra/sweeper/sampler=tpe eval_backend=lima,quito", "eval_backend=[lima,quito]"),
        ("reprot", "Did you mean `hqnn report`?"),
        ("hydra/sweeper/sampler=tep", "Allowed: cmaes"),
        ("hydra.sweeper.njobs=2", "hydra.sweeper.njobs"),
        ("hydra.sweeper.n_jobs=0", "hydra.sweeper.n_jobs=0"),
        ("hydra.sweeper.objective=test_accuracy", "test split decides nothing"),
        ("hydra.sweeper.storage=team.db", "database URL"),
        ("hydra/sweeper/sampler=tpe seed=0,1", "nothing to search"),
        ("--config-dir nowhere", "not a folder"),
        ("data.train=10,100000", "in the cell data.train=100000"),
        ("hydra/sweeper/sampler=tpe data.train=10,100000", "in the cell data.train=100000"),
    ],
)
def test_bad_input_gets_one_message_before_anything_is_written(lab, arguments, message):
    assert message in lab.run(*lab.linear, *arguments.split(), status=2)
    assert not Path("outputs").exists()


def test_several_values_need_multirun(lab, capfd):
    assert main(["seed=0,1"]) == 2
    assert "hqnn -m" in capfd.readouterr().err


def test_the_recorded_command_names_the_users_config_folder(lab):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/two.yaml").write_text("# @package _global_\nseed: 2\n")
    lab.run("--config-dir", "mine", *lab.linear, "experiment=two", "study=own")
    (launch,) = read_study(Path("outputs/own")).launches
    assert launch.arguments[0] == "--config-dir=mine"
    assert main(launch.arguments) == 0


def test_python_entry_points(lab):
    table = hqnn.run_sweep(*lab.linear, "seed=1,2")
    record = hqnn.run_trial(*lab.linear, "seed=2")
    assert sorted(table.seed) == [1, 2]
    assert table.set_index("trial_id").test_accuracy[record.trial_id] == record.metrics["test_accuracy"]
    assert list(hqnn.run_sweep(*lab.linear, "seed=3").seed) == [3]
