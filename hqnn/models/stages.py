"""Models that are a plain chain of stages. torch runs it as it stands, and training can compile it."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from hqnn.models.base import Model

Stage = Callable[[Tensor], Tensor]


@dataclass
class Repeated:
    times: int

    def __call__(self, values: Tensor) -> Tensor:
        return values.repeat(1, self.times)


@dataclass
class Scaled:
    weights: Tensor  # one for each column

    def __call__(self, values: Tensor) -> Tensor:
        return values * self.weights


@dataclass
class Affine:
    factor: float
    offset: float = 0.0

    def __call__(self, values: Tensor) -> Tensor:
        return self.factor * values + self.offset


@dataclass
class Projected:
    matrix: Tensor  # (columns, outputs), fixed

    def __call__(self, values: Tensor) -> Tensor:
        return values @ self.matrix


def flat(values: Tensor) -> Tensor:
    return values.flatten(1)


class Chain(Model):
    def reduced(self, features: Tensor) -> Tensor:
        """What the first stage gets. No weight has a part in it, so training needs it only once."""
        return features

    def chain(self) -> list[Stage]:
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        values = self.reduced(features)
        for stage in self.chain():
            values = stage(values)
        return values
