"""Models that measure a fixed circuit on each row, and leave the rest to a convex fit."""

import math
import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hqnn.data import Split
from hqnn.errors import UserError
from hqnn.models.base import Blueprint, FittedModel, pooling
from hqnn.models.fixed_blocks import content_of


class MeasuringModel(FittedModel):
    """All its settings share one measurement of the training and validation rows. It works on the CPU."""

    tuning_rows = sys.maxsize

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.settings = blueprint.keys.settings
        self.pool, shape = pooling(blueprint)
        self.n_features = math.prod(shape)
        self._train: Split | None = None
        self._known: dict[bytes, Tensor] = {}  # by batch

    def rows(self, features: Tensor) -> Tensor:
        """What is measured of a batch, (batch, `n_features`)."""
        return self.pool(features).flatten(1).double().cpu()

    def measure(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def decide(self, measured: Tensor) -> Tensor:
        """The outputs, from what `measure` gave."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        known = self._known.get(content_of(features)) if self._known else None
        return self.decide((self.measure(self.rows(features)) if known is None else known).to(self.device))

    def fit(self, train: Split, val: Split, **setting: Any) -> dict[str, Any]:
        if train is not self._train:
            if self.classes and len(np.unique(train.labels)) < len(self.classes):
                raise UserError(f"model={self.blueprint.keys.name} needs a training row of every class.")
            self.forget()
            batches = self._batches(train)
            self._measured = self._measure_training(self.rows(torch.cat(batches)))
            self._known |= zip(
                map(content_of, batches), self._measured.split(self.evaluation_batch), strict=True
            )
            self._train = train
        for batch in self._batches(val):
            if (content := content_of(batch)) not in self._known:
                self._known[content] = self.measure(self.rows(batch))
        return self._fit(self._measured, train, val, **setting)

    def forget(self) -> None:
        self._train, self._known, self._measured = None, {}, torch.empty(0)

    def _batches(self, split: Split) -> tuple[Tensor, ...]:
        """As an evaluation takes them, so that it gets the same shots."""
        return torch.tensor(split.features, dtype=torch.float32).split(self.evaluation_batch)

    def _measure_training(self, rows: Tensor) -> Tensor:
        return torch.cat([self.measure(batch) for batch in rows.split(self.evaluation_batch)])

    def _fit(self, measured: Tensor, train: Split, val: Split, **setting: Any) -> dict[str, Any]:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_train": None, "_known": {}, "_measured": torch.empty(0)}
