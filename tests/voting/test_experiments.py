import pytest

from hqnn.sweep.composition import Composer, make_loader
from hqnn.sweep.space import cells, parse_params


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
    composer = Composer([f"experiment={name}", "data.seed=0"], make_loader())
    sweeper = composer.master().hydra.sweeper
    grids = [parse_params({**sweeper.params, **grid}, composer.loader) for grid in sweeper.grids or [{}]]
    configs = [composer.config(cell) for grid in grids for cell in cells((grid | composer.typed).values())]
    assert len(set(map(repr, configs))) == trials
    assert {len(config.data.classes) for config in configs} == classes
    assert {(config.study, config.data.train, config.shots) for config in configs} == {(name, 300, 1024)}
