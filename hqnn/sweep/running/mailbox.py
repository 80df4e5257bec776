"""Messages through a shared folder, the one channel that every cluster has between login node and job."""

import os
import pickle
import shutil
import struct
from pathlib import Path
from typing import Any

_LENGTH = struct.Struct("<Q")


class Mailbox:
    """Two append-only files, one for each direction.

    They are opened anew for every message, because NFS promises fresh content only on opening.
    """

    def __init__(self, incoming: Path, outgoing: Path) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._position = 0

    @classmethod
    def of_parent(cls, folder: Path) -> "Mailbox":
        folder.mkdir(mode=0o700, parents=True)  # messages are pickles, so nobody else may write them
        for name in ("to_parent", "to_job"):
            (folder / name).touch()
        return cls(folder / "to_parent", folder / "to_job")

    @classmethod
    def of_job(cls, folder: Path) -> "Mailbox":
        return cls(folder / "to_job", folder / "to_parent")

    def remove(self) -> None:
        shutil.rmtree(self._incoming.parent, ignore_errors=True)

    def send(self, message: Any) -> None:
        content = pickle.dumps(message)
        with self._outgoing.open("r+b") as file:  # does not bring back a mailbox that was removed
            file.seek(0, os.SEEK_END)
            file.write(_LENGTH.pack(len(content)) + content)

    def receive(self) -> list[Any]:
        """The new messages. One that is still being written is left for the next time."""
        messages = []
        with self._incoming.open("rb") as file:
            file.seek(self._position)
            while len(header := file.read(_LENGTH.size)) == _LENGTH.size:
                (length,) = _LENGTH.unpack(header)
                if not length or len(content := file.read(length)) < length:
                    break
                messages.append(pickle.loads(content))
                self._position = file.tell()
        return messages
