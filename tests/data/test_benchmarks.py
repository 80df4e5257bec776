import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from hqnn.config.data import BENCHMARK_SIZES, DataConfig
from hqnn.data import load_splits
from hqnn.errors import UserError


@pytest.mark.parametrize(
    ("name", "features", "cost", "gamma", "published"),
    [
        ("hidden_manifold", 4, 10, 1, (0.8292, 0.65)),
        ("hidden_manifold", 10, 100, 0.01, (0.8458, 0.9)),
        ("linearly_separable", 10, 100, 0.001, (0.9958, 0.9833)),
        ("two_curves", 4, 100, 1, (0.9958, 0.9833)),
    ],
)
def test_an_svc_scores_as_bowles_et_al_published(name, features, cost, gamma, published):
    splits = load_splits(DataConfig(name, features=features, folds=5, fold="all", scaling="none"))
    machine = SVC(C=cost, gamma=gamma).fit(splits.train.features, splits.train.labels)
    scores = [machine.score(part.features, part.labels) for part in (splits.train, splits.test)]
    assert scores == pytest.approx(published, abs=1e-4)


@pytest.mark.parametrize("name", [name for name, key in BENCHMARK_SIZES.items() if key == "difficulty"])
def test_a_series_by_difficulty_is_balanced_and_has_ten_features(name):
    easy, hard = (load_splits(DataConfig(name, difficulty=each, folds=5, fold="all")) for each in (2, 20))
    assert hard.train.features.shape == (240, 10) and not np.allclose(easy.test.features, hard.test.features)
    assert hard.train.labels.sum() + hard.test.labels.sum() == 150


def test_unshuffled_folds_are_scikit_learns_and_all_of_them_hold_no_test_row():
    def splits(fold):
        return load_splits(DataConfig("wine", folds=3, fold=fold, shuffle_folds=False, scaling="signed"))

    whole = splits("all")
    order = np.argsort(whole.train.ids)
    for fold, (_, val) in enumerate(StratifiedKFold(3).split(order, whole.train.labels[order])):
        assert sorted(splits(fold).val.ids) == whole.train.ids[order][val].tolist()
        assert splits(fold).fingerprints["test"] == whole.fingerprints["test"]
    assert sorted([*whole.train.ids, *whole.test.ids]) == list(range(178))
    assert np.allclose([whole.train.features.min(0), -whole.train.features.max(0)], -1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "two_curves"}, "needs data.features"),
        ({"name": "two_curves_diff", "difficulty": 3, "features": 3}, "data.features=3 is for"),
        ({"name": "iris", "fold": "all"}, "needs data.folds"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(UserError, match=message):
        DataConfig(**keys)
