"""Real learners on a generated population, where training sets overlap and hold other splits' test rows.

The truth is the chosen trained models' mean accuracy on fresh rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
from scipy.special import expit
from verdicts_study import Outcome, Trials, make_splits, two_columns

from hqnn.analysis.answer import CONSTANT
from hqnn.task import METRICS, constant_scores

_FEATURES, _FRESH_ROWS = 5, 20_000
_SCALES = {1: 0.25, 2: 0.5, 3: 1.0, 4: 2.0}  # by `layers`

Model = Callable[[np.ndarray], np.ndarray]


def ridge(features: Callable[[np.ndarray], np.ndarray], x: np.ndarray, y: np.ndarray) -> Model:
    seen = features(x)
    weights = np.linalg.solve(seen.T @ seen + np.eye(seen.shape[1]), seen.T @ (2 * y - 1)).astype(x.dtype)
    return lambda rows: features(rows) @ weights > 0


def random_features(scale: float, rng: np.random.Generator, x: np.ndarray, y: np.ndarray) -> Model:
    directions = scale * rng.standard_normal((_FEATURES, 60), np.float32)
    phases = 2 * np.pi * rng.random(60, np.float32)
    return ridge(lambda rows: np.cos(rows @ directions + phases), x, y)


def nearest_neighbour(x: np.ndarray, y: np.ndarray) -> Model:
    return lambda rows: y[(rows @ x.T - (x**2).sum(1) / 2).argmax(1)] == 1


@dataclass(frozen=True)
class Learners:
    """Four widths of random features, against a linear model, the nearest neighbour and a fixed width."""

    seeds: int = 1
    folds: int | None = None
    splits: int = 1
    signal: float = 2.0  # at 0 the labels are random
    rows: int = 500

    def __call__(self, rng: np.random.Generator) -> list[Outcome]:
        x, chance = self._draw(rng, self.rows)
        y, trials, models = (rng.random(self.rows) < chance).astype(int), Trials(METRICS["accuracy"]), {}
        learners = [
            *(("vqc", {"layers": n}, partial(random_features, scale, rng)) for n, scale in _SCALES.items()),
            ("linear", {}, partial(ridge, lambda rows: rows)),
            ("knn", {}, nearest_neighbour),
            ("kitchen_sinks", {}, partial(random_features, 0.5, rng)),
        ]
        for split in make_splits(y, self.splits, self.folds):
            train, val = split.rows["train"], split.rows["val"]
            constant = constant_scores(trials.metric, y[train], 2)
            for seed in range(self.seeds):
                for name, settings, learn in learners:
                    said = (model := learn(x[train], y[train]))(x)
                    params, score = trials.params(name, settings, split, seed), (said == y)[val].mean()
                    predict = partial(split.predictions, y, two_columns(said))
                    models[trials.add(params, split, score, predict, constant=constant).trial_id] = model

        problem = trials.problem()
        used = {"vqc": problem.chosen} | {
            name: [each for each in problem.results if each.params["model"] == name]
            for name, _, _ in learners[len(_SCALES) :]
        }
        fresh = [self._draw(rng, _FRESH_ROWS // len(problem.chosen)) for _ in problem.chosen]
        truths = {
            name: fmean(
                np.where(models[each.record.trial_id](rows), chance, 1 - chance).mean()
                if self.signal
                else 0.5
                for each, (rows, chance) in zip(results, fresh, strict=True)
            )
            for name, results in used.items()
        }
        return [trials.outcome(truths.pop("vqc"), truths | {CONSTANT: 0.5})]

    def _draw(self, rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Features, and each row's chance of the second class. By symmetry the classes are equally common."""
        x = rng.standard_normal((rows, _FEATURES), np.float32)
        return x, expit(self.signal * (x[:, 0] + x[:, 1] * x[:, 2] + np.sin(2 * x[:, 3])))
