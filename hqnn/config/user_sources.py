"""Which Python files are the user's own, what they import, and their code without comments and layout."""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

# These count through the fingerprint of hqnn, wherever they are installed.
FRAMEWORKS = {"hqnn", "ensemble", "hydra_plugins", "numba", "numpy", "pennylane", "scipy", "sklearn", "torch"}
# Code that uses one of these can call a function without spelling its name.
_REFLECTIVE = {
    *("getattr", "attrgetter", "methodcaller", "getmembers", "globals", "locals", "vars", "eval", "exec"),
    *("__dict__", "__getattr__", "__getattribute__", "__globals__", "__init_subclass__", "__subclasses__"),
    *("metaclass", "resolve_name", "instantiate", "run_path", "run_module", "load", "loads"),
}
_MAIN_GUARD = "__name__ == '__main__'"


def is_framework(name: str) -> bool:
    top = name.partition(".")[0]
    return top in FRAMEWORKS or top in sys.stdlib_module_names


@cache
def library_folder(folder: Path) -> Path | None:
    """The folder of installed packages that holds `folder`, if one does."""
    if folder.name in ("site-packages", "dist-packages") or folder == Path(sysconfig.get_path("stdlib")):
        return folder
    if str(folder) in sys.path and (folder / "torch" / "version.py").is_file():  # pip install --target
        return folder
    return None if folder.parent == folder else library_folder(folder.parent)


@cache
def library_version(folder: Path, top: str) -> str | None:
    """An installed package's version and recorded hashes. None for pure Python from no package index."""
    for package in metadata.distributions(path=[str(folder)]):
        files = f"\n{package.read_text('RECORD') or ''}"
        if top in (package.read_text("top_level.txt") or "").split() or re.search(rf"\n{top}[/.]", files):
            is_direct = package.read_text("direct_url.json") and "conda" not in str(
                package.read_text("INSTALLER")
            )
            hashes = re.findall(rf"\n{top}(?:/.*)?\.py,(.+),", files)
            is_pure = not re.search(r"\.(so|pyd),", files)
            return None if is_direct and is_pure else " ".join([package.version, *sorted(hashes)])
    return None


def find_module(name: str) -> ModuleSpec | None:
    """Where `name` would be imported from, without running its packages."""
    parent, _, last = name.rpartition(".")
    if not parent:
        return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    package = find_module(parent)
    folders = package and package.submodule_search_locations
    return PathFinder.find_spec(last, list(folders)) if folders else None


@lru_cache(maxsize=1024)
def imported_names(source: bytes, package: str) -> tuple[str, ...]:
    """All that `source` may import at any depth, each package before its modules."""
    names = [name for node in ast.walk(_parse(source)) for name in _imports(node)]
    found = []
    for name in names:
        try:
            parts = resolve_name(name, package).split(".")
        except ImportError:
            continue
        found += [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
    return tuple(dict.fromkeys(found))


def _imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (base + alias.name for alias in node.names)
    elif isinstance(node, ast.Call) and {"import_module", "__import__"} & _words(node.func):
        literals = [part.value for part in node.args[:1] if isinstance(part, ast.Constant)]
        yield from (name for name in literals if isinstance(name, str) and name)


@lru_cache(maxsize=64)
def bare_code(sources: tuple[tuple[str, bytes], ...], entries: tuple[str, ...] | None) -> list[Any]:
    """Named sources as sorted plain data. With `entries`, without the functions that those never name."""
    bodies = {source: _parse(source).body for _, source in sources}
    if entries is not None:
        bodies = _without_unnamed(bodies, set(entries))
    return sorted((name, repr(_plain(bodies[source]))) for name, source in sources)


@lru_cache(maxsize=1024)
def _parse(source: bytes) -> ast.Module:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # it is reported if it is ever imported
        return ast.Module([ast.Expr(ast.Constant(source))], [])
    tree.body = [
        kept
        for node in tree.body
        for kept in (
            node.orelse if isinstance(node, ast.If) and ast.unparse(node.test) == _MAIN_GUARD else [node]
        )
    ]
    return tree


def _without_unnamed(bodies: Mapping[bytes, list[ast.stmt]], named: set[str]) -> dict[bytes, list[ast.stmt]]:
    unnamed = [node for body in bodies.values() for node in body]
    while used := [node for node in unnamed if _is_used(node, named)]:
        unnamed = [node for node in unnamed if node not in used]
        named.update(*map(_words, used))
    dropped = [] if named & _REFLECTIVE else unnamed
    return {source: [node for node in body if node not in dropped] for source, body in bodies.items()}


def _is_used(node: ast.stmt, named: set[str]) -> bool:
    """Defining a function does nothing, unless it is decorated or computes a default."""
    if not isinstance(node, ast.FunctionDef) or node.decorator_list or node.name in named:
        return True
    return node.name.startswith("__") or any(isinstance(part, ast.Call) for part in ast.walk(node.args))


def _words(tree: ast.AST) -> set[str]:
    return {value for node in ast.walk(tree) for _, value in ast.iter_fields(node) if isinstance(value, str)}


def _plain(node: Any) -> Any:
    """Without docstrings, and without empty fields, which differ between versions of Python."""
    if isinstance(node, list):
        return [_plain(part) for part in node if not _is_remark(part)]
    if not isinstance(node, ast.AST):
        return node
    fields = ((name, _plain(value)) for name, value in ast.iter_fields(node))
    return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]


def _is_remark(node: Any) -> bool:
    is_text = isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)
    return is_text or isinstance(node, ast.Pass)
