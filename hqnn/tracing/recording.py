"""Records the torch calls through which a QNode's function turns its arguments into angles."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hqnn.engine.derivatives import all_values

# What these give is the same for every batch of one shape.
_METADATA = frozenset(
    {"shape", "size", "ndim", "dim", "numel", "__len__", "dtype", "device", "layout", "requires_grad"}
    | {"is_cuda", "is_complex", "is_floating_point", "is_sparse", "__hash__", "result_type"}
)
# Any other use of a mask or an index that comes from data could make a shape depend on that data.
_MASK_SAFE = frozenset(
    {"__bool__", "all", "any", "to", "float", "double", "mul", "__and__", "__or__", "__invert__"}
)


class ValueId(NamedTuple):
    """Output `position` of `call`, or the argument at `position` where `call` is None."""

    call: int | None
    position: int


class TorchCall(NamedTuple):
    function: Callable[..., Any]
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    reads: list[ValueId]


class Recording(TorchFunctionMode):
    """While active, notes every call that depends on `arguments`.

    `is_replayable` turns false once Python has seen more of the data than a truth value, or anything else
    has happened that running the calls again would not repeat. Truth values become `guards`.
    """

    def __init__(self, arguments: Iterable[Tensor]) -> None:
        super().__init__()
        self.calls: list[TorchCall] = []
        self.guards: dict[ValueId, bool] = {}
        self.examples = {ValueId(None, index): tensor for index, tensor in enumerate(arguments)}
        self._constants: list[tuple[Tensor, int]] = []
        self._grad_mode = torch.is_grad_enabled()
        self._values = {id(tensor): value for value, tensor in self.examples.items()}
        self.is_replayable = len(self._values) == len(self.examples)

    def value_of(self, tensor: Tensor) -> ValueId | None:
        """Where `tensor` came from; None for a constant."""
        value = self._values.get(id(tensor))
        if value is None:
            if tensor.requires_grad or tensor.is_inference():
                self.is_replayable = False
            else:
                self._constants.append((tensor, tensor._version))
        return value

    def covers(self, results: Iterable[Tensor | None]) -> bool:
        """Whether, now that the function has returned, a replay would give its `results` again."""
        for tensor in results:
            if tensor is not None:
                self.value_of(tensor)
        return self.is_replayable and all(tensor._version == version for tensor, version in self._constants)

    def add_constant(self, tensor: Tensor) -> ValueId:
        """Make a constant one of the values that a replay gives."""
        self.calls.append(TorchCall(torch.as_tensor, "constant", (tensor,), {}, []))
        self.examples[value := ValueId(len(self.calls) - 1, 0)] = tensor
        return value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name
        if name in _METADATA or not self.is_replayable:
            return func(*args, **kwargs)
        if name in ("numpy", "__array__") and (compared := _allclose_arguments()):
            self.__torch_function__(_allclose, types, compared)
            return func(*args, **kwargs)
        tensors: list[Tensor] = []
        reads: list[ValueId] = []

        def noted(tensor: Any) -> Any:
            # Constants are copied, since the function may refill one through NumPy before it returns.
            if isinstance(tensor, np.ndarray):
                return tensor.copy()
            tensors.append(tensor)
            value = self.value_of(tensor)
            if value is None:
                return tensor.clone()
            reads.append(value)
            return value

        noted_args, noted_kwargs = _substitute((args, kwargs), (Tensor, np.ndarray), noted)
        call = TorchCall(_truth if name == "__bool__" else func, name, noted_args, noted_kwargs, reads)
        if not (reads and self.is_replayable):
            return func(*args, **kwargs)
        versions = [tensor._version for tensor in tensors]
        result = func(*args, **kwargs)
        self.is_replayable = versions == [tensor._version for tensor in tensors] and self._record(
            call, result
        )
        return result

    def _record(self, call: TorchCall, result: Any) -> bool:
        if torch.is_grad_enabled() != self._grad_mode or "unique" in call.name:
            return False
        if call.name.endswith("_") and not call.name.endswith("__"):  # such as detach_ and requires_grad_
            return False
        uses_mask = any(self.examples[value].dtype == torch.bool for value in call.reads)
        if uses_mask and not (call.name in _MASK_SAFE or (call.name == "where" and len(call.args) == 3)):
            return False
        self.calls.append(call)
        if isinstance(result, bool):
            self.guards[ValueId(len(self.calls) - 1, 0)] = result
            return True
        for index, tensor in enumerate(_outputs(result)):
            if not isinstance(tensor, Tensor):
                return False
            if not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool):
                return False
            if id(tensor) not in self._values:
                self._values[id(tensor)] = value = ValueId(len(self.calls) - 1, index)
                self.examples[value] = tensor
        return True

    def replay_for(self, wanted: Iterable[ValueId]) -> Replay:
        needed: set[int] = set()
        pending = [*wanted, *self.guards]
        while pending:
            call = pending.pop().call
            if call is not None and call not in needed:
                needed.add(call)
                pending += self.calls[call].reads
        return Replay([(index, self.calls[index]) for index in sorted(needed)], self.guards)


@contextmanager
def fit_for_replay(tensors: Iterable[Tensor], takes_hooks: bool = True) -> Iterator[list[Tensor]]:
    """The tensors as new objects, so that a function that stores one is seen to change its surroundings.

    Inference tensors have no version counter, and no later call could take a gradient through them. The
    hooks hide the call from a checkpoint around the layer, which will see only the replay again.
    """
    unhooked = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach)
    grad_mode = torch.is_grad_enabled()
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(grad_mode),
        unhooked if takes_hooks else nullcontext(),
    ):
        yield [tensor.clone() if tensor.is_inference() else tensor.view_as(tensor) for tensor in tensors]


class Replay(NamedTuple):
    calls: list[tuple[int, TorchCall]]
    guards: dict[ValueId, bool]

    def __call__(self, arguments: Iterable[Tensor]) -> dict[Any, Tensor] | None:
        """The recorded values for new arguments; None if the function would now take another branch."""
        values: dict[Any, Any] = {(None, index): tensor for index, tensor in enumerate(arguments)}
        for number, call in self.calls:
            args, kwargs = _substitute((call.args, call.kwargs), ValueId, values.__getitem__)
            for index, output in enumerate(_outputs(call.function(*args, **kwargs))):
                values[number, index] = output
            if (number, 0) in self.guards and values[number, 0] != self.guards[ValueId(number, 0)]:
                return None
        return values


def _allclose_arguments() -> tuple[Any, ...]:
    """The arguments of the `qml.math.allclose` under way, if any.

    PennyLane checks norms with it. It converts to NumPy, but lets nothing more than a truth value out.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code is qml.math.allclose.__code__:
            return tuple(frame.f_locals[name] for name in ("a", "b", "rtol", "atol"))
    return ()


def _allclose(a: Any, b: Any, rtol: float, atol: float) -> bool:
    return bool(all_values(torch.as_tensor(abs(a - b) <= atol + rtol * abs(b))).all())


def _truth(tensor: Tensor) -> bool:
    """Under `vmap` it has one only if all calls agree."""
    values = all_values(tensor)
    return bool(tensor) if values is tensor or values.any() != values.all() else bool(values.all())


def _outputs(result: Any) -> Any:
    return result if isinstance(result, (tuple, list)) and result else (result,)


def _substitute(tree: Any, kind: type | tuple[type, ...], replace: Callable[[Any], Any]) -> Any:
    if isinstance(tree, kind):
        return replace(tree)
    if type(tree) in (tuple, list):
        return type(tree)([_substitute(item, kind, replace) for item in tree])
    if type(tree) is dict:
        return {key: _substitute(item, kind, replace) for key, item in tree.items()}
    return tree
