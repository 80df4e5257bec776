"""Watches what a QNode's function reads besides its arguments, so that a stale trace is never replayed."""

import random
import sys
from collections.abc import Callable, Iterator
from functools import partial
from operator import is_
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

_LIBRARIES = {"hqnn", "pennylane", "torch", "numpy", "scipy", *sys.stdlib_module_names}
_UNREPEATABLE_NAMES = {
    "default_rng",
    "SystemRandom",
    "secrets",
    "time",
    "datetime",
    "environ",
    "getenv",
    "open",
}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator, Iterator)
_MOST_WATCHES = 2000
_MISSING = object()


def random_state() -> tuple[Any, ...]:
    """Changes when anything draws from a global generator."""
    _, keys, *rest = np.random.get_state()  # noqa: NPY002
    cuda = torch.cuda.get_rng_state().numpy().tobytes() if torch.cuda.is_initialized() else None
    return random.getstate(), np.asarray(keys).tobytes(), rest, torch.get_rng_state().numpy().tobytes(), cuda


class Surroundings:
    """A snapshot of the globals, closure cells, attributes and containers that `function` can reach."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.is_repeatable = True
        self._checks: list[Callable[[], bool]] = []
        self._names: set[str] = set()
        self._seen: dict[int, Any] = {}
        self._objects: list[tuple[Any, set[str]]] = []
        self._visit(function)
        # A function found late can name attributes of an object found early.
        while self.is_repeatable and (due := [each for each in self._objects if self._names - each[1]]):
            for owner, done in due:
                for name in self._names - done:
                    done.add(name)
                    self._watch_attribute(owner, name)

    def are_unchanged(self) -> bool:
        return all(check() for check in self._checks)

    def _watch(self, read: Callable[[], Any]) -> None:
        value = read()
        self._checks.append(lambda: _same(read(), value))
        self._visit(value)

    def _watch_attribute(self, owner: Any, name: str) -> None:
        # Looking in the namespaces runs no property; its getter is visited as a function instead.
        own = getattr(owner, "__dict__", {})
        spaces = [own, *map(vars, (owner if isinstance(owner, type) else type(owner)).__mro__)]
        if isinstance(owner, torch.nn.Module):
            spaces += [own["_parameters"], own["_buffers"], own["_modules"]]
        for space in spaces:
            if name in space:
                is_slot = type(space[name]).__name__ == "member_descriptor"
                self._watch(
                    partial(getattr, owner, name, None) if is_slot else partial(space.get, name, _MISSING)
                )
                if space is not own:
                    self._checks.append(lambda: name not in own)
                return

    def _visit(self, value: Any) -> None:
        if id(value) in self._seen or isinstance(value, (int, float, complex, str, bytes, type(None))):
            return
        self._seen[id(value)] = value
        if isinstance(value, _GENERATORS) or len(self._seen) + len(self._checks) > _MOST_WATCHES:
            self.is_repeatable = False
        elif isinstance(value, torch.Tensor):
            # `.data` and NumPy views change a tensor without a trace, so constants are compared by value.
            copy, wants_gradient = value.detach().clone(), value.requires_grad
            self._checks.append(lambda: value.requires_grad == wants_gradient and _equal(value, copy))
        elif isinstance(value, np.ndarray):
            content = value.tobytes()
            self._checks.append(lambda: value.tobytes() == content)
        elif isinstance(value, (tuple, list, set, frozenset, dict)):
            items = _items(value)
            if not isinstance(value, (tuple, frozenset)):
                self._checks.append(
                    lambda: len(now := _items(value)) == len(items) and all(map(is_, now, items))
                )
            for item in items:
                self._visit(item)
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._visit((value.__func__, value.__self__))
        elif isinstance(value, partial):
            self._visit((value.func, value.args, value.keywords))
        elif isinstance(value, (property, staticmethod, classmethod)):
            self._visit(value.fget if isinstance(value, property) else value.__func__)
        elif not (
            isinstance(value, (ModuleType, type))
            and _is_library(getattr(value, "__module__", value.__name__))
        ):
            self._objects.append((value, set()))
            # The function may call it, unless it is the model around this very layer.
            if not (isinstance(value, torch.nn.Module) and any("qnode" in vars(m) for m in value.modules())):
                for name in ("__call__", "forward", "training"):
                    self._watch_attribute(value, name)
                self._visit(tuple(value.children()) if isinstance(value, torch.nn.Module) else None)

    def _visit_function(self, function: FunctionType) -> None:
        self._visit(getattr(function, "__wrapped__", None))
        if _is_library(function.__globals__.get("__name__", "")):
            return
        names = _names(function.__code__)
        self._names |= names
        self.is_repeatable &= names.isdisjoint(_UNREPEATABLE_NAMES)
        self._visit((function.__defaults__, function.__kwdefaults__))
        for cell in function.__closure__ or ():
            self._watch(partial(getattr, cell, "cell_contents"))
        for name in names & function.__globals__.keys():
            self._watch(partial(function.__globals__.get, name, _MISSING))


def _names(code: CodeType) -> set[str]:
    """The globals and attributes that `code` names, in strings too, since `getattr` takes those."""
    nested = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    strings = (
        constant for constant in code.co_consts if isinstance(constant, str) and constant.isidentifier()
    )
    return {*code.co_names, *strings}.union(*nested)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _same(now: Any, before: Any) -> bool:
    return now is before or (
        isinstance(now, (int, float, str)) and type(now) is type(before) and now == before
    )


def _equal(now: torch.Tensor, before: torch.Tensor) -> bool:
    return now.device == before.device and now.dtype == before.dtype and torch.equal(now, before)
