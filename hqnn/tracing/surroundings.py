"""Everything that a QNode's function can reach besides its arguments.

The walk starts at the names in the function's code. `name.a.b` is followed attribute by attribute, so the
rest of `name` may change freely. What lies at the end of such a path is taken whole: its items, its
attributes and all the methods of its class. The walk ends at constants and at the library code in `known`.
Anything else that it meets is unknown, and then no trace may be replayed.
"""

import dataclasses
import enum
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import torch
from omegaconf import DictConfig, ListConfig, OmegaConf
from pennylane.transforms.core import BoundTransform, Transform

from hqnn.engine.derivatives import has_tangent
from hqnn.tracing import known
from hqnn.tracing.bytecode import reads_of
from hqnn.tracing.snapshot import Snapshot

# Beyond these, comparing costs about as much as calling the function.
_MOST_VALUES = 20_000
_MOST_BYTES = 2**22
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "__init_subclass__")
_MISSING = object()

Path = tuple[str, ...]


class _Unknown(Exception):
    """Its message names what was met."""


class Surroundings:
    """A snapshot of all that `roots` can reach. `unknown` names the first thing that cannot be watched."""

    def __init__(self, *roots: Any) -> None:
        self.unknown: str | None = None
        self.has_seeded_template = self.asks_for_gradients = False
        self._snapshot = Snapshot()
        self._seen: dict[Any, Any] = {}  # also keeps the values alive, so that no id is used twice
        self._bytes = 0
        self._pending: list[tuple[Any, Path]] = [(root, ()) for root in roots]
        try:
            while self._pending:
                value, path = self._pending.pop()
                if value is _MISSING or known.is_constant(value) or not self._is_new(value, path):
                    continue
                if not (path and self._follow(value, path[0], path[1:])):
                    self._take_whole(value)
        except _Unknown as error:
            self.unknown, self._snapshot, self._seen, self._pending = str(error), Snapshot(), {}, []

    def are_unchanged(self) -> bool:
        return self._snapshot.holds()

    def _is_new(self, value: Any, how: Any) -> bool:
        if (id(value), how) in self._seen:
            return False
        if len(self._seen) > _MOST_VALUES:
            raise _Unknown(f"more than {_MOST_VALUES} values")
        self._seen[id(value), how] = value
        return True

    def _add(self, values: Iterable[Any], path: Path = ()) -> None:
        self._pending += [(value, path) for value in values]

    def _look_up(self, name: str, spaces: Iterable[Mapping[str, Any]]) -> Any:
        """The first entry for `name`. Its absence from the earlier spaces is watched too."""
        for space in spaces:
            if (value := self._snapshot.value(partial(space.get, name, _MISSING))) is not _MISSING:
                return value
        return _MISSING

    def _bases(self, kind: type) -> tuple[type, ...]:
        return self._snapshot.value(partial(getattr, kind, "__mro__"))

    def _own_space(self, value: Any) -> dict[str, Any]:
        self._snapshot.value(partial(type, value))
        has_space = type(value).__dictoffset__
        return self._snapshot.value(partial(object.__getattribute__, value, "__dict__")) if has_space else {}

    def _follow(self, owner: Any, name: str, rest: Path) -> bool:
        """Watch one attribute. False where its look-up is not plain, so that all of `owner` counts."""
        kind = type(owner)
        if kind in (*known.ARRAY_TYPES, *known.TENSOR_TYPES) and name in ("shape", "ndim", "dtype", "device"):
            self._snapshot.content(partial(getattr, owner, name))
        elif kind is ModuleType:
            value = self._look_up(name, [vars(owner)])
            if value is _MISSING and "__getattr__" in vars(owner):
                if not known.is_known_module(owner.__name__):
                    return False
                value = getattr(owner, name, _MISSING)
            self._add([value], rest)
        elif kind is DictConfig and not hasattr(DictConfig, name):
            if (value := self._snapshot.value(partial(_plain_entry, owner, name))) is _MISSING:
                raise _Unknown(f"the config's key {name}, which is missing or an interpolation")
            self._add([value], rest)
        elif isinstance(owner, type):
            value = self._look_up(name, map(vars, self._bases(owner)))
            if value is _MISSING or hasattr(type(value), "__get__") or not known.is_open(kind):
                return False
            self._add([value], rest)
        else:
            return self._follow_instance(owner, name, rest)
        return True

    def _follow_instance(self, owner: Any, name: str, rest: Path) -> bool:
        classes = self._bases(type(owner))
        if any("__getattribute__" in vars(each) for each in classes if each not in (object, SimpleNamespace)):
            return False
        own, member = self._own_space(owner), self._look_up(name, map(vars, classes))
        if type(member) is property and member.fget:
            self._add_method(member.fget, owner)
        elif type(member) is MemberDescriptorType:
            self._add([self._snapshot.value(partial(_slot, member, owner))], rest)
        elif inspect.isdatadescriptor(member):
            return False
        elif (value := self._look_up(name, [own])) is not _MISSING:
            self._add([value], rest)
        elif type(member) is FunctionType:
            self._add_method(member, owner)
        elif type(member) is cached_property:
            self._add_method(member.func, owner)
        elif type(member) is staticmethod:
            self._add([member.__func__])
        elif member is not _MISSING and not hasattr(type(member), "__get__"):
            self._add([member], rest)
        elif member is _MISSING and getattr(type(owner), "__getattr__", None) is torch.nn.Module.__getattr__:
            spaces = (self._look_up(each, [own]) for each in ("_parameters", "_buffers", "_modules"))
            self._add([self._look_up(name, spaces)], rest)
        else:
            return False
        return True

    def _take_whole(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, type):
            self.has_seeded_template |= issubclass(value, known.SEEDED_TEMPLATES)
        if known.is_pure(value):
            return
        if kind in known.ARRAY_TYPES or kind in known.TENSOR_TYPES:
            self._take_numbers(value)
        elif kind is FunctionType:
            self._take_function(value, _MISSING)
        elif kind is MethodType:
            self._add_method(value.__func__, value.__self__)
        elif kind is BuiltinMethodType and not isinstance(value.__self__, ModuleType | None):
            self._add([value.__self__])
        elif kind in (staticmethod, classmethod):
            self._add([value.__func__])
        elif kind is property:
            self._add([value.fget, value.fset, value.fdel])
        elif kind is cached_property:
            self._add([value.func])
        elif kind is partial:
            self._add([value.func, value.args, value.keywords, vars(value)])
        elif known.is_frozen(kind):
            self._add(vars(value).values())
        elif kind is slice:
            self._add([value.start, value.stop, value.step])
        elif kind is Transform:
            self._add([value.tape_transform, value.expand_transform])
        elif kind is BoundTransform:
            self._add([value.tape_transform, value.expand_transform, value.args, value.kwargs])
        elif kind is ModuleType and known.may_be_searched(value):
            self._snapshot.items(vars(value).values())
        elif kind in (DictConfig, ListConfig):
            self._take_config(value)
        elif isinstance(value, type):
            self._take_class(value, is_called=True)
        elif isinstance(value, ModuleType | BuiltinMethodType | torch.nn.Module):
            raise _Unknown(getattr(value, "__name__", kind.__name__))
        else:
            self._take_instance(value)

    def _take_numbers(self, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            if value.requires_grad or has_tangent(value):
                raise _Unknown("a trainable tensor that is not one of its arguments")
            if value.layout != torch.strided or value.is_inference():
                raise _Unknown("a sparse or inference tensor")
        elif value.dtype.hasobject:
            raise _Unknown("an array of objects")
        self._bytes += value.nbytes
        if self._bytes > _MOST_BYTES:
            raise _Unknown(f"more than {_MOST_BYTES >> 20} MiB of arrays")
        (self._snapshot.tensor if isinstance(value, torch.Tensor) else self._snapshot.array)(value)
        self._add([getattr(value, "__dict__", None)])

    def _take_config(self, config: DictConfig | ListConfig) -> None:
        def text() -> str:
            return repr(OmegaConf.to_container(config))

        if "${" in text():
            raise _Unknown("a config with interpolations")
        self._snapshot.content(text)

    def _take_instance(self, value: Any) -> None:
        kind = type(value)
        self._take_class(kind, is_called=False)
        if base := next((each for each in known.CONTAINERS if isinstance(value, each)), None):
            if kind.__iter__ is not base.__iter__ or kind.__len__ is not base.__len__:
                raise _Unknown(kind.__name__)
            views = [value, base.values(value)] if issubclass(base, dict) else [value]
            for view in views:
                self._add(view if base in (tuple, frozenset) else self._snapshot.items(view))
        if kind is not base:
            self._add([self._own_space(value)])
            for each in kind.__mro__:
                slots = [member for member in vars(each).values() if type(member) is MemberDescriptorType]
                if "__slots__" in vars(each):
                    self._add([self._snapshot.value(partial(_slot, slot, value)) for slot in slots])

    def _take_class(self, kind: type, is_called: bool) -> None:
        """The members of a class. Its constructors count only if the class itself may be called."""
        if not self._is_new(kind, is_called):
            return
        classes = kind.__mro__ if known.is_open(kind) else self._bases(kind)
        own = [each for each in (*classes, *type(kind).__mro__) if not known.is_open(each)]
        is_called |= any(type(member) is classmethod for each in own for member in vars(each).values())
        if is_called and kind in (type, object):
            raise _Unknown(kind.__name__)
        for each in own:
            space = vars(each)
            if any(map(inspect.ismethoddescriptor, filter(_is_compiled, space.values()))):
                raise _Unknown(f"{each.__module__}.{each.__name__}")
            for name, member in zip(space, self._snapshot.items(space.values()), strict=True):
                if not _is_bookkeeping(each, name, member) and (is_called or name not in _CONSTRUCTORS):
                    self._add([member])

    def _add_method(self, function: Callable[..., Any], instance: Any) -> None:
        if type(function) is not FunctionType or known.is_pure(function):
            self._add([function, instance])
        elif self._is_new(instance, function):
            self._take_function(function, instance)

    def _take_function(self, function: FunctionType, instance: Any) -> None:
        """`instance` is the first argument of a bound method."""
        code = self._snapshot.value(partial(getattr, function, "__code__"))
        names = ("__defaults__", "__kwdefaults__")
        self._add([self._snapshot.value(partial(getattr, function, name)) for name in names])
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        local = {name: self._snapshot.value(partial(_contents, cell)) for name, cell in cells}
        uses_super = local.pop("__class__", None) is not None
        attributes = zip(vars(function), self._snapshot.items(vars(function).values()), strict=True)
        self._add(value for name, value in attributes if not name.startswith("__"))
        is_property = instance is not _MISSING and isinstance(
            getattr(type(instance), code.co_name, 0), property
        )
        if known.is_known_module(function.__globals__.get("__name__")) and not is_property:
            if not known.is_plain_attribute(code.co_name) and not code.co_name.startswith("__"):
                raise _Unknown(code.co_name)
            self._add([instance, *local.values()])  # a library's wrapper, such as qml.adjoint(function)
            return
        if code.co_argcount and not uses_super:
            local[code.co_varnames[0]] = instance
        else:
            self._add([instance])
        reads = reads_of(code)
        if unclear := reads.unclear or min(filter(_is_stateful, reads.attributes), default=None):
            raise _Unknown(unclear)
        self.asks_for_gradients |= "requires_grad" in reads.attributes
        built_in = getattr(function, "__builtins__")  # noqa: B009 - mypy's cache forgets this attribute
        spaces: dict[str, list[Any]] = {"global": [function.__globals__, built_in], "module": [sys.modules]}
        for scope, name, path in reads.uses:
            if scope == "module" and not known.may_be_imported(name):
                raise _Unknown(f"the import of {name}")
            value = local.get(name, _MISSING) if scope == "local" else self._look_up(name, spaces[scope])
            self._add([value], path)


def _is_stateful(name: str) -> bool:
    return not known.is_plain_attribute(name)


def _is_compiled(member: Any) -> bool:
    """A method written in C, whose instances may hold state that Python cannot see."""
    return hasattr(member, "__objclass__") and not isinstance(member, enum.Enum)


def _is_bookkeeping(kind: type, name: str, member: Any) -> bool:
    """Entries that Python, `abc`, `enum` and `dataclasses` put into a class."""
    if type(member) is MemberDescriptorType or name == "_abc_impl":
        return True
    if not (name.startswith("_") and name.endswith("_")):
        return False
    if issubclass(kind, enum.Enum) and (name == "__new__" or not name.startswith("__")):
        return True
    if dataclasses.is_dataclass(kind) and type(member) is FunctionType and name != "__init__":
        return inspect.unwrap(member).__code__.co_filename in ("<string>", dataclasses.__file__)
    is_code = callable(member) or hasattr(type(member), "__get__")
    return name.startswith("__") and (type(member) is GetSetDescriptorType or not is_code)


def _plain_entry(config: DictConfig, key: str) -> Any:
    """An interpolation is never evaluated here: its resolver could be any function."""
    is_plain = not OmegaConf.is_interpolation(config, key) and key in config
    return config[key] if is_plain else _MISSING


def _slot(member: MemberDescriptorType, owner: Any) -> Any:
    try:
        return member.__get__(owner)
    except AttributeError:
        return _MISSING


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING
