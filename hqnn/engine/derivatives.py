"""Whether a derivative is being taken through a tensor."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual


def has_tangent(value: Any) -> bool:
    """Whether `value` is a dual tensor of forward-mode differentiation."""
    return isinstance(value, Tensor) and unpack_dual(value).tangent is not None


def is_differentiated(value: Any) -> bool:
    """In either mode. A weight's `requires_grad` alone does not say so, since it stays on under `no_grad`."""
    return isinstance(value, Tensor) and (
        (value.requires_grad and torch.is_grad_enabled()) or has_tangent(value)
    )
