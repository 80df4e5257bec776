"""Numba compilation, cached on disk."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numpy.typing import DTypeLike

_FEATURES = os.getenv("NUMBA_CPU_FEATURES", binding.get_host_cpu_features().flatten())
HAS_PAIRS = "+avx512f" in _FEATURES.split(",")  # 64-byte vectors

_OPTIONS: dict[str, Any] = {
    "no_cfunc_wrapper": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
}

# For functions that only kernels call. Leaving out the Python wrappers shortens compilation.
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True, **_OPTIONS}
routine = numba.njit(**_INTERNAL)
inlined = numba.njit(forceinline=True, **_INTERNAL)


class Kernel:
    """`function`, compiled on its first call. Its first argument is an array of the working precision.

    Numba notices changes only in the function's own file, and two processes that add different
    signatures to one cache index can swap them. So each precision, processor and state of the source gets
    an index of its own, and each kernel is called with one signature per precision. The source is the
    function's folder and those of the kernels that it `calls`.
    """

    def __init__(self, function: Callable[..., Any], calls: Sequence["Kernel"] = ()) -> None:
        self._function, self._calls = function, calls
        self._compiled: dict[np.dtype, Callable[..., Any]] = {}

    def __call__(self, first: np.ndarray, *rest: Any) -> Any:
        return (self._compiled.get(first.dtype) or self.compiled(first.dtype))(first, *rest)

    def compiled(self, precision: DTypeLike) -> Callable[..., Any]:
        """For other kernels to call."""
        if (dtype := np.dtype(precision)) not in self._compiled:
            self._compiled[dtype] = numba.njit(cache=True, **_OPTIONS)(self._named(dtype.name))
        return self._compiled[dtype]

    def addressable(self, signature: str) -> Any:
        """As a C function, which has an `address` while the result lives."""
        return numba.cfunc(signature, cache=True, error_model="numpy")(self._named("c"))

    def _named(self, variant: str) -> Callable[..., Any]:
        function = self._function
        folders = tuple(Path(each._function.__code__.co_filename).parent for each in (self, *self._calls))
        twin = FunctionType(function.__code__, function.__globals__, function.__name__)
        twin.__qualname__ += f"_{variant}_{_build_id(folders)}"
        return twin


kernel = Kernel


@cache
def _build_id(folders: tuple[Path, ...]) -> str:
    sources = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    sources += [Path(__file__), Path(__file__).with_name("lanes.py")]
    target = (
        binding.get_host_cpu_name(),
        _FEATURES,
        os.getenv("NUMBA_CPU_NAME"),
    )
    return hashlib.sha256(repr(target).encode() + b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
