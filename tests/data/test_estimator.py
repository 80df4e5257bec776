import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from hqnn import HybridClassifier
from hqnn.errors import UserError


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_checks():
    results = check_estimator(HybridClassifier(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert len(results) > 50


def test_it_is_tuned_inside_a_pipeline():
    x, y = load_wine(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(x, np.array(list("abc"))[y], random_state=0)
    pipeline = make_pipeline(StandardScaler(), PCA(4), HybridClassifier(layers=2))
    search = GridSearchCV(pipeline, {"hybridclassifier__epochs": np.array([1, 15])}, cv=2).fit(
        x_train, y_train
    )
    assert search.best_params_ == {"hybridclassifier__epochs": 15}
    assert search.score(x_test, y_test) > 0.9


def test_rows_can_be_images():
    x, y = load_digits(n_class=3, return_X_y=True)
    classifier = HybridClassifier(
        "quanv", circuit={"name": "random", "seed": 1}, image_shape=(8, 8), epochs=3
    )
    assert classifier.fit(x[:200], y[:200]).score(x[200:], y[200:]) > 0.85


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"layers": 0}, "layers=0"),
        ({"circuit": "strnog"}, "circuit=strnog"),
        ({"image_shape": (3, 3)}, "columns, 4"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(UserError, match=message):
        HybridClassifier(**parameters).fit(np.eye(4), [0, 0, 1, 1])
