"""The allow-list: library code whose results depend on its arguments alone.

Draws from torch's and NumPy's global generators are the exception. The tracer notices those when they happen.
"""

import abc
import argparse
import builtins
import collections
import copy
import enum
import functools
import sys
import typing
from types import EllipsisType, FunctionType, ModuleType, NoneType, NotImplementedType, SimpleNamespace
from typing import Any

import numpy as np
import pennylane as qml
import torch

from hqnn.config.fields import Section

_PENNYLANE = """boolean_fn control_flow fermi math measurements noise numpy.tensor numpy.wrapper operation ops
pauli qaoa queuing registers tape templates transforms wires"""
_PACKAGES = (
    *(f"pennylane.{name}." for name in _PENNYLANE.split()),
    *("autoray.", "autograd.", "hqnn.circuits.", "hqnn.config.", "scipy.linalg.", "scipy.special."),
)
_MODULES = frozenset(
    {"math", "cmath", "itertools", "_operator", "collections", "numpy", "numpy.linalg", "numpy.fft"}
    | {"torch.functional", "torch.nn.functional", "torch._C._nn", "torch._C._linalg", "torch._C._fft"}
    | {"torch._C._special"}
)
_BUILTINS = """abs all any bin bool bytes callable chr complex dict divmod enumerate filter float format
frozenset getattr hasattr int isinstance issubclass iter len list map max min next ord pow print range
reversed round set slice sorted str sum super tuple zip"""
_SINGLES = (
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(functools.partial, functools.reduce, functools.wraps, copy.copy, copy.deepcopy, SimpleNamespace),
    *(torch.Tensor, torch.FloatTensor, torch.DoubleTensor, torch.LongTensor, torch.Size, torch.device),
    *(torch.is_tensor, torch.get_default_dtype, torch.finfo),
)
_SINGLE_IDS = frozenset(map(id, _SINGLES))

# Functions and attributes of those libraries that reach files, clocks, settings or autograd's own state.
_STATEFUL = """load loadtxt genfromtxt fromfile fromregex from_file memmap save savez savez_compressed savetxt
tofile dump datetime64 geterr geterrcall seterr seterrcall errstate getbufsize get_printoptions printoptions
set_printoptions default_rng ctypes data_ptr _version grad grad_fn is_leaf is_inference gi_frame
load_function random"""
_STATEFUL_NAMES = frozenset(_STATEFUL.split())
_PLAIN_DUNDERS = frozenset({"__init__", "__name__", "__len__", "__call__"})

_CONSTANT_TYPES = frozenset(
    {NoneType, EllipsisType, NotImplementedType, bool, int, float, complex, str, bytes, range}
    | {torch.dtype, torch.device, torch.Size, type(vars(collections.namedtuple("_", "field"))["field"])}
)
CONTAINERS: tuple[Any, ...] = (collections.OrderedDict, dict, list, tuple, set, frozenset, collections.deque)
_OPEN_CLASSES = frozenset(
    {object, *CONTAINERS, int, float, str, SimpleNamespace, argparse.Namespace, abc.ABC, typing.Generic}
    | {enum.Enum, enum.ReprEnum, enum.IntEnum, enum.StrEnum, type, abc.ABCMeta, enum.EnumType}
)
ARRAY_TYPES = (np.ndarray, qml.numpy.tensor)
TENSOR_TYPES = (torch.Tensor, torch.nn.Parameter)
# These take a seed, and without one they draw from the system's entropy, which leaves no mark.
SEEDED_TEMPLATES = (qml.RandomLayers, qml.QDrift)


def is_constant(value: Any) -> bool:
    return type(value) in _CONSTANT_TYPES or isinstance(value, (np.number, np.bool_, np.str_, np.dtype))


def is_known_module(name: Any) -> bool:
    return isinstance(name, str) and (name in _MODULES or f"{name}.".startswith(_PACKAGES))


def may_be_searched(module: ModuleType) -> bool:
    """Whether the module may be handed around, as in `getattr(qml, name)`."""
    return module is qml or module.__name__ == "math"


def may_be_imported(module: str) -> bool:
    """Inside the function. A user's module of one name can be another one from call to call."""
    package = module.partition(".")[0]
    is_library = package in ("numpy", "scipy", "torch", "pennylane") or package in sys.stdlib_module_names
    return is_library and module in sys.modules


def is_frozen(kind: type) -> bool:
    """Whether `kind` is a section of hqnn's config, none of whose keys can be assigned to."""
    return issubclass(kind, Section) and kind.__module__.startswith("hqnn.")


def is_plain_attribute(name: str) -> bool:
    is_dunder = name.startswith("__") and name.endswith("__")
    return name in _PLAIN_DUNDERS or not (is_dunder or name in _STATEFUL_NAMES)


def is_pure(value: Any) -> bool:
    """Whether `value` is a function or class that a known library exports."""
    if id(value) in _SINGLE_IDS:
        return True
    if type(value).__module__ == "pennylane.capture.custom_primitives":
        return True  # where JAX is installed, each operator class holds one, for program capture alone
    if isinstance(value, np.ufunc):
        return any(not signature.startswith("O") for signature in value.types)  # np.frompyfunc's take objects
    if not (
        isinstance(value, (FunctionType, type, type(len), type(np.sum)))
        and is_plain_attribute(value.__name__)
    ):
        return False
    if isinstance(value, type) and issubclass(value, Exception):
        return value.__module__ in ("builtins", "pennylane.exceptions")
    if isinstance(value, type(len)) and value.__qualname__.startswith("_VariableFunctionsClass."):
        return True  # torch's operators
    module = value.__module__
    return is_known_module(module) and getattr(sys.modules.get(module), value.__name__, None) is value


def is_open(kind: type) -> bool:
    """Whether the methods of `kind` depend only on an instance's items, slots and `__dict__`."""
    is_python_library = f"{kind.__module__}.".startswith(_PACKAGES)
    is_abstract = kind.__module__ in ("collections.abc", "pennylane.capture.capture_meta")
    return kind in _OPEN_CLASSES or is_python_library or is_abstract
