"""Support vector machines, for classes or for values: what all kernels share, and the RBF kernel's."""

import math
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.data import Split
from hqnn.models.base import Blueprint, FittedModel

_SHARPNESSES = torch.logspace(-1.5, 1.5, 31, dtype=torch.float64)


class SupportMachine(FittedModel):
    """A class's output is its narrowest margin over any rival, times a sharpness fitted on validation data.

    The sharpness makes the confidences fit to be scored by log loss. Without one, as in format 1, outputs are
    the duels won, with margins breaking ties.
    """

    counts: Tensor  # (classes,): of each class's vectors, which come class by class
    duals: Tensor  # (vectors, classes): a vector's weight in its class's duel with each rival
    offsets: Tensor  # (classes, classes), antisymmetric
    sharpness: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        outputs = self.objective.n_outputs
        self.width = max(self.width, outputs**2)
        self.register_buffer("counts", torch.zeros(outputs, dtype=torch.long))
        for name, shape in (("duals", (0, outputs)), ("offsets", (outputs,) * 2), ("sharpness", ())):
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))

    def _outputs(self, kernel: Tensor) -> Tensor:
        """From the kernel's values, (batch, vectors)."""
        if not self.classes:
            return (kernel @ self.duals + self.offsets).float()
        sizes = self.counts.tolist()
        parts = zip(kernel.split(sizes, 1), self.duals.split(sizes), strict=True)
        support = torch.stack([columns @ duals for columns, duals in parts], 1)
        margins = support - support.mT + self.offsets
        if not self.sharpness:
            totals = margins.sum(2)
            return ((margins > 0).sum(2) + totals / (3 * (totals.abs() + 1))).float()
        margins.diagonal(dim1=1, dim2=2).fill_(math.inf)
        return (self.sharpness * margins.amin(2)).float()

    def _adopt_duels(self, machine: Any) -> None:
        """`SVC` packs its coefficients as its user guide describes, and turns the binary case around."""
        size = len(self.classes)
        is_rival = np.repeat(np.arange(size), machine.n_support_)[:, None] != np.arange(size)
        duals = np.zeros(is_rival.shape)
        duals[is_rival] = abs(machine.dual_coef_.T).ravel()
        offsets = _antisymmetric(machine.intercept_ * (-1 if size == 2 else 1), size)
        self.adopt(counts=machine.n_support_, duals=duals, offsets=offsets, sharpness=1.0)

    def _calibrate(self, val: Split, batch: int) -> None:
        """After Platt, with one imagined error, or a perfect validation would mean certainty."""
        batches = torch.as_tensor(val.features).to(self.device).split(batch)
        margins, labels = torch.cat([self(batch) for batch in batches]).cpu(), torch.as_tensor(val.labels)
        weights = torch.ones(len(labels)) if val.weights is None else torch.as_tensor(val.weights)
        losses = [
            torch.nn.functional.cross_entropy(
                each * margins, labels, reduction="none", label_smoothing=1 / (len(labels) + 2)
            )
            @ weights.float()
            for each in _SHARPNESSES
        ]
        self.adopt(sharpness=_SHARPNESSES[int(np.argmin(losses))])


class Svm(SupportMachine):
    # Widths are multiples of scikit-learn's gamma="scale".
    settings = tuple(
        {"cost": cost, "width": width}
        for costs in ((1.0, 10.0), (100.0, 0.1))
        for width, cost in product((1.0, 0.25, 4.0), costs)
    )
    tuning_rows = 2000  # fitting grows with the square of the rows

    vectors: Tensor  # (vectors, features)
    gamma: Tensor

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.register_buffer("vectors", torch.zeros(0, math.prod(self.shape)))
        self.register_buffer("gamma", torch.zeros((), dtype=torch.float64))

    def forward(self, features: Tensor) -> Tensor:
        return self._outputs(rbf_kernel(features.flatten(1), self.vectors, self.gamma))

    def fit(self, train: Split, val: Split, *, cost: float, width: float) -> dict[str, Any]:  # type: ignore[override]
        from sklearn.svm import SVC, SVR

        rows = torch.as_tensor(train.features).flatten(1)
        gamma = width / (rows.shape[1] * float(train.features.var() or 1))
        is_small = len(rows) <= 2 * self.tuning_rows  # then one matrix product beats libsvm's own kernel
        machine = (SVC if self.classes else SVR)(
            C=cost, gamma=gamma, kernel="precomputed" if is_small else "rbf"
        )
        inputs = rbf_kernel(rows, rows, gamma) if is_small else rows
        machine.fit(inputs.numpy(), self.objective.targets(train.labels).numpy().ravel(), train.weights)
        self.adopt(vectors=rows[machine.support_], gamma=np.float64(gamma))
        if self.classes:
            self._adopt_duels(machine)
            self._calibrate(val, max(1, 2**22 // self.width))
        else:
            self.adopt(duals=machine.dual_coef_.T, offsets=machine.intercept_[None])
        return {"C": cost, "gamma": gamma}

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        if "coefficients" in state_dict:
            state_dict = _from_first_format(state_dict, len(self.classes))
        return super().load_state_dict(state_dict, *args, **kwargs)


def rbf_kernel(rows: Tensor, vectors: Tensor, gamma: Tensor | float) -> Tensor:
    return (-gamma * torch.cdist(rows.double(), vectors.double()) ** 2).exp()


def _antisymmetric(by_pair: Any, size: int) -> np.ndarray:
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size, 1)] = by_pair
    return matrix - matrix.T


def _from_first_format(state: dict[str, Tensor], size: int) -> dict[str, Tensor]:
    """It held a column for each pair of classes, positive at the first one's vectors."""
    coefficients, (first, second) = state["coefficients"].numpy(), np.triu_indices(size, 1)
    vector, pair = np.nonzero(coefficients)
    is_first = coefficients[vector, pair] > 0
    owners, duals = np.zeros(len(coefficients), int), np.zeros((len(coefficients), size))
    owners[vector] = np.where(is_first, first[pair], second[pair])
    duals[vector, np.where(is_first, second[pair], first[pair])] = abs(coefficients[vector, pair])
    parts = {
        "counts": np.bincount(owners, minlength=size),
        "duals": duals,
        "offsets": _antisymmetric(state["intercepts"].numpy(), size),
        "sharpness": np.float64(0),
    }
    return {name: torch.as_tensor(part) for name, part in parts.items()} | {
        name: state[name] for name in ("vectors", "gamma")
    }
