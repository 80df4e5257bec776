"""A digest of a function or class of the running program, such as a notebook's, with all that it names."""

import dis
import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from hqnn.config import user_sources
from hqnn.errors import UserError

_CACHED = type(cache(id))
_READS_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")


class LiveDigests(NamedTuple):
    """`steady` leaves out the lists, dicts and counters among the globals, which running may change."""

    whole: str
    steady: str


_held: ContextVar[dict[Any, LiveDigests] | None] = ContextVar("held", default=None)


@contextmanager
def digests_held() -> Iterator[None]:
    """For one command a function keeps its first digests, even if it notes each call in a global list."""
    token = _held.set({})
    try:
        yield
    finally:
        _held.reset(token)


def live_digests(key: str, reference: str, function: Any) -> LiveDigests:
    """The same in another session that defines the same, wherever its cells stand."""
    held = known if (known := _held.get()) is not None else {}
    if function not in held:
        held[function] = LiveDigests(*(_digest(key, reference, function, steady) for steady in (False, True)))
    return held[function]


def _digest(key: str, reference: str, function: Any, steady: bool) -> str:
    content = hashlib.sha256()
    pickler = _ByValue(SimpleNamespace(write=content.update), steady)
    pickler.pending.append(function)
    try:
        while pickler.pending:
            pickler.dump(pickler.pending.pop())
    except (pickle.PickleError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{key}={reference} uses a value that cannot be compared from one run to the next ({error}). "
            "Make that value inside the function, or move the function to a file."
        ) from error
    return content.hexdigest()[:16]


class _ByValue(pickle.Pickler):
    """Opens the user's functions and classes, which pickle would only name."""

    def __init__(self, file: Any, steady: bool) -> None:
        super().__init__(file, protocol=4)
        self._steady = steady
        self.fast = True  # or the bytes would depend on which equal values are one object
        self.pending: list[Any] = []
        self._seen: set[Any] = set()

    def persistent_id(self, item: Any) -> Any:
        if isinstance(item, ModuleType):
            return item.__name__
        if isinstance(item, CodeType):
            return [item.co_code, item.co_consts, item.co_names, item.co_varnames]
        if isinstance(item, set | frozenset):
            return sorted(item, key=repr)
        if isinstance(item, staticmethod | classmethod | property):
            return [getattr(item, name, None) for name in ("__func__", "fget", "fset")]
        if (torch := sys.modules.get("torch")) and isinstance(item, torch.Tensor):
            return [item.detach().cpu().numpy()]  # its pickle holds its address
        if isinstance(item, _CACHED):
            return [item.__wrapped__]
        if not isinstance(item, FunctionType | type) or not _is_own(item.__module__):
            return None
        if item not in self._seen:
            self._seen.add(item)
            self.pending.append(
                _function_parts(item, self._steady) if isinstance(item, FunctionType) else _class_parts(item)
            )
        return item.__qualname__


def _function_parts(function: FunctionType, steady: bool) -> list[Any]:
    codes = list(_with_nested(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    # Not all names, or `self.model` would count as a use of a notebook's `model`.
    steps = [op for code in codes for op in dis.get_instructions(code)]
    read = {op.argval for op in steps if op.opname in _READS_GLOBAL}
    values = {name: function.__globals__[name] for name in sorted(read & function.__globals__.keys())}
    if steady:
        counters = {op.argval for op in steps if op.opname == "STORE_GLOBAL"}
        values = {
            k: v for k, v in values.items() if k not in counters and not isinstance(v, list | dict | set)
        }
    modules = [
        value for value in values.values() if isinstance(value, ModuleType) and _is_own(value.__name__)
    ]
    members = [{name: vars(module)[name] for name in names if name in vars(module)} for module in modules]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, values, members]


def _class_parts(cls: type) -> list[Any]:
    members = vars(cls).items()
    own = {
        name: value
        for name, value in members
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return [cls.__bases__, own]


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _is_own(module: str) -> bool:
    if module == "__main__":
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    return (
        bool(file)
        and not user_sources.is_framework(module)
        and not user_sources.library_folder(Path(str(file)).parent)
    )
