"""torch's optimisers through their functional form: the classes import its compiler, which takes seconds."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from hqnn.config.schema import TrainerConfig


class Optimizer:
    """Equal to the class of the same name in `torch.optim` with its defaults; `momentum` is SGD with 0.9."""

    def __init__(self, parameters: Sequence[Tensor], config: TrainerConfig) -> None:
        self.parameters = list(parameters)
        self.config = config
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = [torch.zeros((), device=parameter.device) for parameter in parameters]

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a checkpoint saves and restores."""
        parts = {"mean": self.means, "square": self.squares, "step": self.steps}
        return {f"{name}.{at}": tensor for name, part in parts.items() for at, tensor in enumerate(part)}

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], lr: float) -> None:
        name = self.config.optimizer
        # Fused kernels pair elements by their place in memory.
        tensors = self.parameters, [gradient.contiguous() for gradient in gradients]
        common: dict[str, Any] = {"lr": lr, "weight_decay": self.config.weight_decay, "maximize": False}
        if name in ("adam", "adamw"):
            common |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "fused": True}
            decoupled = name == "adamw"
            adam(
                *tensors, self.means, self.squares, [], self.steps, decoupled_weight_decay=decoupled, **common
            )
        elif name == "rmsprop":
            common |= {"alpha": 0.99, "eps": 1e-8, "momentum": 0.0, "centered": False, "foreach": False}
            rmsprop(*tensors, self.squares, [], [], self.steps, **common)
        else:
            common |= {"dampening": 0.0, "nesterov": False, "foreach": False}
            sgd(*tensors, [*self.means], momentum=0.9 if name == "momentum" else 0.0, **common)
