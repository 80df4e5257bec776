from operator import attrgetter

import pytest

from hqnn.config import load_config
from hqnn.errors import UserError
from hqnn.sweep.composing.composition import compose_config, make_loader
from hqnn.sweep.composing.space import parse_overrides

TEXTS = ["1.10", "007", "1e3", "true", "FALSE", "1_000", "+5", "-0", ".5", "5.", "INF", "nan", "00.10", "12"]


def values(override):
    (axis,) = parse_overrides([override], make_loader()).values()
    return list(axis.values)


@pytest.mark.parametrize(
    "key", ["study", "output_dir", "data.path", "data.label", "backend.account", "circuit"]
)
def test_text_stays_as_typed(key):
    assert [str(value) for value in values(f"{key}={','.join(TEXTS)}")] == TEXTS


def test_text_reaches_the_config():
    typed = {"study": "null", "output_dir": "1.10", "data.path": "true", "data.label": "1e3"}
    lists = ["data.ignore=[1_000, null,'a,1.10']", "data.classes=[007,1]"]
    config = compose_config(["data=csv", *lists, *(f"{key}={value}" for key, value in typed.items())])
    assert {key: attrgetter(key)(config) for key in typed} == typed
    assert (config.data.ignore, config.data.classes) == (("1_000", "null", "a,1.10"), ("007", 1))


def test_numbers_and_null_keep_their_meaning():
    assert values("trainer.lr=1e-3,0.10") == [0.001, 0.1]
    assert values("circuit.options={label:1.10,on:true}") == [{"label": 1.1, "on": True}]
    assert values("data={label:1.10,noise:0.10}") == [{"label": "1.10", "noise": 0.1}]
    assert values("data.classes=null,[1,9]") == [None, [1, 9]]
    assert values("data.label=choice(1.10,a)") == ["1.10", "a"]


@pytest.mark.parametrize(
    "line",
    [
        "study: 1.10",
        "study: 007",
        "output_dir: 1_000",
        "study: no",
        "data: {classes: [1, 010]}",
        "hydra: {sweeper: {params: {data.label: 1e3}}}",
    ],
)
def test_yaml_that_would_be_respelled_gets_a_message(tmp_path, line):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text("# @package _global_\ndefaults: [_base]\n")
    (tmp_path / "experiment" / "_base.yaml").write_text(f"# @package _global_\n{line}\n")
    with pytest.raises(UserError, match=r"_base\.yaml, line 2: .* in quotes"):
        compose_config(["experiment=mine"], tmp_path)


def test_yaml_that_keeps_its_spelling_is_accepted(tmp_path):
    (tmp_path / "experiment").mkdir()
    text = "# @package _global_\nstudy: '1.10'\noutput_dir: 2024\ndata: {classes: [1, 9], path: null}"
    (tmp_path / "experiment" / "mine.yaml").write_text(text)
    config = compose_config(["experiment=mine"], tmp_path)
    assert (config.study, config.output_dir, config.data.classes) == ("1.10", "2024", (1, 9))


@pytest.mark.parametrize("name", ["mlflow.db", "MLflow.DB-wal", "optuna.log.lock", "Mlruns", ".hidden"])
def test_the_stores_names_are_refused_but_a_stored_trial_opens(name):
    with pytest.raises(UserError, match="its own files"):
        compose_config([f"study={name}"])
    assert load_config({"study": name}).study == name
