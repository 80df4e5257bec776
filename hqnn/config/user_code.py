"""Functions that a config names as FILE.py:NAME or package.module:NAME, and OpenQASM files."""

import hashlib
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from hqnn.config.circuit import is_qasm
from hqnn.config.live_code import live_digests
from hqnn.config.models import OwnModelConfig
from hqnn.config.schema import TrialConfig
from hqnn.config.user_files import UserFiles, active
from hqnn.errors import UserError

_SHIPPED = re.compile(r"hqnn\.experiments\.\w+\.(?!py:)\w+:\w+")

# By reference, the latest run's function. An edit on disk does not reach a model that is already built.
_loaded: dict[str, tuple[Any, UserFiles]] = {}
_added_folders: set[str] = set()


def references(config: TrialConfig) -> dict[str, str]:
    """The user's functions that `config` runs, by key."""
    named = {"model.function": config.model.function if isinstance(config.model, OwnModelConfig) else None}
    if config.has_circuit:
        named |= {"circuit.function": config.circuit.function, "encoding.function": config.encoding.function}
    return {key: each for key, each in named.items() if each and is_users(each)}


def is_users(reference: str | None) -> bool:
    """The functions of hqnn's own experiments count as its source does."""
    return reference is not None and not _SHIPPED.fullmatch(reference)


def is_live(config: TrialConfig) -> bool:
    """Whether it names a function of the running script or notebook, which no other process has."""
    return any(reference.startswith("__main__:") for reference in references(config).values())


def is_qiskit_circuit(value: Any) -> bool:
    return "qiskit" in sys.modules and isinstance(value, sys.modules["qiskit"].QuantumCircuit)


def load_function(key: str, reference: str) -> Any:
    """The function, class or Qiskit circuit at `reference`, as `import_function` last found it."""
    if reference not in _loaded:
        with UserFiles().running():
            import_function(key, reference)
    return _loaded[reference][0]


def import_function(key: str, reference: str) -> None:
    """Import `reference` within the active run of the user's files."""
    files = active.get()
    assert files is not None
    if is_qasm(reference) and key != "model.function":
        _loaded[reference] = _read_qasm(key, reference, files), files
        return
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise UserError(f"{key}={reference}: should be FILE.py:NAME or package.module:NAME")
    path = _file(key, reference, source) if source.endswith(".py") else None
    with blaming(key, reference):
        module = _run_file(path, files) if path else _import(source, files)
    if not (callable(function := getattr(module, name, None)) or is_qiskit_circuit(function)):
        defined = [
            n for n, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__
        ]
        raise UserError(
            f"{key}={reference}: no function {name} there. It has: {', '.join(defined) or 'none'}"
        )
    if source == "__main__":
        files.live[reference] = live_digests(key, reference, function)
    _loaded[reference] = function, files


def _file(key: str, reference: str, name: str) -> Path:
    if not (path := Path(name).expanduser().resolve()).is_file():
        raise UserError(f"{key}={reference}: there is no file {path}")
    return path


def _read_qasm(key: str, reference: str, files: UserFiles) -> Any:
    from openqasm3.parser import QASM3ParsingError
    from qiskit import qasm3

    source = files.add_source(_file(key, reference, reference))
    if not source.strip():
        raise UserError(f"{key}={reference} is empty")
    with blaming(key, reference):
        try:
            return qasm3.loads(source.decode("utf-8-sig"))
        except QASM3ParsingError as error:
            # The parser says only that it failed. Its cause knows where.
            tokens = (getattr(each, "offendingToken", None) for each in getattr(error.__cause__, "args", ()))
            where = "".join(f" at {token.text!r} on line {token.line}" for token in tokens if token)
            raise UserError(f"{key}={reference} is not OpenQASM 3: {error}{where}") from error


def _run_file(path: Path, files: UserFiles) -> ModuleType:
    name = f"hqnn_user_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        if str(path.parent) in sys.path and str(path.parent) in _added_folders:
            sys.path.remove(str(path.parent))
        if str(path.parent) not in sys.path:  # for the files beside it, ahead of those beside other models
            earlier = (at for at, folder in enumerate(sys.path) if folder in _added_folders)
            sys.path.insert(next(earlier, len(sys.path)), str(path.parent))
            _added_folders.add(str(path.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        exec(compile(files.add_source(path), path, "exec"), vars(module))
    return sys.modules[name]


def _import(name: str, files: UserFiles) -> ModuleType:
    parts = name.split(".")
    for end in range(1, len(parts) + 1):
        # Qiskit's circuit library counts by its version: its compiled core cannot be imported twice.
        files.add_module(".".join(parts[:end]), is_own=parts[0] != "qiskit")
    return import_module(name)


@contextmanager
def blaming(key: str, reference: str, hint: str = "", files: UserFiles | None = None) -> Iterator[None]:
    """Call a user's code with its modules, and report what it raises as one message with its line."""
    files = files or (_loaded[reference][1] if reference in _loaded else None)
    try:
        with files.visible() if files and not active.get() else nullcontext():
            yield
    except UserError:
        raise
    except Exception as error:
        file = Path(reference.rpartition(":")[0]).name
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).name == file]
        where = f" at line {lines[-1]}" if lines else ""
        raise UserError(f"{key}={reference} raised {type(error).__name__}{where}: {error}{hint}") from error
