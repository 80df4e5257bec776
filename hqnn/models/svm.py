"""An RBF support vector machine: fitted by scikit-learn, then stored and applied as tensors."""

import math
from itertools import combinations, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.config import TrialConfig
from hqnn.data import Split
from hqnn.models.classifier import Classes, Classifier, Shape

_COSTS = (1.0, 10.0, 100.0, 0.1)
_WIDTHS = (1.0, 0.25, 4.0)  # multiples of scikit-learn's gamma="scale"
# Fitting grows with the square of the samples, so the twelve candidates see no more than these.
_TUNING_SAMPLES = 2000


class Svm(Classifier):
    """Outputs are one-vs-one votes with margins breaking ties, as in `SVC.decision_function`."""

    vectors: Tensor
    coefficients: Tensor
    intercepts: Tensor
    gamma: Tensor

    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__(config, shape, classes)
        self.pairs = list(combinations(range(len(classes)), 2))
        self.register_buffer("vectors", torch.zeros(0, math.prod(shape)))
        self.register_buffer("coefficients", torch.zeros(0, len(self.pairs), dtype=torch.float64))
        self.register_buffer("intercepts", torch.zeros(len(self.pairs), dtype=torch.float64))
        self.register_buffer("gamma", torch.ones((), dtype=torch.float64))

    def forward(self, features: Tensor) -> Tensor:
        distances = torch.cdist(features.flatten(1).double(), self.vectors.double())
        margins = (-self.gamma * distances**2).exp() @ self.coefficients + self.intercepts
        first, second = torch.eye(len(self.classes)).to(margins)[torch.tensor(self.pairs).T]
        wins = (margins >= 0).double()
        totals = margins @ (first - second)
        return (wins @ first + (1 - wins) @ second + totals / (3 * (totals.abs() + 1))).float()

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        for name in ("vectors", "coefficients"):  # their size is known only after fitting
            getattr(self, name).resize_as_(state_dict[name].to(self.gamma.device))
        return super().load_state_dict(state_dict, *args, **kwargs)

    def fit(self, train: Split, val: Split) -> dict[str, float]:
        """Choose C and gamma on the validation split, fit on the training split, and return the two."""
        from sklearn.svm import SVC

        features, labels = train.features.reshape(len(train.labels), -1), train.labels
        few = slice(_TUNING_SAMPLES)  # the start of a split is stratified too
        val_features = val.features[few].reshape(-1, features.shape[1])
        scale = 1 / (features.shape[1] * float(features.var() or 1))
        own, across = (_squared_distances(rows, features[few]) for rows in (features[few], val_features))

        def accuracy(candidate: tuple[float, float]) -> float:
            width, cost = candidate
            machine = SVC(C=cost, kernel="precomputed").fit(np.exp(-scale * width * own), labels[few])
            return machine.score(np.exp(-scale * width * across), val.labels[few])

        width, cost = max(product(_WIDTHS, _COSTS), key=accuracy)
        self.adopt(SVC(C=cost, gamma=scale * width).fit(features, labels))
        return {"C": cost, "gamma": scale * width}

    def adopt(self, machine: Any) -> None:
        """Take over a fitted `SVC`, whose coefficients are packed as its user guide describes."""
        owner = np.repeat(np.arange(len(self.classes)), machine.n_support_)
        sign = -1 if len(self.classes) == 2 else 1  # scikit-learn turns the binary case around
        dual = sign * machine.dual_coef_
        columns = [
            dual[second - 1] * (owner == first) + dual[first] * (owner == second)
            for first, second in self.pairs
        ]
        device = self.gamma.device
        self.vectors = torch.tensor(machine.support_vectors_, dtype=torch.float32, device=device)
        self.coefficients = torch.tensor(np.stack(columns, 1), device=device)
        self.intercepts = torch.tensor(sign * machine.intercept_, device=device)
        self.gamma.fill_(machine.gamma)


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return torch.cdist(torch.from_numpy(first).double(), torch.from_numpy(second).double()).square().numpy()
