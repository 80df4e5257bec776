import json
import pickle
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from hqnn.config import TrialConfig, canonical_config, flat_params, load_config
from hqnn.errors import UserError
from hqnn.sweep.composing.composition import compose_config
from hqnn.training.controls import control_configs

CONF = Path(__file__).parents[2] / "conf"


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"layer": 2}, "Unknown key layer. Did you mean layers?"),
        ({"trainer": {"epoch": 2}}, "Unknown key trainer.epoch. Did you mean epochs?"),
        ({"data": {"clases": [1, 2]}}, "Unknown key data.clases. Did you mean classes?"),
        ({"model": {"name": "linear", "kernel": 2}}, "Unknown key model.kernel."),
        ({"layers": 0}, "layers=0: should be greater than or equal to 1"),
        ({"layers": 2.5}, "layers=2.5: should be a valid integer"),
        ({"layers": True}, "layers=True: should be a valid integer"),
        ({"qubits": "four"}, "qubits=four: should be a valid integer"),
        ({"shots": -1}, "shots=-1: should be exact, or a whole number from 1"),
        ({"shots": 0}, "shots=0: should be exact"),
        ({"observable": "w"}, "observable=w: should be 'x', 'y' or 'z'"),
        ({"circuit": "strng"}, "circuit=strng: should be one of strong, basic"),
        ({"model": "resnet"}, "model=resnet: should be one of quanv"),
        ({"model": {"kernel": [2, 0]}}, "model.kernel=[2, 0]: should be a positive integer or"),
        ({"trainer": {"lr": float("nan")}}, "trainer.lr=nan: should be a finite number"),
        ({"trainer": {"lr": True}}, "trainer.lr=True: should be a valid number"),
        ({"trainer": 3}, "trainer=3: should be a section with the keys epochs"),
        ({"qubits": 784}, "qubits=784: should be less than or equal to 256"),
        ({"layers": 2000}, "layers=2000: with qubits=4 it should be at most 1024"),
        ({"seed": -1}, "seed=-1"),
        ({"device": "gpu"}, "device=gpu: should be cpu, cuda or cuda:N"),
        ({"study": "../up"}, "should be a folder's name"),
        ({"model": "mlp", "control": "frozen"}, "control=frozen needs a circuit"),
        ({"task": "regresion"}, "task=regresion: should be 'classification' or 'regression'"),
        ({"metric": "auc"}, "metric=auc: should be one of auto, accuracy, balanced_accuracy, f1, roc_auc"),
        ({"metric": "rmse"}, "It is for task=regression"),
        ({"metric": "f1", "task": "regression"}, "metric=f1: should be one of auto, rmse, mae, r2"),
        ({"metric": ["f1", "accuracy"]}, "metric=['f1', 'accuracy']: should be a valid string"),
        ({"tuning": 0}, "tuning=0: should be greater than or equal to 1"),
        ({"tuning": 13}, "tuning=13: should be less than or equal to 12"),
        ({"trainer": {"max_epochs": 0}}, "trainer.max_epochs=0: should be greater than or equal to 1"),
        ({"trainer": {"patience": -1}}, "trainer.patience=-1: should be greater than or equal to 1"),
        ({"trainer": {"epochs": "auto"}}, "trainer.epochs=auto: should be a valid integer"),
        ({"trainer": {"class_weight": True}}, "class_weight=True: should be 'auto', 'balanced' or 'none'"),
        ({"task": "regression", "trainer": {"class_weight": "balanced"}}, "balanced is about classes"),
        ({"task": "regression", "model": {"name": "vqc", "task": "bits"}}, "task=bits is about classes"),
        ({"data": {"folds": 1}}, "data.folds=1: should be greater than or equal to 2"),
        ({"data": {"folds": 2.5}}, "data.folds=2.5: should be a valid integer"),
        ({"data": {"folds": 3, "fold": 3}}, "data.fold=3: should be from 0 to 2"),
        ({"data": {"fold": 0}}, "data.fold=0: needs data.folds"),
        ({"data": {"group": "ward"}}, "data.group=ward is for data=csv, not data=mnist"),
        ({"data": {"time": "day"}}, "data.time=day is for data=csv, not data=mnist"),
        ({"data": {"group": ["a", "b"]}}, "data.group=['a', 'b']: should be a valid string"),
    ],
)
def test_bad_values_are_named(mapping, message):
    with pytest.raises(UserError) as caught:
        load_config(mapping)
    assert message in str(caught.value)


def test_values_as_people_type_them():
    typed = {"observable": "X", "shots": 1e3, "qubits": "9", "study": 2027, "eval_backend": "lima"}
    config = load_config(typed | {"layers": np.int64(2), "trainer": {"lr": "1e-3", "optimizer": "Adam"}})
    assert (config.observable, config.shots, config.qubits, config.layers) == ("x", 1000, 9, 2)
    assert (config.study, config.eval_backend) == ("2027", ("lima",))
    assert (config.trainer.lr, config.trainer.optimizer) == (0.001, "adam")


@pytest.mark.parametrize(
    "model",
    [
        "vqc",
        {"kernel": [2, 3]},
        {"function": "a.py:f"},
        {"function": "a.py:f", "hybrid": True, "name": "mine"},
    ],
)
def test_a_config_survives_json_and_pickle(model):
    config = load_config({"model": model, "data": {"classes": [1, 9]}})
    assert load_config(json.loads(json.dumps(asdict(config)))) == config
    assert pickle.loads(pickle.dumps(config)) == config


@pytest.mark.parametrize("group", ["circuit", "encoding", "model", "observable", "qubits", "shots"])
def test_each_shipped_option_selects_itself(group):
    for option in (CONF / group).glob("*.yaml"):
        assert str(flat_params(compose_config([f"{group}={option.stem}"]))[group]) == option.stem


def test_the_yaml_and_the_schema_have_the_same_defaults():
    composed = compose_config([])
    assert composed == TrialConfig(data=composed.data)


def test_a_function_typed_over_a_built_in_takes_its_own_name():
    overrides = ["model.function=a.py:net", "circuit.function=a.py:strong", "encoding.function=a.py:arcs"]
    config = compose_config(overrides)
    assert (config.model.name, config.circuit.name, config.encoding.name) == ("net", "own_strong", "arcs")


def test_keys_that_cannot_matter_are_dropped():
    def params(**mapping):
        return flat_params(canonical_config(load_config(mapping)))

    assert params(model="mlp", qubits=9, shots=10, backend="lima") == params(model="mlp")
    assert params(circuit={"name": "basic", "seed": 1, "topology": "ring"}) == params(circuit="basic")
    assert params(encoding={"name": "amplitude", "scale": 1}) == params(encoding="amplitude")
    assert params(backend={"noise": 2}) == params()
    assert params(backend={"noise": 2}, eval_backend="lima") == params()
    assert params(backend={"name": "lima", "noise": 2})["backend.noise"] == 2
    assert params(trainer={"epochs": 2, "patience": 3, "max_epochs": 9}) == params(trainer={"epochs": 2})
    assert params(model="forest", trainer={"epochs": 2, "lr": 1}) == params(model="forest")
    assert params(tuning=2) == params() and params(model="svm", tuning=2) != params(model="svm")
    assert params(circuit={"name": "random", "seed": 1})["circuit.seed"] == 1


def test_cells_share_the_controls_that_do_not_depend_on_them():
    cells = [
        load_config({"circuit": circuit, "qubits": qubits, "data": "bars_and_stripes"})
        for circuit in ("basic", "strong")
        for qubits in (4, 9)
    ]
    distinct = {repr(control): control.control for cell in cells for control in control_configs(cell)}
    counts = {kind: [*distinct.values()].count(kind) for kind in distinct.values()}
    assert counts == {"frozen": 4, "unentangled": 4, "classical": 2, "tuned": 6}
    on_a_table = control_configs(load_config({"model": "dressed", "data": "moons"}))
    tuned = [each.model.name for each in on_a_table if each.control == "tuned"]
    assert tuned == ["linear", "mlp", "svm", "forest", "boosting"]


@pytest.mark.parametrize(("rivals", "settings"), [(1, 1), (5, 5), (40, 12)])
def test_controls_try_as_many_settings_as_configurations_compete(rivals, settings):
    controls = control_configs(load_config({"model": "dressed", "data": "moons"}), rivals)
    assert {each.tuning for each in controls if each.control == "tuned"} == {settings}


def test_checking_a_config_loads_nothing_heavy():
    code = "import sys, hqnn.config as c; c.load_config({}); print({'torch', 'pennylane'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
