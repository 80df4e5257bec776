"""A user's `nn.Sequential`: two layers for it, and whether the engine knows all that it does."""

import sys
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class Fixed(nn.Module):
    """A function of each sample alone, with no weights and no chance. At the start it is computed once."""

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, values: Tensor) -> Tensor:
        return self.function(values)


class Scale(nn.Module):
    """A trainable factor for each column, which starts at 1."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(columns))

    def forward(self, values: Tensor) -> Tensor:
        return values * self.weights


class Sequence(NamedTuple):
    """`start` are the first layers that no weight has a part in."""

    start: nn.Sequential
    stages: list[nn.Module]

    def fits(self, started: Tensor, n_outputs: int) -> bool:
        """Whether the engine takes two such samples through the stages as torch would."""
        weights = [each for stage in self.stages for each in stage.parameters()]
        if not self.stages or started.ndim != 2 or len(set(weights)) < len(weights):
            return False
        if any(each.dtype != torch.float32 or each._backward_hooks for each in (started, *weights)):
            return False
        width: int | None = started.shape[1]
        for stage in self.stages:
            width = width and _width_after(stage, width)
        return width == n_outputs


def split_sequence(module: nn.Module) -> Sequence:
    layers = _layers(module)
    start = [*takewhile(lambda each: type(each) in (Fixed, nn.Flatten) and not each.state_dict(), layers)]
    return Sequence(nn.Sequential(*start), layers[len(start) :])


def _layers(module: nn.Module) -> list[nn.Module]:
    if type(module) is not nn.Sequential or _is_altered(module):
        return [module]
    return [layer for part in module for layer in _layers(part)]


def _is_altered(module: nn.Module) -> bool:
    return "forward" in vars(module) or any(getattr(module, hooks) for hooks in _HOOKS)


def _width_after(stage: Any, width: int) -> int | None:
    """None for a stage that the engine does not know, or that takes another width."""
    kind, quantum = type(stage), sys.modules.get("hqnn.models.quantum")
    if any(map(_is_altered, stage.modules())):
        return None
    if kind in (nn.ReLU, nn.Tanh) or (kind is Scale and stage.weights.shape == (width,)):
        return width
    if kind is nn.Linear and stage.weight.shape[1:] == (width,):
        return len(stage.weight) if stage.bias is None or len(stage.bias) == len(stage.weight) else None
    if quantum and kind is quantum.CircuitBlock and (stage.shape, stage.inputs_per_sample) == ((width,), 1):
        return stage.n_outputs
    return None
