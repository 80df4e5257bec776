"""The generated data sets of Bowles, Ahmed and Schuld (arXiv:2403.07059), draw for draw.

They made each series in rising size from one stream of random numbers, so a set follows from all before it.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import RandomState

from hqnn.config.data import BENCHMARK_SIZES, DataConfig
from hqnn.data.dataset import Column, Dataset

_ROWS, _TESTED = 300, 60
_HALF = _ROWS // 2
_SMALLEST, _LARGEST_PUBLISHED = 2, 20
_FIXED_FEATURES = 10  # of the series whose difficulty varies
_TWO_CLASSES = np.repeat([-1, 1], _HALF)

_Table = tuple[np.ndarray, np.ndarray]


def load(config: DataConfig) -> Dataset:
    seed, earlier, make = _SERIES[config.name]
    rng = RandomState(seed)
    if earlier:
        list(_series(earlier, _LARGEST_PUBLISHED, rng))
    *_, (samples, labels) = _series(make, getattr(config, BENCHMARK_SIZES[config.name]), rng)
    columns = tuple(Column(f"x{index + 1}") for index in range(samples.shape[1]))
    return Dataset(samples, labels, {"test": np.arange(_ROWS - _TESTED, _ROWS)}, columns)


def _series(make: Callable[[RandomState, int], _Table], largest: int, rng: RandomState) -> Iterator[_Table]:
    """Each set as scikit-learn's `train_test_split` orders it, with the test rows last."""
    for size in range(_SMALLEST, largest + 1):
        samples, labels = make(rng, size)
        order = np.roll(rng.permutation(_ROWS), -_TESTED)
        yield samples[order], labels[order]


def _linearly_separable(rng: RandomState, features: int) -> _Table:
    points = 2 * rng.rand(2 * _ROWS, features) - 1
    points = points[abs(points.sum(1)) > 0.02 * features][:_ROWS]
    return points, np.where(points.sum(1) > 0, -1, 1)


def _hidden_manifold(rng: RandomState, features: int, dimension: int = 6) -> _Table:
    embedding = rng.normal(size=(dimension, features))
    points = rng.normal(size=(_ROWS, dimension))
    samples = np.tanh(points @ embedding / np.sqrt(dimension) - (2 * rng.uniform(size=features) - 1))
    hidden, last = rng.normal(size=(dimension, dimension)), rng.normal(size=dimension)
    scores = np.tanh(points @ hidden.T) @ last
    return samples, np.where(scores < np.median(scores), -1, 1)


def _two_curves(rng: RandomState, features: int, degree: int = 5, offset: float = 0.1) -> _Table:
    coefficients = rng.uniform(size=(features, degree + 1, 2))
    cosines, sines = (coefficients / np.linalg.norm(coefficients)).transpose(2, 0, 1)
    samples = np.empty((_ROWS, features))
    for row in samples:
        angles = np.pi * rng.rand() * np.arange(degree + 1)
        row[:] = cosines @ np.cos(angles) + sines @ np.sin(angles) + rng.normal(0, 0.01, features)
    samples[_HALF:] += offset
    return _standardised(samples), _TWO_CLASSES


def _hyperplanes(rng: RandomState, planes: int) -> _Table:
    normals, offsets = rng.uniform(size=(planes, 3)), rng.uniform(size=planes)
    points = rng.normal(size=(4 * _ROWS, 3))
    is_odd = (points @ normals.T + offsets > 0).sum(1) % 2 == 1
    points = np.concatenate([points[~is_odd][:_HALF], points[is_odd][:_HALF]])
    return _standardised(points @ rng.uniform(size=(3, _FIXED_FEATURES))), _TWO_CLASSES


def _standardised(samples: np.ndarray) -> np.ndarray:
    return (samples - samples.mean(0)) / samples.std(0)


def _closer_curves(rng: RandomState, degree: int) -> _Table:
    return _two_curves(rng, _FIXED_FEATURES, degree, 1 / (2 * degree))


# The seed, the series that used the stream before, and the maker of a set of one size.
_SERIES: dict[str, tuple[int, Callable[..., _Table] | None, Callable[..., _Table]]] = {
    "linearly_separable": (42, None, _linearly_separable),
    "hidden_manifold": (3, None, _hidden_manifold),
    "hidden_manifold_diff": (3, _hidden_manifold, lambda rng, m: _hidden_manifold(rng, _FIXED_FEATURES, m)),
    "two_curves": (3, None, _two_curves),
    "two_curves_diff": (3, _two_curves, _closer_curves),
    "hyperplanes_diff": (1, None, _hyperplanes),
}
