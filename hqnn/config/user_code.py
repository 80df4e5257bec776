"""Functions that a config names as FILE.py:NAME or package.module:NAME."""

import ast
import hashlib
import inspect
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from hqnn.errors import UserError

_LIBRARY_FOLDERS = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    f"{Path(__file__).parents[1]}{os.sep}",
)


def load_function(key: str, reference: str) -> Callable[..., Any]:
    """The function or class at `reference`. A file is read again once it has changed."""
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise UserError(f"{key}={reference}: should be FILE.py:NAME or package.module:NAME")
    path = Path(source).expanduser().resolve()
    if source.endswith(".py") and not path.is_file():
        raise UserError(f"{key}={reference}: there is no file {path}")
    with blaming(key, reference):
        module = _run_file(path, path.read_bytes()) if source.endswith(".py") else resolve_name(source)
    if not callable(function := getattr(module, name, None)):
        defined = [
            n for n, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__
        ]
        raise UserError(
            f"{key}={reference}: no function {name} there. It has: {', '.join(defined) or 'none'}"
        )
    return function


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    # Not through the import system, whose bytecode cache misses an edit within one second.
    module = ModuleType(f"hqnn_user_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the files beside it
    exec(compile(source, path, "exec"), vars(module))
    return module


def source_of(key: str, reference: str) -> list[str]:
    """The code, without comments and layout, of `reference`'s file and the user's files it imports."""
    pending = [inspect.getmodule(load_function(key, reference))]
    sources: dict[str, str] = {}
    while pending:
        module = pending.pop()
        file = getattr(module, "__file__", None) or ""
        is_library = file.startswith(_LIBRARY_FOLDERS) and bool(sources)
        if file.endswith(".py") and file not in sources and not is_library:
            sources[file] = ast.unparse(ast.parse(Path(file).read_bytes()))
            pending += map(inspect.getmodule, vars(module).values())
    return sorted(sources.values())


@contextmanager
def blaming(key: str, reference: str, hint: str = "") -> Iterator[None]:
    """Report what a user's code raises as one message, with the line in their file."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        file = Path(reference.rpartition(":")[0]).name
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).name == file]
        where = f" at line {lines[-1]}" if lines else ""
        raise UserError(f"{key}={reference} raised {type(error).__name__}{where}: {error}{hint}") from error
