from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hqnn.config import load_config
from hqnn.config.schema import TrainerConfig
from hqnn.results import read_predictions, trial_dir
from hqnn.training import checkpoint, complete_trial, fit, new_model, prepare_trial
from hqnn.training.steps import weights_of
from hqnn.training.stopping import Stopping


def replay(losses, steps_per_epoch=10, **keys):
    """The rule after these epochs' losses, the last repeating for ever, and the rate of each epoch."""
    stopping, rates = Stopping(TrainerConfig(**{"lr": 0.9, "patience": 4} | keys), steps_per_epoch), []
    while not stopping.is_over:
        rates.append(*stopping.next_rates(1))
        stopping.note(
            losses[min(stopping.done, len(losses) - 1)] if stopping.validates(stopping.done + 1) else None
        )
    return stopping, rates


def overfitting(**trainer):
    data = {"name": "moons", "samples": 60, "noise": 0.4, "train": 16, "val": 20}
    trainer = {"patience": 6, "lr": 0.1, "batch_size": 8} | trainer
    return load_config({"model": "vqc", "layers": 1, "data": data, "trainer": trainer})


def test_training_ends_a_patience_after_the_last_gain_and_slows_halfway():
    stopping, rates = replay([1.0, 0.8, 0.5, 0.6])
    assert (stopping.done, stopping.kept, stopping.has_converged) == (7, 3, True)
    assert rates == pytest.approx([0.9] * 5 + [0.3] * 2)


def test_a_gain_renews_the_patience_and_the_next_stall_slows_again():
    stopping, rates = replay([1.0, 1.1, 1.1, 0.5, 0.6])
    assert (stopping.done, stopping.kept) == (8, 4)
    assert rates == pytest.approx([0.9] * 3 + [0.3] * 3 + [0.1] * 2)


def test_a_slight_gain_is_kept_but_does_not_prolong_training():
    stopping, _ = replay([0.5 - 1e-5 * epoch for epoch in range(100)])
    assert (stopping.done, stopping.kept, stopping.has_converged) == (5, 5, True)


def test_slight_gains_add_up():
    stopping, _ = replay([0.5 - 6e-4 * epoch for epoch in range(41)])
    assert (stopping.done, stopping.kept) == (45, 41)


def test_only_validated_epochs_are_kept_or_end_training():
    stopping, _ = replay([1.0, 1.0, 0.9, 0.1, 0.1, 0.5, 0.6], eval_every=3)
    assert (stopping.done, stopping.kept, stopping.has_converged) == (12, 6, True)


def test_rare_validation_does_not_use_up_the_patience_before_its_first_pass():
    stopping, _ = replay([0.5], eval_every=10)
    assert (stopping.done, stopping.kept) == (20, 10)


@pytest.mark.parametrize("eval_every", [1, 3, 50])
def test_the_cap_validates_and_ends_a_trial_that_still_improves(eval_every):
    stopping, _ = replay([1 / epoch for epoch in range(1, 20)], max_epochs=10, eval_every=eval_every)
    assert (stopping.done, stopping.kept, stopping.has_converged) == (10, 10, False)


def test_a_stall_that_the_pass_at_the_cap_confirms_is_convergence():
    stopping, _ = replay([0.5], max_epochs=7, eval_every=3)
    assert (stopping.done, stopping.kept, stopping.has_converged) == (7, 3, True)


def test_fixed_epochs_ignore_the_losses():
    stopping, rates = replay([0.1, 1.0], epochs=20, max_epochs=5)
    assert (stopping.done, stopping.kept, stopping.expected_epochs) == (20, 20, 20)
    assert rates == [0.9] * 20


def test_small_data_gets_more_epochs_of_patience():
    small, medium, large = (Stopping(TrainerConfig(), steps).patience for steps in (1, 10, 10_000))
    assert small > medium > large > 1


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 2), min_size=30, max_size=30), st.integers(1, 7), st.integers(1, 12))
def test_the_kept_epoch_has_the_lowest_loss_that_was_seen(losses, eval_every, patience):
    stopping, _ = replay(losses, max_epochs=30, eval_every=eval_every, patience=patience)
    seen = [epoch for epoch in range(1, stopping.done + 1) if epoch % eval_every == 0 or epoch == 30]
    assert stopping.kept == min(seen, key=lambda epoch: losses[epoch - 1])
    assert stopping.done == seen[-1]


def test_the_model_ends_with_the_weights_of_its_best_epoch(monkeypatch):
    monkeypatch.setattr(checkpoint, "MIN_SECONDS_BETWEEN_SAVES", 0)  # or the model runs ahead of `watch`
    prepared = prepare_trial(overfitting())
    splits, seen = prepared.splits(), {}
    model = new_model(prepared.config, splits.train.features.shape[1:], splits.task)

    def watch(epochs):
        ((epoch, metrics),) = epochs.items()
        seen[epoch] = metrics["val_loss"], weights_of(model)

    progress = fit(model, prepared.config, splits.train, splits.val, on_epochs=watch)
    best = min(seen, key=lambda epoch: seen[epoch][0])
    assert 1 < best == progress.facts["best_epoch"] < len(seen)
    torch.testing.assert_close(model.state_dict(), seen[best][1], rtol=0, atol=0)


def test_a_trial_that_the_cap_ends_is_marked(tmp_path):
    cut, whole = (complete_trial(overfitting(max_epochs=cap), tmp_path) for cap in (2, 1000))
    assert len(cut.epochs) == 2 and cut.is_unconverged
    assert not whole.is_unconverged
    assert whole.metrics["val_loss"] == min(epoch["val_loss"] for epoch in whole.epochs)
    assert not complete_trial(overfitting(epochs=2), tmp_path).is_unconverged


@pytest.mark.parametrize("eval_every", [1, 2])
def test_a_resumed_trial_equals_an_uninterrupted_one(tmp_path, monkeypatch, eval_every):
    monkeypatch.setattr(checkpoint, "MIN_SECONDS_BETWEEN_SAVES", 0)
    config = replace(overfitting(eval_every=eval_every), shots=100)
    whole = complete_trial(config, tmp_path / "whole")
    expected = read_predictions(trial_dir(tmp_path / "whole", whole.trial_id))

    # Before the best epoch, after the last slowing, and with nothing left to train.
    for stop_after in (2, len(whole.epochs) - 2, len(whole.epochs)):

        def interrupt(epochs, stop_after=stop_after):
            if stop_after in epochs:
                raise KeyboardInterrupt

        study = tmp_path / f"after-{stop_after}"
        with pytest.raises(KeyboardInterrupt):
            complete_trial(config, study, on_epochs=interrupt)
        resumed = complete_trial(config, study)
        found = read_predictions(trial_dir(study, resumed.trial_id))

        assert resumed.facts == whole.facts | {"resumed_after_epoch": stop_after}
        assert resumed.epochs == whole.epochs
        np.testing.assert_array_equal(found.val.scores, expected.val.scores)
        np.testing.assert_array_equal(found.test.scores, expected.test.scores)


@pytest.mark.parametrize(("most_rounds", "is_cut"), [(3, True), (500, False)])
def test_boosting_that_runs_out_of_rounds_is_marked(most_rounds, is_cut, monkeypatch, tmp_path):
    monkeypatch.setattr("hqnn.models.trees._MOST_ROUNDS", most_rounds)
    config = load_config({"model": "boosting", "data": {"name": "iris"}, "tuning": 2})
    assert complete_trial(config, tmp_path).is_unconverged == is_cut
