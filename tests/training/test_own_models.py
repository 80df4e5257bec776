"""A user's sequence of layers, objective and scikit-learn estimator."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from hqnn.config import load_config
from hqnn.errors import UserError
from hqnn.models.stages import Chain
from hqnn.results import read_predictions, trial_dir
from hqnn.training import complete_trial, load_model, loop, predict_scores, prepare_trial
from hqnn.training.building import untrained_model

OWN = """
import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

from hqnn.models.objectives import Logits, Quadratic
from hqnn.models.sequences import Fixed, Scale

class Hinge(Logits):
    def row_loss(self, outputs, targets, reduction):
        return nn.functional.multi_margin_loss(outputs, targets, reduction=reduction)

def net(shape, n_outputs, circuit, qubits, twist=""):
    square, block = nn.Linear(4, 4, bias=False), circuit(4)
    head = nn.Linear(qubits + (twist == "width"), n_outputs)
    middle = {"dropout": [nn.Dropout()], "tied": [square], "fixed": [Fixed(torch.sin)]}.get(twist, [])
    if twist == "hook":
        square.register_forward_hook(lambda module, given, made: 2 * made)
    if twist == "backend":
        block.layer.set_backend("default_qubit")
    if twist == "shots":
        block.layer.qnode = block.layer.qnode.update_shots(10)
    if twist == "bias":
        head.weight.requires_grad_(False)
    inner = nn.Sequential(nn.Tanh(), Scale(4))
    model = nn.Sequential(Fixed(torch.square), square, *middle, inner, block, head)
    quadratic = Quadratic(np.eye(3), np.eye(3), squares=[1, 2, 0], slopes=-np.eye(3))
    return model, {"quadratic": quadratic, "hinge": Hinge(3)}.get(twist, Logits(3))

def piped():
    return make_pipeline(FunctionTransformer(), LogisticRegression())
"""


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)


def net(twist):
    model = {"function": "own.py:net", "hybrid": True, "options": {"twist": twist}}
    trainer = {"epochs": 2, "batch_size": 40, "class_weight": "balanced"}
    return load_config(
        {"model": model, "data": {"name": "iris", "train": 50}, "layers": 1, "trainer": trainer}
    )


def estimator(function, **keys):
    return load_config({"model": {"function": function, "fitted": True}, "data": "iris"} | keys)


def scores(config, folder):
    return read_predictions(trial_dir(folder, complete_trial(config, folder).trial_id)).test.scores


@pytest.mark.parametrize("twist", ["", "bias", "quadratic"])
def test_a_plain_sequence_compiles_to_what_torch_gives(twist, tmp_path, monkeypatch):
    assert isinstance(untrained_model(net(twist)), Chain)
    compiled = scores(net(twist), tmp_path / "compiled")
    monkeypatch.setattr(loop, "MOST_COMPILED_PRODUCTS", 0)
    assert compiled == pytest.approx(scores(net(twist), tmp_path / "torch"), abs=1e-5)


@pytest.mark.parametrize("twist", ["dropout", "tied", "fixed", "hook", "backend", "shots", "hinge", "width"])
def test_all_else_is_left_to_torch(twist):
    assert not isinstance(untrained_model(net(twist)), Chain)


def test_an_own_loss_is_the_one_that_trains(tmp_path):
    assert abs(scores(net("hinge"), tmp_path) - scores(net(""), tmp_path)).max() > 1e-3


def test_an_estimator_gives_scikit_learns_scores(tmp_path):
    config = estimator("own.py:piped", data="breast_cancer", trainer={"class_weight": "balanced"})
    splits = prepare_trial(config).splits()
    theirs = LogisticRegression(class_weight="balanced").fit(
        splits.train.features.astype(float), splits.train.labels
    )
    assert scores(config, tmp_path) == pytest.approx(theirs.predict_proba(splits.test.features), abs=1e-4)

    config = estimator("sklearn.linear_model:Ridge", data="diabetes", task="regression")
    splits = prepare_trial(config).splits()
    theirs = Ridge().fit(splits.train.features, splits.train.labels)
    assert scores(config, tmp_path) == pytest.approx(theirs.predict(splits.test.features), rel=1e-4)


def test_a_random_estimator_follows_the_seed_and_loads_again(tmp_path):
    model = {"function": "own.py:RandomForestClassifier", "fitted": True, "options": {"n_estimators": 5}}
    first, second = (estimator("", model=model, data="wine", seed=seed) for seed in (1, 2))
    prepared, stored = prepare_trial(first), scores(first, tmp_path)
    loaded = load_model(trial_dir(tmp_path, prepared.trial_id))
    np.testing.assert_array_equal(predict_scores(loaded, prepared.splits().test.features), stored)
    assert (stored != scores(second, tmp_path)).any()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (estimator("sklearn.linear_model:Ridge"), "should return a scikit-learn classifier"),
        (estimator("own.py:KNeighborsClassifier", trainer={"class_weight": "balanced"}), "no sample weights"),
        (load_config({"model": "vqc", "data": "iris", "encoding": "in_circuit"}), "needs a circuit.function"),
    ],
)
def test_refusals(config, message, tmp_path):
    with pytest.raises(UserError, match=message):
        complete_trial(config, tmp_path)
