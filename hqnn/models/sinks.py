"""Quantum kitchen sinks (Wilson et al., arXiv:1806.08321): fixed random circuits and a linear model."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.config.kernels import KitchenSinksConfig
from hqnn.data import Split
from hqnn.models.base import Blueprint
from hqnn.models.fixed_blocks import FixedBlock
from hqnn.models.measuring import MeasuringModel
from hqnn.models.quantum import circuit_block

_MOST_ITERATIONS = 1000


class KitchenSinks(MeasuringModel):
    """Each episode gives the circuit one random mixture of the features for each qubit."""

    mixing: Tensor  # (features, episodes × qubits)
    shifts: Tensor  # (episodes × qubits,)
    coefficients: Tensor  # (episodes × readings, outputs)
    intercepts: Tensor

    def __init__(self, blueprint: Blueprint[KitchenSinksConfig]) -> None:
        super().__init__(blueprint)
        keys, setup = blueprint.keys, blueprint.circuit
        angles, readings = keys.episodes * setup.qubits, keys.episodes * len(setup.words)
        self.width, outputs = max(self.width, angles, readings), self.objective.n_outputs
        deviation = keys.bandwidth or self.n_features**-0.5
        for name, values in (
            ("mixing", deviation * torch.randn(self.n_features, angles)),
            ("shifts", 2 * math.pi * torch.rand(angles)),
            ("coefficients", torch.zeros(readings, outputs)),
            ("intercepts", torch.zeros(outputs)),
        ):
            self.register_buffer(name, values.double())
        block = FixedBlock if blueprint.has_circuit else circuit_block
        self.circuit = block(setup, setup.qubits, keys.episodes).requires_grad_(False)

    def measure(self, rows: Tensor) -> Tensor:
        inputs = torch.addmm(self.shifts.cpu(), rows, self.mixing.cpu())
        inputs = inputs.view(-1, self.blueprint.circuit.qubits).float()
        if isinstance(self.circuit, FixedBlock):
            return self.circuit.readings(inputs, self.seed).reshape(len(rows), -1)
        return self.circuit(inputs.to(self.device)).reshape(len(rows), -1).cpu()

    def decide(self, measured: Tensor) -> Tensor:
        return torch.addmm(self.intercepts, measured.double(), self.coefficients).float()

    def _fit(self, measured: Tensor, train: Split, val: Split, *, cost: float) -> dict[str, Any]:  # type: ignore[override]
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression, Ridge

        linear = LogisticRegression(C=cost, max_iter=_MOST_ITERATIONS) if self.classes else Ridge(1 / cost)
        targets = self.objective.targets(train.labels).numpy().ravel()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            linear.fit(measured.double().numpy(), targets, train.weights)
        coefficients, intercepts = np.atleast_2d(linear.coef_).T, np.atleast_1d(linear.intercept_)
        if len(self.classes) == 2:  # scikit-learn gives the difference of the two logits
            coefficients, intercepts = coefficients * [-0.5, 0.5], intercepts * [-0.5, 0.5]
        self.adopt(coefficients=coefficients, intercepts=intercepts)
        return {"C": cost}
