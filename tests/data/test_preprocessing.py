from dataclasses import replace

import numpy as np
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from hqnn.config.data import DataConfig
from hqnn.data import Preprocessor, load_splits
from hqnn.data.dataset import Dataset

MNIST = DataConfig(classes=(1, 9), train=100, val=20, test=20)


def fit(samples, **settings):
    return Preprocessor.fit(Dataset(samples, np.zeros(len(samples))), DataConfig(**settings))


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({}, [MinMaxScaler()]),
        ({"scaling": "standard"}, [StandardScaler()]),
        ({"pca": 4}, [StandardScaler(), PCA(4), MinMaxScaler()]),
        ({"pca": 4, "scaling": "none"}, [PCA(4)]),
    ],
)
def test_tables_match_scikit_learn_fitted_on_the_training_rows(tmp_path, settings, steps):
    x, y = datasets.load_wine(return_X_y=True)
    x[np.random.default_rng(0).random(x.shape) < 0.05] = np.nan
    x[:, 3] = 0.1
    np.savez(tmp_path / "wine.npz", x=x, y=y)
    splits = load_splits(DataConfig("npz", path=str(tmp_path / "wine.npz"), **settings))
    reference = make_pipeline(SimpleImputer(strategy="median"), *steps).fit(x[splits.train.ids])
    for split in (splits.train, splits.val, splits.test):
        np.testing.assert_allclose(split.features, reference.transform(x[split.ids]), atol=1e-4)


def test_pca_of_images_matches_scikit_learn():
    pixels, reduced = load_splits(MNIST), load_splits(replace(MNIST, pca=6, scaling="shared"))
    pca = PCA(6, svd_solver="full").fit(pixels.train.features.reshape(100, -1).astype(float))
    spread = np.sqrt(pca.explained_variance_[0] * 0.99)
    expected = pca.transform(pixels.test.features.reshape(20, -1)) / spread
    np.testing.assert_allclose(reduced.test.features, expected, atol=1e-5)


@pytest.mark.parametrize("size", [4, 5, 56])
def test_pooling_averages_over_each_new_pixels_area(size):
    images = load_splits(MNIST).val.features[:3]
    fine = images.repeat(size, 2).repeat(size, 3).astype(float)
    expected = fine.reshape(3, 1, size, 28, size, 28).mean((3, 5))
    np.testing.assert_allclose(load_splits(replace(MNIST, size=size)).val.features[:3], expected, atol=1e-6)


def test_deskewing_stands_a_slanted_stroke_upright_in_the_middle():
    images = np.zeros((2, 1, 9, 9))
    images[0, 0, range(5), range(4, 9)] = 1
    expected = np.zeros_like(images)
    expected[0, 0, 2:7, 4] = 1
    np.testing.assert_allclose(fit(images, deskew=True)[1], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0, 51], np.uint8, [0, 0.2]),
        ([0, 1], np.uint8, [0, 1]),
        ([0.25, 0.5], float, [0.25, 0.5]),
        ([4, 16], int, [0.25, 1]),
        ([-2, 2], float, [0, 1]),
    ],
)
def test_pixels_of_any_type_end_between_0_and_1(values, dtype, expected):
    np.testing.assert_allclose(fit(np.array(values, dtype).reshape(1, 1, 1, 2))[1].ravel(), expected)


def test_blocks_add_up_to_the_whole():
    rows = np.random.default_rng(0).normal(size=(70_001, 32)) * np.arange(1, 33)
    np.testing.assert_allclose(fit(rows, pca=2, scaling="none")[1], PCA(2).fit_transform(rows), atol=1e-4)


@pytest.mark.parametrize("shape", [(30, 5), (30, 3, 6, 6)])
def test_a_stored_preprocessor_gives_the_same_features(tmp_path, shape):
    samples = np.random.default_rng(0).normal(size=shape)
    preprocessor, features = fit(samples, pca=3)
    preprocessor.save(tmp_path / "stored.npz")
    np.testing.assert_array_equal(Preprocessor.load(tmp_path / "stored.npz").transform(samples), features)
