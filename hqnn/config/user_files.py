"""One fresh run of a user's code, and the files that it reads.

Files are found in two ways: by the import statements in the source, wherever they stand, and by Python's
audit event for `open`, which shows computed imports and data files.
"""

import hashlib
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from hqnn.config import user_sources
from hqnn.config.circuit import is_qasm
from hqnn.config.live_code import LiveDigests
from hqnn.digest import digest
from hqnn.errors import UserError

_HQNN = f"{Path(__file__).parents[1]}{os.sep}"
_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/share/")

active: ContextVar["UserFiles | None"] = ContextVar("active", default=None)


class ChangedError(UserError):
    """Data or code is no longer what a trial's id was made from."""


class UserFiles:
    """`contents` holds each file's digest as first read, and `expected` those that an id was made from."""

    def __init__(self, expected: dict[str, str] | None = None) -> None:
        self.expected = expected or {}
        self.contents: dict[str, str] = {}
        self.libraries: dict[str, str] = {}
        self.live: dict[str, LiveDigests] = {}  # of functions that have no file of their own
        self.modules: dict[str, ModuleType] = {}
        self.sources: dict[str, tuple[str, bytes]] = {}  # by path, the name of its module and its code
        self._written: set[str] = set()
        self._installed: set[str] = set()  # the user's own packages among the installed ones
        self._hidden: dict[str, ModuleType] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return UserFiles, ()  # modules cannot be pickled

    def __deepcopy__(self, memo: dict[int, Any]) -> "UserFiles":
        return self

    def digest(self, entries: tuple[str, ...] | None = None) -> str:
        """Of all that was read, wherever it lies. With `entries`, of the functions that those can name."""
        data = [content for path, content in self.contents.items() if path not in self.sources]
        return digest([self.code_digest(entries), data])

    def code_digest(self, entries: tuple[str, ...] | None = None) -> str:
        """The same without the data files, which may differ from one configuration to the next."""
        steady = [each.steady for each in self.live.values()]
        return digest([user_sources.bare_code(tuple(self.sources.values()), entries), steady])

    def unexpected(self) -> dict[str, str]:
        """The files that were read although the id does not know them."""
        return {path: content for path, content in self.contents.items() if path not in self.expected}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Import the user's modules anew, so that no edit is missed and no other model's state is left."""
        _listen()
        importlib.invalidate_caches()
        self._hide()
        token = active.set(self)
        try:
            yield
        finally:
            active.reset(token)
            self.modules = self._take_modules()
            sys.modules.update(self._hidden)

    @contextmanager
    def visible(self) -> Iterator[None]:
        """After the run, let imports inside the user's functions find the modules of that run."""
        others = {name: sys.modules[name] for name in self.modules if name in sys.modules}
        sys.modules.update(self.modules)
        try:
            yield
        finally:
            for name in self.modules:
                sys.modules.pop(name, None)
            sys.modules.update(others)

    def add_source(self, path: Path, name: str = "", package: str = "") -> bytes:
        """Read a file of code, and all of the user's that it can import."""
        source = path.read_bytes()
        self._note(path, _code_digest(source))
        if str(path) not in self.sources:
            self.sources[str(path)] = name, source
            for imported in user_sources.imported_names(source, package):
                self.add_module(imported)
        return source

    def add_module(self, name: str, is_own: bool = False) -> None:
        top = name.partition(".")[0]
        if user_sources.is_framework(name) or top in self.libraries or top == "__main__":
            return
        if not (spec := user_sources.find_module(name)) or not spec.has_location or not spec.origin:
            return
        path = Path(spec.origin)
        if top not in self._installed and (folder := user_sources.library_folder(path.parent)):
            if not is_own and (version := user_sources.library_version(folder, top)):
                self.libraries[top] = version
                return
            self._installed.add(top)
            self._hide(top)
        if path.suffix != ".py":
            self._note(path, file_digest(path))
        elif str(path) not in self.sources:
            self.add_source(path, name, name if path.stem == "__init__" else name.rpartition(".")[0])

    def opened(self, path: Path, flags: int, frame: FrameType | None) -> None:
        is_bytecode = path.suffix == ".pyc" and path.parent.name == "__pycache__"
        if flags & (os.O_WRONLY | os.O_RDWR):
            if str(path) not in self.contents | self.expected:  # a log or a scratch file is no input
                self._written.add(str(path))
        elif not self._is_own(path) or not self._is_users_call(frame, is_bytecode or path.suffix == ".py"):
            return
        elif is_bytecode:
            if Path(source_from_cache(str(path))).is_file():
                # Python then reads the source. Bytecode hides an edit made within a second of the last.
                raise FileNotFoundError(path)
        elif str(path) not in self._written and path.is_file():
            if path.suffix != ".py":
                self._note(path, file_digest(path))
            else:
                self.add_source(path, *_module_at(path, frame))

    def _note(self, path: Path, content: str) -> None:
        first = self.contents.setdefault(str(path), self.expected.get(str(path), content))
        if content != first:
            raise ChangedError(f"{path} was changed while a trial was using it. Run the command again.")

    def _is_users_call(self, frame: FrameType | None, is_code: bool) -> bool:
        """False for what hqnn reads, and for the settings that a library reads as it is imported."""
        while frame and (file := frame.f_code.co_filename) not in self.sources:
            if file.startswith("<frozen importlib"):
                return is_code
            if file.startswith(_HQNN) or frame.f_globals.get("__name__") in ("linecache", "inspect"):
                return False
            frame = frame.f_back
        return frame is not None

    def _is_own(self, path: Path) -> bool:
        if folder := user_sources.library_folder(path.parent):
            return path.relative_to(folder).parts[0].partition(".")[0] in self._installed
        return not str(path).startswith((*_SYSTEM_FOLDERS, *_framework_folders()))

    def _hide(self, top: str | None = None) -> None:
        self._hidden = self._take_modules(top) | self._hidden

    def _take_modules(self, only: str | None = None) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self.own_modules(only)}

    def own_modules(self, only: str | None = None) -> list[str]:
        """The names of the user's modules that are imported now."""
        taken = []
        for name, module in list(sys.modules.items()):
            top = name.partition(".")[0]
            if only not in (None, top) or user_sources.is_framework(top) or top.startswith("__"):
                continue
            members = vars(module) if type(module) is ModuleType else {}  # others may load when touched
            # A package without an __init__.py has only its folders.
            folders = () if members.get("__file__") else members.get("__path__", ())
            file = members.get("__file__") or next((f"{folder}{os.sep}__init__.py" for folder in folders), "")
            if file.endswith(".py") and (top in self._installed or not _is_installed(file)):
                taken.append(name)
        return taken


def file_digest(path: Path) -> str:
    if path.suffix == ".py" or is_qasm(path.name):
        return _code_digest(path.read_bytes())
    state = path.stat()
    return _data_digest(path, (state.st_mtime_ns, state.st_ctime_ns, state.st_size))


@lru_cache(maxsize=1024)
def _data_digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


@lru_cache(maxsize=1024)
def _code_digest(source: bytes) -> str:
    return digest(user_sources.bare_code((("", source),), None))


def _module_at(path: Path, frame: FrameType | None) -> tuple[str, str]:
    """The name and the package of the module that is being imported from `path`."""
    loader = frame and frame.f_locals.get("self")
    name = getattr(loader, "name", "") if getattr(loader, "path", None) == str(path) else ""
    return name, name if path.stem == "__init__" else name.rpartition(".")[0]


@cache
def _is_installed(file: str) -> bool:
    return not Path(file).is_absolute() or user_sources.library_folder(Path(file).parent) is not None


def _framework_folders() -> list[str]:
    """hqnn and its libraries are not the user's code, even where they run from a checkout."""
    modules = (sys.modules.get(name) for name in user_sources.FRAMEWORKS)
    return [f"{folder}{os.sep}" for module in modules for folder in getattr(module, "__path__", ())]


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (files := active.get()) and not isinstance(arguments[0], int):
        token = active.set(None)  # or reading the file here would be an event too
        try:
            files.opened(Path(os.fsdecode(arguments[0])).absolute(), arguments[2], sys._getframe(1))
        finally:
            active.reset(token)
