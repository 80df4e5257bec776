"""Quantum kernels under scikit-learn's support vector machine, or kernel ridge for values."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.circuits.feature_maps import repeated
from hqnn.config import load_config
from hqnn.config.kernels import KERNEL_MEASURES, KernelConfig
from hqnn.data import Split
from hqnn.models.base import Blueprint
from hqnn.models.fixed_blocks import OverlapBlock, ProjectionBlock
from hqnn.models.kernel_measures import alignment, off_diagonal, shot_share
from hqnn.models.measuring import MeasuringModel
from hqnn.models.svm import SupportMachine, rbf_kernel


class _QuantumKernel(MeasuringModel, SupportMachine):
    vectors: Tensor
    measured: Tensor  # the `KERNEL_MEASURES` of the training rows' matrix

    def __init__(self, blueprint: Blueprint[KernelConfig]) -> None:
        super().__init__(blueprint)
        self.setup = repeated(blueprint.circuit, blueprint.keys.repeats)
        self.register_buffer("vectors", torch.zeros(0, 0, dtype=torch.float64))
        self.register_buffer("measured", torch.zeros(len(KERNEL_MEASURES), dtype=torch.float64))

    def rows(self, features: Tensor) -> Tensor:
        return self.blueprint.keys.bandwidth * super().rows(features)

    def measures(self) -> dict[str, float]:
        pairs = zip(KERNEL_MEASURES, self.measured.tolist(), strict=True)
        return {name: value for name, value in pairs if not math.isnan(value)}

    def fit(self, train: Split, val: Split, **setting: Any) -> dict[str, Any]:
        self.blueprint.keys.check_rows(len(train.labels))
        applied = super().fit(train, val, **setting)
        if self.classes:
            self._calibrate(val, self.evaluation_batch)
        return applied

    def _solve(self, kernel: Tensor, train: Split, cost: float) -> np.ndarray:
        """Adopt the duals, and return the rows that they belong to."""
        from sklearn.kernel_ridge import KernelRidge
        from sklearn.svm import SVC

        machine = (
            SVC(C=cost, kernel="precomputed") if self.classes else KernelRidge(1 / cost, kernel="precomputed")
        )
        machine.fit(kernel.numpy(), self.objective.targets(train.labels).numpy().ravel(), train.weights)
        if self.classes:
            self._adopt_duels(machine)
            return machine.support_
        self.adopt(duals=machine.dual_coef_[:, None])
        return np.arange(len(kernel))

    def _alignment(self, kernel: Tensor, train: Split) -> float:
        targets = self.objective.targets(train.labels)
        return alignment(kernel, (torch.nn.functional.one_hot(targets) if self.classes else targets).double())


class FidelityKernel(_QuantumKernel):
    """|⟨φ(x)|φ(y)⟩|² (Havlíček et al., arXiv:1804.11326). Its `vectors` are all the training rows."""

    support: Tensor  # the vectors that the duals belong to

    def __init__(self, blueprint: Blueprint[KernelConfig]) -> None:
        super().__init__(blueprint)
        self.circuit = OverlapBlock(self.setup, self.n_features)
        self.register_buffer("support", torch.zeros(0, dtype=torch.long))
        self._basis: Tensor | None = None

    def measure(self, rows: Tensor) -> Tensor:
        return self.circuit.overlaps(rows, self.vectors.cpu(), self.seed)

    def decide(self, measured: Tensor) -> Tensor:
        return self._outputs(measured[:, self.support])

    def forget(self) -> None:
        super().forget()
        self._basis = None
        self.circuit.layer.forget()

    def _measure_training(self, rows: Tensor) -> Tensor:
        """Shots and noise leave negative eigenvalues. Without them it is the nearest positive matrix."""
        self.adopt(vectors=rows)
        kernel = self.circuit.overlaps(rows, rows, self.seed)
        mean, spread = off_diagonal(kernel)
        self._concentration = mean, spread, shot_share(spread**2, mean * (1 - mean), self.setup.shots)
        if self.setup.shots == "exact" and not self.setup.backend.is_noisy:
            return kernel
        values, basis = torch.linalg.eigh(kernel)
        self._basis = basis = basis[:, values > 0]
        return basis * values[values > 0] @ basis.T

    def _fit(self, measured: Tensor, train: Split, val: Split, *, cost: float) -> dict[str, Any]:  # type: ignore[override]
        support = self._solve(measured, train, cost)
        self.adopt(
            support=support, measured=np.array([self._alignment(measured, train), *self._concentration])
        )
        if not self.classes and self._basis is not None:
            # The ridge's duals are largest where the matrix was cut, and would magnify a new row's noise.
            self.adopt(duals=self._basis @ (self._basis.T @ self.duals.cpu()))
        return {"C": cost}


class ProjectedKernel(_QuantumKernel):
    """An RBF kernel on the encoded state's readings (Huang et al., arXiv:2011.01938).

    Its `vectors` are the readings of the support vectors.
    """

    gamma: Tensor

    def __init__(self, blueprint: Blueprint[KernelConfig]) -> None:
        super().__init__(blueprint)
        self.circuit = ProjectionBlock(self.setup, self.n_features)
        self.register_buffer("gamma", torch.zeros((), dtype=torch.float64))

    def measure(self, rows: Tensor) -> Tensor:
        return self.circuit.readings(rows, self.seed)

    def decide(self, measured: Tensor) -> Tensor:
        return self._outputs(rbf_kernel(measured, self.vectors, self.gamma))

    def _fit(  # type: ignore[override]
        self, measured: Tensor, train: Split, val: Split, *, cost: float, gamma: float
    ) -> dict[str, Any]:
        gamma /= measured.shape[1] * float(measured.var(correction=0) or 1)
        kernel = rbf_kernel(measured, measured, gamma)
        variance, of_one_shot = measured.var(0, correction=0).mean(), 1 - measured.mean(0).square().mean()
        noise = shot_share(float(variance), float(of_one_shot), self.setup.shots)
        self.adopt(
            vectors=measured[self._solve(kernel, train, cost)],
            gamma=np.float64(gamma),
            measured=np.array([self._alignment(kernel, train), *off_diagonal(kernel), noise]),
        )
        return {"C": cost, "gamma": gamma}


def fidelity_matrix(rows: Any, columns: Any = None, *, repeats: int = 1, **keys: Any) -> np.ndarray:
    """The kernel of `rows`, (rows, features), with `columns` or with themselves, as it is measured.

    `keys` are a trial's: `encoding`, `qubits`, `shots`, `backend` and `seed`. Features are not preprocessed.
    """
    from sklearn.metrics.pairwise import check_pairwise_arrays

    config = load_config(keys | {"model": {"name": "fidelity_kernel", "repeats": repeats}})
    left, right = map(
        torch.tensor, check_pairwise_arrays(rows, columns, dtype=np.float64, accept_sparse=False)
    )
    block = OverlapBlock(repeated(config.circuit_setup, repeats), left.shape[1])
    return block.overlaps(left, left if columns is None else right, config.seed).numpy().copy()
