"""Classical networks to hold a hybrid model against."""

import math

from torch import Tensor, nn

from hqnn.config.models import CnnConfig, MlpConfig
from hqnn.models.base import Blueprint, Model
from hqnn.models.stages import Chain, Stage


class _Dense(Chain):
    layers: nn.Module

    def chain(self) -> list[Stage]:
        return [self.layers]


class Linear(_Dense):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(self.shape), self.objective.n_outputs))


class Mlp(_Dense):
    def __init__(self, blueprint: Blueprint[MlpConfig]) -> None:
        super().__init__(blueprint)
        hidden = blueprint.keys.hidden
        widths = [math.prod(self.shape)] + [hidden] * (blueprint.keys.depth - 1)
        body = [layer for width in widths for layer in (nn.Linear(width, hidden), nn.ReLU())]
        self.layers = nn.Sequential(nn.Flatten(), *body, nn.Linear(hidden, self.objective.n_outputs))


class Cnn(Model):
    def __init__(self, blueprint: Blueprint[CnnConfig]) -> None:
        super().__init__(blueprint)
        blueprint.require_images()
        channels, height, width = self.shape
        filters = blueprint.keys.filters
        body = [
            layer
            for before, after in ((channels, filters), (filters, 2 * filters))
            for layer in (nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU())
        ]
        n_features = 2 * filters * math.ceil(height / 4) * math.ceil(width / 4)
        self.layers = nn.Sequential(*body, nn.Flatten(), nn.Linear(n_features, self.objective.n_outputs))

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)
