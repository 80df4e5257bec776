import numpy as np
import pytest

from hqnn.config import load_config
from hqnn.results import read_predictions, trial_dir
from hqnn.training import DivergedError, checkpoint, complete_trial, loop
from hqnn.training.plateau import Plateau


def configured(**trainer):
    trainer = {"plateau": 10, "batch_size": 8, "lr": 0.01} | trainer
    return load_config({"model": "vqc", "data": "iris", "layers": 1, "trainer": trainer})


def scores(folder, record):
    return read_predictions(trial_dir(folder, record.trial_id)).test.scores


@pytest.mark.parametrize("at_once", [1, 7, 200])
@pytest.mark.parametrize("fall", [0, 1])
def test_it_stops_at_the_first_step_that_the_published_rule_allows(at_once, fall):
    losses = fall * np.exp(-np.arange(3000) / 200) + 0.1 * np.resize(
        np.random.default_rng(0).random(200), 3000
    )
    expected = next(
        step + 1
        for step in range(401, 3000)
        if abs(losses[step - 399 : step - 199].mean() - (last := losses[step - 199 : step + 1]).mean())
        <= last.std() / (2 * 200**0.5)
    )
    plateau = Plateau(200)
    while not plateau.is_level:
        plateau.note(losses[plateau.steps :][:at_once])
    assert plateau.steps == expected and (expected > 1000 if fall else expected == 402)


def test_torch_and_a_resumed_trial_stop_where_the_compiled_loop_does(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "MIN_SECONDS_BETWEEN_SAVES", 0)
    whole = complete_trial(configured(), tmp_path / "whole")
    steps = whole.facts["steps"]
    assert whole.facts["converged"] and steps > 30 and steps % 10 and len(whole.epochs) == steps // 10 + 1

    def interrupt(epochs):
        if 3 in epochs:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        complete_trial(configured(), tmp_path / "resumed", on_epochs=interrupt)
    resumed = complete_trial(configured(), tmp_path / "resumed")
    assert resumed.facts == whole.facts | {"resumed_after_epoch": 3} and resumed.epochs == whole.epochs

    monkeypatch.setattr(loop, "MOST_COMPILED_PRODUCTS", 0)
    by_torch = complete_trial(configured(), tmp_path / "torch")
    assert by_torch.facts["steps"] == steps
    assert by_torch.metrics["train_executions"] == whole.metrics["train_executions"]
    assert scores(tmp_path / "torch", by_torch) == pytest.approx(scores(tmp_path / "whole", whole), abs=1e-4)


def test_the_cap_and_divergence_are_reported(tmp_path):
    capped = complete_trial(configured(max_epochs=2), tmp_path)
    assert capped.is_unconverged and capped.facts["steps"] == 20
    with pytest.raises(DivergedError):
        complete_trial(configured(lr=1e38, optimizer="sgd", weight_decay=10.0), tmp_path)
