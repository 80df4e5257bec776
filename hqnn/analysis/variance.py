"""How much of the variation in the validation score each key, and each pair of keys, accounts for."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import nan, prod

import numpy as np
import pandas as pd
from scipy import special

from hqnn.analysis.factors import levels

# Columns: a trial's split with all its repeat keys, and the part of that which counts as independent.
SEEDS, REPEAT = "_seeds", "_repeat"
_SURROGATE_DRAWS, _SURROGATE_LEVELS = 20_000, 6


@dataclass(frozen=True)
class Term:
    """A key or a pair. `p_value` is NaN where the study cannot test it."""

    keys: tuple[str, ...]
    share: float
    p_value: float = nan


def complete_repeats(rows: pd.DataFrame, factors: Sequence[str]) -> pd.DataFrame:
    """The rows of those seeds that hold every cell of the full grid exactly once."""
    cells = prod(rows[key].nunique(dropna=False) for key in factors)
    sizes = rows.groupby(SEEDS).size()
    distinct = rows.drop_duplicates([*factors, SEEDS]).groupby(SEEDS).size()
    return rows[rows[SEEDS].isin(sizes.index[(sizes == cells) & (distinct == cells)])]


def grid_terms(rows: pd.DataFrame, factors: Sequence[str], column: str, overlap: float = 0.0) -> list[Term]:
    """Analysis of variance of a full grid, with seeds as repeated measures.

    A term is tested against how much it changes from seed to seed. Holm's method corrects the
    p-values for the number of terms. `overlap` is `overlap_term` of the repeats, where they are splits.
    """
    codes = {key: pd.factorize(rows[key], use_na_sentinel=False)[0] for key in factors}
    values, repeat = rows[column].to_numpy(), pd.factorize(rows[REPEAT])[0]
    seeds = repeat.max() + 1
    pooled, by_seed = _effects(values, codes, np.zeros_like(repeat)), _effects(values, codes, repeat)
    p_values = np.full(len(pooled), nan)
    if seeds > 1:
        signal = np.array([np.mean(effect**2) for effect in pooled.values()])
        noise = np.array([np.mean((by_seed[keys] - effect) ** 2) for keys, effect in pooled.items()])
        freedom = np.array([prod(codes[key].max() for key in keys) for keys in pooled])
        # The floor, far below any real variance, keeps rounding errors from being divided by each other.
        ratio = signal * (seeds - 1) / np.maximum(noise * (1 + seeds * overlap), 1e-20)
        p_values = _holm(special.fdtrc(freedom, freedom * (seeds - 1), ratio))
    return [
        Term(keys, float(np.mean(effect**2) / values.var()), float(p_value))
        for (keys, effect), p_value in zip(pooled.items(), p_values, strict=True)
    ]


def surrogate_terms(configs: pd.DataFrame, factors: Sequence[str], column: str) -> tuple[list[Term], float]:
    """The same shares for a random forest fitted to the configurations and read on an even grid.

    Also returns the forest's R² on configurations that it was not fitted to.
    """
    from sklearn.ensemble import RandomForestRegressor

    ranks = {key: {value: rank for rank, value in enumerate(levels(configs[key]))} for key in factors}
    features = np.array([[ranks[key].get(value, -1) for value in configs[key]] for key in factors]).T
    forest = RandomForestRegressor(100, min_samples_leaf=2, oob_score=True, random_state=0)
    forest.fit(features, configs[column])

    generator = np.random.default_rng(0)
    codes, columns = {}, []
    for key, feature in zip(factors, features.T, strict=True):
        grid = _even_levels(levels(configs[key]), np.unique(feature))
        codes[key] = generator.integers(len(grid), size=_SURROGATE_DRAWS)
        columns.append(grid[codes[key]])
    predicted = forest.predict(np.array(columns).T)
    effects = _effects(predicted, codes, np.zeros(_SURROGATE_DRAWS, dtype=int))
    total = max(predicted.var(), 1e-20)
    terms = [Term(keys, float(np.mean(effect**2) / total)) for keys, effect in effects.items()]
    return terms, float(forest.oob_score_)


def _even_levels(values: list, ranks: np.ndarray) -> np.ndarray:
    """Ranks spread evenly over a key's range, not crowded where a sampler lingered."""
    if len(values) <= _SURROGATE_LEVELS or isinstance(values[-1], str):
        return ranks
    scale = np.log(values) if 0 < 20 * values[0] < values[-1] else np.array(values)
    return np.abs(scale[:, None] - np.linspace(scale[0], scale[-1], _SURROGATE_LEVELS)).argmin(axis=0)


def _effects(
    values: np.ndarray, codes: dict[str, np.ndarray], within: np.ndarray
) -> dict[tuple[str, ...], np.ndarray]:
    """Each row's main effect for every key and interaction for every pair, within each group."""

    def mean(*keys: str) -> np.ndarray:
        parts = [within, *(codes[key] for key in keys)]
        cell = np.ravel_multi_index(parts, [part.max() + 1 for part in parts])
        return np.bincount(cell, values)[cell] / np.bincount(cell)[cell]

    grand = mean()
    effects: dict[tuple[str, ...], np.ndarray] = {(key,): mean(key) - grand for key in codes}
    for first, second in combinations(codes, 2):
        effects[first, second] = mean(first, second) - effects[first,] - effects[second,] - grand
    return effects


def _holm(p_values: np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    corrected = np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)
