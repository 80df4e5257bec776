import numpy as np
import pytest

from hqnn.data import load_splits
from hqnn.sweep.composing.composition import Composer
from hqnn.sweep.composing.hydra_setup import make_loader
from hqnn.sweep.composing.space import cells, parse_params


def configs_of(name):
    composer = Composer([f"experiment={name}", "data.seed=0"], make_loader())
    sweeper = composer.master().hydra.sweeper
    grids = [parse_params({**sweeper.params, **grid}, composer.loader) for grid in sweeper.grids or [{}]]
    return [composer.config(cell) for grid in grids for cell in cells((grid | composer.typed).values())]


@pytest.mark.parametrize("digits", [2, 4])
def test_the_tuned_design_is_chosen_on_images_that_it_is_not_tested_on(digits):
    (final,) = {config.data for config in configs_of(f"eqv_tuned_mnist{digits}")}
    (search,) = {config.data for config in configs_of("eqv_search") if len(config.data.classes) == digits}
    tested, searched = load_splits(final).test.ids, load_splits(search)
    assert len(tested) >= 400 and not np.isin([searched.train.ids, searched.val.ids], tested).any()


@pytest.mark.parametrize(
    ("name", "trials", "classes"),
    [
        ("eqv_mnist2", 3 * 4 * 4, {2}),
        ("eqv_mnist4", 3 * 4 * 4, {4}),
        ("eqv_qubits", 3 * (5 + 5 + 2), {2}),
        ("eqv_noise", 3 * (2 + 5), {4}),
        ("quilt", 2 * (5 + 2 + 5 + 4), {2, 4}),
        ("one_vs_one", 2 * (1 + 6), {2, 4}),
        ("eqv_search", 2 * 2 * 3 * 8, {2, 4}),
        ("eqv_tuned_mnist2", 9 + 3, {2}),
        ("eqv_tuned_mnist4", 9 + 3, {4}),
    ],
)
def test_every_cell_of_a_split_is_a_valid_and_different_trial(name, trials, classes):
    configs = configs_of(name)
    assert len(set(map(repr, configs))) == trials
    assert {len(config.data.classes) for config in configs} == classes
    assert {(config.study, config.data.train, config.shots) for config in configs} == {(name, 300, 1024)}
