"""Classical networks to hold a hybrid model against."""

import math

from torch import Tensor, nn

from hqnn.config import TrialConfig
from hqnn.config.models import CnnConfig, MlpConfig
from hqnn.models.classifier import Classes, Classifier, Shape, require_images


class _Network(Classifier):
    layers: nn.Module

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features)


class Linear(_Network):
    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__(config, shape, classes)
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), len(classes)))


class Mlp(_Network):
    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__(config, shape, classes)
        assert isinstance(config.model, MlpConfig)
        hidden = config.model.hidden
        widths = [math.prod(shape)] + [hidden] * (config.model.depth - 1)
        body = [layer for width in widths for layer in (nn.Linear(width, hidden), nn.ReLU())]
        self.layers = nn.Sequential(nn.Flatten(), *body, nn.Linear(hidden, len(classes)))


class Cnn(_Network):
    def __init__(self, config: TrialConfig, shape: Shape, classes: Classes) -> None:
        super().__init__(config, shape, classes)
        assert isinstance(config.model, CnnConfig)
        require_images(config, shape)
        channels, height, width = shape
        filters = config.model.filters
        body = [
            layer
            for before, after in ((channels, filters), (filters, 2 * filters))
            for layer in (nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU())
        ]
        n_features = 2 * filters * math.ceil(height / 4) * math.ceil(width / 4)
        self.layers = nn.Sequential(*body, nn.Flatten(), nn.Linear(n_features, len(classes)))
