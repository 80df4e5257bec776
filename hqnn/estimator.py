"""The hybrid models as a scikit-learn classifier."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hqnn.config import TrialConfig, load_config
from hqnn.data import Preprocessor, Split
from hqnn.data.dataset import Dataset
from hqnn.errors import UserError
from hqnn.training import fit, new_model, predict_scores

NameOrKeys = str | Mapping[str, Any]


class HybridClassifier(ClassifierMixin, BaseEstimator):
    """Trains one model on all of X, with the loop that trials use, and writes no file.

    Parameters are the config keys of the same names. `model`, `circuit`, `encoding` and `backend` take a
    name, or a dict of that section's keys: `circuit={"name": "random", "seed": 3}`. With `image_shape`,
    (height, width) or (channels, height, width), each row of X is an image, as `model="quanv"` needs.
    `scaling` is `data.scaling`: pass "none" where a Pipeline has scaled X already.

    After fitting, `model_` is the torch module and `history_` holds the metrics of each epoch.
    """

    def __init__(
        self,
        model: NameOrKeys = "vqc",
        *,
        circuit: NameOrKeys = "strong",
        qubits: int = 4,
        layers: int = 3,
        observable: str = "z",
        shots: int | str = "exact",
        encoding: NameOrKeys = "angle",
        backend: NameOrKeys = "native",
        gradient: str = "auto",
        epochs: int = 20,
        batch_size: int = 16,
        lr: float = 0.03,
        optimizer: str = "adam",
        weight_decay: float = 0.0,
        scaling: str = "auto",
        image_shape: tuple[int, ...] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.circuit = circuit
        self.qubits = qubits
        self.layers = layers
        self.observable = observable
        self.shots = shots
        self.encoding = encoding
        self.backend = backend
        self.gradient = gradient
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.optimizer = optimizer
        self.weight_decay = weight_decay
        self.scaling = scaling
        self.image_shape = image_shape
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        config = self._config()
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UserError("y has one class; a classifier needs two or more.")
        self.preprocessor_, features = Preprocessor.fit(Dataset(self._samples(X), labels), config.data)
        train = Split(np.arange(len(labels)), features, labels)
        self.model_ = new_model(config, features.shape[1:], tuple(range(len(self.classes_))))
        epochs = fit(self.model_, train, train).epochs
        self.history_ = [{key: epoch[key] for key in ("train_loss", "train_accuracy")} for epoch in epochs]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return predict_scores(self.model_, self.preprocessor_.transform(self._samples(X)))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.shots != "exact"  # a sample's shots depend on the batch it is in
        return tags

    def _config(self) -> TrialConfig:
        values = self.get_params()
        trainer = {
            key: values.pop(key) for key in ("epochs", "batch_size", "lr", "optimizer", "weight_decay")
        }
        seed = values.pop("random_state")
        del values["image_shape"]
        values["data"] = {"scaling": values.pop("scaling")}
        values["trainer"] = trainer | {"eval_every": self.epochs}
        values["seed"] = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
        config = load_config(values)
        if config.model.name == "svm":
            raise UserError("model=svm is tuned on a validation split. Here, use sklearn.svm.SVC.")
        return config

    def _samples(self, X: np.ndarray) -> np.ndarray:
        if self.image_shape is None:
            return X
        if len(self.image_shape) not in (2, 3) or math.prod(self.image_shape) != X.shape[1]:
            raise UserError(
                f"image_shape={self.image_shape}: should be (height, width) or (channels, height, width), "
                f"with as many pixels as X has columns, {X.shape[1]}."
            )
        return X.reshape(len(X), -1, *self.image_shape[-2:])
