"""The compiled loop against torch's autograd and optimisers, and against itself in other company."""

import numba
import numpy as np
import pytest
import torch
from scipy import stats

from hqnn.config import load_config
from hqnn.config.schema import TrainerConfig
from hqnn.engine.density import kernels as density
from hqnn.engine.descent.binomial import binomial, log_factorials
from hqnn.engine.descent.passes import advance
from hqnn.engine.kernels.distinct import find_distinct
from hqnn.engine.kernels.replay import replay
from hqnn.engine.lanes import data
from hqnn.engine.sampling import kernels as sampling
from hqnn.results import read_predictions, trial_dir
from hqnn.task import METRICS
from hqnn.training import DivergedError, checkpoint, complete_trial, fit, loop, prepare_trial, sharing
from hqnn.training.building import untrained_model
from hqnn.training.stopping import Stopping

OWN = """
import pennylane as qml
import torch

def ansatz(weights, wires):
    for wire in wires:
        qml.RY(weights[0, wire] - weights[1, wire], wire)
        qml.CRX(weights[1, wire], [wire, (wire + 1) % len(wires)])

def products(inputs, wires):
    for wire in wires:
        qml.RY(inputs[..., wire] * inputs[..., wire - 1] + inputs[..., wire], wire)

def sines(inputs, wires):
    qml.AngleEmbedding(torch.sin(inputs), wires)

def by_size(inputs, wires):
    qml.AngleEmbedding(inputs * (1 + len(inputs) % 2), wires)
"""
IMAGES = {"name": "digits", "classes": [0, 1, 2], "train": 23, "val": 9, "test": 9}
UNEVEN = {"name": "breast_cancer", "pca": 3, "train": 50}


@pytest.fixture(autouse=True)
def own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)


def configured(**keys):
    trainer = {"epochs": 3, "batch_size": 20} | keys.pop("trainer", {})
    return load_config({"model": "vqc", "data": "iris", "layers": 2, "trainer": trainer} | keys)


def fitted(config):
    prepared = prepare_trial(config)
    splits, model = prepared.splits(), untrained_model(prepared.config)
    return model, fit(model, prepared.config, splits.train, splits.val)


def trainer_of(config):
    splits = prepare_trial(config).splits()
    return loop.Trainer(
        untrained_model(config), config.trainer, METRICS["accuracy"], splits.train, splits.val
    )


IN_THE_KERNEL = [
    {},
    {"observable": "x", "circuit": "random", "encoding": "reupload"},
    {"encoding": "iqp"},
    {"circuit": "qcnn", "qubits": 5},
    {"circuit": {"name": "qcnn", "survivors": 2}, "model": "quanv", "data": IMAGES},
    {"readout": ["X3Y1", 2, "X3"], "model": "dressed"},
    {"backend": "lima"},
    {
        "backend": {"name": "noisy", "damping": 0.05, "readout": 0.1, "mitigate_readout": True},
        "encoding": "iqp",
    },
    {"backend": "lima", "model": "quanv", "data": IMAGES, "layers": 1},
    {"encoding": "amplitude", "data": "wine", "qubits": 5},
    {"encoding": "amplitude", "model": "quanv", "data": IMAGES},
    {"encoding": "amplitude", "model": {"name": "quanv", "stages": 2}, "data": IMAGES},
    {"model": {"name": "vqc", "head": "none", "input_scales": False, "repeats": 2}},
    {"model": {"name": "vqc", "task": "one_vs_one", "part": 1}},
    {"model": {"name": "vqc", "task": "bits"}},
    {"data": UNEVEN, "trainer": {"class_weight": "balanced"}},
    {"data": IMAGES},
    {"control": "frozen"},
    {"control": "frozen", "model": {"name": "vqc", "head": "none", "input_scales": False}},
    {"control": "unentangled"},
    {"control": "classical"},
    {"model": "dressed", "qubits": 3},
    {"model": "linear", "data": IMAGES},
    {"model": {"name": "mlp", "hidden": 7, "depth": 2}},
    {"model": "quanv", "data": IMAGES},
    {"model": {"name": "quanv", "filters": 2, "stages": 2, "stride": [2, 1]}, "data": IMAGES},
    {"model": "quanv", "data": IMAGES | {"color": True}, "control": "frozen"},
    {"circuit": {"function": "own.py:ansatz"}, "encoding": {"function": "own.py:products"}},
]
HOSTED = [
    {"readout": ["Z0", "X0", "Z1"]},
    {"readout": ["Z0", "X0"], "encoding": "amplitude"},
    {"backend": {"name": "lima", "zne": True}},
    {"encoding": "amplitude", "circuit": {"function": "own.py:ansatz"}},
    {"gradient": "parameter_shift", "layers": 1},
    {"model": "dressed", "gradient": "spsa"},
    {"encoding": {"function": "own.py:sines"}},
    {"encoding": {"function": "own.py:by_size"}, "trainer": {"batch_size": 21}},
    {"model": "quanv", "data": IMAGES, "control": "classical"},
    {"data": {"name": "wine", "scaling": "none"}, "trainer": {"optimizer": "sgd", "lr": 1e-9}},
]


@pytest.mark.parametrize("keys", IN_THE_KERNEL + HOSTED, ids=str)
def test_compiled_training_equals_torchs(keys, monkeypatch):
    # Adam would make steps of full size from the rounding errors of weights that do nothing.
    config = configured(**keys | {"trainer": {"optimizer": "momentum", "lr": 0.05} | keys.get("trainer", {})})
    assert trainer_of(config).steps.runs_ahead == (keys in IN_THE_KERNEL)
    assert_equals_torchs(config, monkeypatch)


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "rmsprop", "sgd", "momentum"])
def test_each_optimiser_equals_torchs_on_a_regression(optimizer, monkeypatch):
    trainer = {
        "optimizer": optimizer,
        "lr": 0.01,
        "weight_decay": 0.1,
        "schedule": "cosine",
        "batch_size": 99,
    }
    assert_equals_torchs(configured(task="regression", data="diabetes", trainer=trainer), monkeypatch)


def assert_equals_torchs(config, monkeypatch):
    model, progress = fitted(config)
    monkeypatch.setattr(loop, "MOST_COMPILED_PRODUCTS", -1)
    expected_model, expected = fitted(config)
    torch.testing.assert_close(model.state_dict(), expected_model.state_dict(), atol=2e-5, rtol=1e-4)
    assert progress.epochs == [pytest.approx(each, rel=1e-4) for each in expected.epochs]
    assert progress.train_executions == expected.train_executions
    assert progress.val_executions == expected.val_executions


@pytest.mark.parametrize(
    ("model", "shots", "backend"),
    [("vqc", 20, "native"), ("quanv", 1024, "native"), ("vqc", 1024, {"name": "lima", "noise": 5})],
)
def test_shots_scatter_a_step_as_the_layers_do(model, shots, backend):
    """With plain descent at rate 1, a step of one batch is the gradient."""
    trainer = {"optimizer": "sgd", "lr": 1.0, "batch_size": 64}
    config = configured(
        model=model,
        data=IMAGES | {"size": 4, "train": 6},
        shots=shots,
        backend=backend,
        layers=1,
        trainer=trainer,
    )
    trainer = trainer_of(config)
    model, features = trainer.model, torch.tensor(trainer.train.features)
    weights = list(model.parameters())
    start, ours, theirs = [each.detach().clone() for each in weights], [], []
    assert trainer.steps.runs_ahead
    torch.manual_seed(0)
    for epoch in range(300):
        slopes = torch.autograd.grad(trainer.train.loss(model(features)), weights)
        theirs.append(torch.cat([each.flatten() for each in slopes]))
        trainer.steps.descend(epoch, [1.0])
        with torch.no_grad():
            ours.append(torch.cat([(a - b).flatten() for a, b in zip(start, weights, strict=True)]))
            for weight, first in zip(weights, start, strict=True):
                weight.copy_(first)
    ours, theirs = torch.stack(ours).double().numpy(), torch.stack(theirs).double().numpy()
    noisy = theirs.std(0) > 1e-5
    assert noisy.sum() > 12
    assert stats.ttest_ind(ours[:, noisy], theirs[:, noisy]).pvalue.min() > 1e-4
    ratios = ours[:, noisy].std(0) / theirs[:, noisy].std(0)
    assert ratios.mean() == pytest.approx(1, abs=0.06) and abs(np.log(ratios)).max() < 0.3


@pytest.mark.parametrize(
    "keys", [{}, {"shots": 100}, {"backend": "lima"}, {"circuit": {"function": "own.py:ansatz"}}], ids=str
)
def test_neither_company_nor_the_length_of_stretches_changes_a_bit(keys, tmp_path, monkeypatch):
    def result(study, **more):
        trainer = {"epochs": None, "patience": 5, "max_epochs": 25, "eval_every": 2, "lr": 0.3}
        record = complete_trial(configured(trainer=trainer, **keys | more), tmp_path / study)
        found = read_predictions(trial_dir(tmp_path / study, record.trial_id))
        metrics = {key: value for key, value in record.metrics.items() if "seconds" not in key}
        return record.epochs, metrics, record.facts, found.val.scores.tolist(), found.test.scores.tolist()

    sharing._layers.clear()
    result("company", seed=1, data={"name": "iris", "train": 33})
    in_company = result("company")
    assert len(sharing._layers) == 1
    sharing._layers.clear()
    monkeypatch.setattr(checkpoint, "MIN_SECONDS_BETWEEN_SAVES", 0)
    assert result("alone") == in_company


def test_a_trial_that_ran_ahead_is_pruned_and_fails_where_a_slow_one_does(tmp_path, monkeypatch):
    trainer = {"epochs": 200, "optimizer": "sgd", "lr": 3.0, "batch_size": 999}
    config = configured(model="linear", task="regression", data="diabetes", trainer=trainer)

    def endings():
        told = []
        with pytest.raises(DivergedError) as failure:
            complete_trial(config, tmp_path, on_epochs=told.extend)
        pruned = complete_trial(config, tmp_path, on_epochs=lambda epochs: told[-1] * (told[-1] in epochs))
        early = complete_trial(
            configured(trainer={"epochs": 50}), tmp_path, on_epochs=lambda at: 4 * (4 in at)
        )
        return str(failure.value), told, pruned.epochs, early.epochs, early.metrics["circuit_executions"]

    ahead = endings()
    monkeypatch.setattr(checkpoint, "MIN_SECONDS_BETWEEN_SAVES", 0)
    assert endings() == ahead and 2 < len(ahead[1]) < 200


@pytest.mark.parametrize("seed", range(20))
def test_rates_are_given_ahead_only_as_far_as_they_are_certain(seed):
    rng = np.random.default_rng(seed)
    keys = {"patience": int(rng.integers(1, 12)), "eval_every": int(rng.integers(1, 4)), "max_epochs": 90}
    losses = np.cumsum(rng.normal(-0.01, 0.05, 90))

    def rates(most):
        stopping, stretches = Stopping(TrainerConfig(**keys), 1), []
        while not stopping.is_over:
            stretches.append(stopping.next_rates(most))
            for _ in stretches[-1]:
                stopping.note(losses[stopping.done] if stopping.validates(stopping.done + 1) else None)
        return [rate for stretch in stretches for rate in stretch], len(stretches)

    assert rates(99)[0] == rates(1)[0]
    assert rates(99)[1] < rates(1)[1] or keys["patience"] < 3


def test_the_loop_calls_each_kernel_with_the_types_that_python_does():
    """A second signature would compile it again, and two processes could swap the two in Numba's cache."""
    for backend, shots in (("native", 20), ("lima", 20), ("native", 8)):
        fitted(configured(model="quanv", data=IMAGES, layers=1, shots=shots, backend=backend))
    called = [(replay, "f"), (density.replay, "f"), (advance, "f"), (sampling.invert_distributions, "f")]
    called += [(find_distinct, "uint32"), (sampling.count_odd, "d"), (sampling.weighted_variance, "d")]
    assert [len(kernel.compiled(dtype).signatures) for kernel, dtype in called] == [1] * len(called)


@numba.njit
def binomials(tries, chance, logs, rng):
    return np.array([binomial(tries, chance, data(logs), rng) for _ in range(400_000)])


@pytest.mark.parametrize(
    ("tries", "chance"), [(20, 0.5), (1024, 0.0098), (1024, 0.3), (300, 0.9), (2**14, 0.5), (1024, 0.001)]
)
def test_binomial_draws_have_their_distribution(tries, chance):
    seen = np.bincount(
        binomials(tries, chance, log_factorials(), np.random.default_rng(0)), minlength=tries + 1
    )
    expected = seen.sum() * stats.binom.pmf(np.arange(tries + 1), tries, chance)
    common = expected > 20
    seen, expected = (np.append(each[common], each[~common].sum()) for each in (seen, expected))
    assert stats.chisquare(seen, expected).pvalue > 1e-3
