"""Numba compilation, cached on disk."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding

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


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function`, whose first argument is an array of the working precision.

    Numba notices changes only in the function's own file, and two processes that add different
    signatures to one cache index can swap them. So each precision, processor and state of the
    function's folder gets an index of its own, and each kernel is called with one signature per precision.
    """

    @cache
    def compiled(dtype: Any) -> Callable[..., Any]:
        twin = FunctionType(function.__code__, function.__globals__, function.__name__)
        twin.__qualname__ += f"_{dtype}_{_build_id(Path(function.__code__.co_filename).parent)}"
        return numba.njit(cache=True, **_OPTIONS)(twin)

    return lambda first, *rest: compiled(first.dtype)(first, *rest)


@cache
def _build_id(folder: Path) -> str:
    sources = [*sorted(folder.glob("*.py")), Path(__file__), Path(__file__).with_name("lanes.py")]
    target = (
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
        os.getenv("NUMBA_CPU_NAME"),
    )
    return hashlib.sha256(repr(target).encode() + b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
