"""A user's scikit-learn estimator as a model."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor

from hqnn.config.models import OwnModelConfig
from hqnn.config.user_code import blaming, load_function
from hqnn.config.user_files import active
from hqnn.data import Split
from hqnn.errors import UserError
from hqnn.models.base import Blueprint, FittedModel

_LEAST_CHANCE = 1e-30


class OwnEstimator(FittedModel):
    """Its training rows are what is stored, and loading fits it again. A pickle could run any code."""

    settings = ({},)

    features: Tensor
    targets: Tensor
    row_weights: Tensor  # empty if all count the same

    def __init__(self, blueprint: Blueprint[OwnModelConfig]) -> None:
        super().__init__(blueprint)
        self.reference, self.files = blueprint.keys.function, active.get()
        with blaming("model.function", self.reference):
            self._unfitted = load_function("model.function", self.reference)(
                **deepcopy(blueprint.keys.options)
            )
            kind, is_kind = ("classifier", is_classifier) if self.classes else ("regressor", is_regressor)
            if not (hasattr(self._unfitted, "get_params") and is_kind(self._unfitted)):
                raise UserError(
                    f"model.function={self.reference}: with model.fitted=true and task={self.task.name} it "
                    f"should return a scikit-learn {kind}"
                )
        self._fitted: Any = None
        self.register_buffer("features", torch.zeros(0))
        self.register_buffer("targets", torch.zeros(0, dtype=torch.long if self.classes else torch.float32))
        self.register_buffer("row_weights", torch.zeros(0, dtype=torch.float64))

    def fit(self, train: Split, val: Split, **setting: Any) -> dict[str, Any]:
        self.adopt(
            features=train.features.reshape(len(train.features), -1),
            targets=self.objective.targets(train.labels).flatten(),
            row_weights=np.zeros(0) if train.weights is None else train.weights,
        )
        self._fit()
        return {}

    def adopt(self, **buffers: Any) -> None:
        before = self.state_dict()
        super().adopt(**buffers)
        if not all(torch.equal(before[name], getattr(self, name)) for name in buffers):
            self._fitted = None

    def forward(self, features: Tensor) -> Tensor:
        if not len(self.targets):
            return features.new_zeros(len(features), self.objective.n_outputs)
        if self._fitted is None:
            self._fit()
        with blaming("model.function", self.reference, files=self.files):
            return features.new_tensor(self._outputs(features.flatten(1).double().numpy(force=True)))

    def _outputs(self, rows: np.ndarray) -> np.ndarray:
        fitted = self._fitted
        if not self.classes:
            return fitted.predict(rows).reshape(len(rows), 1)
        if hasattr(fitted, "predict_proba"):
            return np.log(fitted.predict_proba(rows).clip(_LEAST_CHANCE))
        margins = fitted.decision_function(rows)
        return margins if margins.ndim == 2 else np.column_stack([np.zeros(len(rows)), margins])

    def _fit(self) -> None:
        with blaming("model.function", self.reference, files=self.files):
            estimator = clone(self._unfitted)
            unseeded = (
                k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None
            )
            estimator.set_params(**dict.fromkeys(unseeded, self.seed))
            rows, targets = self.features.double().numpy(force=True), self.targets.numpy(force=True)
            with warnings.catch_warnings(record=True) as raised:
                warnings.simplefilter("always", ConvergenceWarning)
                self._fitted = estimator.fit(rows, targets, **self._weights(estimator))
        self.has_converged = not any(each.category is ConvergenceWarning for each in raised)
        for each in raised:
            if each.category is not ConvergenceWarning:
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)

    def _weights(self, estimator: Any) -> dict[str, np.ndarray]:
        if not len(self.row_weights):
            return {}
        prefix = ""
        while isinstance(estimator, Pipeline):
            name, estimator = estimator.steps[-1]
            prefix += f"{name}__"
        if not has_fit_parameter(estimator, "sample_weight"):
            raise UserError(
                f"model.function={self.reference}: {type(estimator).__name__} takes no sample weights, so it "
                "needs trainer.class_weight=none"
            )
        return {f"{prefix}sample_weight": self.row_weights.numpy(force=True)}
