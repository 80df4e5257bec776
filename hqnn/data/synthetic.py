"""Small generated problems. The samples are fixed: `data.seed` changes the split alone."""

import numpy as np

from hqnn.config.data import DataConfig
from hqnn.data.dataset import Column, Dataset


def load(config: DataConfig) -> Dataset:
    rng = np.random.default_rng(0)
    if config.name == "sine":
        x = rng.uniform(0, 1, config.samples)
        y = np.sin(2 * np.pi * x) + rng.normal(0, config.noise, config.samples)
        return Dataset(x[:, None], y, columns=(Column("x1"),))
    labels = np.arange(config.samples) % (3 if config.name == "blobs" else 2)
    clean = _SHAPES[config.name](labels, rng)
    noisy = clean + rng.normal(0, config.noise, clean.shape)
    if noisy.ndim == 4:
        return Dataset(noisy.clip(0, 1), labels)
    return Dataset(noisy, labels, columns=tuple(Column(f"x{index + 1}") for index in range(noisy.shape[1])))


def _moons(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    upper = _on_circle(rng.uniform(0, np.pi, len(labels)))
    return np.where(labels[:, None] == 0, upper, [1, 0.5] - upper)


def _circles(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _on_circle(rng.uniform(0, 2 * np.pi, len(labels))) * (1 - 0.5 * labels[:, None])


def _blobs(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(0, 1, (3, 4))[labels]


def _xor(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    first = rng.integers(0, 2, len(labels))
    return np.column_stack([first, first ^ labels])


def _bars_and_stripes(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # The patterns 0000 and 1111 would belong to both classes.
    lit = (rng.integers(1, 15, len(labels))[:, None] >> np.arange(4)) & 1
    return np.where(labels[:, None, None] == 0, lit[:, None, :], lit[:, :, None])[:, None]


def _on_circle(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


_SHAPES = {
    "moons": _moons,
    "circles": _circles,
    "blobs": _blobs,
    "xor": _xor,
    "bars_and_stripes": _bars_and_stripes,
}
