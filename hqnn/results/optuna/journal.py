"""`optuna.log`: Optuna's journal, made to survive `kill -9` and a full disk."""

import logging
import os
from pathlib import Path
from typing import Any

from filelock import FileLock
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

JOURNAL_FILE = "optuna.log"


class _Backend(JournalFileBackend):
    """Optuna's own lock stays behind when its holder is killed, and it appends to a torn line."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._guard = FileLock(path.with_name(f".{path.name}.lock"))
        super().__init__(str(path), self._guard)  # type: ignore[arg-type]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self._guard:
            with self._path.open("r+b") as file:
                if file.seek(0, os.SEEK_END) and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                    file.seek(0)
                    file.truncate(file.read().rfind(b"\n") + 1)
            super().append_logs(logs)


def open_journal(path: Path) -> JournalStorage:
    """Open or create the journal. One that cannot be read is set aside, to be rebuilt."""
    try:
        return JournalStorage(_Backend(path))
    except (ValueError, KeyError, TypeError, AssertionError):
        aside = path.replace(path.with_name(f"{path.name}.damaged"))
        logging.getLogger(__name__).warning("%s was damaged. It is now %s, and is rebuilt.", path, aside.name)
        return JournalStorage(_Backend(path))
