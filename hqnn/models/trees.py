"""A random forest and gradient boosting, for classes or for values."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.data import Split
from hqnn.models.base import Blueprint, FittedModel

_FOREST_TREES = 100
_MOST_FOREST_VALUES = 25_000_000  # nodes × classes: 100 MB
_MOST_ROUNDS, _PATIENCE_ROUNDS, _LEAST_GAIN = 500, 15, 1e-4
_ROWS_PER_BOOSTED_TREE = 10_000
_MANY_FEATURES = 32  # beyond, each split of a boosted tree looks at the square root of them


class _Trees(FittedModel):
    """All trees' nodes in one table. A leaf is its own child."""

    tuning_rows = 5000

    roots: Tensor
    branches: Tensor  # (nodes, 2)
    tested: Tensor  # (nodes,): the feature
    thresholds: Tensor
    values: Tensor  # (nodes, outputs), or (nodes, 1) where the trees take the outputs in turn

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        for name in ("roots", "branches", "tested"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.int32))
        self.register_buffer("thresholds", torch.zeros(0, dtype=torch.float64))
        self.register_buffer("values", torch.zeros(0, 1))

    def forward(self, features: Tensor) -> Tensor:
        size = max(1, 2**22 // max(1, len(self.roots) * self.values.shape[1]))
        return torch.cat([self._sum(rows) for rows in features.flatten(1).split(size)])

    def _sum(self, rows: Tensor) -> Tensor:
        nodes = self.roots.expand(len(rows), -1)
        while True:
            goes_right = rows.gather(1, self.tested[nodes].long()) > self.thresholds[nodes]
            if (deeper := self.branches[nodes, goes_right.int()]).equal(nodes):
                return self.values[nodes].reshape(len(rows), -1, self.objective.n_outputs).sum(1)
            nodes = deeper

    def _adopt_trees(self, trees: Sequence[Any], values: np.ndarray) -> None:
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        branches = np.concatenate([np.column_stack([t.children_left, t.children_right]) for t in trees])
        own = np.arange(len(branches))[:, None]
        shift = np.repeat(roots, [tree.node_count for tree in trees])[:, None]
        self.adopt(
            roots=roots,
            branches=np.where(branches < 0, own, branches + shift),
            tested=np.concatenate([tree.feature for tree in trees]).clip(0),
            thresholds=np.concatenate([tree.threshold for tree in trees]),
            values=values,
        )

    def _training_arrays(self, train: Split) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        targets = self.objective.targets(train.labels).numpy().ravel()
        return train.features.reshape(len(targets), -1), targets, train.weights


class Forest(_Trees):
    """A class's output is the logarithm of its share of the trees' votes."""

    # A split looks at the features to this power.
    settings = tuple(
        {"leaf": leaf, "power": power} for leaf, power in product((1, 3, 10, 30), (0.5, 0.75, 0.25))
    )

    def forward(self, features: Tensor) -> Tensor:
        means = super().forward(features)
        # One imagined tree that knows nothing keeps a unanimous forest short of certainty.
        return (means + 1 / (_FOREST_TREES * len(self.classes))).log() if self.classes else means

    def fit(self, train: Split, val: Split, *, leaf: int, power: float) -> dict[str, Any]:  # type: ignore[override]
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        chosen = {"min_samples_leaf": leaf, "max_features": math.ceil(math.prod(self.shape) ** power)}
        most_leaves = max(2, _MOST_FOREST_VALUES // (2 * _FOREST_TREES * self.objective.n_outputs))
        machine = (RandomForestClassifier if self.classes else RandomForestRegressor)(
            _FOREST_TREES,
            max_leaf_nodes=most_leaves if most_leaves < len(train.labels) else None,
            random_state=self.seed % 2**32,
            **chosen,
        ).fit(*self._training_arrays(train))
        trees = [each.tree_ for each in machine.estimators_]
        values = np.concatenate([tree.value[:, 0] for tree in trees]) / _FOREST_TREES
        self._adopt_trees(trees, values)
        return chosen


class Boosting(_Trees):
    """Trees are added until the validation loss stops improving, and the best number of them is kept."""

    settings = tuple(
        {"depth": depth, "leaf": leaf, "rate": rate}
        for rate, leaf, depth in product((0.1, 0.3), (5, 20), (3, 6, 1))
    )

    def fit(self, train: Split, val: Split, *, depth: int, leaf: int, rate: float) -> dict[str, Any]:  # type: ignore[override]
        from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

        size = len(train.labels)
        chosen = {
            "max_depth": depth,
            "min_samples_leaf": max(1, min(leaf, size // 10)),
            "learning_rate": rate,
        }
        machine = (GradientBoostingClassifier if self.classes else GradientBoostingRegressor)(
            n_estimators=_MOST_ROUNDS,
            init="zero",
            subsample=min(1.0, _ROWS_PER_BOOSTED_TREE / size),
            max_features="sqrt" if math.prod(self.shape) > _MANY_FEATURES else None,
            random_state=self.seed % 2**32,
            **chosen,
        )
        rows = np.ascontiguousarray(self._training_arrays(val)[0])
        outputs = torch.zeros(len(rows), self.objective.n_outputs)
        targets = self.objective.targets(val.labels)
        weights = None if val.weights is None else torch.as_tensor(val.weights)
        best, lowest = 0, math.inf

        def has_stalled(done: int, machine: Any, _: Any) -> bool:
            nonlocal best, lowest
            added = np.column_stack([each.tree_.predict(rows) for each in machine.estimators_[done]])
            outputs[:, -added.shape[1] :] += rate * torch.as_tensor(added)
            if (loss := self.objective.loss(outputs, targets, weights).item()) < lowest - _LEAST_GAIN:
                best, lowest = done, loss
            self.has_converged = done - best >= _PATIENCE_ROUNDS
            return self.has_converged

        machine.fit(*self._training_arrays(train), monitor=has_stalled)
        self._adopt_rounds(machine.estimators_[: best + 1], rate)
        return chosen | {"rounds": best + 1}

    def _adopt_rounds(self, rounds: np.ndarray, rate: float) -> None:
        """Of two classes only the second has trees, so the first gets the same ones, emptied."""
        rates = [0.0, rate] if len(self.classes) == 2 else [rate] * self.objective.n_outputs
        pairs = [
            (each[output % len(each)].tree_, factor) for each in rounds for output, factor in enumerate(rates)
        ]
        self._adopt_trees([tree for tree, _ in pairs], np.concatenate([t.value[:, 0] * r for t, r in pairs]))
