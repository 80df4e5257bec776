"""`optuna.log` as a file: shared with Optuna's own writers, and safe from `kill -9` and a full disk."""

import abc
import hashlib
import itertools
import logging
import os
import shutil
import stat
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partialmethod
from pathlib import Path
from typing import Any

from filelock import FileLock
from optuna.storages import BaseStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend

from hqnn.results.files import replacing
from hqnn.results.optuna.journal_editor import JournalEditor
from hqnn.results.optuna.journal_lines import Index, Line, read_index

JOURNAL_FILE = "optuna.log"

_OUR_LOCK_MODE = 0o400  # tells our lock from one of Optuna's, with no byte to write on a full disk
_GRACE_SECONDS = 30  # after which Optuna, too, takes a lock to be abandoned


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.guard = FileLock(path.with_name(f".{path.name}.lock"))
        self._known: tuple[bytes, Index] | None = None

    @contextmanager
    def editing(self) -> Iterator[JournalEditor]:
        with self.writing():
            known, self._known = self._known, None
            is_known = known and known[0] == self._digest()
            index, is_damaged = (
                (known[1], False) if known and is_known else read_index(self.path.read_bytes())
            )
            if is_damaged:
                self._keep_damaged()
            editor, count = JournalEditor(index), len(index.lines)
            yield editor
            if is_damaged or not editor.only_appended:
                with replacing(self.path.resolve()) as partial:
                    _append(partial, index.lines)
                    shutil.copymode(self.path, partial)
            elif added := index.lines[count:]:
                _append(self.path, added)
            self._known = self._digest(), index

    def _digest(self) -> bytes:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Shut out other writers, and cut off the line that a killed one left half written."""
        with self.guard, self._optunas_lock():
            with self.path.open("a+b") as file:
                if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                    file.seek(0)
                    file.truncate(file.read().rfind(b"\n") + 1)
            yield

    @contextmanager
    def _optunas_lock(self) -> Iterator[None]:
        """Optuna's lock outlives a killed holder. One of ours that is found under `guard` is such a relic."""
        lock = self.path.with_name(f"{self.path.name}.lock")
        while True:
            with suppress(FileExistsError):
                lock.touch(_OUR_LOCK_MODE, exist_ok=False)
                break
            with suppress(FileNotFoundError):
                found = lock.lstat()
                is_relic = stat.S_IMODE(found.st_mode) == _OUR_LOCK_MODE
                if is_relic or time.time() - found.st_mtime > _GRACE_SECONDS:
                    lock.unlink()
            time.sleep(0.001)
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)

    def _keep_damaged(self) -> None:
        copies = (self.path.with_name(f"{self.path.name}.damaged{n or ''}") for n in itertools.count())
        copy = shutil.copy(self.path, next(path for path in copies if not path.exists()))
        logging.getLogger(__name__).warning(
            "%s had damaged lines, and is mended. The damaged file is kept as %s.", self.path, Path(copy).name
        )


def _append(path: Path, lines: list[Line]) -> None:
    with path.open("ab") as file:
        file.writelines(line.text + b"\n" for line in lines)
        file.flush()
        os.fsync(file.fileno())


class _Backend(JournalFileBackend):
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        super().__init__(str(journal.path), journal.guard)  # type: ignore[arg-type]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._journal.writing():
            super().append_logs(logs)


class _Following(BaseStorage):
    """Optuna's storage reads each line once. This one starts again whenever the file has been replaced."""

    def __init__(self, path: Path) -> None:
        self._journal = Journal(path)
        with self._journal.guard:
            self._open()

    def _open(self) -> None:
        try:
            self._storage = JournalStorage(_Backend(self._journal))
        except (ValueError, KeyError, TypeError, AssertionError):
            with self._journal.editing():  # mends it
                pass
            self._storage = JournalStorage(_Backend(self._journal))
        # While it is open, no later file can have its inode.
        self._file = os.open(self._journal.path, os.O_RDONLY)
        self._close = weakref.finalize(self, os.close, self._file)

    def _call(self, name: str, *args: Any, **kwargs: Any) -> Any:
        path = self._journal.path
        with self._journal.guard:
            if not path.exists() or not os.path.samestat(path.stat(), os.fstat(self._file)):
                close = self._close
                self._open()
                close()
            return getattr(self._storage, name)(*args, **kwargs)


for _name in BaseStorage.__abstractmethods__:
    setattr(_Following, _name, partialmethod(_Following._call, _name))
abc.update_abstractmethods(_Following)  # type: ignore[type-abstract]


def open_journal(path: Path) -> BaseStorage:
    """Open or create the journal as an Optuna storage that keeps up with sweeps."""
    return _Following(path)  # type: ignore[abstract]
