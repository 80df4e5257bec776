"""Whether a derivative is being taken through a tensor, and the way past `torch.func`'s wrappers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.func import debug_unwrap

# Torch has no public way to ask either. The second is for `is_grads_batched` and `vectorize=True`.
is_transformed: Callable[[], bool] = torch._C._are_functorch_transforms_active
is_vectorised: Callable[[Tensor], bool] = torch._C._functorch.is_legacy_batchedtensor


def has_tangent(value: Any) -> bool:
    """Whether `value` is a dual tensor of forward-mode differentiation, or wrapped by `torch.func`."""
    if not isinstance(value, Tensor):
        return False
    return (
        debug_unwrap(value, recurse=False) is not value or forward_ad.unpack_dual(value).tangent is not None
    )


def any_tangent(values: Iterable[Any]) -> bool:
    """Or a transform of `torch.func` under way. It is quick where neither is, as in an ordinary step."""
    return is_transformed() or (forward_ad._current_level >= 0 and any(map(has_tangent, values)))


def is_differentiated(value: Any) -> bool:
    """In either mode. A weight's `requires_grad` alone does not say so, since it stays on under `no_grad`."""
    return isinstance(value, Tensor) and (
        (value.requires_grad and torch.is_grad_enabled()) or has_tangent(value)
    )


def as_pairs(values: Tensor) -> Tensor:
    """Real and imaginary parts on a last axis. The gradient of `view_as_real` fails at an odd offset."""
    return torch.stack([values.real, values.imag], -1)


def all_values(tensor: Tensor) -> Tensor:
    """For checks alone: under `vmap` it holds the values of every call, in some order."""
    return debug_unwrap(tensor) if is_transformed() else tensor


def with_plain_tensors(function: Callable[..., None], tensors: Sequence[Tensor]) -> None:
    """Call `function` outside all of `torch.func`'s transforms, on the tensors' values in one call."""
    if is_transformed():
        _Outside.apply(function, *(tensor.detach() for tensor in tensors))
    else:
        function(*(tensor.detach() for tensor in tensors))


class _Outside(torch.autograd.Function):
    @staticmethod
    def forward(function: Callable[..., None], *tensors: Tensor) -> Tensor:
        function(*tensors)
        return torch.empty(0)

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def vmap(_: Any, axes: Any, function: Callable[..., None], *tensors: Tensor) -> tuple[Tensor, None]:
        firsts = [t if axis is None else t.select(axis, 0) for t, axis in zip(tensors, axes[1:], strict=True)]
        return _Outside.apply(function, *firsts), None
