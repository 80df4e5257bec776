"""The hybrid models as a scikit-learn classifier and regressor."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hqnn.config import TrialConfig, load_config
from hqnn.config.backend import BackendConfig
from hqnn.config.circuit import CircuitConfig, EncodingConfig
from hqnn.config.data import DataConfig
from hqnn.config.schema import TrainerConfig
from hqnn.data import Preprocessor, Split
from hqnn.data.dataset import Dataset
from hqnn.data.splitting import validation_rows
from hqnn.errors import UserError
from hqnn.models.base import FittedModel
from hqnn.task import Classification, Regression, Task
from hqnn.training import fit, new_model, predict_scores
from hqnn.training.fitting import resolved

NameOrKeys = str | Mapping[str, Any]

_TRAINER_KEYS = ("epochs", "max_epochs", "patience", "batch_size", "lr", "optimizer", "weight_decay")
_MOST_REPEATS = 10  # whole weights that average no more than this stand for repeated rows


@dataclass(eq=False, repr=False)
class _Hybrid(BaseEstimator):
    """Trains one model with the loop and the defaults that trials use, and writes no file.

    Parameters are the config keys of the same names. `model`, `circuit`, `encoding` and `backend` take a
    name, or a dict of that section's keys: `circuit={"name": "random", "seed": 3}`. With `image_shape`,
    (height, width) or (channels, height, width), each row of X is an image, as `model="quanv"` needs.
    `scaling` is `data.scaling`: pass "none" where a Pipeline has scaled X already.

    A fifth of X is held out to tell when to stop. With `epochs`, it trains on all of X for that long.
    Kernels and kitchen sinks always hold it out, to choose their settings and calibrate their confidences.
    After fitting, `model_` is the torch module and `history_` holds the metrics of each epoch.
    """

    _task: ClassVar[str]

    model: NameOrKeys = "vqc"
    _: KW_ONLY
    circuit: NameOrKeys = CircuitConfig.name
    qubits: int = TrialConfig.qubits
    layers: int = TrialConfig.layers
    observable: str = TrialConfig.observable
    readout: str | int | Sequence[str | int] = TrialConfig.readout
    shots: int | str = TrialConfig.shots
    encoding: NameOrKeys = EncodingConfig.name
    backend: NameOrKeys = BackendConfig.name
    gradient: str = TrialConfig.gradient
    epochs: int | None = TrainerConfig.epochs
    max_epochs: int = TrainerConfig.max_epochs
    patience: int | None = TrainerConfig.patience
    batch_size: int = TrainerConfig.batch_size
    lr: float = TrainerConfig.lr
    optimizer: str = TrainerConfig.optimizer
    weight_decay: float = TrainerConfig.weight_decay
    scaling: str = DataConfig.scaling
    image_shape: tuple[int, ...] | None = None
    random_state: int | np.random.RandomState | None = TrialConfig.seed

    def _fit(
        self, config: TrialConfig, X: np.ndarray, labels: np.ndarray, weights: np.ndarray, factors: np.ndarray
    ) -> Self:
        """`factors` weigh the loss too, but never stand for repeated rows."""
        given = labels[weights > 0]  # `auto` goes by these, or it would undo weights that favour a class
        rows, weights = _rows_and_weights(X, labels, weights)
        X, labels, weights = X[rows], labels[rows], weights * factors[rows]
        task = self._posed(labels)
        self.preprocessor_, features = Preprocessor.fit(Dataset(self._samples(X), labels), config.data)
        train = val = Split(rows, features, labels, weights=weights if np.ptp(weights) else None)
        if config.trainer.epochs is None or not config.model.descends:
            strata = labels if task.classes else np.zeros(len(labels), int)
            train, val = map(train.take, validation_rows(strata, config.seed))
        config = resolved(config, task.usual_metric(given), task.needs_balance(given))
        self.model_ = new_model(config, features.shape[1:], task)
        progress = fit(self.model_, config, train, val)
        if isinstance(self.model_, FittedModel):
            self.model_.forget()
        shown = ("train_", "val_") if val is not train else "train_"
        self.history_ = [{k: v for k, v in each.items() if k.startswith(shown)} for each in progress.epochs]
        if progress.facts.get("converged") is False:
            warnings.warn(
                f"Still improving at max_epochs={self.max_epochs}.", ConvergenceWarning, stacklevel=3
            )
        return self

    def _posed(self, labels: np.ndarray) -> Task:
        raise NotImplementedError

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return predict_scores(self.model_, self.preprocessor_.transform(self._samples(X)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.shots != "exact"  # a sample's shots depend on the batch it is in
        return tags

    def _config(self) -> TrialConfig:
        values = self.get_params()
        trainer = {key: values.pop(key) for key in _TRAINER_KEYS}
        class_weight, seed = (
            values.pop("class_weight", TrainerConfig.class_weight),
            values.pop("random_state"),
        )
        trainer["class_weight"] = None if isinstance(class_weight, Mapping) else class_weight
        del values["image_shape"]
        values["data"] = {"scaling": values.pop("scaling")}
        values["seed"] = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
        config = load_config(values | {"trainer": trainer, "task": self._task})
        if not (config.model.descends or config.model.quantum):
            raise UserError(f"model={config.model.name} is scikit-learn's own: here, use that estimator.")
        return replace(config, trainer=replace(config.trainer, eval_every=config.trainer.epochs or 1))

    def _samples(self, X: np.ndarray) -> np.ndarray:
        if self.image_shape is None:
            return X
        if len(self.image_shape) not in (2, 3) or math.prod(self.image_shape) != X.shape[1]:
            raise UserError(
                f"image_shape={self.image_shape}: should be (height, width) or (channels, height, width), "
                f"with as many pixels as X has columns, {X.shape[1]}."
            )
        return X.reshape(len(X), -1, *self.image_shape[-2:])


@dataclass(eq=False, repr=False, kw_only=True)
class HybridClassifier(ClassifierMixin, _Hybrid):
    """A hybrid classifier. `class_weight` is "auto", "balanced", None, or a dict from class to weight."""

    __doc__ = f"{__doc__}\n\n    {_Hybrid.__doc__}"
    _task = Classification.name

    class_weight: str | Mapping[Any, float] | None = TrainerConfig.class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        config = self._config()
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        weights = _checked_weights(sample_weight, len(y))
        self.classes_, labels = np.unique(y, return_inverse=True)
        by_class = dict(self.class_weight) if isinstance(self.class_weight, Mapping) else None
        factors = compute_sample_weight(by_class, y)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise UserError(f"class_weight={by_class}: each weight should be a finite number, 0 or more.")
        if len(np.unique(labels[weights * factors > 0])) < 2:
            raise UserError("y has one class with any weight; a classifier needs two or more.")
        return self._fit(config, X, labels, weights, factors)

    def _posed(self, labels: np.ndarray) -> Task:
        return Classification(tuple(range(len(self.classes_))))

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._scores(X)

    def predict(self, X: Any) -> np.ndarray:
        best = self._scores(X).argmax(1)
        return self.classes_[best]


class HybridRegressor(RegressorMixin, _Hybrid):
    """A hybrid regressor. It standardises y for itself."""

    __doc__ = f"{__doc__}\n\n    {_Hybrid.__doc__}"
    _task = Regression.name

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        config = self._config()
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        weights = _checked_weights(sample_weight, len(y))
        return self._fit(config, X, y.astype(np.float64), weights, np.ones(len(y)))

    def _posed(self, labels: np.ndarray) -> Task:
        return Regression.fit(labels)

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)


def _checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,) or weights.min() < 0 or not weights.any():
        raise UserError(
            f"sample_weight should be {rows} weights, one per row, none negative and not all zero."
        )
    return weights


def _rows_and_weights(
    X: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows in an order that their content decides, so that a weight of 2 fits as the row twice does."""
    table = np.ascontiguousarray(np.column_stack([X, labels]))
    rows = np.argsort(table.view(f"V{table[0].nbytes}")[:, 0], kind="stable")
    if (weights % 1 == 0).all() and weights.mean() <= _MOST_REPEATS:
        rows = np.repeat(rows, weights[rows].astype(int))
        return rows, np.ones(len(rows))
    rows = rows[weights[rows] > 0]
    return rows, weights[rows]
